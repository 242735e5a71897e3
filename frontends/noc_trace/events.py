"""Reads a trace: one JSON array of events, each made by one processor of one core (tt-npe, noc_trace_format.md)."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from tiletick.sim.io.limits import OPERATIONS
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.stored import json_at, whole

Router = tuple[int, int]

_MAX_CYCLES = 1 << 31
"""What a timeline can hold of one wait."""
_OPENING = re.compile(r"\[\s*(?=\{)")
_SEPARATOR = re.compile(r"\s*([,\]]?)\s*")


class Event(NamedTuple):
    fields: Mapping[str, Any]
    site: Site

    @property
    def type(self) -> str:
        """Empty for a marker."""
        return self.text("type") if "type" in self.fields else ""

    @property
    def time(self) -> int:
        return self.number("timestamp")

    def number(self, key: str) -> int:
        value = self._field(key)
        if (number := whole(value)) is None or not 0 <= number < 1 << 63:
            raise InputError(f"`{key}` must be a whole number, and not negative; it is {value!r:.40}", self.site)
        return number

    def text(self, key: str) -> str:
        if type(value := self._field(key)) is not str:
            raise InputError(f"`{key}` must be a string; it is {value!r:.40}", self.site)
        return value

    def router(self, x: str, y: str) -> Router:
        return self.number(x), self.number(y)

    def _field(self, key: str) -> Any:
        if key not in self.fields:
            raise InputError(f"this event has no `{key}`", self.site)
        return self.fields[key]


def read_trace(text: str, file: str) -> dict[tuple[Router, str], list[Event]]:
    """The events of each core's processors, in the order in which they happened."""
    streams: dict[tuple[Router, str], list[Event]] = defaultdict(list)
    markers, devices = set(), set()
    for event in _events(text, file):
        # A flush of the profiler adds an event of no processor, and repeats the kernel's marker with its old time.
        if not event.text("proc") and not event.type:
            continue
        key = event.router("sx", "sy"), event.text("proc")
        devices.add(str(event.fields.get("src_device_id", 0)))
        if len(devices) > 1:
            raise InputError("the trace holds events of several chips, and only one is modelled", event.site)
        if not event.type:
            if (marker := (key, event.text("zone"), str(event.fields.get("zone_phase")), event.time)) in markers:
                continue
            markers.add(marker)
        streams[key].append(event)
    if not streams:
        raise InputError("the trace has no event of any processor", Site(file))
    first = min(event.time for events in streams.values() for event in events)
    for events in streams.values():
        if late := [event for event in events if event.time - first >= _MAX_CYCLES]:
            cause = f"this event is {_MAX_CYCLES:,} cycles or more after the first; is it of another run?"
            raise InputError(cause, late[0].site)
        # When a barrier ended is for the simulation to say, so those times do not decide the order.
        if any(a.time > b.time for a, b in pairwise(event for event in events if not event.type.endswith("_END"))):
            events.sort(key=lambda event: event.time)
    return streams


def _events(text: str, file: str) -> Iterator[Event]:
    """The array is taken apart by hand, so that each event knows its line and log lines may surround the whole."""
    if not (opening := _OPENING.search(text)):
        raise InputError("a NoC trace is a JSON array of events, and this file holds none", Site(file))
    position = opening.end()
    counted, line, line_start = 0, 1, 0
    for _ in range(OPERATIONS.value):
        if breaks := text.count("\n", counted, position):
            line, line_start = line + breaks, text.rindex("\n", counted, position) + 1
        site, counted = Site(file, line, position - line_start + 1), position
        fields, position = json_at(text, position, site)
        if not isinstance(fields, dict):
            raise InputError("an event must be a JSON object", site)
        yield Event(fields, site)
        separator = _SEPARATOR.match(text, position)
        if separator and separator[1] == "]":
            if (second := text.find('"timestamp"', position)) >= 0:
                raise InputError("more events follow the end of the array", Site(file, text.count("\n", 0, second) + 1))
            return
        if not separator or not separator[1]:
            raise InputError("neither `,` nor `]` follows this event; is the file cut short?", site)
        position = separator.end()
    raise InputError(OPERATIONS.refusal("the trace"), Site(file))

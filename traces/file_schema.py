"""What a stored timeline may hold. Whatever passes here can be checked, analysed and drawn without further care."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.instruction import Kind, Mode
from tiletick.sim.timeline import State, Timeline

MAX_NUMBER = 1 << 62


class Malformed(Exception):
    pass


class Column(NamedTuple):
    dtype: type
    """In memory. A file holds the narrowest type that fits."""
    indexes: str = ""
    """What its values point into."""
    lowest: int = 0


@cache
def field_types(record: type) -> dict[str, Any]:
    return get_type_hints(record)


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


TABLES: dict[str, Any] = {
    name: kind
    for name, kind in field_types(Timeline).items()
    if _is_record(kind) and all(column == Array for column in field_types(kind).values())
}
"""The fields of a timeline that are tuples of columns."""

COLUMNS = {
    "rows.thread": Column(np.int32, "threads"),
    "rows.pipe": Column(np.uint8, "pipes"),
    "rows.kind": Column(np.uint8, "kinds"),
    "rows.state": Column(np.uint8, "states"),
    "rows.form": Column(np.int32, "forms"),
    "rows.iteration": Column(np.int32, "iterations", -1),
    "rows.scalar": Column(np.int32),
    "rows.issue": Column(np.int64, "cycles"),
    "rows.start": Column(np.int64, "cycles"),
    "rows.end": Column(np.int64, "cycles"),
    "rows.done": Column(np.int64, "cycles"),
    "rows.contention": Column(np.int32),
    "rows.work": Column(np.float32),
    "accesses.row": Column(np.int32, "rows"),
    "accesses.mode": Column(np.uint8, "modes"),
    "accesses.memory": Column(np.int32, "memories"),
    "accesses.allocation": Column(np.int32, "allocations"),
    "accesses.address": Column(np.int64, lowest=-(1 << 63)),
    "accesses.pattern": Column(np.int32, "patterns"),
    "accesses.alignment": Column(np.uint16, lowest=1),
    "releases.wait": Column(np.int32, "rows"),
    "releases.set": Column(np.int32, "rows"),
    "threads.block": Column(np.int64),
    "threads.stream": Column(np.int64, "streams"),
    "threads.copy": Column(np.int64),
    "threads.core": Column(np.int64, "cores", -1),
    "threads.start": Column(np.int64, "cycles", -1),
    "threads.end": Column(np.int64, "cycles", -1),
    "threads.held_by": Column(np.int64, "pipes", -1),
    "iterations.parent": Column(np.int32, "iterations", -1),
    "iterations.loop": Column(np.int32, "loops"),
    "iterations.number": Column(np.int32),
    "memories.space": Column(np.uint8, "spaces"),
    "memories.owner": Column(np.int32, "threads", -1),
    "leftovers.row": Column(np.int32, "rows"),
    "leftovers.thread": Column(np.int32, "threads", -1),
    "absentees.row": Column(np.int32, "rows"),
    "absentees.thread": Column(np.int32, "threads", -1),
}
"""The columns that every file has. Any other is zero in a file that lacks it, and is read as 64 bits wide."""


def encode(value: Any) -> Any:
    """Plain JSON. Records become objects, so that they can gain fields."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if _is_record(type(value)):
        kind: type = type(value)
        return {name: encode(getattr(value, name)) for name in field_types(kind)}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value]


def decode(kind: Any, value: Any, what: str, ready: Mapping[str, Any] | None = None) -> Any:
    """JSON as the type `kind`. `ready` holds the fields of a record that were read in some other way."""
    if kind is Any:
        return value
    if kind is str and type(value) is str:
        return value.encode(errors="replace").decode()  # a lone surrogate could not be printed
    if kind in (bool, NoneType) and type(value) is kind:
        return value
    if (type(value) is int and kind in (int, float)) or (type(value) is float and kind is float):
        _require(abs(value) < 1 << 63, f"{what} is out of range")
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None and NoneType in arguments else decode(arguments[0], value, what)
    if origin is Literal and value in arguments:
        return value
    if origin in (dict, Mapping) and type(value) is dict:
        return {decode(str, key, what): decode(arguments[1], item, what) for key, item in value.items()}
    if origin in (list, Sequence) and type(value) is list:
        return [decode(arguments[0], item, what) for item in value]
    if origin is tuple and type(value) is list:
        kinds = [arguments[0]] * len(value) if arguments[-1] is ... else arguments
        _require(len(kinds) == len(value), f"{what} has the wrong length")
        return tuple(decode(item_kind, item, what) for item_kind, item in zip(kinds, value))
    if _is_record(kind) and type(value) is dict:
        fields = dict(ready or {})
        for name, field_kind in field_types(kind).items():
            if name in value and name not in fields:
                fields[name] = decode(field_kind, value[name], f"{kind.__name__}.{name}")
        try:
            return kind(**fields)
        except TypeError:
            missing = next(name for name in field_types(kind) if name not in fields)
            raise Malformed(f"{kind.__name__}.{missing} is missing") from None
    raise Malformed(f"{what} is missing or of the wrong type")


def check_consistent(timeline: Timeline) -> None:
    _check_descriptions(timeline)
    _check_ranges(timeline)
    rows, threads = timeline.rows, timeline.threads
    for name in ("rows.thread", "accesses.row", "releases.wait"):
        _require((np.diff(_column(timeline, name)) >= 0).all(), f"{name} is not sorted")
    in_order = (rows.issue <= rows.start) & (rows.start <= rows.end) & (rows.end <= rows.done)
    _require(in_order.all(), "an instruction's times are out of order")
    _require((rows.contention <= rows.end - rows.start).all(), "an instruction waits for longer than it lasts")
    _require(((threads.core >= 0) == (threads.start >= 0)).all(), "a thread has a core or a start, but not both")
    _require(((threads.end < 0) | (threads.end >= threads.start)).all(), "a thread ends before it starts")
    _require((threads.core[rows.thread] >= 0).all(), "a thread issues instructions without a core")
    _require((threads.start[rows.thread] <= rows.issue).all(), "an instruction is issued before its thread starts")
    parents = timeline.iterations.parent
    _require((parents < np.arange(len(parents))).all(), "a loop iteration lies inside a later one")
    has_flag = np.array([form.flag is not None for form in timeline.forms], bool)
    flagged = (rows.kind == Kind.SET) | (rows.kind == Kind.WAIT)
    _require(has_flag[rows.form[flagged]].all(), "a set or a wait names no flag")
    _require((rows.kind[timeline.releases.wait] == Kind.WAIT).all(), "a release is of something other than a wait")
    labels = (label for finding in timeline.observed for label in finding.labels)
    _require(all(-1 <= label.row < len(timeline) for label in labels), "a finding points past the last row")


def _check_descriptions(timeline: Timeline) -> None:
    hardware = timeline.hardware
    pipes, spaces = {pipe.name for pipe in hardware.pipes}, {space.name for space in hardware.spaces}
    _require(0 <= timeline.cycles < MAX_NUMBER and timeline.time_us >= 0, "the time of a launch is out of range")
    _require(0 <= timeline.block_cycles < MAX_NUMBER, "the start-up of a block is out of range")
    _require(timeline.skipped_cycles >= 0, "the extrapolated time of a launch is negative")
    rates = [hardware.clock_mhz, *hardware.paths.values(), *(link.rate for link in timeline.links)]
    _require(all(rate > 1e-9 for rate in rates), "a clock or a bandwidth is not positive")
    _require(0 < len(pipes) == len(hardware.pipes) <= 256, "the pipes are missing or repeated")
    _require(all(pipe.queue > 0 and pipe.peak >= 0 for pipe in hardware.pipes), "a pipe has no queue or no speed")
    _require(all(pipes.issuperset(own) for own in hardware.cores.values()), "a core has an unknown pipe")
    _require(all(space.alignment > 0 for space in hardware.spaces), "a memory's alignment is not positive")
    _require(all((space.capacity or 0) >= 0 for space in hardware.spaces), "a memory's capacity is negative")
    known = hardware.cores.keys() & hardware.core_counts.keys()
    _require(known.issuperset(timeline.streams), "a stream runs on an unknown kind of core")
    _require(all(a.space in spaces and (a.size or 0) >= 0 for a in timeline.allocations), "an allocation is malformed")
    for run, steps, starts in timeline.patterns:
        sound = run >= 0 and starts and min(starts) >= 0 and all(count > 0 and stride >= 0 for count, stride in steps)
        _require(sound and len(steps) <= 64, "a pattern of bytes is malformed")
        reach = run + max(starts) + sum(count * stride for count, stride in steps)
        _require(max(reach, math.prod(count for count, _ in steps)) < MAX_NUMBER, "a pattern of bytes is too large")


def _check_ranges(timeline: Timeline) -> None:
    sizes = {
        "kinds": len(Kind),
        "states": len(State),
        "modes": len(Mode),
        "cycles": timeline.cycles + 1,
        "pipes": len(timeline.hardware.pipes),
        "spaces": len(timeline.hardware.spaces),
        **{name: len(getattr(timeline, name)[0]) for name in TABLES},
    }
    for name, (_, indexes, lowest) in COLUMNS.items():
        if len(values := _column(timeline, name)):
            limit = math.inf if not indexes else sizes[indexes] if indexes in sizes else len(getattr(timeline, indexes))
            _require(lowest <= values.min().item() and values.max().item() < limit, f"{name} is out of range")


def _column(timeline: Timeline, name: str) -> Array:
    table, column = name.split(".")
    values: Array = getattr(getattr(timeline, table), column)
    return values


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Malformed(otherwise)

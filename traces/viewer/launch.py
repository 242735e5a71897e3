"""What the page needs of one launch: columns to draw, and the tables that name things."""

from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.recorder import Numbering
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis import Analysis, Cause, Reason
from tiletick.traces.analysis.usage import find_seats
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.multibuffer.groups import find_buffer_groups
from tiletick.traces.naming import extent, short_name
from tiletick.traces.viewer.packing import Tables


class Files:
    """The source files of a report. Launches share them, but two may have different texts under one name."""

    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts
        self.numbers: Numbering[tuple[str, str]] = Numbering()

    def number(self, name: str, timeline: Timeline | None) -> int:
        text = timeline.sources.get(name) if timeline is not None else None
        return self.numbers[name, self._texts.get(name, "") if text is None else text]

    def place(self, site: Site, timeline: Timeline | None) -> dict[str, int]:
        return {"file": self.number(site.file, timeline), "line": site.line}


def launch_facts(analysis: Analysis, files: Files) -> dict[str, Any]:
    timeline = analysis.timeline
    hardware = timeline.hardware
    has_pipe = analysis.units.of_lane.reshape(len(timeline.cores), len(hardware.pipes)) >= 0
    # The memory that a block's threads share is drawn for each of their cores, and recorded for the first.
    threads, home = timeline.threads, np.arange(len(timeline.cores))
    begun = threads.core >= 0
    home[threads.core[begun]] = threads.core[np.searchsorted(threads.block, threads.block[begun])]
    return {
        "cycles": int(timeline.cycles),
        "skippedCycles": int(timeline.skipped_cycles),
        "bound": analysis.bound._asdict(),
        "pipes": [pipe.name for pipe in hardware.pipes],
        "spaces": [
            {"name": space.name, "capacity": space.capacity, "shared": space.per_block} for space in hardware.spaces
        ],
        "cores": [
            {"name": name, "short": short_name(name), "pipes": np.flatnonzero(has).tolist(), "home": first}
            for name, has, first in zip(timeline.cores, has_pipe, home.tolist())
        ],
        "extent": extent(timeline),
        "causes": [cause.label for cause in Cause],
        "reasons": [reason.label for reason in Reason],
        "forms": [
            {"name": form.name, "flag": str(form.flag or ""), "note": form.note, "origin": form.site.origin}
            | {"hidden": form.hidden, **files.place(form.site, timeline)}
            for form in timeline.forms
        ],
        "loops": [files.place(site, timeline) for site in timeline.loops],
        "files": [files.number(name, timeline) for name in timeline.sources],
        "allocations": [
            {"name": a.name, "space": a.space, "address": int(a.address), **files.place(a.site, timeline)}
            for a in timeline.allocations
        ],
        "patterns": [{"extent": int(p.extent), "bytes": int(p.nbytes)} for p in timeline.patterns],
        "lines": [
            {
                **files.place(Site(cost.file, cost.line), timeline),
                "executed": cost.executed,
                "work": cost.work,
                "scalar": cost.scalar,
                "stalls": {cause.label: cycles for cause, cycles in cost.stalls.items()},
                "critical": cost.critical,
            }
            for cost in analysis.lines
        ],
    }


def launch_tables(analysis: Analysis) -> Tables:
    timeline = analysis.timeline
    rows, accesses, lives = timeline.rows, timeline.accesses, analysis.lives
    row_slot, allocation_slot = _slots(timeline)
    # A buffer that holds all its slots has a life for each.
    in_parts = lives.high - lives.low < np.array([a.size or 0 for a in timeline.allocations])[lives.allocation]
    life_slot = np.where(in_parts, row_slot[lives.first_row], allocation_slot[lives.allocation])
    return {
        "rows": _columns(rows, "thread pipe kind state form iteration scalar issue start")
        | {"held": rows.end - rows.start, "latency": rows.done - rows.end, "slot": row_slot}
        | {"lead": rows.issue - analysis.precedence.ready},
        "accesses": _columns(accesses, "row mode allocation address pattern"),
        "releases": timeline.releases._asdict(),
        "threads": _columns(timeline.threads, "block core start") | {"seat": find_seats(timeline)},
        "iterations": timeline.iterations._asdict(),
        "stalls": analysis.stalls._asdict(),
        "path": analysis.path.segments._asdict(),
        "lives": _columns(lives, "allocation core space low high start end")
        | {"first": lives.first_row, "last": lives.last_row, "slot": life_slot},
    }


def _columns(table: object, names: str) -> dict[str, Array]:
    return {name: getattr(table, name) for name in names.split()}


def _slots(timeline: Timeline) -> tuple[Array, Array]:
    """The ping-pong slot of each row and of each allocation, or -1."""
    accesses = timeline.accesses
    of_row, of_allocation = np.full(len(timeline), -1, np.int8), np.full(len(timeline.allocations), -1, np.int8)
    groups = [g for g in find_buffer_groups(Evidence(timeline)) if len(g.slots) > 1] if len(accesses.row) else []
    # A group describes one of the threads that are alike. The others have the same allocations.
    slot = np.full(len(accesses.row), -1, np.int8)
    seen = set()
    for group in groups:
        owners = np.unique(accesses.allocation[group.accesses])
        if (key := (owners.tobytes(), tuple(group.slots))) in seen:
            continue
        seen.add(key)
        own = np.flatnonzero(np.isin(accesses.allocation, owners) & (accesses.mode != Mode.SCRATCH))
        place = group.slot_of(accesses.address[own])
        inside = (place >= 0) & (accesses.address[own] < np.array(group.slots)[place] + group.size)
        slot[own[inside]] = place[inside]
        for owner in owners.tolist():
            if len(places := np.unique(place[inside & (accesses.allocation[own] == owner)])) == 1:
                of_allocation[owner] = places[0]
    # What a row writes decides, if it touches several slots.
    for chosen in (slot >= 0, (slot >= 0) & (accesses.mode != Mode.READ)):
        of_row[accesses.row[chosen]] = slot[chosen]
    return of_row, of_allocation

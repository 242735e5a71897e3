"""Cycles and stalls for each line of the source."""

from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.recorder import Numbering
from tiletick.sim.intervals import totals
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import State, Timeline
from tiletick.traces.analysis.path import Segments
from tiletick.traces.analysis.stalls import Cause, Stalls


class LineCost(NamedTuple):
    """Cycles are summed over all executions on all cores, so only `critical` is a part of the launch's time."""

    file: str
    line: int
    executed: int
    """Instructions."""
    work: int
    """Cycles for which its work held a pipe, without what shared links added."""
    scalar: int
    """Cycles of the dispatcher, with the address arithmetic and loop control since the instruction before."""
    stalls: dict[Cause, int]
    critical: int
    """Cycles of the critical path."""


def line_costs(timeline: Timeline, stalls: Stalls, path: Segments) -> list[LineCost]:
    """The lines that issued an instruction, in order."""
    rows = timeline.rows
    places: Numbering[tuple[str, int]] = Numbering()
    line = np.array([places[form.site.file, form.site.line] for form in timeline.forms], np.int64)[rows.form]

    def by_line(row: Array, cycles: Array) -> list[int]:
        return list(totals(line[row[row >= 0]], cycles[row >= 0], len(places)).tolist())

    executed = np.bincount(line[rows.state != State.QUEUED], minlength=len(places)).tolist()
    work = totals(line, np.where(rows.kind == Kind.WORK, rows.end - rows.start - rows.contention, 0), len(places))
    scalar = totals(line, np.maximum(rows.scalar - changes(rows.thread) * timeline.block_cycles, 0), len(places))
    stalled = {c: by_line(np.where(stalls.cause == c, stalls.row, -1), stalls.end - stalls.start) for c in Cause}
    critical = by_line(path.row, path.end - path.start)
    return [
        LineCost(
            *place,
            executed[number],
            int(work[number]),
            int(scalar[number]),
            {cause: cycles[number] for cause, cycles in stalled.items() if cycles[number]},
            critical[number],
        )
        for place, number in sorted(places.items())
    ]

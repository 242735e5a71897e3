"""The lives of on-chip buffers: address against time."""

from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes, ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.instruction import Mode
from tiletick.sim.layout import GLOBAL
from tiletick.sim.timeline import State, Timeline
from tiletick.traces.intervals import Steps, levels, union


class Lives(NamedTuple):
    """A life runs from the write that fills a buffer to the last use of that data, so a loop gives a buffer many.

    Sorted by memory, then allocation, then program order.
    """

    memory: Array
    allocation: Array
    core: Array
    space: Array
    low: Array
    high: Array
    """The allocation's bytes are `low` to just below this."""
    start: Array
    end: Array
    first_row: Array
    last_row: Array


def find_lives(timeline: Timeline) -> Lives:
    accesses, rows = timeline.accesses, timeline.rows
    on_chip = np.array([a.space != GLOBAL and a.size is not None for a in timeline.allocations], bool)
    picked = np.flatnonzero(on_chip[accesses.allocation] & (rows.state[accesses.row] == State.DONE))
    picked = picked[np.lexsort((accesses.allocation[picked], accesses.memory[picked]))]
    memory, allocation, row, mode = (
        column[picked] for column in (accesses.memory, accesses.allocation, accesses.row, accesses.mode)
    )

    # One use for each row and buffer, so that an instruction that works in place carries the life on.
    use = np.flatnonzero(changes(memory, allocation, row))
    reads = np.logical_or.reduceat((mode == Mode.READ) | (mode == Mode.ATOMIC), use)
    scratch = np.logical_and.reduceat(mode == Mode.SCRATCH, use)
    memory, allocation, row = memory[use], allocation[use], row[use]
    refills = ~reads & (np.roll(reads, 1) | (scratch & np.roll(scratch, 1)))
    begins = changes(memory, allocation) | refills
    first = np.flatnonzero(begins)

    low = np.array([a.address for a in timeline.allocations], np.int64)[allocation[first]]
    size = np.array([a.size or 0 for a in timeline.allocations], np.int64)[allocation[first]]
    return Lives(
        memory[first],
        allocation[first],
        timeline.threads.core[rows.thread[row[first]]],
        timeline.memories.space[memory[first]],
        low,
        np.maximum(low + size, low),
        np.minimum.reduceat(rows.start[row], first),
        np.maximum.reduceat(rows.done[row], first),
        row[first],
        row[np.roll(begins, -1)],
    )


def occupancy(lives: Lives, core: int, space: int) -> Steps:
    """The live bytes of one core's memory over time. A byte that two live buffers share counts once."""
    own = np.flatnonzero((lives.core == core) & (lives.space == space))
    cuts = np.unique(np.concatenate([lives.low[own], lives.high[own]]))
    first, last = np.searchsorted(cuts, lives.low[own]), np.searchsorted(cuts, lives.high[own])
    life, piece = ranges(first, last - first)
    live = union(piece, lives.start[own[life]], lives.end[own[life]])
    return levels(live.start, live.end, np.diff(cuts)[live.group])

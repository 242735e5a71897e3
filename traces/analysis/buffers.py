"""The lives of on-chip buffers: address against time."""

from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes, distinct, ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.recorder import Numbering
from tiletick.sim.intervals import Steps, latest_so_far, levels, union
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.timeline.record import State, Timeline


class Lives(NamedTuple):
    """A life runs from the write that fills a buffer to the last use of that data, so a loop gives a buffer many.

    Sorted by memory, then buffer, then order of use.
    """

    memory: Array
    allocation: Array
    core: Array
    """Of a memory that a block's threads share, that of the first."""
    space: Array
    low: Array
    high: Array
    """Its bytes are `low` to just below this."""
    start: Array
    end: Array
    first_row: Array
    last_row: Array


def find_lives(timeline: Timeline) -> Lives:
    accesses, rows, memories = timeline.accesses, timeline.rows, timeline.memories
    on_chip = np.array([a.space != GLOBAL and a.size is not None for a in timeline.allocations], bool)
    picked = np.flatnonzero(on_chip[accesses.allocation] & (rows.state[accesses.row] == State.DONE))
    memory, allocation, row, mode = (
        column[picked] for column in (accesses.memory, accesses.allocation, accesses.row, accesses.mode)
    )
    low = np.array([a.address for a in timeline.allocations], np.int64)[allocation]
    high = low + np.array([max(a.size or 0, 0) for a in timeline.allocations], np.int64)[allocation]
    buffer, time = allocation.copy(), np.zeros(len(row), rows.start.dtype)
    # Where threads share a memory, time orders their uses, and a ring's slots each have lives of their own.
    shared = np.array([space.per_block for space in timeline.hardware.spaces], bool)[memories.space]
    if (own := shared[memory]).any():
        buffer[own], low[own], high[own] = _slots(timeline, picked[own])
        time[own] = rows.start[row[own]]
    order = np.lexsort((time, buffer, memory))

    # One use for each row and buffer, so that an instruction that works in place carries the life on.
    use, mode = np.flatnonzero(changes(memory[order], buffer[order], row[order])), mode[order]
    reads = np.logical_or.reduceat((mode == Mode.READ) | (mode == Mode.ATOMIC), use)
    scratch = np.logical_and.reduceat(mode == Mode.SCRATCH, use)
    use = order[use]
    refills = ~reads & (np.roll(reads, 1) | (scratch & np.roll(scratch, 1)))
    begins = changes(memory[use], buffer[use]) | refills
    first, row = use[begins], row[use]
    user = np.where(shared[memory[first]], memories.owner[memory[first]], rows.thread[row[begins]])
    return Lives(
        memory[first],
        allocation[first],
        timeline.threads.core[user],
        memories.space[memory[first]],
        low[first],
        high[first],
        np.minimum.reduceat(rows.start[row], np.flatnonzero(begins)),
        np.maximum.reduceat(rows.done[row], np.flatnonzero(begins)),
        row[begins],
        row[np.roll(begins, -1)],
    )


def _slots(timeline: Timeline, chosen: Array) -> tuple[Array, Array, Array]:
    """For each access, the number and bounds of the stretch of its buffer that no access crosses the ends of."""
    accesses = timeline.accesses
    buffers: Numbering[object] = Numbering()  # each thread has its own record of one buffer
    buffer = np.array([buffers[a[:4]] for a in timeline.allocations])[accesses.allocation[chosen]]
    firsts, kind = distinct(buffer, accesses.address[chosen], accesses.pattern[chosen])
    buffer, low = buffer[firsts], accesses.address[chosen[firsts]].astype(np.int64)
    high = low + np.array([pattern.extent for pattern in timeline.patterns], np.int64)[accesses.pattern[chosen[firsts]]]
    reach = high[latest_so_far(buffer, high)]
    opens = changes(buffer) | (low >= np.roll(reach, 1))
    slot = (np.cumsum(opens) - 1)[kind]
    return slot, low[opens][slot], reach[np.roll(opens, -1)][slot]


def occupancy(lives: Lives, core: int, space: int) -> Steps:
    """The live bytes of one core's memory over time. A byte that two live buffers share counts once."""
    own = np.flatnonzero((lives.core == core) & (lives.space == space))
    cuts = np.unique(np.concatenate([lives.low[own], lives.high[own]]))
    first, last = np.searchsorted(cuts, lives.low[own]), np.searchsorted(cuts, lives.high[own])
    life, piece = ranges(first, last - first)
    live = union(piece, lives.start[own[life]], lives.end[own[life]])
    return levels(live.start, live.end, np.diff(cuts)[live.group])

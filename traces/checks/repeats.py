"""Blocks that repeat an earlier block: they issue the same instructions, on the same on-chip bytes, in the same order.

Such a block differs only in its times and its global addresses. If the first is free of faults on chip, so is it.
"""

from dataclasses import replace

import numpy as np

from tiletick.sim.columns import changes, first_alike
from tiletick.sim.dtypes import Array
from tiletick.sim.timeline.record import Accesses, Timeline


def repeating_rows(timeline: Timeline) -> Array:
    """True for the rows of each block that repeats an earlier one. None does if a block waits for another."""
    rows, accesses, (waits, sets) = timeline.rows, timeline.accesses, timeline.releases
    nothing = np.zeros(len(timeline), bool)
    opens = changes(timeline.threads.block)
    if opens.sum() < 2:
        return nothing
    leaders = np.flatnonzero(opens)
    block_of_thread = np.cumsum(opens, dtype=np.int32) - 1
    thread_bounds = np.r_[leaders, len(opens)]
    first_rows = np.searchsorted(rows.thread, np.arange(len(opens) + 1, dtype=rows.thread.dtype))
    row_bounds = first_rows[thread_bounds]

    release_bounds = np.searchsorted(waits, row_bounds.astype(waits.dtype))
    base, stop = (
        np.repeat(side.astype(np.int32), np.diff(release_bounds)) for side in (row_bounds[:-1], row_bounds[1:])
    )
    if ((sets < base) | (sets >= stop)).any():
        return nothing

    # Of an access to global memory, only its place among the others counts.
    owner = timeline.memories.owner
    access_bounds = np.searchsorted(accesses.row, row_bounds.astype(accesses.row.dtype))
    block = np.repeat(np.arange(len(leaders), dtype=np.int32), np.diff(access_bounds))
    on_chip = (owner >= 0).take(accesses.memory)
    if (on_chip & (block_of_thread[owner].take(accesses.memory) != block)).any():
        return nothing
    place = (owner - leaders[block_of_thread[owner]]) * 256 + timeline.memories.space
    used = (
        accesses.row - row_bounds.astype(np.int32).take(block),
        np.where(owner >= 0, place, -1).astype(np.int32).take(accesses.memory),
        accesses.mode,
        *(column * on_chip for column in (accesses.allocation, accesses.address, accesses.pattern, accesses.alignment)),
    )
    first = first_alike(
        (thread_bounds, [np.diff(first_rows)]),
        (row_bounds, [rows.form, rows.pipe, rows.kind, rows.state, rows.iteration < 0]),
        (release_bounds, [waits - base, sets - base]),
        (access_bounds, used),
    )
    return np.repeat(first != np.arange(len(first)), np.diff(row_bounds))


def without_on_chip_accesses(timeline: Timeline, rows: Array) -> Timeline:
    """`rows` is True for those that keep only their accesses to global memory."""
    accesses = timeline.accesses
    kept = np.flatnonzero(~(rows.take(accesses.row) & (timeline.memories.owner >= 0).take(accesses.memory)))
    return replace(timeline, accesses=Accesses(*(column.take(kept) for column in accesses)))

"""What each row and thread had to wait for: the engine's rules for time (sim/engine/core.py), read backwards.

Every column holds -1 where there is no such row or thread.
"""

from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import latest_so_far
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import State, Timeline

SCALAR_PIPE = 0


class Precedence(NamedTuple):
    ready: Array
    """For each row, when the dispatcher began the scalar work that leads up to it."""
    ahead: Array
    """For each row that found its pipe's queue full, the row whose start made room."""
    previous: Array
    """For each row, its thread's row before it on the same pipe."""
    blocker: Array
    """For each wait that had to wait, the last set that it needed. For each set, barrier or drain, the last work."""
    last_row: Array
    """For each thread, the row that it finished with."""
    last_thread: Array
    """For each thread, the one whose end freed its core."""


def find_precedence(timeline: Timeline) -> Precedence:
    rows = timeline.rows
    first = changes(rows.thread)
    settled = settled_times(timeline)
    ready = np.roll(np.select([rows.pipe == SCALAR_PIPE, blocking_rows(timeline)], [settled, rows.end], rows.issue), 1)
    ready[first] = timeline.threads.start[rows.thread[first]]
    ready = np.minimum(ready, rows.issue)

    # In this order the rows of one thread's pipe lie together, in program order.
    order = np.argsort(rows.pipe, kind="stable")
    pipe = rows.pipe.take(order)
    starts = np.flatnonzero(changes(pipe, rows.thread.take(order))).astype(np.int32)
    lane = np.repeat(starts, np.diff(starts, append=len(order)))  # each is named by its first place

    def earlier_on_pipe(places: Array) -> Array:
        earlier = np.empty(len(order), np.int32)
        earlier[order] = np.where(places >= lane, order.take(places, mode="clip"), -1)
        return earlier

    place = np.arange(len(order), dtype=np.int32)
    depth = np.array([spec.queue for spec in timeline.hardware.pipes], np.int32).take(pipe)
    ahead = earlier_on_pipe(place - depth)
    ahead[(rows.issue <= ready + rows.scalar) | (rows.start.take(ahead) != rows.issue)] = -1

    del depth
    is_work = rows.kind == Kind.WORK
    blocker = earlier_on_pipe(latest_so_far(lane, np.where(is_work, rows.done, -1).take(order)))
    blocker[is_work | ~is_work.take(blocker) | (rows.kind == Kind.WAIT)] = -1
    latest = latest_so_far(rows.thread, settled)
    drains = np.flatnonzero(rows.kind == Kind.DRAIN)
    blocker[drains] = np.where(first[drains], -1, latest[drains - 1])
    waits, sets = last_sets(timeline)
    blocker[waits] = sets
    could_go = np.where(rows.kind == Kind.SET, rows.end, rows.start)
    blocker[(release_times(timeline, blocker) <= could_go) | (rows.state != State.DONE)] = -1

    last_row = np.full(len(timeline.threads.core), -1, np.int32)
    last = np.roll(first, -1)
    last_row[rows.thread[last]] = latest[last]
    return Precedence(ready, ahead, earlier_on_pipe(place - 1), blocker, last_row, _last_threads(timeline))


def blocking_rows(timeline: Timeline) -> Array:
    """True for the rows of other pipes that hold the dispatcher until they end."""
    rows = timeline.rows
    return np.asarray(
        np.array([form.blocking for form in timeline.forms], bool).take(rows.form) & (rows.pipe != SCALAR_PIPE)
    )


def settled_times(timeline: Timeline) -> Array:
    """When each row stopped keeping its core from being quiet. A set may still be on its way."""
    rows = timeline.rows
    return np.where(rows.kind == Kind.WORK, rows.done, rows.end)


def release_times(timeline: Timeline, blocker: Array) -> Array:
    """When each row's blocker let it go."""
    rows = timeline.rows
    return np.where(rows.kind == Kind.DRAIN, settled_times(timeline).take(blocker), rows.done.take(blocker))


def last_sets(timeline: Timeline) -> tuple[Array, Array]:
    """Each wait that a set released, and the last to fire of the sets that it needed."""
    waits, sets = timeline.releases.wait, timeline.releases.set
    last = np.roll(changes(waits), -1)
    return waits[last], sets[latest_so_far(waits, timeline.rows.done[sets])][last]


def _last_threads(timeline: Timeline) -> Array:
    threads = timeline.threads
    count = len(threads.core)
    begun, ended = np.flatnonzero(threads.core >= 0), np.flatnonzero(threads.end >= 0)
    thread = np.concatenate([begun, ended])
    time = np.concatenate([threads.start[begun], threads.end[ended]])
    order = np.lexsort((thread, time, threads.core[thread]))
    thread, is_end = thread[order], order >= len(begun)
    last_end = np.maximum.accumulate(np.where(is_end, np.arange(len(order)), -1))
    found = ~is_end & (last_end >= 0) & (threads.core[thread[last_end]] == threads.core[thread])
    follower, leader = thread[found], thread[last_end[found]]

    # Cores that run a block together are free only when the slowest of them is.
    by_block = np.lexsort((threads.end, threads.block))
    slowest = by_block[np.searchsorted(threads.block[by_block], threads.block[leader], "right") - 1]
    together = (threads.end[slowest] <= threads.start[follower]) & (threads.end[slowest] > threads.end[leader])
    last_thread = np.full(count, -1, np.int32)
    last_thread[follower] = np.where(together, slowest, leader)
    return last_thread

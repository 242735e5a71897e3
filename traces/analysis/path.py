"""The critical path: the chain of events, each waiting for the one before, that runs from cycle 0 to the last.

A row has four events (issue, start, end, done) and a thread two. Each has one predecessor, the event that it had to
wait for longest. The path is a walk back from the last event, so its segments add up to the total by construction.
"""

from array import array
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import State, Timeline
from tiletick.traces.analysis.precedence import SCALAR_PIPE, Precedence, blocking_rows
from tiletick.traces.analysis.stalls import Cause

_ISSUE, _START, _END, _DONE, _THREAD_START, _THREAD_END = range(6)


class Reason(IntEnum):
    WORK = 0
    """An instruction held its pipe."""
    LATENCY = 1
    """Its result had yet to land."""
    LINK = 2
    """Shared links slowed it: other transfers, or a miss in a cache."""
    SCALAR = 3
    """The dispatcher worked towards the row."""
    SYNC = 4
    """What a set, wait or barrier costs by itself. The time that a wait is stalled belongs to what it waits for."""
    START = 5
    """A core had yet to be given its block, or was starting it up. This has no row."""

    @property
    def label(self) -> str:
        return ("work", "latency", "shared link", "scalar", "sync", "start-up")[self]


class Segments(NamedTuple):
    """In order of time. None is empty, and each starts where the one before ends."""

    start: Array
    end: Array
    reason: Array
    row: Array
    thread: Array
    pipe: Array


class Handoffs(NamedTuple):
    """The stalls at whose end the path goes on, in order of time: the ones that the run's length depends on."""

    time: Array
    cause: Array
    row: Array
    """-1 where one block follows another."""


class CriticalPath(NamedTuple):
    segments: Segments
    handoffs: Handoffs


def find_critical_path(timeline: Timeline, precedence: Precedence) -> CriticalPath:
    rows, threads = timeline.rows, timeline.threads
    bases = np.cumsum([0, *[len(timeline)] * 4, len(threads.core)])
    events = _walk(_predecessors(timeline, precedence, bases), _last_event(timeline, bases))
    stage = np.searchsorted(bases, events, "right") - 1
    index = events - bases[stage]
    end = np.empty(len(events), np.int64)
    for number, times in enumerate([rows.issue, rows.start, rows.end, rows.done, threads.start, threads.end]):
        end[stage == number] = times[index[stage == number]]
    end[-1:] = timeline.cycles
    end = np.maximum(np.minimum.accumulate(end[::-1])[::-1], 0)
    start = np.r_[0, end[:-1]][: len(end)]
    kept = end > start
    segments = _segments(timeline, stage[kept], index[kept], start[kept], end[kept])
    return CriticalPath(segments, _handoffs(timeline, precedence, stage, index, end))


def _predecessors(timeline: Timeline, precedence: Precedence, bases: Array) -> Array:
    rows = timeline.rows
    row, thread = np.arange(len(timeline)), np.arange(len(timeline.threads.core))
    issue, start, end, done, thread_start, thread_end = bases
    _, ahead, previous, blocker, last_row, last_thread = precedence
    settled = np.where(rows.kind == Kind.WORK, done, end) + row

    before = np.empty(thread_end + len(thread), np.int64)
    dispatched = np.select([rows.pipe == SCALAR_PIPE, blocking_rows(timeline)], [settled, end + row], issue + row)
    dispatched = np.where(changes(rows.thread), thread_start + rows.thread, np.roll(dispatched, 1))
    before[issue:start] = np.where(ahead >= 0, start + ahead, dispatched)
    behind = (previous >= 0) & (rows.end[previous] >= rows.start)
    before[start:end] = np.where(behind, end + previous, issue + row)
    released = np.where(rows.kind == Kind.DRAIN, settled[blocker], done + blocker)
    is_set = rows.kind == Kind.SET
    before[end:done] = np.where((blocker >= 0) & ~is_set, released, start + row)
    before[done:thread_start] = np.where((blocker >= 0) & is_set, released, end + row)
    before[thread_start:thread_end] = np.where(last_thread >= 0, thread_end + last_thread, -1)
    before[thread_end:] = thread_start + thread
    before[thread_end:][last_row >= 0] = settled[last_row[last_row >= 0]]
    return before


def _last_event(timeline: Timeline, bases: Array) -> int:
    """Of those that really happened: a row that a deadlock caught is only drawn out to the end."""
    rows, threads = timeline.rows, timeline.threads
    candidates = {
        _THREAD_END: threads.end,
        _DONE: np.where(rows.state == State.DONE, rows.done, -1),
        _START: np.where(rows.state == State.STUCK, rows.start, -1),
        _ISSUE: rows.issue,
        _THREAD_START: threads.start,
    }
    stage = max(candidates, key=lambda stage: candidates[stage].max(initial=-1))
    return int(bases[stage] + candidates[stage].argmax()) if len(candidates[stage]) else -1


def _walk(predecessors: Array, event: int) -> Array:
    """The events up to `event`, earliest first. The bound matters only for a file whose times go round in a circle."""
    before, events = predecessors.data, array("q")
    for _ in range(len(predecessors)):
        if event < 0:
            break
        events.append(event)
        event = before[event]
    return np.array(events, np.int64)[::-1]


def _segments(timeline: Timeline, stage: Array, index: Array, start: Array, end: Array) -> Segments:
    rows = timeline.rows
    of_row = stage <= _DONE
    row, own = index[of_row], stage[of_row]
    is_work = rows.kind[row] == Kind.WORK
    reason = np.where(stage == _THREAD_END, Reason.SCALAR, Reason.START)
    reason[of_row] = np.select(
        [own <= _START, ~is_work, own == _END], [Reason.SCALAR, Reason.SYNC, Reason.WORK], Reason.LATENCY
    )
    thread, pipe, shared = index.copy(), np.full(len(index), SCALAR_PIPE), np.zeros(len(index), np.int64)
    thread[of_row] = rows.thread[row]
    pipe[of_row] = np.where(own <= _START, SCALAR_PIPE, rows.pipe[row])
    shared[of_row] = np.where(is_work & (own == _END), rows.contention[row], 0)

    opening = np.zeros(len(index), np.int64)
    opening[of_row] = np.where((own == _ISSUE) & changes(rows.thread)[row], timeline.block_cycles, 0)

    # Each splits in three, its block's start-up, its own time and what shared links added. The empty parts go.
    begun = np.minimum(start + opening, end)
    cuts = np.column_stack([start, begun, np.maximum(end - shared, begun), end])
    whole, part = np.nonzero(cuts[:, 1:] > cuts[:, :-1])
    reasons = np.choose(part, [Reason.START, reason[whole], Reason.LINK]).astype(np.uint8)
    rows_of = np.where(of_row[whole] & (part > 0), index[whole], -1)
    return Segments(cuts[whole, part], cuts[whole, part + 1], reasons, rows_of, thread[whole], pipe[whole])


def _handoffs(timeline: Timeline, precedence: Precedence, stage: Array, index: Array, time: Array) -> Handoffs:
    cause = np.full(len(stage), -1)
    row = index[stage == _ISSUE]
    cause[stage == _ISSUE] = np.where(precedence.ahead[row] >= 0, Cause.QUEUE, -1)
    row = index[stage == _END]
    kind = timeline.rows.kind[row]
    passed = (precedence.blocker[row] < 0) | (kind == Kind.SET)
    cause[stage == _END] = np.select([passed, kind == Kind.WAIT], [-1, Cause.FLAG], Cause.BARRIER)
    thread = index[stage == _THREAD_START]
    cause[stage == _THREAD_START] = np.where(precedence.last_thread[thread] >= 0, Cause.CORE, -1)
    to_dispatcher = np.flatnonzero((stage[:-1] == _END) & (stage[1:] == _ISSUE))
    cause[to_dispatcher[blocking_rows(timeline)[index[to_dispatcher]]]] = Cause.BLOCKING
    kept = cause >= 0
    return Handoffs(time[kept], cause[kept].astype(np.uint8), np.where(stage <= _DONE, index, -1)[kept])

"""Every stretch of time in which something was held up, and what held it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import State, Timeline
from tiletick.traces.analysis.precedence import SCALAR_PIPE, Precedence, blocking_rows


class Cause(IntEnum):
    FLAG = 0
    """A wait. Its source is the set that released it."""
    BARRIER = 1
    """A barrier or a drain. Its source is the work that finished last."""
    QUEUE = 2
    """The dispatcher could not issue the row, for its pipe's queue was full. The source's start made room."""
    LINK = 3
    """Other transfers or a miss in a cache slowed the row. The delay is placed at its end, and has no source."""
    CORE = 4
    """A block had no core yet. It has no row; the source is the last row of the block that had the core."""
    DEADLOCK = 5
    """Nothing released it. It lasts to the end of the run, which may be no time at all."""
    BLOCKING = 6
    """The row ran on another pipe, and held the dispatcher until it ended. It has no source."""

    @property
    def label(self) -> str:
        return ("flag", "barrier", "full queue", "shared link", "waiting for a core", "deadlock", "blocking op")[self]


class Stalls(NamedTuple):
    """Sorted by cause, and then by row. Rows are -1 where there is none."""

    cause: Array
    row: Array
    source: Array
    thread: Array
    pipe: Array
    """The pipe that stood still: the scalar one for a full queue, a blocking op, and a block with no core."""
    start: Array
    end: Array


def find_stalls(timeline: Timeline, precedence: Precedence) -> Stalls:
    rows, threads = timeline.rows, timeline.threads

    def of_rows(cause: Cause, chosen: Array, source: Array | None, start: Array, end: Array) -> Stalls:
        row = np.flatnonzero(chosen).astype(np.int32)
        pipe = np.full_like(row, SCALAR_PIPE) if cause in (Cause.QUEUE, Cause.BLOCKING) else rows.pipe[row]
        sources = np.full_like(row, -1) if source is None else source[row]
        return Stalls(np.full(len(row), cause, np.uint8), row, sources, rows.thread[row], pipe, start[row], end[row])

    blocker, issuable = precedence.blocker, precedence.ready + rows.scalar
    barrier = (rows.kind == Kind.BARRIER) | (rows.kind == Kind.DRAIN)
    leader = precedence.last_thread
    late = np.flatnonzero((threads.core < 0) | ((leader >= 0) & (threads.start > 0))).astype(np.int32)
    parts = [
        of_rows(Cause.FLAG, (rows.kind == Kind.WAIT) & (blocker >= 0), blocker, rows.start, rows.end),
        of_rows(Cause.BARRIER, barrier & (blocker >= 0), blocker, rows.start, rows.end),
        of_rows(Cause.QUEUE, rows.issue > issuable, precedence.ahead, issuable, rows.issue),
        of_rows(Cause.LINK, rows.contention > 0, None, rows.end - rows.contention, rows.end),
        Stalls(
            np.full(len(late), Cause.CORE, np.uint8),
            np.full_like(late, -1),
            np.where(leader[late] >= 0, precedence.last_row[leader[late]], -1),
            late,
            np.full_like(late, SCALAR_PIPE),
            np.zeros(len(late), np.int64),
            np.where(threads.core[late] >= 0, threads.start[late], timeline.cycles),
        ),
        of_rows(Cause.DEADLOCK, rows.state == State.STUCK, None, rows.start, rows.end),
        of_rows(Cause.BLOCKING, blocking_rows(timeline) & (rows.end > rows.issue), None, rows.issue, rows.end),
    ]
    return Stalls(*(np.concatenate(columns) for columns in zip(*parts)))


def describe_wait(timeline: Timeline, cause: Cause, row: int) -> str:
    """What a stall is at, as a noun phrase: "the wait for flag V->MTE2 id 0 on line 61"."""
    if cause == Cause.CORE or row < 0:
        return "the change from one block to the next"
    form = timeline.form(row)
    place = f" on line {form.site.line}" if form.site.line else ""
    if cause == Cause.QUEUE:
        return f"the full {timeline.pipe_name(row)} queue{place}"
    if cause == Cause.LINK:
        return f"a shared link, in {form.name}{place}"
    if cause == Cause.BLOCKING:
        return f"{form.name}{place}, which holds the dispatcher"
    what = f"the wait for {form.flag}" if form.flag else "the barrier"
    return f"{what}, implicit in the op{place}" if form.hidden else f"{what}{place}"

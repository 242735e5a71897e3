"""How busy the pipes were, and how much they overlapped.

A *lane* is one pipe of one core, numbered `core * len(pipes) + pipe`. A *unit* is one pipe of one kind of core.
"""

from collections import defaultdict
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import Intervals, totals, union
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis.precedence import SCALAR_PIPE, Precedence

_CHUNK = 1 << 20


class Unit(NamedTuple):
    core: str
    """The kind of core."""
    pipe: str
    label: str
    """The pipe's name, after the kind of core if the launch uses several."""


class Units(NamedTuple):
    listed: list[Unit]
    """By kind of core, and then in the hardware's order of pipes."""
    of_lane: Array
    """Each lane's index into `listed`, or -1 for a pipe that its core lacks."""


class PipeUse(NamedTuple):
    unit: Unit
    cores: int
    """The cores of this kind that ran a block."""
    busy: int
    """Cycles with work started and not yet done, summed over those cores. The scalar pipe's include dispatching."""
    share: float
    """`busy` against all the cycles of those cores."""


def lanes(timeline: Timeline, thread: Array, pipe: Array | int) -> Array:
    return np.asarray((timeline.threads.core * len(timeline.hardware.pipes)).take(thread) + pipe)


def lane_count(timeline: Timeline) -> int:
    return len(timeline.cores) * len(timeline.hardware.pipes)


def find_units(timeline: Timeline) -> Units:
    hardware, threads = timeline.hardware, timeline.threads
    kinds = list(dict.fromkeys(timeline.streams))
    begun = threads.core >= 0
    core_kind = np.full(len(timeline.cores), -1)
    core_kind[threads.core[begun]] = np.array([kinds.index(kind) for kind in timeline.streams])[threads.stream[begun]]
    shape = len(timeline.cores), len(hardware.pipes)
    used = np.bincount(lanes(timeline, timeline.rows.thread, timeline.rows.pipe), minlength=lane_count(timeline)) > 0
    listed: list[Unit] = []
    of_lane = np.full(shape, -1)
    for number, kind in enumerate(kinds):
        cores = np.flatnonzero(core_kind == number)
        for pipe, spec in enumerate(hardware.pipes if len(cores) else ()):
            if pipe == SCALAR_PIPE or spec.name in hardware.cores[kind] or used.reshape(shape)[cores, pipe].any():
                of_lane[cores, pipe] = len(listed)
                listed.append(Unit(kind, spec.name, f"{kind} {spec.name}" if len(kinds) > 1 else spec.name))
    return Units(listed, of_lane.ravel())


def find_seats(timeline: Timeline) -> Array:
    """Threads that are on one core at the same time get different seats, so that each is drawn in rows of its own."""
    threads, rows = timeline.threads, timeline.rows
    last = np.where(threads.end < 0, timeline.cycles + 1, threads.end)
    np.maximum.at(last, rows.thread, rows.end.astype(last.dtype, copy=False))
    seats, order = np.zeros(len(last), np.int64), np.argsort(threads.start, kind="stable")
    taken: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for thread, core, start, end in zip(order, *(c[order].tolist() for c in (threads.core, threads.start, last))):
        if core >= 0:
            leaving = taken[core]
            seats[thread] = seat = heappop(leaving)[1] if leaving and leaving[0][0] <= start else len(leaving)
            heappush(leaving, (end, seat))
    return seats


def busy_spans(timeline: Timeline, precedence: Precedence) -> tuple[Array, Array, Array, Array]:
    """Thread, pipe, start and end of all work and all dispatching. They may overlap."""
    rows = timeline.rows
    work = np.flatnonzero(rows.kind == Kind.WORK)
    return (
        np.concatenate([rows.thread[work], rows.thread]),
        np.concatenate([rows.pipe[work], np.full_like(rows.pipe, SCALAR_PIPE)]),
        np.concatenate([rows.start[work], precedence.ready]),
        np.concatenate([rows.done[work], np.minimum(precedence.ready + rows.scalar, rows.issue)]),
    )


def find_busy(timeline: Timeline, precedence: Precedence) -> Intervals:
    """When each lane was busy."""
    thread, pipe, start, end = busy_spans(timeline, precedence)
    lane = lanes(timeline, thread, pipe).astype(np.int32)
    del thread, pipe
    # A few lanes at a time, since this is where a long run's analysis needs most memory.
    counts = np.bincount(lane, minlength=1)
    share = (np.cumsum(counts) // _CHUNK).astype(np.int16)
    chosen = ((share == number)[lane] for number in np.unique(share))
    parts = [union(lane[part].astype(np.int64), start[part], end[part]) for part in chosen]
    return Intervals(*map(np.concatenate, zip(*parts)))


def pipe_use(timeline: Timeline, units: Units, busy: Intervals) -> list[PipeUse]:
    """One for each unit."""
    cores = np.bincount(units.of_lane[units.of_lane >= 0], minlength=len(units.listed)).tolist()
    cycles = totals(units.of_lane[busy.group], busy.end - busy.start, len(units.listed)).tolist()
    return [
        PipeUse(unit, count, total, total / max(count * timeline.cycles, 1))
        for unit, count, total in zip(units.listed, cores, cycles)
    ]


def overlap(timeline: Timeline, units: Units, busy: Intervals) -> list[float]:
    """For each unit, the share of its busy time in which another pipe of its core, the scalar one aside, was busy."""
    core, pipe = np.divmod(busy.group, len(timeline.hardware.pipes))
    unit, count = units.of_lane[busy.group], len(units.listed)
    shares = [0.0] * count
    for number in np.unique(unit).tolist():
        own = unit == number
        others = np.isin(core, core[own]) & ~own & (pipe != SCALAR_PIPE)
        alone, rest, either = (
            int(union(core[chosen], busy.start[chosen], busy.end[chosen]).lengths(len(timeline.cores)).sum())
            for chosen in (own, others, own | others)
        )
        shares[number] = (alone + rest - either) / alone
    return shares

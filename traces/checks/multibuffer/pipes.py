"""How much overlap a multi-buffer between the pipes of one core achieves, and which wait prevents more."""

from collections.abc import Sequence

import numpy as np

from tiletick.sim.columns import among
from tiletick.sim.intervals import Spans
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Kind
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.multibuffer.groups import BufferGroup
from tiletick.traces.checks.multibuffer.overlap import FULL_OVERLAP, WORTH_BLAMING, Holdup, Overlap, overlap_share

_SATURATED = 0.7
"""A pipe that works for this share of a loop sets its pace, however the buffers are synchronised."""


def measure_overlaps(evidence: Evidence, buffer_groups: Sequence[BufferGroup]) -> list[Overlap]:
    """One for each group of several slots, on the first thread that has it."""
    overlaps: dict[tuple[object, ...], Overlap] = {}
    for group in buffer_groups:
        key = (group.space, *group.slots, *group.names)
        if len(group.slots) > 1 and key not in overlaps and (overlap := _overlap(evidence, group)):
            overlaps[key] = overlap
    return list(overlaps.values())


def _overlap(evidence: Evidence, group: BufferGroup) -> Overlap | None:
    rows, accesses = evidence.rows, evidence.accesses
    used, mode = accesses.row[group.accesses], accesses.mode[group.accesses]
    loads = used[evidence.loaded_from[group.accesses] >= 0]
    producers = loads if len(loads) else used[mode == Mode.WRITE]
    consumers = used[(mode == Mode.READ) & (rows.pipe[used] != rows.pipe[producers[0]])] if len(producers) else used[:0]
    if not len(consumers):
        return None
    loop = slice(int(used[0]), int(used[-1]) + 1)
    cycles = int(rows.done[used].max() - rows.start[used].min())
    filling, using = int(rows.pipe[producers[0]]), int(rows.pipe[consumers[0]])
    fills, uses = _busy(evidence, loop, filling), _busy(evidence, loop, using)
    share = overlap_share(fills, uses, len(producers))

    stall = _longest_stall(evidence, loop, using if uses.size > fills.size else filling)
    if stall and _awaited_pipe(evidence, stall.row) == filling:
        # A consumer has to wait for its data. What matters is why the producer is late.
        stall = _longest_stall(evidence, loop, filling)
    if stall and (share >= FULL_OVERLAP or stall.cycles < WORTH_BLAMING * cycles):
        stall = None
    pipes, awaited = evidence.timeline.hardware.pipes, _awaited_pipe(evidence, stall.row) if stall else None
    if stall and awaited is not None and awaited not in (filling, using):
        saturated = _busy(evidence, loop, awaited).size > _SATURATED * cycles
        stall = stall._replace(paced_by=pipes[awaited].name if saturated else None)
    sides, ends = (pipes[filling].name, pipes[using].name), (int(producers[0]), int(consumers[0]))
    return Overlap(str(group), group.names, group.space, group.slots, group.size, sides, ends, share, cycles, stall)


def _busy(evidence: Evidence, loop: slice, pipe: int) -> Spans:
    rows = evidence.rows
    work = loop.start + np.flatnonzero((rows.pipe[loop] == pipe) & (rows.kind[loop] == Kind.WORK))
    return Spans.of_runs(rows.start[work], rows.done[work])


def _longest_stall(evidence: Evidence, loop: slice, pipe: int) -> Holdup | None:
    rows, busy = evidence.rows, _busy(evidence, loop, pipe)
    holds = among(rows.kind[loop], (Kind.WAIT, Kind.BARRIER, Kind.DRAIN))
    waits = loop.start + np.flatnonzero(holds & among(rows.pipe[loop], (0, pipe)))
    # A barrier that waits for its own pipe's work costs little; what counts is time with the pipe doing nothing.
    start, end = rows.start[waits], rows.end[waits]
    idle = end - start - (busy.below(end) - busy.below(start))
    by_site = np.bincount(evidence.site[waits], idle, minlength=1)
    if by_site.max() <= 0:
        return None
    worst = np.flatnonzero(evidence.site[waits] == by_site.argmax())
    row = int(waits[worst[idle[worst].argmax()]])
    name = f"wait for {flag.source or flag}" if (flag := evidence.timeline.form(row).flag) else "barrier"
    return Holdup(row, name, evidence.timeline.hardware.pipes[pipe].name, int(by_site.max()))


def _awaited_pipe(evidence: Evidence, wait: int) -> int | None:
    rows = evidence.rows
    return next((int(rows.pipe[s]) for s in evidence.released_by(wait) if rows.thread[s] == rows.thread[wait]), None)

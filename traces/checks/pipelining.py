"""How much overlap a correct multi-buffer achieves, and which wait prevents more."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.findings import Finding
from tiletick.sim.instruction import Kind, Mode
from tiletick.traces.checks.buffering import BufferGroup, source_of
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.spans import Spans

_POOR_OVERLAP = 0.5
_FULL_OVERLAP = 0.95
_WORTH_SAYING = 0.03
"""The share of a loop's time that a wait must take before it is blamed."""
_SATURATED = 0.7
"""A pipe that works for this share of a loop sets its pace, however the buffers are synchronised."""


class Stall(NamedTuple):
    row: int
    """One run of the wait or barrier."""
    cycles: int
    """For which all its runs leave the pipe idle."""
    pipe: int


class Overlap(NamedTuple):
    group: BufferGroup
    producer: int
    consumer: int
    """A row of each."""
    share: float
    """Of the less busy pipe's work, the part that runs while the other pipe works too."""
    stall: Stall | None
    paced_by: str | None
    """A saturated third pipe that the stall waits for."""
    cycles: int

    def to_json(self, evidence: Evidence) -> dict[str, Any]:
        stall = self.stall
        return {
            "buffers": list(self.group.names),
            "space": self.group.space,
            "slots": list(self.group.slots),
            "bytes": self.group.size,
            "pipes": [evidence.timeline.pipe_name(row) for row in (self.producer, self.consumer)],
            "lines": [evidence.line(row) for row in (self.producer, self.consumer)],
            "overlap": round(self.share, 3),
            "limited_by": _named(evidence, stall.row) if stall else None,
            "limited_by_line": evidence.line(stall.row) if stall else None,
            "paced_by": self.paced_by,
            "stalled_cycles": stall.cycles if stall else 0,
            "cycles": self.cycles,
        }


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
    loads = used[source_of(evidence, group.accesses) >= 0]
    producers = loads if len(loads) else used[mode == Mode.WRITE]
    consumers = used[(mode == Mode.READ) & (rows.pipe[used] != rows.pipe[producers[0]])] if len(producers) else used[:0]
    if not len(consumers):
        return None
    loop = np.arange(used[0], used[-1] + 1)
    cycles = int(rows.done[used].max() - rows.start[used].min())
    filling, using = int(rows.pipe[producers[0]]), int(rows.pipe[consumers[0]])
    fills, uses = _busy(evidence, loop, filling), _busy(evidence, loop, using)
    # The first fill and the last use have nothing to overlap with.
    steps = max(len(producers), 2)
    possible = min(fills.size, uses.size) * (steps - 1) / steps
    share = min((fills & uses).size / possible, 1.0) if possible else 0.0

    stall = _longest_stall(evidence, loop, using if uses.size > fills.size else filling)
    if stall and _awaited_pipe(evidence, stall.row) == filling:
        # A consumer has to wait for its data. What matters is why the producer is late.
        stall = _longest_stall(evidence, loop, filling)
    if stall and (share >= _FULL_OVERLAP or stall.cycles < _WORTH_SAYING * cycles):
        stall = None
    awaited, paced_by = _awaited_pipe(evidence, stall.row) if stall else None, None
    if awaited is not None and awaited not in (filling, using):
        saturated = _busy(evidence, loop, awaited).size > _SATURATED * cycles
        paced_by = evidence.timeline.hardware.pipes[awaited].name if saturated else None
    return Overlap(group, int(producers[0]), int(consumers[0]), share, stall, paced_by, cycles)


def _busy(evidence: Evidence, loop: Array, pipe: int) -> Spans:
    rows = evidence.rows
    work = loop[(rows.pipe[loop] == pipe) & (rows.kind[loop] == Kind.WORK)]
    return Spans.of_runs(rows.start[work], rows.done[work])


def _longest_stall(evidence: Evidence, loop: Array, pipe: int) -> Stall | None:
    rows, busy = evidence.rows, _busy(evidence, loop, pipe)
    waits = loop[np.isin(rows.kind[loop], (Kind.WAIT, Kind.BARRIER, Kind.DRAIN)) & np.isin(rows.pipe[loop], (0, pipe))]
    # A barrier that waits for its own pipe's work costs little; what counts is time with the pipe doing nothing.
    start, end = rows.start[waits], rows.end[waits]
    idle = end - start - (busy.below(end) - busy.below(start))
    by_site = np.bincount(evidence.site[waits], idle, minlength=1)
    if by_site.max() <= 0:
        return None
    worst = np.flatnonzero(evidence.site[waits] == by_site.argmax())
    return Stall(int(waits[worst[idle[worst].argmax()]]), int(by_site.max()), pipe)


def _awaited_pipe(evidence: Evidence, wait: int) -> int | None:
    rows = evidence.rows
    return next((int(rows.pipe[s]) for s in evidence.released_by(wait) if rows.thread[s] == rows.thread[wait]), None)


def _named(evidence: Evidence, row: int) -> str:
    """Such as "the wait for V on line 46"."""
    flag = evidence.timeline.form(row).flag
    what = f"wait for {flag.source or flag}" if flag else "barrier"
    return f"the {what} on line {evidence.line(row)}"


def note_lost_overlap(evidence: Evidence, overlaps: Sequence[Overlap]) -> Iterator[Finding]:
    timeline = evidence.timeline
    blamed: set[int] = set()
    for overlap in overlaps:
        group, producer, consumer, share, stall, paced_by, cycles = overlap
        if stall is None or paced_by or share >= _POOR_OVERLAP or evidence.site[stall.row] in blamed:
            continue
        blamed.add(int(evidence.site[stall.row]))
        yield Finding(
            "ping-pong",
            "note",
            f"{group} overlaps {timeline.pipe_name(producer)} with {timeline.pipe_name(consumer)} only {share:.0%} of "
            f"the time: {_named(evidence, stall.row)} idles {timeline.hardware.pipes[stall.pipe].name} for "
            f"{stall.cycles} of the loop's {cycles} cycles",
            [
                evidence.label(stall.row, "prevents more overlap"),
                evidence.label(producer, "fills"),
                evidence.label(consumer, "uses"),
            ],
            details=overlap.to_json(evidence),
        )

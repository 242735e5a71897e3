"""One sentence on what bounds a launch.

The critical path names the pipe, since busy shares alone cannot: a pipe can be busy and still not matter, and pipes
that take turns are all far from busy.
"""

from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from tiletick.sim.columns import groups
from tiletick.sim.dtypes import Array
from tiletick.sim.timeline import State, Timeline
from tiletick.traces.analysis.intervals import Intervals, covered_by, totals
from tiletick.traces.analysis.path import CriticalPath, Reason
from tiletick.traces.analysis.precedence import SCALAR_PIPE
from tiletick.traces.analysis.stalls import Cause, describe_wait
from tiletick.traces.analysis.traffic import link_use
from tiletick.traces.analysis.usage import Units, lanes, pipe_use

DOMINANT = 0.75
"""The path's top pipe is the bound if it has this share of the path, or is busy for this share of the time."""
SATURATED = 0.75
"""A link that carried this share of what it could is the bound, whatever the pipes do."""
NOTABLE = 0.15

BoundKind = Literal["empty", "deadlock", "link", "scalar", "pipe", "serialised", "latency", "start"]


class Bound(NamedTuple):
    kind: BoundKind
    resource: str
    """The pipe or link to blame, if there is one."""
    sentence: str
    row: int = -1
    """An instruction to look at: one execution of the wait or the work that the sentence names."""


class _Idling(NamedTuple):
    """Where the critical path most comes back to a pipe, after a time in which it had nothing under way."""

    share: float
    cause: Cause
    row: int


def find_bound(timeline: Timeline, path: CriticalPath, units: Units, busy: Intervals) -> Bound:
    stuck = np.flatnonzero(timeline.rows.state == State.STUCK)
    if len(stuck):
        return _deadlock(timeline, stuck)
    if not len(timeline) or not len(path.segments.start):
        return Bound("empty", "", "Nothing ran that takes any time.")
    return _Judge(timeline, path, units, busy).bound()


def _deadlock(timeline: Timeline, stuck: Array) -> Bound:
    rows = timeline.rows
    row = int(min(stuck, key=lambda row: (timeline.form(row).flag is None, rows.start[row])))
    pipe, wait = timeline.pipe_name(row), describe_wait(timeline, Cause.DEADLOCK, row)
    sentence = f"Deadlocked: {pipe} stops for good in cycle {rows.start[row]:,}, at {wait}."
    return Bound("deadlock", pipe, sentence, row)


class _Judge:
    def __init__(self, timeline: Timeline, path: CriticalPath, units: Units, busy: Intervals) -> None:
        self.timeline, self.busy = timeline, busy
        self.segments, self.handoffs = segments, _ = path
        self.cycles = segments.end - segments.start
        self.lane = lanes(timeline, segments.thread, segments.pipe)
        self.unit = units.of_lane[self.lane]
        self.active = segments.reason <= Reason.SCALAR
        self.by_unit = totals(self.unit[self.active], self.cycles[self.active], len(units.listed)) / timeline.cycles
        self.labels = [unit.label for unit in units.listed]
        self.top = int(self.by_unit.argmax())
        self.own = self.active & (self.unit == self.top)
        self.top_busy = pipe_use(timeline, units, busy)[self.top].share

    def share(self, chosen: Array) -> float:
        return float(self.cycles[chosen].sum() / self.timeline.cycles)

    def bound(self) -> Bound:
        reason = self.segments.reason
        contention, links = self.share(reason == Reason.LINK), link_use(self.timeline)
        if links and (links[0].share >= SATURATED or contention >= 2 * NOTABLE):
            name, load = links[0].name, links[0].share
            sentence = f"{name}-bound: it carries {load:.0%} of what it could over the whole launch"
            queueing = f", and waiting for bandwidth is {contention:.0%} of the critical path" * (contention >= 0.01)
            return Bound("link", name, f"{sentence}{queueing}.", self.heaviest(reason == Reason.LINK))
        if (start := self.share(reason == Reason.START)) >= 0.5:
            sentence = f"Start-bound: the core that finishes last gets its block only {start:.0%} of the way through."
            return Bound("start", "", sentence)
        scalar = self.active & (self.segments.pipe == SCALAR_PIPE)
        if self.share(scalar) >= 0.5:
            sentence = f"Scalar-bound: scalar work is {self.share(scalar):.0%} of the critical path{self.most(scalar)}."
            return Bound("scalar", self.timeline.hardware.pipes[SCALAR_PIPE].name, sentence, self.heaviest(scalar))
        idling = self.idling()
        if max(self.by_unit[self.top], self.top_busy) >= DOMINANT:
            return self.one_pipe(idling)
        return self.several_pipes(idling)

    def one_pipe(self, idling: _Idling | None) -> Bound:
        label, share = self.labels[self.top], self.by_unit[self.top]
        latency = self.own & (self.segments.reason == Reason.LATENCY)
        if self.share(latency) >= share / 2:
            sentence = (
                f"Latency-bound: {label} is busy {self.top_busy:.0%} of the time, but mostly waits for its results to "
                f"land, which is {self.share(latency):.0%} of the critical path{self.most(latency)}."
            )
            return Bound("latency", label, sentence, self.heaviest(latency))
        sentence = (
            f"{label}-bound: it is busy {self.top_busy:.0%} of the time and has {share:.0%} of the critical "
            f"path{self.most(self.own)}"
        )
        if idling:
            sentence += f"; it idles for {idling.share:.0%} at {describe_wait(self.timeline, *idling[1:])}"
        return Bound("pipe", label, f"{sentence}.", self.heaviest(self.own))

    def several_pipes(self, idling: _Idling | None) -> Bound:
        label = self.labels[self.top]
        parts = dict(zip(self.labels, self.by_unit.tolist()))
        parts |= {reason.label: self.share(self.segments.reason == reason) for reason in (Reason.SYNC, Reason.START)}
        ranked = [(name, share) for name, share in Counter(parts).most_common(4) if share >= 0.05]
        shares = ", ".join(f"{name} {share:.0%}" for name, share in ranked or Counter(parts).most_common(1))
        if not idling:
            sentence = f"Latency-bound: the critical path is one chain of steps that do not overlap ({shares})."
            return Bound("latency", label, sentence, self.heaviest(self.own))
        sentence = (
            f"Serialised: the pipes take turns ({shares} of the critical path), and {label} idles for "
            f"{idling.share:.0%} of the time, most at {describe_wait(self.timeline, *idling[1:])}."
        )
        return Bound("serialised", label, sentence, idling.row)

    def idling(self) -> _Idling | None:
        """Each gap between the top pipe's turns goes to the last stall before its next, less work off the path."""
        left, back = self.segments.end[self.own][:-1], self.segments.start[self.own][1:]
        last = np.searchsorted(self.handoffs.time, back, "right") - 1
        gaps = np.flatnonzero((back > left) & (last >= 0))
        gaps = gaps[self.handoffs.time[last[gaps]] >= left[gaps]]
        left, back, lane = left[gaps], back[gaps], self.lane[self.own][1:][gaps]
        cycles, cause, row = back - left, self.handoffs.cause[last[gaps]], self.handoffs.row[last[gaps]]
        for own in groups(lane):
            busy = self.busy.of(lane[own[0]])
            cycles[own] -= np.rint(covered_by(busy, back[own]) - covered_by(busy, left[own])).astype(np.int64)
        if (share := float(cycles.sum() / self.timeline.cycles)) < NOTABLE:
            return None
        place = (self.lines(row) + 1) * len(Cause) + cause
        worst = _heaviest_of(place, cycles)
        return _Idling(share, Cause(cause[worst]), int(row[worst]))

    def lines(self, row: Array) -> Array:
        """A number for each row's place in the source, or -1 where there is no row."""
        firsts: dict[tuple[str, int], int] = {}
        number = [firsts.setdefault(form.site[:2], len(firsts)) for form in self.timeline.forms]
        return np.where(row >= 0, np.array(number)[self.timeline.rows.form[row]], -1)

    def heaviest(self, chosen: Array) -> int:
        """A row of the line that has the most of these segments' time."""
        row = self.segments.row[chosen]
        return int(row[_heaviest_of(self.lines(row), self.cycles[chosen])]) if len(row) else -1

    def most(self, chosen: Array) -> str:
        """A clause on the line that has the most of these segments' time, if it stands out."""
        if (row := self.heaviest(chosen)) < 0:
            return ""
        lines = self.lines(np.r_[row, self.segments.row])
        share, form = self.share(chosen & (lines[1:] == lines[0])), self.timeline.form(row)
        if share < NOTABLE or not form.site.line:
            return ""
        note = f" ({form.note})" if form.note else ""
        part = "all of it" if f"{share:.0%}" == f"{self.share(chosen):.0%}" else f"{share:.0%}"
        return f", {part} at {form.name} on line {form.site.line}{note}"


def _heaviest_of(keys: Array, weights: Array) -> int:
    """The position of the heaviest member of the key whose members weigh most."""
    distinct, key = np.unique(keys, return_inverse=True)
    return int(np.where(key == totals(key, weights, len(distinct)).argmax(), weights, -1).argmax())

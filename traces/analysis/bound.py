"""One sentence on what bounds a launch.

The critical path names the pipe, since busy shares alone cannot: a pipe can be busy and still not matter, and pipes
that take turns are all far from busy.
"""

from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import Intervals, totals
from tiletick.sim.timeline.record import State, Timeline
from tiletick.traces.analysis.path import CriticalPath, Reason
from tiletick.traces.analysis.precedence import SCALAR_PIPE
from tiletick.traces.analysis.stalls import Cause, describe_wait
from tiletick.traces.analysis.traffic import link_use
from tiletick.traces.analysis.usage import Units, lanes, pipe_use

DOMINANT = 0.75
"""The path's top pipe is the bound if it has this share of the path, start-up aside."""
LEADING = 0.6
"""The same, when nothing holds it up between its turns: the rest only fills and empties the pipeline."""
SATURATED = 0.8
"""A link that is loaded this much is the bound, and so is the path's top pipe if it is this busy."""
NOTABLE = 0.15

BoundKind = Literal["empty", "deadlock", "link", "scalar", "pipe", "serialised", "latency", "start"]


class Bound(NamedTuple):
    kind: BoundKind
    resource: str
    """The pipe or link to blame, if there is one."""
    sentence: str
    row: int = -1
    """An instruction to look at: one execution of the wait or the work that the sentence names."""


class _Holdup(NamedTuple):
    """The share of the critical path that lies between one pipe's turns, and the stall most to blame for it."""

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
        self.timeline = timeline
        self.segments, self.handoffs = segments, _ = path
        self.cycles = segments.end - segments.start
        self.unit = units.of_lane[lanes(timeline, segments.thread, segments.pipe)]
        self.active = segments.reason <= Reason.SCALAR
        self.by_unit = totals(self.unit[self.active], self.cycles[self.active], len(units.listed)) / timeline.cycles
        begun = segments.reason != Reason.START
        self.quoted = totals(self.unit[begun], self.cycles[begun], len(units.listed)) / timeline.cycles
        """With each pipe's sync, as the tables have it."""
        self.labels, self.pipes = [unit.label for unit in units.listed], [unit.pipe for unit in units.listed]
        self.top = int(self.by_unit.argmax())
        self.own = self.active & (self.unit == self.top)
        self.top_busy = pipe_use(timeline, units, busy)[self.top].share

    def share(self, chosen: Array) -> float:
        return float(self.cycles[chosen].sum() / self.timeline.cycles)

    def bound(self) -> Bound:
        reason = self.segments.reason
        start = self.share(reason == Reason.START)
        contention, links = self.share(reason == Reason.LINK), link_use(self.timeline)
        name, load = (links[0].name, links[0].share) if links else ("", 0)
        # On an array, packets queue after their instruction has left its pipe.
        travel = self.share(reason == Reason.LATENCY) if self.timeline.hardware.floor else 0
        if load >= LEADING and travel >= 0.5:
            sentence = (
                f"Link-bound: {name} carries {load:.0%} of what it could over the whole launch, and transfers under "
                f"way are {travel:.0%} of the critical path."
            )
            return Bound("link", name, sentence, self.heaviest(reason == Reason.LATENCY))
        if load >= SATURATED or (load >= SATURATED / 2 and contention >= 2 * NOTABLE):
            sentence = f"{name}-bound: it carries {load:.0%} of what it could over the whole launch"
            queueing = f", and waiting for bandwidth is {contention:.0%} of the critical path" * (contention >= 0.01)
            if any(link.name == name and link.unit == "cycles" for link in self.timeline.links):
                sentence = f"{name}-bound: that unit is busy for {load:.0%} of the whole launch"
                queueing = self.most(self.active).replace("of that", "of the critical path")
            return Bound("link", name, f"{sentence}{queueing}.", self.heaviest(reason == Reason.LINK))
        if start >= 0.5:
            sentence = (
                f"Start-bound: a block has so little to do that starting cores and blocks is {start:.0%} of the "
                "critical path."
            )
            return Bound("start", "", sentence)
        scalar = self.active & (self.segments.pipe == SCALAR_PIPE)
        if self.share(scalar) >= (1 - start) / 2:
            sentence = f"Scalar-bound: scalar work is {self.share(scalar):.0%} of the critical path{self.most(scalar)}."
            return Bound("scalar", self.timeline.hardware.pipes[SCALAR_PIPE].name, sentence, self.heaviest(scalar))
        holdup = self.holdup()
        if self.by_unit[self.top] >= (DOMINANT if holdup else LEADING) * (1 - start) or self.top_busy >= SATURATED:
            return self.one_pipe(holdup, start)
        return self.several_pipes(holdup)

    def one_pipe(self, holdup: _Holdup | None, start: float) -> Bound:
        label, share, busy = self.labels[self.top], self.by_unit[self.top], f"busy {self.top_busy:.0%} of the time"
        ending = f"; start-up is another {start:.0%}." if start >= NOTABLE else "."
        if holdup:
            wait = describe_wait(self.timeline, holdup.cause, holdup.row)
            ending = f"; for {holdup.share:.0%} of the path its next step needs other pipes, mainly at {wait}."
        latency = self.own & (self.segments.reason == Reason.LATENCY)
        if self.share(latency) >= share / 2:
            sentence = (
                f"Latency-bound: {label} is {busy}, but mostly waiting for its results to land, which is "
                f"{self.share(latency):.0%} of the critical path{'' if holdup else self.most(latency)}{ending}"
            )
            return Bound("latency", label, sentence, holdup.row if holdup else self.heaviest(latency))
        pipe = self.pipes[self.top]
        sentence = (
            f"{pipe}-bound: {'it' if label == pipe else label} is {busy} and has {self.quoted[self.top]:.0%} of the "
            f"critical path{self.most(self.own)}{ending}"
        )
        return Bound("pipe", label, sentence, self.heaviest(self.own))

    def several_pipes(self, holdup: _Holdup | None) -> Bound:
        label = self.labels[self.top]
        parts = dict(zip(self.labels, self.quoted.tolist()))
        parts[Reason.START.label] = self.share(self.segments.reason == Reason.START)
        ranked = [(name, share) for name, share in Counter(parts).most_common(4) if share >= 0.05]
        shares = ", ".join(f"{name} {share:.0%}" for name, share in ranked or Counter(parts).most_common(1))
        if not holdup:
            sentence = f"Latency-bound: the critical path is one chain of steps, each needing the last ({shares})."
            return Bound("latency", label, sentence, self.heaviest(self.own))
        sentence = (
            f"Serialised: the pipes take turns on the critical path ({shares}), mainly because of "
            f"{describe_wait(self.timeline, holdup.cause, holdup.row)}."
        )
        return Bound("serialised", label, sentence, holdup.row)

    def holdup(self) -> _Holdup | None:
        """Each gap between the top pipe's turns is blamed on one of the stalls that the path passes in it."""
        if any(pipe.inline for pipe in self.timeline.hardware.pipes) and not self.timeline.hardware.floor:
            return None  # a warp's steps always take turns; what overlaps them is other warps
        time, cause, row = self.handoffs
        left, back = self.segments.end[self.own][:-1], self.segments.start[self.own][1:]
        last = np.searchsorted(time, back, "right") - 1
        gaps = np.flatnonzero((back > left) & (last >= 0))
        gaps = gaps[time[last[gaps]] >= left[gaps]]
        left, cycles, last = left[gaps], (back - left)[gaps], last[gaps]
        if (share := float(cycles.sum() / self.timeline.cycles)) < NOTABLE:
            return None
        # Data flows down the hardware's list of pipes. A wait for a pipe further down is for a buffer to come free,
        # which more buffers would cure, so it is blamed ahead of the waits for data that follow from it.
        awaited = self.segments.pipe[self.active][np.searchsorted(self.segments.end[self.active], time, "right") - 1]
        curable = (cause != Cause.FLAG) | (awaited > self.timeline.rows.pipe[row])
        last_curable = np.maximum.accumulate(np.where(curable, np.arange(len(time)), -1))[last]
        blamed = np.where((last_curable >= 0) & (time[last_curable] >= left), last_curable, last)
        worst = blamed[_heaviest_of((self.lines(row[blamed]) + 1) * len(Cause) + cause[blamed], cycles)]
        return _Holdup(share, Cause(cause[worst]), int(row[worst]))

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
        part = f"{share / self.share(chosen):.0%} of that".replace("100%", "all")
        return f", {part} at {form.name} on line {form.site.line}{note}"


def _heaviest_of(keys: Array, weights: Array) -> int:
    """The position of the heaviest member of the key whose members weigh most."""
    distinct, key = np.unique(keys, return_inverse=True)
    return int(np.where(key == totals(key, weights, len(distinct)).argmax(), weights, -1).argmax())

"""Why a launch took as long as it did. `Analysis` computes each part when it is first asked for, and keeps it.

Start at `precedence`, on which `stalls` and the critical `path` rest. `bound` draws the conclusion.
"""

from functools import cached_property

from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import Intervals, totals
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis.bound import Bound, find_bound
from tiletick.traces.analysis.buffers import Lives, find_lives
from tiletick.traces.analysis.lines import LineCost, line_costs
from tiletick.traces.analysis.path import CriticalPath, Reason, find_critical_path
from tiletick.traces.analysis.precedence import Precedence, find_precedence
from tiletick.traces.analysis.stalls import Cause, Stalls, find_stalls
from tiletick.traces.analysis.traffic import (
    LinkUse,
    PathUse,
    Roofline,
    Transfers,
    find_transfers,
    link_use,
    path_use,
    roofline,
)
from tiletick.traces.analysis.usage import PipeUse, Unit, Units, find_busy, find_units, lanes, overlap, pipe_use

__all__ = ["Analysis", "Cause", "Reason"]


class Analysis:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline

    @cached_property
    def precedence(self) -> Precedence:
        return find_precedence(self.timeline)

    @cached_property
    def stalls(self) -> Stalls:
        return find_stalls(self.timeline, self.precedence)

    @cached_property
    def path(self) -> CriticalPath:
        return find_critical_path(self.timeline, self.precedence)

    @cached_property
    def bound(self) -> Bound:
        return find_bound(self.timeline, self.path, self.units, self.busy)

    @cached_property
    def units(self) -> Units:
        return find_units(self.timeline)

    @cached_property
    def busy(self) -> Intervals:
        """Grouped by lane: `core * len(pipes) + pipe`."""
        return find_busy(self.timeline, self.precedence)

    @cached_property
    def pipes(self) -> list[PipeUse]:
        return pipe_use(self.timeline, self.units, self.busy)

    @cached_property
    def overlap(self) -> dict[Unit, float]:
        """The share of each pipe's busy time in which another of its core, the scalar one aside, was busy too."""
        return dict(zip(self.units.listed, overlap(self.timeline, self.units, self.busy)))

    @cached_property
    def lines(self) -> list[LineCost]:
        return line_costs(self.timeline, self.stalls, self.path.segments)

    @cached_property
    def transfers(self) -> Transfers:
        return find_transfers(self.timeline)

    @cached_property
    def paths(self) -> list[PathUse]:
        return path_use(self.timeline, self.transfers)

    @cached_property
    def links(self) -> list[LinkUse]:
        return link_use(self.timeline)

    @cached_property
    def roofline(self) -> list[Roofline]:
        return roofline(self.timeline, self.paths)

    @cached_property
    def lives(self) -> Lives:
        return find_lives(self.timeline)

    @cached_property
    def path_by_reason(self) -> dict[Reason, int]:
        """Cycles, which add up to the launch's."""
        segments = self.path.segments
        return dict(zip(Reason, totals(segments.reason, segments.end - segments.start, len(Reason)).tolist()))

    @cached_property
    def path_by_pipe(self) -> dict[Unit, int]:
        """Cycles, which add up to the launch's. The scalar pipe has the time before a core's start."""
        segments = self.path.segments
        return self._by_unit(segments.thread, segments.pipe, segments.end - segments.start)

    @cached_property
    def stalls_by_pipe(self) -> dict[Cause, dict[Unit, int]]:
        """Cycles, summed over cores. A block that waits for a core holds up no pipe, so that cause is left out."""
        stalls, cycles = self.stalls, self.stalls.end - self.stalls.start
        chosen = {cause: stalls.cause == cause for cause in Cause if cause != Cause.CORE}
        return {
            cause: self._by_unit(stalls.thread[own], stalls.pipe[own], cycles[own]) for cause, own in chosen.items()
        }

    def _by_unit(self, thread: Array, pipe: Array, cycles: Array) -> dict[Unit, int]:
        listed, of_lane = self.units
        return dict(zip(listed, totals(of_lane[lanes(self.timeline, thread, pipe)], cycles, len(listed)).tolist()))

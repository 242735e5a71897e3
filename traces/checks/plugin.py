"""Registers the checks."""

from tiletick.sim.protocols import hookimpl
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.checks import Verdict, check_timeline


@hookimpl
def tiletick_check(timeline: Timeline, notes: bool) -> Verdict:
    return check_timeline(timeline, notes=notes)

"""Registers the checks. They are imported only when there is a timeline to check."""

from typing import TYPE_CHECKING

from tiletick.sim.protocols import hookimpl

if TYPE_CHECKING:
    from tiletick.sim.timeline.record import Timeline
    from tiletick.traces.checks import Verdict


@hookimpl
def tiletick_check(timeline: "Timeline", notes: bool) -> "Verdict":
    from tiletick.traces.checks import check_timeline

    return check_timeline(timeline, notes=notes)

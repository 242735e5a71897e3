"""Registers the checks. They are imported only when there is a timeline to check."""

from typing import TYPE_CHECKING

from tiletick.sim.protocols import hookimpl
from tiletick.sim.timeline.findings import Verdict

if TYPE_CHECKING:
    from tiletick.sim.timeline.record import Timeline


@hookimpl
def tiletick_check(timeline: "Timeline", notes: bool) -> Verdict:
    if timeline.is_clean and not notes:
        return Verdict(list(timeline.observed), [])
    from tiletick.traces.checks import check_timeline

    return check_timeline(timeline, notes=notes)

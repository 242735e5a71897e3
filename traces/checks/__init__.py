"""The checks. They read only a timeline, and serve every target."""

from tiletick.sim.findings import Finding
from tiletick.sim.timeline import Timeline


def check_timeline(timeline: Timeline) -> list[Finding]:
    return list(timeline.observed)

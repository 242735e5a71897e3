"""Checks a simulation's launches, and gathers what they show into one outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tiletick.plugins import Plugins
from tiletick.sim.findings import Finding
from tiletick.sim.source import Site
from tiletick.sim.timeline import Timeline

_SEVERITIES = ("error", "warning", "note")


@dataclass
class Outcome:
    timelines: Sequence[Timeline] = ()
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    unreached: set[Site] = field(default_factory=set)
    ping_pong: list[dict[str, Any]] = field(default_factory=list)


def judge(
    timelines: Sequence[Timeline], plugins: Plugins, reported: Iterable[Finding] = (), *, notes: bool = True
) -> Outcome:
    distinct = list(dict.fromkeys(timelines))
    checked = [plugins.check(timeline, notes=notes) for timeline in distinct]
    verdicts = [verdict for verdict, _ in checked]
    unchecked = [*(timeline.unchecked for timeline in distinct), *(failures for _, failures in checked)]
    for timeline, verdict in zip(distinct, verdicts):
        verdict.findings[:] = _without_explained_miscompiles(verdict.findings)
        for finding in verdict.findings:
            finding.details.update(kernel=timeline.name, launch=timelines.index(timeline))
    ran = {form.site for timeline in distinct for form in timeline.forms}
    return Outcome(
        timelines,
        merged([*reported, *(finding for verdict in verdicts for finding in verdict.findings)]),
        list(dict.fromkeys(text for texts in unchecked for text in texts)),
        {site for timeline in distinct for site in timeline.unreached} - ran,
        list({repr(group["lines"]): group for verdict in verdicts for group in verdict.ping_pong}.values()),
    )


def _without_explained_miscompiles(findings: Sequence[Finding]) -> list[Finding]:
    """Wrong values are not reported again when another error of their launch accounts for them.

    A core's own ops compute their values in program order, so a misused flag or a race within one core cannot.
    """
    errors = [finding for finding in findings if finding.severity == "error"]
    if all(error.kind in ("miscompile", "flag") or error.details.get("within_core") for error in errors):
        return list(findings)
    return [finding for finding in findings if finding.kind != "miscompile"]


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each fault, with the counts added up, errors first."""
    faults: dict[object, Finding] = {}
    for finding in findings:
        first = faults.get(finding.identity)
        faults[finding.identity] = replace(first, count=first.count + finding.count) if first else finding
    return sorted(faults.values(), key=lambda finding: _SEVERITIES.index(finding.severity))

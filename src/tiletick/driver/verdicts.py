"""Checks a simulation's launches, and gathers what they show into one outcome."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tiletick.plugins import Plugins
from tiletick.sim.io.source import Site
from tiletick.sim.ir.control_arguments import PROGRAMS
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.protocols import Scalars, Unproved, Verdict
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline

NO_PROOF = "no proof: "
"""Begins each line of `unchecked` that says why a result is only passed."""
VERDICTS: Mapping[Verdict, str] = {
    "proved": "no on-chip race, deadlock or flag fault within a block, for any arguments, grid or loaded values. "
    "Bounds, and order and overlap in the caller's global buffers, were checked only for the inputs that ran",
    "passed": "the inputs that ran show no error, but the sync has no proof for every input",
    "failed": "a run shows an error",
}

_SEVERITIES = ("error", "warning", "note")


@dataclass
class Outcome:
    timelines: Sequence[Timeline] = ()
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    unreached: set[Site] = field(default_factory=set)
    ping_pong: list[dict[str, Any]] = field(default_factory=list)
    verdict: Verdict | None = None
    """None until `conclude` is called."""

    @property
    def has_error(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def conclude(self, doubts: Sequence[Unproved]) -> None:
        """`doubts` are those of the proofs of all its launches. What is not modelled cannot be proved either."""
        if self.has_error:
            self.verdict = "failed"
            return
        self.unchecked += [f"{NO_PROOF}{doubt}" for doubt in doubts]
        if not (self.timelines or self.unchecked):
            self.unchecked.append(f"{NO_PROOF}no kernel was launched")
        self.verdict = "passed" if self.unchecked else "proved"


def unjudged_buffers(scalars: Scalars, timeline: Timeline) -> set[str]:
    """The names of those on which a race says nothing about the kernel."""
    if PROGRAMS not in scalars:
        return set()
    return {each.name for each in timeline.allocations if each.space == GLOBAL and each.given}


def judge(
    timelines: Sequence[Timeline], plugins: Plugins, reported: Iterable[Finding] = (), *, notes: bool = True
) -> Outcome:
    distinct = list(dict.fromkeys(timelines))
    checked = [plugins.check(timeline, notes=notes) for timeline in distinct]
    verdicts = [verdict for verdict, _ in checked]
    unchecked = [*(timeline.unchecked for timeline in distinct), *(failures for _, failures in checked)]
    for timeline, verdict in zip(distinct, verdicts):
        launch = timelines.index(timeline) if verdict.findings else 0
        for finding in verdict.findings:
            finding.details.update(kernel=timeline.name, launch=launch)
            if finding.severity != "note":
                _note_case(finding, timeline)
        verdict.findings[:] = _without_explained_miscompiles(verdict.findings)
    unreached = {site for timeline in distinct for site in timeline.unreached}
    ran = {form.site for timeline in distinct for form in timeline.forms} if unreached else set()
    return Outcome(
        timelines,
        merged([*reported, *(finding for verdict in verdicts for finding in verdict.findings)]),
        list(dict.fromkeys(text for texts in unchecked for text in texts)),
        unreached - ran,
        list({repr(group["lines"]): group for verdict in verdicts for group in verdict.ping_pong}.values()),
    )


def _note_case(finding: Finding, timeline: Timeline) -> None:
    """Records what tells it from other faults at the same lines, with which it may be merged."""
    details = finding.details
    case = f"in {timeline.name}"
    if details.get("within_core"):  # between threads, which side comes first is a matter of timing
        case += f", {details.get('hazard')} from {' to '.join(details.get('pipes', ()))}"
    elif finding.kind == "race":
        case += ", between threads"
    if "space" in details:
        case += f", in {details['space']}"
    names = details.get("buffers", [details.get("buffer")]) if details.get("space") == GLOBAL else []
    _add(details, {"cases": [case], "global_buffers": [name for name in names if name]})


def _add(details: dict[str, Any], more: Mapping[str, Any]) -> None:
    for key in ("cases", "global_buffers"):
        if more.get(key):
            details[key] = sorted({*details.get(key, ()), *more[key]})


def with_cases_of(finding: Finding, others: Iterable[Finding]) -> Finding:
    """The finding, now standing for the others too."""
    details = dict(finding.details)
    for other in others:
        _add(details, other.details)
    return replace(finding, details=details)


def _without_explained_miscompiles(findings: Sequence[Finding]) -> list[Finding]:
    """Wrong values are not reported again when another error of their launch accounts for them.

    A core's own ops compute their values in program order, so a misused flag or a race within one core cannot.
    Nor do undefined bytes excuse the compiler: the comparison leaves out those that the source has too.
    """
    errors = [finding for finding in findings if finding.severity == "error"]
    explaining_nothing = ("miscompile", "flag", "uninitialised")
    if all(error.kind in explaining_nothing or error.details.get("within_core") for error in errors):
        return list(findings)
    for miscompile in (error for error in errors if error.kind == "miscompile"):
        for error in errors:  # so that a baseline of the error does not hide wrong values that come later
            _add(error.details, {"cases": [f"with wrong values in {miscompile.details['kernel']}"]})
    return [finding for finding in findings if finding.kind != "miscompile"]


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each fault, with the counts added up, errors first."""
    faults: dict[object, Finding] = {}
    for finding in findings:
        first = faults.get(finding.identity)
        if first:
            finding = replace(with_cases_of(first, [finding]), count=first.count + finding.count)
        faults[finding.identity] = finding
    return sorted(faults.values(), key=lambda finding: _SEVERITIES.index(finding.severity))

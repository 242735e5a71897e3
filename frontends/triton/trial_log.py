"""What a tuner's trials found. A real tuner runs every config on the device, so a loser's fault is a real fault."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tiletick.sim.protocols import Runner
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline

_MAX_NAMED = 4


class Trial(NamedTuple):
    milliseconds: float
    findings: Sequence[Finding] = ()
    unchecked: Sequence[str] = ()
    sources: Mapping[str, str] = {}


class TrialLog:
    """The trials since the last launch that counted."""

    def __init__(self) -> None:
        self.simulated: dict[Hashable, Callable[[], Trial]] = {}
        """By lowered kernel and arguments, since configs often differ only in options that the target ignores."""
        self.has_timed = False
        """Whether one of them has finished, in a finite time."""
        self.about_the_tuner: list[Finding] = []
        self._configs: dict[Hashable, tuple[str, Trial]] = {}

    def add(self, launch: Hashable, config: str, trial: Trial) -> None:
        self._configs[launch] = config, trial

    @property
    def has_news(self) -> bool:
        return bool(self.about_the_tuner) or any(t.findings or t.unchecked for _, t in self._configs.values())

    def attach(self, launch: Hashable, timeline: Timeline) -> None:
        """Gives the findings to the launch that follows the trials, so that they are saved with it."""
        for _, trial in self._configs.values():
            if trial.findings:
                timeline.sources = {**trial.sources, **timeline.sources}
        findings, unchecked = self._take(launch)
        timeline.observed += findings
        timeline.unchecked += unchecked

    def report(self, runner: Runner) -> None:
        """For trials that no launch followed."""
        findings, unchecked = self._take(None)
        for finding in findings:
            runner.report(finding)
        for text in unchecked:
            runner.leave_unchecked(text)

    def _take(self, winner: Hashable) -> tuple[list[Finding], list[str]]:
        """What the winner's trial also showed is left out, since its launch shows that again."""
        _, won = self._configs.pop(winner, ("", Trial(0)))
        shown = {finding.identity for finding in won.findings}
        faults: dict[object, dict[str, Finding]] = {}
        gaps: dict[str, str] = {}
        for config, trial in self._configs.values():
            for finding in trial.findings:
                if finding.identity not in shown:
                    faults.setdefault(finding.identity, {})[config] = finding
            for text in trial.unchecked:
                if text not in won.unchecked:
                    gaps.setdefault(text, f"in the trial of the config ({config}): {text}")
        findings = [*map(_naming_configs, faults.values()), *self.about_the_tuner]
        self.simulated, self.about_the_tuner, self._configs, self.has_timed = {}, [], {}, False
        unchecked = list(gaps.values())[:1]
        if len(gaps) > 1:
            unchecked[0] += f" (and {len(gaps) - 1} more such remarks on configs that lost)"
        return findings, unchecked


def _naming_configs(by_config: Mapping[str, Finding]) -> Finding:
    (config, first), others = next(iter(by_config.items())), list(by_config)[1:]
    notes = [*first.notes, "the tuner runs this config on the device too, and on another device it may win"]
    notes += [f"also with the config ({other})" for other in others[:_MAX_NAMED]]
    if len(others) > _MAX_NAMED:
        notes.append(f"and with {len(others) - _MAX_NAMED} more")
    return replace(
        first,
        message=f"with the autotune config ({config}): {first.message}",
        labels=[label._replace(row=-1) for label in first.labels],  # the trial's rows are not kept
        notes=notes,
        count=sum(finding.count for finding in by_config.values()),
        details={**first.details, "configs": list(by_config)},
    )

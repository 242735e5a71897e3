"""Runs a kernel with many values of its scalar arguments: faults hide at trip counts 0, 1, odd and even."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import groupby, product
from math import prod
from typing import NamedTuple

import numpy as np

from tiletick.driver.job import Job
from tiletick.driver.verdicts import Outcome, merged, unjudged_buffers, with_cases_of
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.control_arguments import PROGRAMS, TRIPS
from tiletick.sim.protocols import SYNC_KINDS, Scalars, Workload
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.prove.search.proofs import Proofs

DEFAULT_VALUES = range(5)
MAX_DEFAULT_TRIALS = 125
MAX_TRIALS = 10_000

_ENOUGH_TRIPS = 4
_LARGEST_GUESS = 1 << 20
_LONG_TRIAL = 2000
"""Instructions after which larger values are not worth their time."""
_GUESS_LIMIT = 2_000_000
"""Instructions after which a guessed value is taken to hang, once another has let the kernel end."""
_MAX_THRESHOLDS = 8
_LARGEST_THRESHOLD = 1 << 13


class Trial(NamedTuple):
    scalars: Scalars
    outcome: Outcome
    ran: set[Site]
    trips: dict[Site, int]
    """The most iterations that each loop made."""
    instructions: int


def reusable(vary: Mapping[str, Iterable[int]]) -> dict[str, Sequence[int]]:
    """A generator would serve one kernel only. A range stays one, since it may be too long to list."""
    return {name: values if isinstance(values, range) else list(values) for name, values in vary.items()}


def explore(job: Job, workload: Workload, vary: Mapping[str, Iterable[int]]) -> tuple[Outcome, Scalars, list[Scalars]]:
    """The merged outcome, the values whose timelines it holds, and all the values that were tried."""
    asked = reusable(vary)
    if not 0 < prod(map(len, asked.values())) <= MAX_TRIALS:
        raise InputError(
            f"--vary must give between 1 and {MAX_TRIALS:,} combinations of values; split its ranges over several runs"
        )
    given = {name.removeprefix("%") for name in asked}
    guessed = {hint.name: hint for hint in workload.control_arguments if given.isdisjoint([hint.name, *hint.spellings])}
    repeats_programs = guessed.pop(PROGRAMS, None)
    choices = [range(2) if hint.boolean else DEFAULT_VALUES for hint in guessed.values()]
    explorer = _Explorer(job, workload, guessing=bool(guessed))
    for chosen in product(*asked.values()):
        for guesses in _guesses(choices):
            explorer.attempt({**dict(zip(asked, chosen)), **dict(zip(guessed, guesses))})
    if not explorer.trials:
        raise explorer.refusals[-1][1]
    for name, hint in guessed.items():
        if not hint.boolean:
            explorer.lengthen_loops(name)
            explorer.outrun_counters(name)
            explorer.cross_thresholds(name, hint.thresholds)
    if repeats_programs:
        explorer.repeat_programs()
    outcome = explorer.outcome()
    outcome.doubts = explorer.proofs.doubts
    if prod(map(len, choices)) > MAX_DEFAULT_TRIALS:
        outcome.unchecked.append(f"only {MAX_DEFAULT_TRIALS} combinations of {', '.join(guessed)} were tried")
    return outcome, explorer.shown.scalars, [trial.scalars for trial in explorer.trials]


def _guesses(choices: Sequence[range]) -> list[tuple[int, ...]]:
    if prod(map(len, choices)) <= MAX_DEFAULT_TRIALS:
        return list(product(*choices))
    chosen = {tuple(min(value, values[-1]) for values in choices) for value in DEFAULT_VALUES}
    generator = random.Random(0)
    while len(chosen) < MAX_DEFAULT_TRIALS:
        chosen.add(tuple(map(generator.choice, choices)))
    return sorted(chosen)


class _Explorer:
    def __init__(self, job: Job, workload: Workload, *, guessing: bool) -> None:
        self._job, self._workload, self._guessing = copy(job), workload, guessing
        self.proofs = Proofs(job.target(workload))
        self.trials: list[Trial] = []
        self.refusals: list[tuple[Scalars, InputError]] = []
        self.shown: Trial
        """The shortest trial with an error, or else the longest. Only its timelines are kept."""

    def attempt(self, scalars: Scalars, kinds: Sequence[str] | None = None) -> Trial | None:
        try:
            simulation = self._job.run(self._workload, scalars, launched=lambda launch, _: self.proofs.of(launch))
        except InputError as error:
            if kinds is None:
                self.refusals.append((scalars, error))
            return None
        outcome = simulation.judged(notes=self._job.options.get("notes", True))
        outcome.findings = [f for f in outcome.findings if kinds is None or f.kind in kinds or f.severity == "note"]
        unjudged = {name for timeline in outcome.timelines for name in unjudged_buffers(scalars, timeline)}
        outcome.findings = [f for f in outcome.findings if unjudged.isdisjoint(f.details.get("buffers", ()))]
        ran = {form.site for timeline in outcome.timelines for form in timeline.forms}
        trial = Trial(scalars, outcome, ran, dict(_trips(outcome)), sum(map(len, outcome.timelines)))
        if not self.trials or (kinds is None and _interest(outcome) > _interest(self.shown.outcome)):
            self.shown = trial
        self.trials.append(trial._replace(outcome=replace(outcome, timelines=())))
        if self._guessing:
            self._job.options = {"max_instructions": _GUESS_LIMIT, **self._job.options}
        return trial

    def lengthen_loops(self, name: str) -> None:
        """A loop over `n` elements in tiles of 1024 makes one trip for all of 1..4, so go on until it makes a few.

        Such a size is a guess that the buffers may not hold, so only the sync is judged.
        """
        base = self._busiest()
        line = self._line(base, name)
        counts = {loop: [trial.trips.get(loop, 0) for trial in line] for loop in base.trips}
        short = {loop for loop, trips in counts.items() if min(trips) < max(trips) < 3 and trips[0] <= trips[-1]}
        value = DEFAULT_VALUES[-1]
        seen = base.trips
        while short and (value := value * 3) < _LARGEST_GUESS:
            trial = self.attempt({**base.scalars, name: value}, SYNC_KINDS)
            if trial is None:
                return
            if trial.trips == seen:
                self._drop_last_unless_it_shows_more()
            seen = trial.trips
            if trial.instructions > _LONG_TRIAL and max(seen.values(), default=0) > 2 * _ENOUGH_TRIPS:
                return
            short = {loop for loop in short if seen.get(loop, 0) < _ENOUGH_TRIPS}

    def outrun_counters(self, name: str) -> None:
        """A counter between cores can only overflow in a loop of more trips than its limit, so make one that long."""
        limit = max(map(_counter_limit, self.shown.outcome.timelines), default=0)
        base = trial = self._busiest()
        value = max(base.scalars[name], DEFAULT_VALUES[-1])
        while limit and max(trial.trips.values(), default=0) <= limit and (value := value * 5) < _LARGEST_GUESS:
            longer = self.attempt({**base.scalars, name: value}, ("flag",))
            if longer is None:
                return
            self._drop_last_unless_it_shows_more()  # it says nothing of other kinds, so it is no value that passes
            if longer.trips == trial.trips:
                return
            trial = longer

    def cross_thresholds(self, name: str, thresholds: Sequence[int]) -> None:
        """Reaches code under `if n > 17`, and skips that under `if n < 17`. Only the sync is judged."""
        base = self._busiest()
        line = self._line(base, name)
        growth = (line[-1].instructions - line[0].instructions) / max(line[-1].scalars[name], 1)
        values = dict.fromkeys(limit + step for limit in thresholds[:_MAX_THRESHOLDS] for step in (0, 1, -1))
        for value in values:
            unreached = set.intersection(*(trial.outcome.unreached for trial in self.trials))
            if DEFAULT_VALUES[-1] < value < _LARGEST_THRESHOLD and (unreached or growth * value < _LONG_TRIAL):
                trial = self.attempt({**base.scalars, name: value}, SYNC_KINDS)
                if trial and any(trial.ran == other.ran for other in self.trials[:-1]):
                    self._drop_last_unless_it_shows_more()

    def repeat_programs(self) -> None:
        """Sync from one program to the next shows only in a block that runs several."""
        self.attempt({**self._busiest().scalars, PROGRAMS: TRIPS}, SYNC_KINDS)

    def _drop_last_unless_it_shows_more(self) -> None:
        *earlier, last = self.trials
        known = {finding.identity for trial in earlier for finding in trial.outcome.findings}
        if all(finding.identity in known or finding.severity == "note" for finding in last.outcome.findings):
            self.trials.pop()

    def _line(self, base: Trial, name: str) -> list[Trial]:
        """The trials that differ from `base` in this scalar alone."""
        return [trial for trial in self.trials if {**trial.scalars, name: 0} == {**base.scalars, name: 0}]

    def _busiest(self) -> Trial:
        return max(self.trials, key=lambda trial: (sum(trial.trips.values()), trial.instructions))

    def outcome(self) -> Outcome:
        trials, shown = self.trials, self.shown
        sightings: dict[object, list[tuple[Scalars, Finding]]] = {}
        told: dict[object, object] = {}
        for trial in trials:
            for finding in trial.outcome.findings:
                # Longer runs may reach more uses of the same fault.
                words = finding.message, finding.severity, *(label.site for label in finding.labels[:1])
                sightings.setdefault(told.setdefault(words, finding.identity), []).append((trial.scalars, finding))
        findings = []
        for seen in sightings.values():
            scalars, finding = next((pair for pair in seen if pair[0] == shown.scalars), seen[0])
            if scalars != shown.scalars:  # rows only mean something in the timeline that is kept
                finding = replace(finding, labels=[label._replace(row=-1) for label in finding.labels])
            if finding.severity != "note":
                finding = with_cases_of(finding, (other for _, other in seen))
                findings.append(self._with_values(finding, scalars, [values for values, _ in seen]))
            elif finding.kind != "redundant-sync":
                findings += [finding] if scalars == shown.scalars else []
            elif len(seen) == sum(any(label.site in trial.ran for label in finding.labels) for trial in trials):
                findings.append(finding)
        unchecked = [text for trial in trials for text in trial.outcome.unchecked]
        for cause, refused in groupby(sorted(self.refusals, key=lambda r: str(r[1])), key=lambda r: str(r[1])):
            unchecked.append(f"{describe([scalars for scalars, _ in refused])} could not run: {cause}")
        unreached = set.intersection(*(trial.outcome.unreached for trial in trials))
        return Outcome(
            shown.outcome.timelines,
            merged(findings),
            list(dict.fromkeys(unchecked)),
            unreached,
            shown.outcome.ping_pong,
        )

    def _with_values(self, finding: Finding, example: Scalars, failing: list[Scalars]) -> Finding:
        if not example:
            return finding
        failing = [scalars for scalars in failing if scalars.keys() == example.keys()]
        alike = [trial.scalars for trial in self.trials if trial.scalars.keys() == example.keys()]
        passing = [scalars for scalars in alike if scalars not in failing]
        note = f"shown for {describe([example])}" + (f"; not seen with {describe(passing)}" if passing else "")
        return replace(
            finding,
            message=f"{finding.message}, with {describe(failing)}",
            notes=[*finding.notes, note],
            details={**finding.details, "values": failing, "passing_values": passing},
        )


def _trips(outcome: Outcome) -> Iterator[tuple[Site, int]]:
    for timeline in outcome.timelines:
        most = np.zeros(len(timeline.loops), np.int64)
        np.maximum.at(most, timeline.iterations.loop, timeline.iterations.number + 1)
        yield from zip(timeline.loops, most.tolist())


def _counter_limit(timeline: Timeline) -> int:
    """The limit of the counters that its threads signal each other with, or 0 if there are none."""
    families = {form.flag.family for form in timeline.forms if form.flag and not form.flag.source}
    return max((rule.limit or 0 for rule in timeline.hardware.flag_rules if rule.family in families), default=0)


def _interest(outcome: Outcome) -> tuple[bool, bool, int, int]:
    size = sum(map(len, outcome.timelines))
    failed, warned = (any(f.severity == severity for f in outcome.findings) for severity in ("error", "warning"))
    return failed, warned, -size if failed else size, 0 if failed else sum(t.cycles for t in outcome.timelines)


def describe(combinations: Sequence[Scalars]) -> str:
    """Such as "n = 1, 3..5", or "n = 0 and m = 0..4" when every combination of those is meant."""
    alike = [scalars for scalars in combinations if scalars.keys() == combinations[0].keys()]
    if others := [scalars for scalars in combinations if scalars.keys() != combinations[0].keys()]:
        return "; ".join(filter(None, map(describe, (alike, others))))
    values = {
        f"argument {name}" if name.isdigit() else name: sorted({scalars[name] for scalars in combinations})
        for name in combinations[0]
    }
    if prod(map(len, values.values())) == len(combinations):
        return " and ".join(f"{name} = {_ranges(numbers)}" for name, numbers in values.items())
    shown = ", ".join(f"({', '.join(map(str, scalars.values()))})" for scalars in combinations[:6])
    more = f" and {len(combinations) - 6} more" if len(combinations) > 6 else ""
    return f"({', '.join(values)}) = {shown}{more}"


def _ranges(numbers: Sequence[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}..{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)

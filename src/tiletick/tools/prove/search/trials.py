"""Runs a workload on one input after another, and merges what the runs show."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from tiletick.driver.job import Job
from tiletick.driver.verdicts import Outcome, merged, unjudged_buffers, with_cases_of
from tiletick.sim.columns import distinct
from tiletick.sim.engine.grid import NO_VALUES
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.launch_file import LaunchFile
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.control_arguments import PROGRAMS
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.protocols import SYNC_KINDS, Scalars, Workload
from tiletick.sim.sampling.coverage.subject import has_assertions
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.prove.search.proofs import Proofs

_GUESS_LIMIT = 2_000_000
"""Instructions after which an input of ours is taken to hang, once another has let the kernel end."""


class Trial(NamedTuple):
    scalars: Scalars
    outcome: Outcome
    ran: set[Site]
    iterations: int
    instructions: int
    launches: Sequence[Launch]


class Trials:
    def __init__(self, job: Job, workload: Workload, *, guessing: bool) -> None:
        self._job, self._workload, self._guessing = copy(job), workload, guessing
        self.proofs = Proofs(job.target(workload))
        self.all: list[Trial] = []
        self.refusals: list[tuple[Scalars, InputError]] = []
        self.shown: Trial
        """The shortest trial with an error, or else the longest. Only its timelines are kept."""
        self.busiest: Trial
        """Only its launches are kept, and only if the workload has inputs to search."""
        self.ran: set[Site] = set()
        self.trips: dict[Site, set[int]] = defaultdict(set)
        """The trip counts that each loop has had."""

    @property
    def has_sync_error(self) -> bool:
        findings = (finding for trial in self.all for finding in trial.outcome.findings)
        return any(finding.kind in SYNC_KINDS and finding.severity == "error" for finding in findings)

    def attempt(self, scalars: Scalars) -> None:
        """With all the checks."""
        try:
            trial = self._run(scalars, values=True, notes=self._job.options.get("notes", True))
        except InputError as error:
            self.refusals.append((scalars, error))
            return
        if not self.all or _interest(trial.outcome) > _interest(self.shown.outcome):
            self.shown = trial._replace(launches=())
        if not self.all or (trial.iterations, trial.instructions) > (
            self.busiest.iterations,
            self.busiest.instructions,
        ):
            self.busiest = trial._replace(outcome=Outcome())
        self._keep(trial)
        if self._guessing:
            self._limit_runs()

    def attempt_sync(self, scalars: Scalars, is_fault: Callable[[Finding, Timeline], bool] | None = None) -> None:
        """For inputs that the caller's buffers may not be meant to hold, so that only the sync is judged.

        `is_fault` says whether a race in global memory counts.
        """
        self._limit_runs()
        asserts = any(has_assertions(launch.kernel) for launch in self.busiest.launches)
        try:
            trial = self._run(scalars, values=asserts, notes=bool(self._redundant()))
        except InputError:
            return
        outcome, kept = trial.outcome, []
        if any(map(_shows_a_wrong_input, outcome.findings)) and not self._has_wrong_input_anyway(outcome):
            return
        for finding in (each for each in outcome.findings if each.kind in SYNC_KINDS or each.severity == "note"):
            is_global_race = finding.kind == "race" and finding.details.get("space") == GLOBAL
            if not (is_fault and is_global_race) or is_fault(finding, outcome.timelines[finding.details["launch"]]):
                kept.append(finding)
        is_whole = len(kept) == len(outcome.findings) and PROGRAMS not in scalars
        outcome.findings, outcome.unchecked = kept, [text for text in outcome.unchecked if text != NO_VALUES]
        if is_whole and outcome.has_error and not self.shown.outcome.has_error:
            self.shown = trial
        self._keep(trial)

    def _redundant(self) -> set[object]:
        """The redundant-sync notes that every trial has given in which their ops ran."""
        notes = [{f.identity: f for f in each.outcome.findings if f.kind == "redundant-sync"} for each in self.all]
        candidates = {identity: note for seen in notes for identity, note in seen.items()}
        return {
            identity
            for identity, note in candidates.items()
            if all(
                identity in seen or trial.ran.isdisjoint(label.site for label in note.labels)
                for trial, seen in zip(self.all, notes)
            )
        }

    def _has_wrong_input_anyway(self, outcome: Outcome) -> bool:
        known = {finding.identity for trial in self.all for finding in trial.outcome.findings}
        return all(finding.identity in known for finding in filter(_shows_a_wrong_input, outcome.findings))

    def _limit_runs(self) -> None:
        self._job.options = {"max_instructions": _GUESS_LIMIT, **self._job.options}

    def _run(self, scalars: Scalars, *, values: bool, notes: bool) -> Trial:
        simulation, launches = self.proofs.run(self._job, self._workload, scalars, values=values)
        outcome = simulation.judged(notes=notes)
        unjudged = {name for timeline in outcome.timelines for name in unjudged_buffers(scalars, timeline)}
        outcome.findings = [f for f in outcome.findings if unjudged.isdisjoint(f.details.get("buffers", ()))]
        ran = {form.site for timeline in outcome.timelines for form in timeline.forms}
        iterations = sum(len(timeline.iterations.loop) for timeline in outcome.timelines)
        return Trial(scalars, outcome, ran, iterations, sum(map(len, outcome.timelines)), launches)

    def _keep(self, trial: Trial) -> None:
        self.ran |= trial.ran
        for timeline in trial.outcome.timelines if trial.launches else ():
            for site, trips in _trips(timeline):
                self.trips[site].add(trips)
        self.all.append(trial._replace(outcome=replace(trial.outcome, timelines=()), launches=()))

    def outcome(self) -> Outcome:
        trials, shown = self.all, self.shown
        sightings: dict[object, list[tuple[Scalars, Finding]]] = {}
        told: dict[object, object] = {}
        for trial in trials:
            for finding in trial.outcome.findings:
                # Longer runs may reach more uses of the same fault.
                words = finding.message, finding.severity, *(label.site for label in finding.labels[:1])
                sightings.setdefault(told.setdefault(words, finding.identity), []).append((trial.scalars, finding))
        findings, redundant = [], self._redundant()
        for seen in sightings.values():
            scalars, finding = next((pair for pair in seen if pair[0] == shown.scalars), seen[0])
            if scalars != shown.scalars:  # rows only mean something in the timeline that is kept
                finding = replace(finding, labels=[label._replace(row=-1) for label in finding.labels])
            if finding.severity != "note":
                finding = with_cases_of(finding, (other for _, other in seen))
                findings.append(self._with_inputs(finding, scalars, [values for values, _ in seen]))
            elif finding.kind != "redundant-sync":
                findings += [finding] if scalars == shown.scalars else []
            elif finding.identity in redundant:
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

    def _with_inputs(self, finding: Finding, example: Scalars, failing: list[Scalars]) -> Finding:
        if finding.severity == "error":
            given = self._job.request.launch or LaunchFile(self._job.request.name)
            witness = self._workload.witness(given, example).to_json()
            finding = replace(finding, details={**finding.details, "witness": witness})
        if not example:
            return finding
        failing = [scalars for scalars in failing if scalars.keys() == example.keys()]
        alike = [trial.scalars for trial in self.all if trial.scalars.keys() == example.keys()]
        passing = [scalars for scalars in alike if scalars not in failing]
        note = f"shown for {describe([example])}" + (f"; not seen with {describe(passing)}" if passing else "")
        return replace(
            finding,
            message=f"{finding.message}, with {describe(failing)}",
            notes=[*finding.notes, note],
            details={**finding.details, "values": failing, "passing_values": passing},
        )


def _shows_a_wrong_input(finding: Finding) -> bool:
    """The kernel asserts that it does not take this input, or its on-chip buffers are too small for it."""
    overflows = finding.kind in ("bounds", "capacity") and finding.details.get("space") != GLOBAL
    return finding.severity == "error" and (overflows or finding.kind == "assert")


def _trips(timeline: Timeline) -> Iterator[tuple[Site, int]]:
    """Those of each execution of each loop. An outermost loop has only the most that any thread made."""
    iterations = timeline.iterations
    if len(iterations.loop):
        firsts, execution = distinct(iterations.parent + 1, iterations.loop)
        trips = np.zeros(len(firsts), np.int64)
        np.maximum.at(trips, execution, iterations.number + 1)
        for loop, count in set(zip(iterations.loop[firsts].tolist(), trips.tolist())):
            yield timeline.loops[loop], count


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

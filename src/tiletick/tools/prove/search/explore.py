"""Chooses the inputs that a workload is checked with: small ones first, and then those that a solver picks."""

import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import NamedTuple

from tiletick.driver.job import Job
from tiletick.driver.verdicts import NO_PROOF, Outcome
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.signature import GRID
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.control_arguments import ONLY_BLOCK, PROGRAMS, TRIPS, OpenInputs
from tiletick.sim.memory.elements import split_elements
from tiletick.sim.protocols import Scalars, Target, Workload
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.prove.search.goals import Goal, Goals
from tiletick.tools.prove.search.inputs import Inputs
from tiletick.tools.prove.search.overlap import Overlaps
from tiletick.tools.prove.search.proofs import Proofs
from tiletick.tools.prove.search.redundancy import prove_redundancy
from tiletick.tools.prove.search.trials import Trials
from tiletick.tools.prove.search.unknowns import Assignment
from tiletick.tools.prove.terms import Algebra

DEFAULT_VALUES = range(5)
MAX_DEFAULT_TRIALS = 125
MAX_TRIALS = 10_000

_MOST_GOALS = 1500
_WORK_IF_JUDGED = 40_000
_WORK_IF_OPEN = 1_000_000
"""Instructions for one launch's solved inputs: once its sync is proved or has failed, and until then."""
_WORK_OF_A_RUN = 1000
"""What starting and checking a run costs, in instructions."""
_ELEMENT_STEPS = (TRIPS, 256, 4096)
"""For lengths that reach the scalar unit through on-chip memory, where no condition can be solved for them."""
_SHORT_RUN = 20_000
"""Longer runs wait until the shorter ones have shown nothing."""


def reusable(vary: Mapping[str, Iterable[int]]) -> dict[str, Sequence[int]]:
    """A generator would serve one kernel only. A range stays one, since it may be too long to list."""
    return {name: values if isinstance(values, range) else list(values) for name, values in vary.items()}


class Explored(NamedTuple):
    outcome: Outcome
    """That of all the runs, with its verdict."""
    shown: Scalars
    """The inputs whose timelines it holds."""
    tried: list[Scalars]
    proofs: Proofs


def explore(job: Job, workload: Workload, vary: Mapping[str, Iterable[int]]) -> Explored:
    asked = reusable(vary)
    if not 0 < prod(map(len, asked.values())) <= MAX_TRIALS:
        raise InputError(
            f"--vary must give between 1 and {MAX_TRIALS:,} combinations of values; split its ranges over several runs"
        )
    given = {name.removeprefix("%") for name in asked}
    guessed = {hint.name: hint for hint in workload.control_arguments if given.isdisjoint([hint.name, *hint.spellings])}
    repeats_programs = guessed.pop(PROGRAMS, None)
    choices = [range(2) if hint.boolean else DEFAULT_VALUES for hint in guessed.values()]
    trials = Trials(job, workload, guessing=bool(guessed))
    for chosen in product(*asked.values()):
        for guesses in _guesses(choices):
            trials.attempt({**dict(zip(asked, chosen)), **dict(zip(guessed, guesses))})
    if not trials.all:
        raise trials.refusals[-1][1]
    if repeats_programs and given.isdisjoint(GRID):
        trials.attempt_sync({**trials.busiest.scalars, PROGRAMS: TRIPS})
    for launch, left_open in zip(trials.busiest.launches, workload.open_inputs):
        left_open = _without(left_open, given, workload)
        if left_open.names or left_open.grid is not None:
            _Search(trials, launch, left_open, job.target(workload)).run()
    outcome = trials.outcome()
    prove_redundancy(outcome.findings, trials.proofs, all_of_them=bool(job.options.get("measure_sync")))
    doubts = () if outcome.has_error else trials.proofs.doubts
    outcome.conclude(doubts)
    is_given = job.request.launch and job.request.launch.arguments and workload.open_inputs
    if is_given and any(doubt.sites for doubt in doubts):
        outcome.unchecked.append(
            f"{NO_PROOF}only the given arguments ran; without --launch, others are searched for a fault"
        )
    if prod(map(len, choices)) > MAX_DEFAULT_TRIALS:
        outcome.unchecked.append(f"only {MAX_DEFAULT_TRIALS} combinations of {', '.join(guessed)} were tried")
    return Explored(outcome, trials.shown.scalars, [trial.scalars for trial in trials.all], trials.proofs)


def _guesses(choices: Sequence[range]) -> list[tuple[int, ...]]:
    if prod(map(len, choices)) <= MAX_DEFAULT_TRIALS:
        return list(product(*choices))
    chosen = {tuple(min(value, values[-1]) for values in choices) for value in DEFAULT_VALUES}
    generator = random.Random(0)
    while len(chosen) < MAX_DEFAULT_TRIALS:
        chosen.add(tuple(map(generator.choice, choices)))
    return sorted(chosen)


def _without(left_open: OpenInputs, varied: set[str], workload: Workload) -> OpenInputs:
    """What `--vary` names takes only its values."""
    parameters = workload.signature.parameters if varied and workload.signature else ()
    taken = varied | {each.name for each in parameters if not varied.isdisjoint(each.spellings)}
    names = {position: name for position, name in left_open.names.items() if name not in taken}
    return left_open._replace(
        names=names, grid=left_open.grid if taken.isdisjoint([*GRID, PROGRAMS, ONLY_BLOCK]) else None
    )


class _Search:
    """For one launch."""

    def __init__(self, trials: Trials, launch: Launch, left_open: OpenInputs, target: Target) -> None:
        self._trials, self._launch, self._open, self._target = trials, launch, left_open, target
        self._base = trials.busiest.scalars
        self._tried = {frozenset(trial.scalars.items()) for trial in trials.all}
        self._work = 0.0
        self._long: list[tuple[float, Inputs, Scalars]] = []

    @property
    def _is_open(self) -> bool:
        """Whether a fault of the sync may still be waiting to be found."""
        return not (self._trials.has_sync_error or self._trials.proofs.of(self._launch).holds)

    def _inputs(self, algebra: Algebra) -> Inputs:
        return Inputs(self._launch, self._open, algebra, coupled=self._target.couples_blocks(self._launch))

    def run(self) -> None:
        trials, inputs = self._trials, self._inputs(Algebra())
        goals = Goals(inputs.paths, trials.ran, trials.trips)
        self._pursue_while_open(inputs, goals.second_trips())
        for goal in goals.coverage():
            self._pursue(inputs, goal)
        for scalars, assignment in Overlaps(inputs).launches():
            self._attempt(inputs, scalars, assignment)
        for doubt in trials.proofs.of(self._launch).leads if self._is_open else ():
            if doubt.algebra and self._is_open:
                own = self._inputs(doubt.algebra)
                self._pursue_while_open(own, Goals(own.paths, trials.ran, trials.trips).of_doubt(doubt))
        rules = self._target.hardware.flag_rules if len(self._launch.kernel.streams) > 1 else ()
        self._pursue_while_open(inputs, goals.deeper(max((rule.limit or 0 for rule in rules), default=0)))
        for step in _ELEMENT_STEPS if inputs.paths.reads_on_chip else ():
            if self._is_open:
                self._attempt(inputs, inputs.rising_elements(step), {})
        for work, own, scalars in sorted(self._long, key=lambda run: run[0]):
            self._run(own, scalars, work)

    def _pursue_while_open(self, inputs: Inputs, goals: Iterable[Goal]) -> None:
        for goal in islice(goals, _MOST_GOALS):
            if not self._is_open:
                break
            self._pursue(inputs, goal)

    def _pursue(self, inputs: Inputs, goal: Goal) -> None:
        is_open = self._is_open
        assignment = inputs.solve(goal.conditions, with_smt=is_open or goal.is_essential, negatives=is_open)
        if assignment is not None:
            self._attempt(inputs, inputs.scalars(assignment), assignment)

    def _attempt(self, inputs: Inputs, solved: Scalars, assignment: Assignment) -> None:
        scalars = {**self._base, **solved}
        if (key := frozenset(scalars.items())) not in self._tried:
            self._tried.add(key)
            if (work := inputs.work(assignment)) > _SHORT_RUN:
                self._long.append((work, inputs, scalars))
            else:
                self._run(inputs, scalars, work)

    def _run(self, inputs: Inputs, scalars: Scalars, work: float) -> None:
        def is_fault(race: Finding, timeline: Timeline) -> bool:
            blocks = {timeline.threads.block[timeline.rows.thread[label.row]] for label in race.labels[:2]}
            # The grid may be ours. And elements that we left at 0 may be indices, which then all meet.
            has_elements = bool(split_elements(scalars)[0])
            if len(blocks) > 1:
                is_our_doing = has_elements or bool(inputs.extents)
            else:
                is_our_doing = has_elements and "within_core" in race.details
            return not is_our_doing or Overlaps(inputs).is_unavoidable(race, timeline, scalars)

        if self._work + work <= (_WORK_IF_OPEN if self._is_open else _WORK_IF_JUDGED):
            self._work += work + _WORK_OF_A_RUN
            self._trials.attempt_sync(scalars, is_fault)

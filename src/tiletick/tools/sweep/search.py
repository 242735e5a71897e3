"""Runs a space's points, judges each against its base point, and doubles block sizes while they stay valid.

Points are timed as `run` times them. The one that wins is then run again as `check` would run it, and so is the next
if it falls.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tiletick.sim.io.source import InputError
from tiletick.tools.sweep.axes import MAX_POINTS
from tiletick.tools.sweep.journal import Journal, key_of
from tiletick.tools.sweep.space import Case, Choices, Kind, Space
from tiletick.tools.sweep.work import shortfall
from tiletick.tools.sweep.workers import Answer, Workers

MAX_BLOCK_SIZE = 65536
_RAN_TO_THE_END = ("ok", "overflow", "race", "out of bounds")
_CHANGE_VALUES = (Kind.ARGUMENT, Kind.SCRIPT_ARGUMENT)


@dataclass(eq=False)
class Point:
    choices: Choices
    case: Case | None
    key: str
    answer: Answer = field(default_factory=dict)
    status: str = ""
    why: str = ""
    full: Answer | None = None
    """Of the same case without shortcuts, if it was run so."""

    @property
    def verdict(self) -> Answer:
        """The most thorough answer. A launch may be too large to run without shortcuts."""
        return self.full if self.full and self.full["status"] != "cannot run" else self.answer

    @property
    def valid(self) -> bool:
        return self.status == "ok"

    @property
    def time_us(self) -> float | None:
        return self.answer.get("time_us")


@dataclass
class Problem:
    base: Point
    points: list[Point]
    """The base point is among them."""

    @property
    def best(self) -> Point | None:
        """Of equals, the base point or else the first."""
        valid = [point for point in self.points if point.valid]
        return min(valid, key=lambda point: (point.time_us, point is not self.base), default=None)


class Search:
    def __init__(self, space: Space, workers: Workers, journal: Journal, progress: Callable[[int, int], None]) -> None:
        self.space = space
        self.simulated = self.reused = 0
        self._workers, self._journal, self._progress = workers, journal, progress
        self._answers: dict[str, Answer] = {}

    def run(self) -> list[Problem]:
        problems = []
        for base_choices, others in self.space.problems():
            base, points = self._point(base_choices, base=True), [self._point(choices) for choices in others]
            twin = next((point for point in points if point.key == base.key), None)
            problems.append(Problem(twin, points) if twin else Problem(base, [base, *points]))
        self._measure([point for problem in problems for point in (problem.base, *problem.points)])
        for problem in problems:
            self._judge(problem, problem.points)
            if self.space.scaled:
                self._scale(problem)
        self._check_winners(problems)
        if all(point.status == "cannot run" for problem in problems for point in problem.points):
            raise InputError(f"no point can run: {problems[0].base.why}")
        return problems

    def _point(self, choices: Choices, *, base: bool = False) -> Point:
        try:
            choices = self.space.completed(choices, base=base)
            case = self.space.case(choices)
        except InputError as error:
            return Point(choices, None, repr(choices), {"status": "cannot run", "why": str(error)})
        return Point(choices, case, key_of(case))

    def _check_winners(self, problems: Sequence[Problem]) -> None:
        """The point that a winner is compared with is run in full too, so that all their outputs can be compared."""
        values = self.space.plan.values is not False
        enough = ("full", "library") if values else ("full", "library", "no values")
        while True:
            twins = {}
            for problem in (problem for problem in problems if problem.best):
                for point in (problem.best, _reference(problem) if self.space.plan.compare else None):
                    if point and point.case and point.full is None and point.answer["checked"] not in enough:
                        case = point.case | {"exact": True, "values": values}
                        twins[point] = Point(point.choices, case, key_of(case))
            if not twins:
                return
            self._measure(list(twins.values()))
            for point, twin in twins.items():
                point.full = twin.answer
            for problem in problems:
                self._judge(problem, problem.points)

    def _measure(self, points: Sequence[Point]) -> None:
        cases = {point.key: point.case for point in points if point.case and point.key not in self._answers}
        total = len(self._answers) + len(cases)
        for key, case in cases.items():
            if answer := self._journal.find(case):
                self._answers[key] = answer
                self.reused += 1
        keys = [key for key in cases if key not in self._answers]
        self._progress(len(self._answers), total)
        for position, answer in self._workers.run([cases[key] for key in keys]):
            self._journal.add(cases[keys[position]], answer, answer.pop("files"))
            self._answers[keys[position]] = answer
            self.simulated += 1
            self._progress(len(self._answers), total)
        for point in points:
            point.answer = self._answers.get(point.key, point.answer)

    def _judge(self, problem: Problem, points: Sequence[Point]) -> None:
        reference = _reference(problem)
        for point in points:
            point.status, point.why = point.verdict["status"], point.verdict["why"]
            if point.valid and reference and self.space.plan.compare:
                same = reference.verdict["status"] == "ok" and self._arguments(point) == self._arguments(reference)
                if fault := shortfall(point.verdict["work"], reference.verdict["work"], same_values=same):
                    point.status, point.why = fault

    def _arguments(self, point: Point) -> list[Any]:
        shown = self.space.shown(point.choices)
        return [shown[name] for name, kind in self.space.kinds.items() if kind in _CHANGE_VALUES]

    def _scale(self, problem: Problem) -> None:
        """Each round doubles each size of the last round's valid points."""
        # A base point that the axes leave out has no ladder.
        varied = {axis.name for axis in self.space.plan.axes}
        frontier = [point for point in problem.points if varied <= point.choices.keys()]
        while frontier and len(problem.points) < MAX_POINTS:
            rungs: dict[str, dict[str, Point]] = {}
            for point in frontier:
                for rung, choices in self._doubled(point) if point.valid else ():
                    candidate = self._point(choices)
                    rungs.setdefault(rung, {}).setdefault(candidate.key, candidate)
            candidates = [point for rung in rungs.values() for point in rung.values()]
            self._measure(candidates)
            self._judge(problem, candidates)
            frontier = [min(rung.values(), key=_merit) for rung in rungs.values()]
            problem.points += frontier

    def _doubled(self, point: Point) -> Iterator[tuple[str, Choices]]:
        """With no --grid, nothing says which axis a size divides. So each is halved in turn, and then none."""
        space = self.space
        sizes = {name: point.choices.get(name, space.given(name)) for name in space.scaled}
        for name, size in sizes.items():
            if 2 * size > MAX_BLOCK_SIZE:
                continue
            choices = {**point.choices, **sizes, name: 2 * size}
            rung = repr([choices[each] for each in (*sizes, *(axis.name for axis in space.plan.axes))])
            if "grid" not in space.derived and all(axis.name != "grid" for axis in space.plan.axes):
                grid = space.grid(point.choices)
                for axis, count in enumerate(grid):
                    yield rung, choices | {"grid": [*grid[:axis], (count + 1) // 2, *grid[axis + 1 :]]}
            yield rung, choices


def _reference(problem: Problem) -> Point | None:
    """The base point. If it stopped early, the sound point that writes the most."""
    if problem.base.verdict["status"] in _RAN_TO_THE_END and problem.base.time_us is not None:
        return problem.base

    def written(point: Point) -> int:
        return sum(size or last - first for size, first, last in point.answer["work"]["writes"].values())

    return max((point for point in problem.points if point.verdict["status"] == "ok"), key=written, default=None)


def _merit(point: Point) -> tuple[bool, bool, float]:
    """The fastest valid grid. Failing that, one whose fault is not of the grid's making."""
    return not point.valid, point.status in ("incomplete", "differs"), (point.time_us or 0) if point.valid else 0

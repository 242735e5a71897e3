"""Remedies for a race inside one core, from the one that keeps most overlap to the one that always works."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tiletick.frontends.hivm.fix.edits import Cost, Point, Remedy
from tiletick.frontends.hivm.fix.ids import Ids
from tiletick.frontends.hivm.fix.outline import Outline, is_loop
from tiletick.frontends.hivm.fix.spelling import Speller
from tiletick.frontends.hivm.fix.survey import Example, Race, Step
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.sim.machine.instruction import Kind

_MAX_SLOTS = 4

Option = Callable[[], Remedy | None]
"""Gives None if the ids have run out."""


class WithinCore:
    def __init__(self, outline: Outline, speller: Speller, ids: Ids) -> None:
        self._outline, self._speller, self._ids = outline, speller, ids

    def options(self, race: Race, examples: Sequence[Example]) -> Iterator[tuple[object, Option]]:
        """Each with a key, by which a later round knows that it has been tried."""
        later, siblings = race.later.op, self._outline.siblings(race.earlier.op, race.later.op)
        if race.earlier.pipe == race.later.pipe:
            # Once before the loops that hold only the later op is enough.
            chain = self._outline.chain(later)
            inside = chain[chain.index(siblings[1]) :] if siblings and siblings[0] is not siblings[1] else []
            for op in (next(filter(is_loop, inside), later), later):
                yield op, partial(self._barrier, race, op, race.later.pipe)
        else:
            if siblings and race.carried and (loops := self._outline.loops(siblings[0])):
                for counted, slots in self._rotations(loops, examples):
                    yield (*counted, slots), partial(self._carried_pair, race, *siblings, loops[0], counted, slots)
            if siblings and siblings[0].start < siblings[1].start:
                if self._belongs_in_branch(race.earlier.op, *siblings):
                    yield "guarded", partial(self._pair, race, *[Point(race.earlier.op, after=True)] * 2)
                yield "pair", partial(self._pair, race, Point(siblings[0], after=True), Point(siblings[1]))
            yield "stall", partial(self._pair, race, Point(later), Point(later))
        yield "drain", partial(self._barrier, race, later, "ALL")

    def _belongs_in_branch(self, op: Operation, around: Operation, later: Operation) -> bool:
        """As for the fill of a masked tail: hoisted out of its branch, the pair would stall every iteration."""
        chain = self._outline.chain(op)
        branches = chain[chain.index(around) : -1]
        between = (
            other for other in self._outline.block[around].operations if around.start < other.start < later.start
        )
        holds_up_work = any(inner.group("dst") for other in between for inner in other.walk())
        return bool(branches) and all(outer.name == "scf.if" for outer in branches) and not holds_up_work

    def _barrier(self, race: Race, op: Operation, pipe: str) -> Remedy:
        what, cost = ("all pipes", Cost.STALL) if pipe == "ALL" else (pipe, Cost.BARRIER)
        insertion = self._speller.at(Point(op)).barrier(pipe).insertion
        return Remedy(f"a barrier on {what}", f"orders {race}", cost, [insertion])

    def _pair(self, race: Race, setting: Point, waiting: Point) -> Remedy | None:
        stalls = not setting.after
        flags = self._ids.within_core((race.earlier.pipe, race.later.pipe), [setting, waiting], spare=not stalls)
        if not flags:
            return None
        insertions = [
            self._speller.at(point).flag(kind, flags[0]).insertion
            for point, kind in ((setting, Kind.SET), (waiting, Kind.WAIT))
        ]
        cost = Cost.STALL if stalls else Cost.PAIR
        return Remedy(f"a set and a wait of {flags[0]}", f"orders {race}", cost, insertions, flags)

    def _carried_pair(
        self,
        race: Race,
        earlier: Operation,
        later: Operation,
        outermost: Operation,
        counted: Sequence[Operation],
        slots: int,
    ) -> Remedy | None:
        """Each iteration waits for its id and then sets it again, so any number of iterations leaves all ids set."""
        around = Point(outermost), Point(outermost, after=True)
        flags = self._ids.within_core((race.earlier.pipe, race.later.pipe), around, slots, spare=1)
        if not flags:
            return None
        priming, draining = map(self._speller.at, around)
        for flag in flags:
            priming.flag(Kind.SET, flag)
            draining.flag(Kind.WAIT, flag)
        waiting = self._speller.at(Point(later))
        event = waiting.rotating_id(counted, flags[0].id, slots)
        waiting.flag(Kind.WAIT, flags[0], event)
        setting = self._speller.at(Point(earlier, after=True) if earlier.start >= later.start else Point(later))
        setting.flag(Kind.SET, flags[0], event)
        ids = f" to {flags[-1].id} in turn" if slots > 1 else ""
        what = f"a wait and a set of {flags[0]}{ids}, primed before the loop on line {outermost.line} and drained after"
        insertions = [ops.insertion for ops in (priming, waiting, setting, draining)]
        return Remedy(what, f"orders {race}", Cost.CARRIED_PAIR, insertions, flags)

    def _rotations(
        self, loops: Sequence[Operation], examples: Sequence[Example]
    ) -> Iterator[tuple[Sequence[Operation], int]]:
        """The loops whose iterations to count, and how many ids to take in turn; the most ids first."""
        function = self._outline.function(loops[-1])
        countable = {
            loop
            for loop in loops
            if loop.name == "scf.for" and "mapping" not in loop.attributes and self._outline.function(loop) is function
        }
        nests = [loops[start:end] for end in range(len(loops), 0, -1) for start in range(end - 1, -1, -1)]
        counts = [
            (nest, [(_count(one, nest), _count(other, nest)) for one, other in examples])
            for nest in nests
            if countable.issuperset(nest)
        ]
        for slots in range(_MAX_SLOTS, 1, -1):
            for nest, pairs in counts:
                same_id = all((b - a) % slots == 0 for a, b in pairs) and max(map(max, pairs)) + 1 >= slots
                far_enough = len(nest) == len(loops) and all(b - a >= slots for a, b in pairs)
                if same_id or far_enough:
                    yield nest, slots
                    break
        yield (), 1


def _count(steps: Sequence[Step], nest: Sequence[Operation]) -> int:
    total = 0
    for step in steps:
        if step.loop in nest:
            total = total * step.trips + step.number
    return total

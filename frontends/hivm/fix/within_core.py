"""Fix-its for a race inside one core, from the one that keeps most overlap to the one that always works."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile

from tiletick.frontends.hivm.fix.edits import Cost, FixIt, Insertion, Place
from tiletick.frontends.hivm.fix.ids import Ids
from tiletick.frontends.hivm.fix.insertions import Number, SyncPrinter, rotating_id, slot_id
from tiletick.frontends.hivm.fix.outline import Outline, is_loop
from tiletick.frontends.hivm.fix.slots import shared_choices, slot_count
from tiletick.frontends.hivm.fix.trial_runs import Example, LoopIteration, Race
from tiletick.frontends.hivm.printer import Printer
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.sim.ir.flag_placement import Point, ordering, priming, siblings, stalling
from tiletick.sim.machine.instruction import Kind

_MAX_SLOTS = 4

Option = Callable[[], FixIt | None]
"""Gives None if the ids have run out."""


class WithinCore:
    def __init__(self, outline: Outline, printer: SyncPrinter, ids: Ids) -> None:
        self._outline, self._printer, self._ids = outline, printer, ids

    def options(self, race: Race, examples: Sequence[Example]) -> Iterator[tuple[object, Option]]:
        """Each with a key, by which a later round knows that it has been tried."""
        outline, earlier, later = self._outline, race.earlier.op, race.later.op
        lifted = siblings(outline, earlier, later)
        if race.earlier.pipe == race.later.pipe:
            # Once before the loops that hold only the later op is enough.
            chain = outline.chain(later)
            inside = chain[chain.index(lifted[1]) :] if lifted and lifted[0] is not lifted[1] else []
            for op in (next(filter(is_loop, inside), later), later):
                yield op, partial(self._barrier, race, op, race.later.pipe)
        else:
            if lifted and race.carried and (loops := outline.loops(lifted[0])):
                carried = partial(self._carried_pair, race, *lifted, loops[0])
                for choice in shared_choices(earlier, later):
                    yield choice, partial(carried, slot_count(choice), partial(slot_id, choice))
                for counted, slots in self._rotations(loops, examples):
                    yield (*counted, slots), partial(carried, slots, partial(rotating_id, counted, slots))
            if (pair := ordering(outline, earlier, later)) and pair.set_at.op.start < pair.wait_at.op.start:
                if self._belongs_in_branch(earlier, pair.set_at.op, pair.wait_at.op):
                    yield "guarded", partial(self._pair, race, *[Point(earlier, after=True)] * 2)
                yield "pair", partial(self._pair, race, *pair)
            yield "stall", partial(self._pair, race, *stalling(later))
        yield "drain", partial(self._barrier, race, later, "ALL")

    def _belongs_in_branch(self, op: Operation, around: Operation, later: Operation) -> bool:
        """As for the fill of a masked tail: hoisted out of its branch, the pair would stall every iteration."""
        chain = self._outline.chain(op)
        branches = chain[chain.index(around) : -1]
        if not branches or any(outer.name != "scf.if" for outer in branches):
            return False
        between = takewhile(lambda other: other.start < later.start, self._outline.after(around))
        return not any(inner.group("dst") for other in between for inner in other.walk())

    def _barrier(self, race: Race, op: Operation, pipe: str) -> FixIt:
        what, cost = ("all pipes", Cost.STALL) if pipe == "ALL" else (pipe, Cost.BARRIER)
        insertion = self._printer.barrier(Point(op), pipe)
        return FixIt(f"a barrier on {what}", f"orders {race}", cost, [insertion])

    def _pair(self, race: Race, setting: Place, waiting: Place) -> FixIt | None:
        stalls = not setting.after
        flags = self._ids.within_core(
            (race.earlier.pipe, race.later.pipe), [setting, waiting], spare=0 if stalls else 1
        )
        if not flags:
            return None
        insertions = [self._printer.flag(setting, Kind.SET, *flags), self._printer.flag(waiting, Kind.WAIT, *flags)]
        cost = Cost.STALL if stalls else Cost.PAIR
        return FixIt(f"a set and a wait of {flags[0]}", f"orders {race}", cost, insertions, flags)

    def _carried_pair(
        self,
        race: Race,
        earlier: Operation,
        later: Operation,
        outermost: Operation,
        slots: int,
        pick_id: Callable[[Printer, int], Number],
    ) -> FixIt | None:
        """Each iteration waits for its id and then sets it again, so any number of iterations leaves all ids set."""
        around = priming(outermost)
        flags = self._ids.within_core((race.earlier.pipe, race.later.pipe), around, slots, spare=1)
        if not flags:
            return None
        waiting = self._printer.at(Point(later))
        event = pick_id(waiting, flags[0].id)
        waiting.flag(Kind.WAIT, flags[0].source, flags[0].target, event)
        setting = Point(earlier, after=True) if earlier.start >= later.start else Point(later)
        insertions = [
            self._printer.flag(around.set_at, Kind.SET, *flags),
            Insertion(Point(later), waiting.lines),
            self._printer.flag(setting, Kind.SET, flags[0], event=event),
            self._printer.flag(around.wait_at, Kind.WAIT, *flags),
        ]
        ids = f" to {flags[-1].id} in turn" if slots > 1 else ""
        what = f"a wait and a set of {flags[0]}{ids}, primed before the loop on line {outermost.line} and drained after"
        return FixIt(what, f"orders {race}", Cost.CARRIED_PAIR, insertions, flags)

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


def _count(levels: Sequence[LoopIteration], nest: Sequence[Operation]) -> int:
    total = 0
    for level in levels:
        if level.loop in nest:
            total = total * level.trips + level.number
    return total

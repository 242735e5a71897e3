"""Finds small integers that make some conditions hold.

The proof's own ranges settle most conditions. z3 is slow to import, so it gets only the rest.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from tiletick.tools.prove.facts import Facts
from tiletick.tools.prove.ranges import Infeasible, between, exactly
from tiletick.tools.prove.search.unknowns import Assignment, OutOfBudget, Unknown, bitwise, facts_of, holds, unknowns_in
from tiletick.tools.prove.terms import ONE, ZERO, Algebra, Function, Term

_SMT_CALLS = 60
"""How often one solver may ask z3."""
_RISES = (1, 1 << 6, 1 << 12, 1 << 18)


class Solver:
    def __init__(self, algebra: Algebra, describe: Callable[[Term], Unknown]) -> None:
        self._algebra, self._describe = algebra, describe
        self._smt_calls = 0

    def solve(
        self, conditions: Sequence[Term], fixed: Assignment, *, with_smt: bool = True, negatives: bool = False
    ) -> Assignment | None:
        """None if they cannot hold. No unknown is negative, unless `negatives` allows it and nothing else will do."""
        if ZERO in conditions:
            return None
        conditions = [condition for condition in dict.fromkeys(conditions) if condition != ONE]
        unknowns = {each: self._describe(each) for each in unknowns_in(self._algebra, conditions)}
        fixed = {unknown: number for unknown, number in fixed.items() if unknown in unknowns}
        free = sorted((each for each in unknowns if each not in fixed), key=lambda each: unknowns[each].rank)
        for signed in (False, True)[: 1 + negatives]:
            try:
                self._narrowed(conditions, fixed, () if signed else free)
            except Infeasible:
                continue
            found = None if signed else self._by_ranges(conditions, fixed, free)
            if found is not None and all(number.bit_length() < unknowns[each].bits for each, number in found.items()):
                return found
            if not with_smt or self._smt_calls == _SMT_CALLS:
                raise OutOfBudget
            from tiletick.tools.prove.search import smt

            self._smt_calls += 1
            if (found := smt.solve(self._algebra, conditions, unknowns, fixed, signed=signed)) is not None:
                return found
        return None

    def _narrowed(self, conditions: Sequence[Term], chosen: Assignment, natural: Iterable[Term]) -> Facts:
        facts = facts_of(self._algebra, chosen)
        for unknown in natural:
            facts.assume(unknown, between(0))
        for condition in conditions:
            if facts.range(condition).number != 1:
                facts.assume(condition, exactly(1))
        return facts

    def _by_ranges(self, conditions: Sequence[Term], fixed: Assignment, free: Sequence[Term]) -> Assignment | None:
        """Gives each unknown the least value that its range allows. If that is too little, one of them is raised."""
        chosen = dict(fixed)
        try:
            for place, unknown in enumerate(free):
                least = self._narrowed(conditions, chosen, free[place:]).range(unknown).low
                chosen[unknown] = int(least)
        except Infeasible:
            return None
        if self._fits(conditions, chosen):
            return chosen
        return next(filter(None, (self._raised(conditions, chosen, unknown) for unknown in reversed(free))), None)

    def _raised(self, conditions: Sequence[Term], chosen: Assignment, unknown: Term) -> Assignment | None:
        """By bisection, which suits a size that only has to be large enough."""

        def fits(number: int) -> bool:
            return self._fits(conditions, {**chosen, unknown: number})

        enough = next(filter(fits, (chosen[unknown] + rise for rise in _RISES)), None)
        if enough is None:
            return None
        least = bisect_left(range(enough), True, chosen[unknown], key=fits)
        return {**chosen, unknown: least if fits(least) else enough}

    def _fits(self, conditions: Sequence[Term], chosen: Assignment) -> bool:
        return holds(self._algebra, conditions, chosen) and self._is_consistent(chosen)

    def _is_consistent(self, chosen: Assignment) -> bool:
        """Whether two loads of one element give the same."""
        facts, results = facts_of(self._algebra, chosen), dict[object, int]()
        for unknown, number in chosen.items():
            atom = self._algebra.atoms[unknown.atoms[0]]
            key = atom.label, *(facts.range(operand) for operand in atom.operands)
            if atom.function is Function.OPAQUE and (bitwise(atom) or results.setdefault(key, number) != number):
                return False
        return True

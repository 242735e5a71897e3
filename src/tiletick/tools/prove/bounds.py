"""Upper bounds that need more than a range for each atom, such as that of `min(start + 64, n) - start`.

It tries both sides of each `min`, `max` and comparison, and cancels unknowns against inequalities that are known.
"""

from collections.abc import Iterator, Sequence
from math import inf

from tiletick.tools.prove.facts import Facts
from tiletick.tools.prove.ranges import Infeasible
from tiletick.tools.prove.terms import ONE, ZERO, Function, Monomial, Term, of_atom

_MOST_TRIES = 150
_MOST_CANCELLATIONS = 3


def highest(facts: Facts, term: Term, enough: float, given: Sequence[Term] = ()) -> float:
    """No value of the term is larger, while no term of `given` is negative. It stops at one that is small `enough`."""
    if (high := facts.range(term).high) <= enough:
        return high
    known = [*given]
    for core, within in facts.known.items():
        known += [core - int(within.low)] if within.low > -inf and core.atom is None else []
        known += [-core + int(within.high)] if within.high < inf and core.atom is None else []
    return _Search(facts).highest(term, enough, known, _MOST_CANCELLATIONS)


class _Search:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._algebra, self._tries = facts, facts.algebra, _MOST_TRIES

    def highest(self, term: Term, enough: float, known: Sequence[Term], cancellations: int) -> float:
        """No term in `known` is negative."""
        try:
            best = self._facts.range(term).high
        except Infeasible:
            return -inf
        self._tries -= 1
        if best <= enough or self._tries < 0 or not term.parts:
            return best
        for scale, cancelled, _ in _cancelled(term, known) if cancellations else ():
            if (high := self._facts.range(cancelled).high) <= enough * scale:
                return high // scale
        if cases := self._cases(term, known):
            return min(best, max(self.highest(each, enough, holding, cancellations) for each, holding in cases))
        for scale, cancelled, rest in _cancelled(term, [*known, *self._divisions(term)]) if cancellations else ():
            high = self.highest(cancelled, enough * scale, rest, cancellations - 1)
            best = min(best, high // scale if abs(high) < inf else high)
            if best <= enough:
                break
        return best

    def _cases(self, term: Term, known: Sequence[Term]) -> list[tuple[Term, list[Term]]]:
        """The term and what is known, on either side of its outermost `max` or comparison."""
        for number in sorted(term.atoms, reverse=True):
            atom = self._algebra.atoms[number]
            if atom.function not in (Function.POSITIVE_PART, Function.NOT_NEGATIVE):
                continue
            (x,), cases = atom.operands, []
            for value, condition in ((x if atom.function is Function.POSITIVE_PART else ONE, x), (ZERO, -x - 1)):
                replaced, *holding = (self._algebra.with_atoms(each, {number: value}) for each in (term, *known))
                holding.append(condition)
                if all(self._facts.range(each).high >= 0 for each in holding):
                    cases.append((replaced, holding))
            return cases
        return []

    def _divisions(self, term: Term) -> Iterator[Term]:
        """What is known of its quotients and remainders by constants."""
        for number in term.atoms:
            atom, own = self._algebra.atoms[number], of_atom(number)
            if atom.function in (Function.FLOOR, Function.QUOTIENT, Function.MOD, Function.REMAINDER):
                x, y = atom.operands
                is_natural = self._facts.range(x).low >= 0
                if self._facts.range(y).low <= 0:
                    continue
                if atom.function in (Function.MOD, Function.REMAINDER):
                    yield from (x - own, y - own - 1) if is_natural else (y - own - 1,)
                elif not y.parts and (is_natural or atom.function is Function.FLOOR):
                    yield from (x - own.times(y.constant), own.times(y.constant) + y - x - 1)


def _cancelled(term: Term, known: Sequence[Term]) -> Iterator[tuple[int, Term, list[Term]]]:
    """Upper bounds of a multiple of it that lack one of its monomials: the factor, the bound, and what is unused."""
    factors: dict[Monomial, int] = dict(term.parts)
    for position, inequality in enumerate(known):
        for monomial, factor in inequality.parts:
            if factor * factors.get(monomial, 0) < 0:
                cancelled = term.times(abs(factor)) + inequality.times(abs(factors[monomial]))
                yield abs(factor), cancelled, [*known[:position], *known[position + 1 :]]
                break

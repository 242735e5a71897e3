"""What the search tries to reach. Each goal is some conditions on a kernel's inputs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from math import inf, lcm
from typing import NamedTuple

from tiletick.sim.io.source import Site
from tiletick.tools.prove.doubts import Doubt
from tiletick.tools.prove.search.paths import Branch, Loop, Paths, Place, substituted
from tiletick.tools.prove.search.unknowns import unknowns_in
from tiletick.tools.prove.terms import ONE, Function, Term

_LONGEST_PERIOD = 12


class Goal(NamedTuple):
    conditions: Sequence[Term]
    is_essential: bool = True
    """Whether it matters even if the sync is proved. It then reaches code that has not run, or not run again."""


class Goals:
    """`ran` and `trips` are what the runs have reached. They grow while the goals are drawn, and none is set twice."""

    def __init__(self, paths: Paths, ran: Collection[Site], trips: Mapping[Site, Collection[int]]) -> None:
        self._paths, self._algebra, self._ran, self._trips = paths, paths.algebra, ran, trips
        self._loops = [pair for pair in paths.loops if pair[0].size or self._has_inner_loop(pair[0])]
        self._period = 2
        """After so many iterations, slots and ids come round again."""
        for _, divisor, _ in paths.divisions:
            if divisor.number and lcm(self._period, divisor.constant) <= _LONGEST_PERIOD:
                self._period = lcm(self._period, divisor.constant)
        self._rare = [branch for branch in paths.branches if branch.first not in ran]

    def _has_inner_loop(self, loop: Loop) -> bool:
        return any(loop in place.loops for _, place in self._paths.loops)

    def _made(self, loop: Loop) -> list[int]:
        """The trip counts that it has had. A run counts the last test of a `while` as an iteration."""
        return [count - (loop.trips is None) for count in self._trips.get(loop.site, ())]

    def second_trips(self) -> Iterator[Goal]:
        """The least with which a fault between iterations can show."""
        for loop, place in self._loops:
            if max(self._made(loop), default=0) < 2:
                yield Goal([*place.conditions, *self._makes(loop, 2)])

    def coverage(self) -> Iterator[Goal]:
        """Each loop with enough trips to wrap its slots and ids twice, each branch, and each loop at 1 and 0 trips."""
        for loop, place in self._loops:
            for count in range(2 * self._period, 0, -1):  # some loops cannot go so far
                if max(self._made(loop), default=0) < count:
                    yield Goal([*place.conditions, *self._makes(loop, count)])
        for branch in self._paths.branches:
            if branch.first and branch.first not in self._ran:
                yield Goal(branch.place.conditions)
        for loop, place in self._loops:
            for count in (1, 0):
                if count not in self._made(loop):
                    yield Goal(self._makes_exactly(loop, place, count), is_essential=False)

    def of_doubt(self, doubt: Doubt) -> Iterator[Goal]:
        """The state in which the proof stopped. The algebra must be the doubt's."""
        algebra, facts = self._algebra, []
        for term, known in doubt.facts.items():
            facts += [algebra.not_negative(term - int(known.low))] if known.low > -inf else []
            facts += [algebra.not_negative(-term + int(known.high))] if known.high < inf else []
            if known.modulus > 1:
                facts.append(algebra.is_zero(algebra.mod(term - known.residue, Term(known.modulus))))
        places = defaultdict(list)
        for place in self._paths.instructions:
            places[place.site].append(place)
        for site in doubt.sites[:2]:
            for place in places[site]:
                yield from self._around(place, facts)
        yield Goal(facts)
        for one, other in combinations([place for site in doubt.sites[:2] for place in places[site][:1]], 2):
            yield Goal([*one.conditions, *self._elsewhere(other)])

    def deeper(self, counter_limit: int) -> Iterator[Goal]:
        """For a kernel that is not proved, and in which nothing has been found yet."""
        paths, algebra = self._paths, self._algebra
        for loop, place in self._loops:
            for count in range(2, 2 * self._period + 2):
                if count not in self._made(loop):
                    yield Goal(self._makes_exactly(loop, place, count))
            if counter_limit:
                yield Goal([*place.conditions, *self._makes(loop, counter_limit + self._period)])
        for branch in paths.branches:
            yield from self._around(branch.place, ())
        for comparison, place in paths.comparisons:
            for outcome in (comparison, ONE - comparison):
                yield from self._around(place, [outcome])
        for dividend, divisor, place in paths.divisions:
            yield from self._around(place, [algebra.not_negative(dividend - divisor)])
        yield from self._combined(self._rare)
        for (one, at), (other, place) in combinations(self._loops, 2):
            for counts in ((0, 0), (0, 2), (2, 0), (2, 2)):
                yield Goal([*self._makes_exactly(one, at, counts[0]), *self._makes_exactly(other, place, counts[1])])
        yield from self._long_runs()

    def _combined(self, branches: Sequence[Branch]) -> Iterator[Goal]:
        """A fault may need several branches that small inputs do not take."""
        taken = [branch.place for branch in branches if branch.first]
        yield Goal([condition for place in taken for condition in place.conditions])
        for one, other in combinations([branch.place for branch in branches], 2):
            if one.site != other.site:
                yield Goal([*one.conditions, *other.conditions])
                yield Goal([*one.conditions, *self._elsewhere(other)])

    def _long_runs(self) -> Iterator[Goal]:
        """A carried number with no closed form may still be a count, so its loop runs past what it is compared with."""
        for comparison, place in self._paths.comparisons:
            atoms = (self._algebra.atoms[atom] for atom in comparison.atoms)
            for atom in (atom for atom in atoms if atom.function in (Function.IS_ZERO, Function.NOT_NEGATIVE)):
                (difference,) = atom.operands
                count = abs(difference.constant) + 2 * self._period
                for loop, around in self._loops:
                    if loop in place.loops and max(self._made(loop), default=0) < count:
                        yield Goal([*around.conditions, *self._makes(loop, count)])

    def _around(self, place: Place, more: Sequence[Term]) -> Iterator[Goal]:
        """What goes wrong in one iteration may show only against those before it, or those after it."""
        conditions, algebra = [*place.conditions, *more], self._algebra
        if not unknowns_in(algebra, conditions):
            return
        yield Goal(conditions)
        for loop in reversed(place.loops):
            once, later = (self._paths.in_iteration(loop.goes_on, loop, loop.iteration + n) for n in (1, self._period))
            earlier = algebra.not_negative(loop.iteration - self._period)
            yield from (Goal([*conditions, *each]) for each in ([once], [later], [earlier], [earlier, later]))

    def _elsewhere(self, place: Place) -> list[Term]:
        """Its conditions, in iterations of their own."""
        others = [(loop.iteration, self._algebra.variable(("again", loop.iteration), 0)) for loop in place.loops]
        return [substituted(self._algebra, condition, others) for condition in place.conditions]

    def _test(self, loop: Loop, number: int) -> Term:
        if number < len(loop.first_tests):
            return loop.first_tests[number]
        return self._paths.in_iteration(loop.goes_on, loop, Term(number))

    def _makes(self, loop: Loop, count: int) -> list[Term]:
        """That it makes at least so many trips."""
        if not count:
            return []
        last = self._algebra.is_zero(loop.iteration - (count - 1))
        return [*loop.first_tests[:count], self._test(loop, 0), self._test(loop, count - 1), last]

    def _makes_exactly(self, loop: Loop, place: Place, count: int) -> list[Term]:
        return [*place.conditions, *self._makes(loop, count), ONE - self._test(loop, count)]

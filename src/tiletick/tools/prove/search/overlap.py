"""Overlap in global memory under inputs that we chose. It is the kernel's fault only if no arguments would avoid it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tiletick.sim.io.source import Site
from tiletick.sim.protocols import Scalars
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.prove.search.inputs import Inputs
from tiletick.tools.prove.search.paths import Access, substituted
from tiletick.tools.prove.search.unknowns import Assignment, OutOfBudget, holds, unknowns_in
from tiletick.tools.prove.terms import ONE, ZERO, Term

_GUESSES = ((1 << 12, 0), (1 << 12, 4), (1 << 40, -4))
"""Large sizes and strides keep most blocks apart: the first unknown, and by how many bits each is above the last."""


class _Bytes(NamedTuple):
    """One access in one iteration of one block."""

    happens: list[Term]
    start: Term
    run: Term
    """How many bytes follow from there without a gap."""
    shape: list[Term]


class Overlaps:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._algebra, self._accesses = inputs, inputs.algebra, inputs.paths.accesses

    def launches(self) -> Iterator[tuple[Scalars, Assignment]]:
        """Inputs with which two blocks both work, for each axis of the grid that their addresses depend on.

        A kernel that goes to the same places in the caller's buffers is not meant to have several blocks on that axis.
        """
        inputs = self._inputs
        callers = [access for access in self._accesses if access.buffer and access.buffer.allocation.given]
        for axis in inputs.extents:
            grid = inputs.grid({axis: 2})
            pairs = [[self._bytes(access, block, {}, grid) for block in (0, 1)] for access in callers]
            if all(first.start == second.start for first, second in pairs):
                continue
            wanted: list[Term] = []
            found: Assignment = {}
            for _, second in pairs:
                if not holds(self._algebra, second.happens, {**inputs.values, **found}):
                    if (solved := inputs.solve([*wanted, *second.happens], with_smt=False, negatives=False)) is None:
                        continue
                    found = solved
                wanted += second.happens
            yield inputs.scalars(found) | {axis: 2}, found

    def is_unavoidable(self, race: Finding, timeline: Timeline, scalars: Scalars) -> bool:
        """Whether it happens for all arguments and loaded values with which both of its blocks move any data."""
        algebra, grid = self._algebra, self._inputs.grid(scalars)
        later, earlier = (self._at(label, timeline, grid) for label in race.labels[:2])
        blocks = {int(timeline.threads.block[timeline.rows.thread[label.row]]) for label in race.labels[:2]}
        working = [self._works(block, grid) for block in sorted(blocks)]
        meetings = [self._all([*a.happens, *b.happens, self._meet(a, b)]) for a in later for b in earlier]
        conditions = [*working, ONE - self._any(meetings)]
        unknowns = [each for each in unknowns_in(algebra, conditions) if each not in self._inputs.fixed]
        for first, shift in _GUESSES:
            guess = {each: max(int(first * 2.0 ** (shift * min(n, 8))), 1) for n, each in enumerate(unknowns)}
            if holds(algebra, conditions, {**self._inputs.fixed, **guess}):
                return False
        with suppress(OutOfBudget):
            return bool(meetings) and self._inputs.solver.solve(conditions, self._inputs.fixed) is None
        return False

    def _at(self, label: Label, timeline: Timeline, grid: Assignment) -> list[_Bytes]:
        thread, threads = timeline.rows.thread[label.row], timeline.threads
        where = label.site, (int(threads.stream[thread]), int(threads.copy[thread]))
        accesses = [access for access in self._accesses if access.place[:2] == where]
        if len(accesses) != 1 or accesses[0].buffer is None:
            return []
        return [self._bytes(accesses[0], int(threads.block[thread]), dict(timeline.loop_nest(label.row)), grid)]

    def _works(self, block: int, grid: Assignment) -> Term:
        moves = [access for access in self._accesses if not access.is_scalar] or self._accesses
        return self._any([self._all(self._bytes(access, block, {}, grid).happens) for access in moves])

    def _bytes(self, access: Access, block: int, iterations: Mapping[Site, int], grid: Assignment) -> _Bytes:
        """A loop that `iterations` lacks is in its first."""
        algebra, buffer = self._algebra, access.buffer
        numbers = {**grid, self._inputs.block: block}
        numbers |= {loop.iteration: iterations.get(loop.site, 0) for loop in access.place.loops}
        values = [(variable, Term(number)) for variable, number in numbers.items()]

        def known(terms: Sequence[Term]) -> list[Term]:
            return [substituted(algebra, term, values) for term in terms]

        sizes, strides = (known(buffer.sizes), known(buffer.strides)) if buffer else ([], [])
        width = max(buffer.dtype.bits // 8, 1) if buffer else 1
        run = sizes[-1].times(width) if strides[-1:] == [ONE] else Term(width)
        happens = [*known(access.place.conditions), *(algebra.not_negative(size - 1) for size in sizes)]
        return _Bytes(happens, substituted(algebra, access.address, values), run, [*sizes, *strides])

    def _meet(self, a: _Bytes, b: _Bytes) -> Term:
        """1 only if they surely overlap. They did in the run, so they always do if nothing about them can change."""
        apart = b.start - a.start
        if not any(term.parts for term in (apart, *a.shape, *b.shape)):
            return ONE
        return self._all([self._algebra.not_negative(a.run - apart - 1), self._algebra.not_negative(b.run + apart - 1)])

    def _all(self, conditions: Sequence[Term]) -> Term:
        return self._algebra.not_negative(sum(conditions, ZERO) - len(conditions))

    def _any(self, conditions: Sequence[Term]) -> Term:
        return self._algebra.not_negative(sum(conditions, ZERO) - 1)

"""The steps that count a loop's iterations, and that carry values into the next one.

A short loop is followed one iteration at a time. Any other is counted by a variable, which is renumbered at the end of
each iteration, so that every iteration has the same terms and the loop's state can repeat.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import Value
from tiletick.sim.protocols.sync_model import Unprovable
from tiletick.tools.prove.code import Assign, Loop
from tiletick.tools.prove.facts import Facts
from tiletick.tools.prove.footprints import chosen
from tiletick.tools.prove.precision import Precision
from tiletick.tools.prove.program import Thread
from tiletick.tools.prove.ranges import between, exactly
from tiletick.tools.prove.states import Apart, Iteration, State, ThreadState
from tiletick.tools.prove.terms import ZERO, Algebra, Term
from tiletick.tools.prove.values import Buffer, Symbolic, bounds_of

_GLOBAL_PLACES, _ON_CHIP_PLACES = 8, 64
"""A carried view that takes more places than this is no longer followed."""
_FURTHEST_APART = 20
"""In iterations, for cores that count by one variable. It is more than a counter between cores holds."""
_OLDEST_FACT = 3
"""In iterations. A core that lags behind another may still ask about so early an iteration."""


class Loops:
    def __init__(self, algebra: Algebra, threads: Sequence[Thread], precision: Precision) -> None:
        self._algebra, self._threads, self._precision = algebra, threads, precision
        self._ages: dict[Term, int] = {}
        self._carried_views: dict[tuple[int, Value], set[Buffer]] = {}

    def talks(self, loop: Loop) -> bool:
        return len(self._threads) > 1 and loop.talks

    def unknown(self, facts: Facts, thread: Thread, value: Value) -> Term:
        """The variable for a leaf, with nothing known of it any more."""
        cycle = thread.code.cycles.get(value)
        bounds = (0, cycle.period - 1) if cycle else bounds_of(value.dtype)
        variable = self._algebra.variable((thread.number, value), *bounds)
        facts.forget(self._algebra.variables(variable))
        return variable

    # Carried values

    def assign(self, state: State, thread: Thread, step: Assign) -> None:
        """A carried number becomes a variable of its own with a range, so that its term cannot grow."""
        facts, leaves = state.facts, state.threads[thread.number].leaves
        counter = leaves.get(step.loop.iterations) if step.loop else None
        is_unrolled = isinstance(counter, Term) and not counter.parts
        assigned: dict[Value, Symbolic] = {}
        ranges = {}
        for source, target in zip(step.values, step.targets):
            value = assigned[target] = thread.evaluator.of(source, leaves)
            cycle = thread.code.cycles.get(target)
            if not isinstance(value, Term):
                if step.loop:
                    assigned[target] = self._carried_view(thread, target, chosen(value, facts), facts)
            elif cycle and cycle.is_costly and not self._precision.keeps_all_counters:
                ranges[target] = between(0, cycle.period - 1)
            elif cycle:
                number = facts.number(self._algebra.mod(value, Term(cycle.period)))
                assert number is not None
                assigned[target] = Term(number)
            elif step.loop and (value.parts or not is_unrolled):
                ranges[target] = facts.range(value)
        for target, known in ranges.items():
            variable = assigned[target] = self.unknown(facts, thread, target)
            if target not in thread.code.cycles:
                facts.assume(variable, known)
        leaves.update(assigned)

    def _carried_view(self, thread: Thread, target: Value, buffer: Buffer, facts: Facts) -> Buffer:
        start = facts.number(buffer.start)
        buffer = buffer.mapped(facts.reduced)
        if start is None or buffer.extent.parts:
            raise Unprovable(f"the place of {buffer.allocation.name}, which a loop carries, is not known")
        buffer = replace(buffer, start=Term(start))
        seen = self._carried_views.setdefault((thread.number, target), set())
        if not buffer.terms and len(seen) < (_GLOBAL_PLACES if buffer.allocation.space == GLOBAL else _ON_CHIP_PLACES):
            seen.add(buffer)
        return buffer if buffer in seen else buffer.lost()

    # Counting

    def enter(self, state: State, thread: Thread, loop: Loop) -> None:
        state.threads[thread.number].leaves[loop.iterations] = self._counter(state, thread, loop)

    def goes_on(self, state: State, thread: Thread, loop: Loop) -> bool:
        """Whether a `for` makes another iteration."""
        facts, algebra = state.facts, self._algebra
        span, step = self._span(state, thread, loop)
        counter = thread.evaluator.term(loop.iterations, state.threads[thread.number].leaves)
        if facts.holds(algebra.not_negative(span - algebra.product(counter, step) - 1)):
            facts.assume(step, between(1))  # a run refuses any other
            return True
        if counter.parts and len(self._threads) > 1 and not loop.talks and (step.number or 0) > 0:
            # Each core has its own variable for this loop, but they may branch alike on how many trips it made.
            trips = algebra.positive_part(algebra.ceiling(span, step))
            state.threads[thread.number].leaves[loop.iterations] = trips
        if self._precision.apart is not Apart.NEVER and facts.range(counter).low > 0:
            # Slots may be chosen by an iteration's number in the whole nest, which is made from this trip count.
            facts.assume(algebra.ceiling(span, step), facts.range(counter))
        return False

    def advance(self, state: State, thread: Thread, loop: Loop) -> None:
        """Of the threads that share a variable, the first renumbers it."""
        leaves = state.threads[thread.number].leaves
        counter = leaves[loop.iterations] = thread.evaluator.term(loop.iterations, leaves) + 1
        if counter.parts and abs(counter.constant) > _FURTHEST_APART:
            raise Unprovable("one core may go on through this loop while the others wait")
        earlier = (each for other in self._threads[: thread.number] for _, each in self._counters(state, other))
        if counter.parts and counter.constant and all(each.parts != counter.parts for each in earlier):
            state.renumber(counter, self._ages, _OLDEST_FACT if len(self._threads) > 1 else 1)

    def _span(self, state: State, thread: Thread, loop: Loop) -> tuple[Term, Term]:
        """How far a `for` has to go, and its step."""
        assert isinstance(loop.op, ForOp)
        leaves = state.threads[thread.number].leaves
        lower, upper, step = (thread.evaluator.term(value, leaves) for value in loop.op.bounds)
        return self._algebra.shortened(upper - lower), step

    def _counter(self, state: State, thread: Thread, loop: Loop) -> Term:
        """What numbers the iterations of a loop that is being entered. It is 0 now."""
        facts, (span, step) = state.facts, self._span(state, thread, loop)
        unrolls = self._precision.talking_unrolls if self.talks(loop) else self._precision.unrolls
        if unrolls and facts.range(span).high <= unrolls * max(facts.range(step).low, 1):
            return ZERO
        drop_dead_leaves(thread, state.threads[thread.number])
        if self.talks(loop) and (shared := self._shared_counter(state, thread, span, step)):
            return shared
        used = state.variables(state.threads)
        variables = (self._algebra.variable(Iteration(loop.op, generation), 0) for generation in count())
        variable = next(each for each in variables if each.atom not in used)
        facts.forget(self._algebra.variables(variable))
        facts.assume(variable, exactly(0))
        return variable

    def _shared_counter(self, state: State, thread: Thread, span: Term, step: Term) -> Term | None:
        """Cores that go through like loops count by one variable, which keeps how far one is ahead of another."""
        taken = state.variables([state.threads[thread.number]])
        for other in self._threads:
            for loop, counter in reversed(self._counters(state, other)) if other is not thread else ():
                other_span, other_step = self._span(state, other, loop)
                number = state.facts.range(counter).number
                is_alike = loop.talks and other_step == step and not (other_span - span).parts
                if is_alike and number is not None and taken.isdisjoint(counter.atoms):
                    return counter - number
        return None

    def _counters(self, state: State, thread: Thread) -> list[tuple[Loop, Term]]:
        """The loops that a thread is in, and that a variable counts."""
        own, around = state.threads[thread.number], thread.code.around
        loops = around[own.place] if own.place < len(around) else ()
        counters = ((loop, own.leaves.get(loop.iterations)) for loop in loops)
        return [(loop, counter) for loop, counter in counters if isinstance(counter, Term) and counter.parts]


def drop_dead_leaves(thread: Thread, own: ThreadState) -> None:
    defined_at, last_uses, place = thread.code.defined_at, thread.last_uses, own.place
    leaves = own.leaves.items()
    own.leaves = {leaf: value for leaf, value in leaves if defined_at.get(leaf, 0) <= place <= last_uses.get(leaf, -1)}

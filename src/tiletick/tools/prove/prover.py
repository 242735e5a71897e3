"""Follows every path through a block's threads at once, on unknown inputs.

Whether two accesses are ordered does not depend on timing, so one way of interleaving the threads stands for all.
The first attempt joins paths wherever their flags agree, which is enough for most compiled code. Each later one
keeps more paths apart.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import lcm
from typing import NamedTuple

from tiletick.sim.engine.launch import Launch, Stream
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.control import ForOp, WhileOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op, StandardOp
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.protocols import Target
from tiletick.sim.protocols.sync_model import Behaviour, Interval, Known, SyncModel, Unprovable
from tiletick.tools.prove import code as steps
from tiletick.tools.prove.code import Code, Loop, flatten
from tiletick.tools.prove.doubts import Doubt
from tiletick.tools.prove.facts import Facts, Undecided
from tiletick.tools.prove.operands import GlobalBuffers, Views, chosen
from tiletick.tools.prove.order import Order
from tiletick.tools.prove.ranges import Infeasible, between, exactly
from tiletick.tools.prove.states import Frontier, Iteration, State, ThreadState
from tiletick.tools.prove.terms import ZERO, Algebra, Term
from tiletick.tools.prove.values import (
    BLOCK,
    BLOCKS,
    Buffer,
    Evaluator,
    Loaded,
    LostView,
    Symbolic,
    argument,
    bounds_of,
)

_STEPS = 60_000
_STEPS_FOR_EACH_OP = 100
"""An attempt's budget. It is counted in steps, so that a verdict does not depend on the computer."""
_DISTINCT_VIEWS = 8
"""A carried view that takes more places than this is taken to be anywhere in its allocation."""


class Precision(NamedTuple):
    unrolls: int
    """A loop of at most so many iterations is followed one iteration at a time."""
    keeps_paths_apart: bool
    lead: int | None
    """As `Order` takes it."""


_ATTEMPTS = (Precision(4, False, 6), Precision(16, True, 6), Precision(256, True, None))


@dataclass
class Proof:
    doubts: Sequence[Doubt] = ()
    """Empty if the sync is proved."""
    leads: Sequence[Doubt] = ()
    """Those of every attempt, whose facts point to inputs that are worth running."""
    steps: int = 0

    @property
    def holds(self) -> bool:
        return not self.doubts


def prove(launch: Launch, target: Target, without: Collection[Site] = ()) -> Proof:
    """For any scalar arguments, grid, block and loaded values. The ops at the sites `without` are left out."""
    model = target.sync_model(launch)
    if model is None:
        return Proof([Doubt(f"there is no proof for the programs of {target.figures.name}", [])])
    program = _Program(launch, model, frozenset(without))
    if refusals := program.refusals():
        return Proof(refusals)
    proof, leads = Proof(), list[Doubt]()
    for precision in _ATTEMPTS:
        attempt = _Attempt(program, target.hardware, precision)
        try:
            attempt.run()
        except Doubt as doubt:
            leads += [doubt] if doubt.sites else []
            proof = Proof(leads[-1:] or [doubt], leads, proof.steps + attempt.steps)
            if doubt.is_final:
                break
        else:
            return Proof(steps=proof.steps + attempt.steps)
    return proof


class _Program:
    """What all attempts share."""

    def __init__(self, launch: Launch, model: SyncModel, without: Collection[Site]) -> None:
        self.launch, self.model, self.without = launch, model, without
        self.buffers = GlobalBuffers(launch)

    def refusals(self) -> list[Doubt]:
        found: dict[tuple[str, Site], None] = {}
        for stream in self.launch.kernel.streams:
            for op in stream.body.walk():
                if op.successors:
                    found["branches between blocks are not followed, only `for`, `while` and `if`", op.site] = None
                elif isinstance(op, WhileOp) and self._polls(op, stream):
                    found["this loop reads global memory until another core has written it", op.site] = None
                elif not isinstance(op, StandardOp) and (reason := self.model.refusal(op)):
                    found[reason, op.site] = None
        return [Doubt(reason, [site], is_final=True) for reason, site in found]

    def _polls(self, loop: WhileOp, stream: Stream) -> bool:
        deciding = reachable(loop.control_operands, DefUse(stream.body).sources)
        loads = (op for op in inside(loop) if not deciding.isdisjoint(op.results))
        return any(touch.buffer.space == GLOBAL for op in loads for touch in op.touches())

    def wanted(self, op: Op) -> list[Value]:
        """The operands that can bear on what an instruction touches, or on its flags."""
        data = op.data_operands()
        numbers = (value for value in op.operands if not value.space and value.dtype.kind != "float")
        buffers = (value for value in op.operands if value.space and self.buffers.follows(value))
        return [*buffers, *(value for value in numbers if value not in data), *self.model.decisive_operands(op)]


@dataclass
class _Thread:
    number: int
    code: Code
    evaluator: Evaluator
    last_uses: dict[Value, int]
    behaviours: dict[Hashable, Sequence[Behaviour]] = field(default_factory=dict)


class _Attempt:
    def __init__(self, program: _Program, hardware: Hardware, precision: Precision) -> None:
        self._program, self._model, self._precision = program, program.model, precision
        self._algebra = Algebra()
        self._threads: list[_Thread] = []
        first: list[ThreadState] = []
        for stream in program.launch.kernel.streams:
            code = flatten(stream.body, program.wanted, program.model.joins_threads)
            given = enumerate(zip(stream.body.entry.arguments, program.launch.arguments))
            leaves = {value: argument(self._algebra, position, value, each) for position, (value, each) in given}
            for copy in range(stream.copies):
                evaluator = Evaluator(self._algebra, code.def_use, code.inductions, copy, stream.copies)
                self._threads.append(_Thread(len(first), code, evaluator, code.last_uses(evaluator.leaves)))
                first.append(ThreadState(0, dict(leaves)))
        period = lcm(*(thread.code.period for thread in self._threads))
        self._frontier = Frontier(period if precision.keeps_paths_apart else None)
        self._views = Views(hardware, tries_cases=precision.keeps_paths_apart)
        self._order = Order(hardware, len(first), self._views.place, precision.lead)
        self._paths = [State(first, Facts(self._algebra), self._order.start())]
        self._lasting = self._algebra.variables(self._algebra.variable(BLOCK, 0) + self._algebra.variable(BLOCKS, 1))
        self._ages: dict[Term, int] = {}
        self._carried_views: dict[tuple[int, Value], set[Buffer]] = {}
        self._budget = _STEPS + _STEPS_FOR_EACH_OP * sum(len(thread.code.steps) for thread in self._threads)
        self.steps = 0

    def run(self) -> None:
        """It raises Doubt unless the sync is proved."""
        while state := self._paths.pop() if self._paths else self._frontier.take():
            try:
                while self._step(state):
                    self.steps += 1
            except Infeasible:
                pass
            except Undecided as undecided:
                self._split(state, undecided)
            except Doubt as doubt:
                doubt.facts, doubt.algebra = state.facts.known, self._algebra
                raise
            self.steps += len(self._threads)
            if self.steps > self._budget:
                raise Doubt(f"it has more paths than {self._budget:,} steps can follow", [], is_final=True)

    def _split(self, state: State, undecided: Undecided) -> None:
        if self._precision.keeps_paths_apart:
            undecided = next(state.facts.unknown_residues(undecided.term), undecided)
        for case in reversed(undecided.cases):
            path = state.copy()
            try:
                path.facts.assume(undecided.term, case)
            except Infeasible:
                continue
            self._paths.append(path)

    def _step(self, state: State) -> bool:
        """Returns whether the path goes on. A step changes nothing before it has all that it must ask of the facts."""
        thread, own = self._threads[state.running], state.threads[state.running]
        if not self._can_run(state, state.running):
            return self._switch(state)
        if own.unissued:
            self._order.issue(state.known, thread.number, own.unissued[0])
            own.unissued = own.unissued[1:]
            return True
        step, place = thread.code.steps[own.place], own.place + 1
        try:
            match step:
                case steps.Issue(op):
                    self._issue(state, thread, op)
                case steps.Assign():
                    self._assign(state, thread, step)
                case steps.Jump(target, unless):
                    if unless is None or not state.facts.holds(thread.evaluator.term(unless, own.leaves)):
                        place = target
                case steps.Enter(loop):
                    own.leaves[loop.iterations] = self._counter(state, thread, loop)
                case steps.Test(loop):
                    place = place if self._goes_on(state, thread, loop) else loop.end
                case steps.Advance(loop):
                    self._advance(state, thread, loop)
                case steps.Merge(loop):
                    self._merge(state, thread, loop)
                    return False
        except LostView:
            raise Doubt("a number is taken from a view that is not followed", self._sites(thread, own.place)) from None
        except (Unprovable, InputError) as error:
            reason = error.message if isinstance(error, InputError) else str(error)
            raise Doubt(reason, self._sites(thread, own.place)) from None
        own.place = place
        return True

    def _sites(self, thread: _Thread, place: int) -> list[Site]:
        """That of the nearest instruction or loop."""
        for step in (*thread.code.steps[place:], *reversed(thread.code.steps[:place])):
            if isinstance(step, steps.Issue | steps.Enter):
                return [step.op.site if isinstance(step, steps.Issue) else step.loop.op.site]
        return []

    # Threads

    def _can_run(self, state: State, number: int) -> bool:
        own = state.threads[number]
        if own.unissued:
            return not self._order.is_blocked(state.known, number, own.unissued[0])
        return own.place < len(self._threads[number].code.steps)

    def _switch(self, state: State) -> bool:
        """Lets the next thread run that can. If none can, the block has ended or hangs."""
        able = [number for number in range(len(self._threads)) if self._can_run(state, number)]
        if able and all(state.threads[number].paused_in for number in able):
            deepest = max(state.threads[number].paused_in for number in able)
            for own in state.threads:
                own.paused_in = 0 if own.paused_in == deepest else own.paused_in
        for number in able:
            if not state.threads[number].paused_in:
                state.running = number
                return True
        if stuck := [own.unissued[0] for own in state.threads if own.unissued]:
            sites = list(dict.fromkeys(wait.site for wait in stuck))
            raise Doubt(f"the wait for {stuck[0].flag} may never be released", sites)
        self._order.finish(state.known)
        for thread, own in zip(self._threads, state.threads):
            try:
                self._model.at_end(own.model)
            except Unprovable as error:
                raise Doubt(str(error), self._sites(thread, own.place)) from None
        return False

    def _merge(self, state: State, thread: _Thread, loop: Loop | None) -> None:
        for each, own in zip(self._threads, state.threads):
            self._drop_dead_leaves(each, own)
        own = state.threads[thread.number]
        own.place += 1
        state.facts.keep(state.variables(state.threads) | self._lasting)
        changing: set[int] = set()
        if loop:
            terms = (own.leaves.get(leaf) for leaf in (loop.iterations, *loop.carried))
            changing.update(*(self._algebra.variables(term) for term in terms if isinstance(term, Term)))
            counter = own.leaves.get(loop.iterations)
            if self._talks(loop) and (not isinstance(counter, Term) or counter.parts):
                own.paused_in = len(thread.code.around[loop.head])
                self._switch(state)  # so that the cores go through their loops side by side
        self._frontier.add(state, changing)

    def _drop_dead_leaves(self, thread: _Thread, own: ThreadState) -> None:
        defined_at, last_uses, place = thread.code.defined_at, thread.last_uses, own.place
        leaves = own.leaves.items()
        own.leaves = {
            leaf: value for leaf, value in leaves if defined_at.get(leaf, 0) <= place <= last_uses.get(leaf, -1)
        }

    def _talks(self, loop: Loop) -> bool:
        return len(self._threads) > 1 and loop.talks

    # Instructions

    def _issue(self, state: State, thread: _Thread, op: Op) -> None:
        own = state.threads[thread.number]
        if op.site in self._program.without:
            return
        operands = self._operands(state, thread, op)
        key = op, own.model, *operands
        if key not in thread.behaviours:
            thread.behaviours[key] = self._model.behaviours(op, thread.number, operands, own.model)
        for result in op.results:
            if result in thread.last_uses:
                own.leaves[result] = self._result(state, thread, op, result)
        behaviours = thread.behaviours[key]
        if len(behaviours) == 1:
            own.unissued, own.model = tuple(behaviours[0].instructions), behaviours[0].state
            return
        self._issue_any_of(state, thread, behaviours)

    def _issue_any_of(self, state: State, thread: _Thread, behaviours: Sequence[Behaviour]) -> None:
        """Those that end alike are joined at once, or each such op would multiply the paths."""
        outcomes: dict[Hashable, State] = {}
        for instructions, model in behaviours:
            known = state.known.copy()
            for instruction in instructions:
                self._order.issue(known, thread.number, instruction)
            self.steps += len(instructions)
            if (key := (model, known.counts)) in outcomes:
                outcomes[key].known.join(known)
            else:
                path = outcomes[key] = state.copy()
                path.known, path.threads[thread.number].model = known, model
                path.threads[thread.number].place += 1
        self._paths += outcomes.values()
        raise Infeasible  # the new paths go on in its place

    def _operands(self, state: State, thread: _Thread, op: Op) -> list[Known]:
        facts, leaves, evaluator = state.facts, state.threads[thread.number].leaves, thread.evaluator
        wanted, decisive = thread.code.uses[state.threads[thread.number].place], self._model.decisive_operands(op)
        operands: list[Known] = []
        for value in op.operands:
            if isinstance(value.type, BufferType) and not self._program.buffers.follows(value):
                operands.append(self._views.unfollowed(value.type))
            elif value not in wanted:
                operands.append(0.0 if value.dtype.kind == "float" else 0)
            elif not isinstance(symbolic := evaluator.of(value, leaves), Term):
                operands.append(self._views.known(symbolic, facts, evaluator))
            elif value in decisive:
                if (number := facts.number(symbolic)) is None:
                    raise Unprovable(f"{value.name or 'an operand'} of `{op.name}` has too many values to try")
                operands.append(number)
            else:
                known = facts.range(symbolic)
                operands.append(Interval(known.low, known.high) if known.number is None else known.number)
        return operands

    def _result(self, state: State, thread: _Thread, op: Op, result: Value) -> Symbolic:
        """Two loads of one element give the same, if nothing in the kernel writes its buffer."""
        leaves, evaluator = state.threads[thread.number].leaves, thread.evaluator
        if result.space:
            raise Unprovable(f"the buffer that `{op.name}` gives is not followed")
        for touch in op.touches():
            if touch.mode is Mode.READ and touch.indices is not None and touch.buffer.space == GLOBAL:
                buffer = evaluator.of(touch.buffer, leaves)
                if not isinstance(buffer, Buffer) or buffer.is_lost:
                    continue
                if self._program.buffers.is_constant(memory := buffer.allocation.memory):
                    address = evaluator.address(buffer, [evaluator.term(index, leaves) for index in touch.indices])
                    return self._algebra.opaque(Loaded(memory, result.dtype), [address], *bounds_of(result.dtype))
        return self._rebound(state, thread, result)

    def _rebound(self, state: State, thread: _Thread, value: Value) -> Term:
        """The variable for a leaf, with nothing known of it."""
        variable = self._algebra.variable((thread.number, value), *bounds_of(value.dtype))
        state.facts.forget(self._algebra.variables(variable))
        return variable

    # Loops

    def _assign(self, state: State, thread: _Thread, step: steps.Assign) -> None:
        """A carried number becomes a variable of its own with a range, so that its term cannot grow."""
        facts, leaves = state.facts, state.threads[thread.number].leaves
        values = [thread.evaluator.of(value, leaves) for value in step.values]
        if step.loop:
            counter = leaves.get(step.loop.iterations)
            is_unrolled = isinstance(counter, Term) and not counter.parts
            ranges = {}
            for position, (value, target) in enumerate(zip(values, step.targets)):
                if not isinstance(value, Term):
                    values[position] = self._carried_view(thread, target, chosen(value, facts), facts)
                elif value.parts or not is_unrolled:
                    ranges[position] = facts.range(value)
            for position, known in ranges.items():
                variable = values[position] = self._rebound(state, thread, step.targets[position])
                facts.assume(variable, known)
        leaves.update(zip(step.targets, values))

    def _carried_view(self, thread: _Thread, target: Value, buffer: Buffer, facts: Facts) -> Buffer:
        start = facts.number(buffer.start)
        buffer = buffer.mapped(facts.reduced)
        if start is None or buffer.extent.parts:
            raise Unprovable(f"the place of {buffer.allocation.name}, which a loop carries, is not known")
        seen = self._carried_views.setdefault((thread.number, target), set())
        if len(seen) < _DISTINCT_VIEWS and not any(term.parts for term in buffer.terms):
            seen.add(buffer)
        return buffer if buffer in seen else buffer.lost()

    def _span(self, state: State, thread: _Thread, loop: Loop) -> tuple[Term, Term]:
        """How far a `for` has to go, and its step."""
        assert isinstance(loop.op, ForOp)
        leaves = state.threads[thread.number].leaves
        lower, upper, step = (thread.evaluator.term(value, leaves) for value in loop.op.bounds)
        return upper - lower, step

    def _counter(self, state: State, thread: _Thread, loop: Loop) -> Term:
        """What numbers the iterations of a loop that is being entered. It is 0 now."""
        facts, (span, step) = state.facts, self._span(state, thread, loop)
        is_short = facts.range(span).high <= self._precision.unrolls * max(facts.range(step).low, 1)
        if is_short and (self._talks(loop) or self._precision.keeps_paths_apart):
            return ZERO
        own = state.threads[thread.number]
        self._drop_dead_leaves(thread, own)
        if self._talks(loop) and (shared := self._shared_counter(state, thread, span, step)):
            return shared
        used = state.variables(state.threads)
        variables = (self._algebra.variable(Iteration(loop.op, generation), 0) for generation in count())
        variable = next(each for each in variables if each.atom not in used)
        facts.forget(self._algebra.variables(variable))
        facts.assume(variable, exactly(0))
        return variable

    def _shared_counter(self, state: State, thread: _Thread, span: Term, step: Term) -> Term | None:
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

    def _counters(self, state: State, thread: _Thread) -> list[tuple[Loop, Term]]:
        """The loops that a thread is in, and that a variable counts."""
        own, around = state.threads[thread.number], thread.code.around
        counters = (
            ((loop, own.leaves.get(loop.iterations)) for loop in around[own.place]) if own.place < len(around) else ()
        )
        return [(loop, counter) for loop, counter in counters if isinstance(counter, Term) and counter.parts]

    def _goes_on(self, state: State, thread: _Thread, loop: Loop) -> bool:
        facts, algebra = state.facts, self._algebra
        span, step = self._span(state, thread, loop)
        counter = thread.evaluator.term(loop.iterations, state.threads[thread.number].leaves)
        if facts.holds(algebra.not_negative(span - algebra.product(counter, step) - 1)):
            facts.assume(step, between(1))  # a run refuses any other
            return True
        if self._precision.keeps_paths_apart and facts.range(counter).low > 0:
            # Slots may be chosen by an iteration's number in the whole nest, which is made from this trip count.
            facts.assume(algebra.ceiling(span, step), facts.range(counter))
        return False

    def _advance(self, state: State, thread: _Thread, loop: Loop) -> None:
        leaves = state.threads[thread.number].leaves
        counter = leaves[loop.iterations] = thread.evaluator.term(loop.iterations, leaves) + 1
        earlier = (each for other in self._threads[: thread.number] for _, each in self._counters(state, other))
        if counter.parts and counter.constant and all(each.parts != counter.parts for each in earlier):
            state.renumber(counter, self._ages)

"""The conditions under which each part of a kernel runs, as the proof's terms.

The proof follows paths and joins them. Here each op is visited once, in an unknown iteration of each loop around it.
Whatever has no closed form, such as a number read from on-chip memory, is an unknown of its own. A solver may then
pick inputs that miss their goal, which costs a run and nothing else.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tiletick.sim.engine.launch import Launch, Stream
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arithmetic import Binary, CmpI
from tiletick.sim.ir.control import CondBranchOp, ControlOp, ForOp, IfOp, LoopOp, ScopeOp, WhileOp, yielded
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Block, MachineOp, Op, StandardOp, Touch
from tiletick.sim.ir.values import Value
from tiletick.tools.prove.global_buffers import GlobalBuffers
from tiletick.tools.prove.states import Iteration
from tiletick.tools.prove.terms import ONE, ZERO, Algebra, Term
from tiletick.tools.prove.values import Buffer, Choice, Evaluator, Loaded, LostView, Symbolic, argument, bounds_of

_UNROLLED = 8
"""A `while` that counts by no fixed step is followed for so many iterations, and so is a cycle of branches."""
_MOST_VISITS = 100
"""Of blocks that are branched to. Each one deepens the stack."""


@dataclass(eq=False)
class Loop:
    site: Site
    iteration: Term
    """A variable, which counts from 0."""
    goes_on: Term = ONE
    """Whether that iteration is made, if those before it were."""
    first_tests: Sequence[Term] = ()
    """For a `while`: `goes_on` in its first iterations, exactly."""
    trips: Term | None = None
    """None for a `while`."""
    size: int = 0
    """The instructions in it, without those of inner loops."""


class Place(NamedTuple):
    """An op in one thread of a block."""

    site: Site
    thread: tuple[int, int]
    """Its stream and copy."""
    conditions: tuple[Term, ...]
    """It runs if each is 1."""
    loops: tuple[Loop, ...]


class Branch(NamedTuple):
    """One side of an `if`, or of a branch between blocks."""

    place: Place
    """Its last condition is its own."""
    first: Site | None
    """Its first instruction."""


class Access(NamedTuple):
    """What an instruction touches in global memory."""

    place: Place
    buffer: Buffer | None
    """None if it is not known."""
    address: Term
    is_scalar: bool


@dataclass
class Paths:
    algebra: Algebra
    arguments: dict[Term, int] = field(default_factory=dict)
    """The variable of each scalar argument, and its position."""
    dimensions: dict[Term, int] = field(default_factory=dict)
    """The variables for the buffers' sizes and strides that their types leave open, with their values in the launch."""
    loops: list[tuple[Loop, Place]] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    instructions: list[Place] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    comparisons: list[tuple[Term, Place]] = field(default_factory=list)
    """They may pick a slot or an id with no branch."""
    divisions: list[tuple[Term, Term, Place]] = field(default_factory=list)
    """Each dividend and divisor."""
    polls: bool = False
    """Whether a `while` reads global memory that the kernel writes."""
    reads_on_chip: bool = False
    """Whether it reads an integer from on-chip memory. Where that came from is not followed."""

    def in_iteration(self, term: Term, loop: Loop, number: Term) -> Term:
        return substituted(self.algebra, term, [(loop.iteration, number)])


def substituted(algebra: Algebra, term: Term, values: Iterable[tuple[Term, Term]]) -> Term:
    """With each variable replaced by its value, in turn."""
    for variable, value in values:
        assert variable.atom is not None
        term = algebra.substitute(term, variable.atom, value)
    return term


def paths_of(launch: Launch, algebra: Algebra) -> Paths:
    """On the algebra of a doubt, its facts and these conditions speak of the same variables."""
    paths, buffers = Paths(algebra), GlobalBuffers(launch, with_reloads=False)
    for number, stream in enumerate(launch.kernel.streams):
        for copy in range(stream.copies):
            _Walk(paths, launch, buffers, stream, (number, copy))
    return paths


class _Walk:
    def __init__(
        self, paths: Paths, launch: Launch, buffers: GlobalBuffers, stream: Stream, thread: tuple[int, int]
    ) -> None:
        self._paths, self._algebra, self._buffers, self._thread = paths, paths.algebra, buffers, thread
        self._evaluator = Evaluator(paths.algebra, DefUse(stream.body), {}, thread[1], stream.copies)
        self._leaves: dict[Value, Symbolic] = {}
        self._is_recording = True
        self._open_whiles = 0
        self._visits: Counter[Block] = Counter()
        for position, (value, given) in enumerate(zip(stream.body.entry.arguments, launch.arguments)):
            self._leaves[value] = self._argument(position, value, given)
        self._block(stream.body.entry, Place(Site(""), thread, (), ()))

    def _argument(self, position: int, value: Value, given: View | int | float) -> Symbolic:
        symbolic = argument(self._algebra, position, value, given)
        if isinstance(symbolic, Term):
            self._paths.arguments[symbolic] = position
        elif isinstance(symbolic, Buffer) and isinstance(given, View):
            self._paths.dimensions.update(pair for pair in zip(symbolic.sizes, given.shape) if pair[0].parts)
            strides = list(symbolic.strides)
            for axis in range(len(strides) - 1):
                if any(size.parts for size in symbolic.sizes[axis + 1 :]):
                    strides[axis] = self._algebra.variable(("stride", position, axis), 0)
                    self._paths.dimensions[strides[axis]] = given.strides[axis]
            return replace(symbolic, strides=tuple(strides))
        return symbolic

    # Values

    def _unknown(self, value: Value, role: Hashable = None) -> Term:
        return self._algebra.variable((self._thread, value, role), *bounds_of(value.dtype))

    def _of(self, value: Value) -> Symbolic | None:
        """None if it comes from a view that is not followed."""
        with suppress(LostView, InputError):
            if all(leaf in self._leaves for leaf in self._evaluator.leaves(value)):
                return self._evaluator.of(value, self._leaves)
        return None

    def _term(self, value: Value) -> Term:
        term = self._of(value)
        return term if isinstance(term, Term) else self._unknown(value)

    def _bind(self, targets: Iterable[Value], values: Iterable[Symbolic | None]) -> None:
        for target, value in list(zip(targets, values)):
            if value is None and target.space:
                self._leaves.pop(target, None)
            else:
                self._leaves[target] = self._unknown(target) if value is None else value

    def _forget(self, values: Sequence[Value]) -> None:
        self._bind(values, [None] * len(values))

    # Ops

    def _block(self, block: Block, around: Place) -> None:
        for op in block.ops:
            if isinstance(op, CmpI | Binary):
                self._arithmetic(op, around)
            elif isinstance(op, IfOp):
                self._if(op, around._replace(site=op.site))
            elif isinstance(op, ForOp | WhileOp):
                self._loop(op, around._replace(site=op.site))
            elif isinstance(op, ScopeOp):
                self._bind(op.body.arguments, map(self._of, op.arguments))
                self._block(op.body, around)
                self._bind(op.results, map(self._of, yielded(op.body)))
            elif op.successors:
                self._jump(op, around._replace(site=op.site))
            elif not isinstance(op, StandardOp) or op.regions:
                self._instruction(op, around._replace(site=op.site))

    def _arithmetic(self, op: CmpI | Binary, around: Place) -> None:
        if not self._is_recording:
            return
        if isinstance(op, CmpI):
            self._paths.comparisons.append((self._term(op.result), around._replace(site=op.site)))
        elif op.divides:
            self._paths.divisions.append((self._term(op.lhs), self._term(op.rhs), around._replace(site=op.site)))

    def _instruction(self, op: Op, place: Place) -> None:
        self._forget(op.results)
        if self._is_recording:
            self._paths.instructions.append(place)
            for loop in place.loops[-1:]:
                loop.size += 1
        for touch in op.touches():
            if touch.buffer.space != GLOBAL and touch.indices is not None:
                self._paths.reads_on_chip |= any(result.dtype.kind != "float" for result in op.results)
            if touch.buffer.space == GLOBAL and (self._is_recording or op.results):
                self._access(op, touch, place)

    def _access(self, op: Op, touch: Touch, place: Place) -> None:
        view, like = self._of(touch.buffer), self._of(touch.shaped_like or touch.buffer)
        buffer, address, is_indirect = None, ZERO, isinstance(op, MachineOp) and op.indirect
        if isinstance(view, Buffer) and not view.is_lost:
            address = self._evaluator.element(view, [self._term(index) for index in touch.indices or ()]).address(
                self._algebra
            )
            if touch.indices is not None:
                buffer = replace(view, sizes=(), strides=())
            elif isinstance(like, Buffer) and len(like.sizes) == len(view.sizes) and not is_indirect:
                buffer = replace(view, sizes=like.sizes)
        if self._is_recording:
            self._paths.accesses.append(Access(place, buffer, address, touch.indices is not None))
        if touch.mode is Mode.READ and touch.indices is not None and len(op.results) == 1:
            if buffer and self._buffers.is_constant(memory := buffer.allocation.memory):
                dtype = op.results[0].dtype
                self._leaves[op.results[0]] = self._algebra.opaque(Loaded(memory, dtype), [address], *bounds_of(dtype))
            elif self._open_whiles:
                self._paths.polls = True

    def _if(self, op: IfOp, place: Place) -> None:
        condition, sides = self._term(op.condition), []
        for taken, block in ((condition, op.then_block), (ONE - condition, op.else_block or Block())):
            inside = place._replace(conditions=(*place.conditions, taken))
            self._note_branch(block, inside)
            self._block(block, inside)
            sides.append([self._of(value) for value in yielded(block)])
        self._bind(op.results, (self._either(condition, *pair) for pair in zip(*sides)))

    def _jump(self, op: Op, place: Place) -> None:
        """Branches between blocks have no structure to go by, so their paths are followed one by one, for a while."""
        conditions: list[list[Term]] = [[]]
        if isinstance(op, CondBranchOp):
            conditions = [[taken := self._term(op.condition)], [ONE - taken]]
        assert isinstance(op, ControlOp)
        leaves = self._leaves
        for block, more, (passed, _) in zip(op.successors, conditions, op.flows()):
            if ZERO in more or self._visits[block] == _UNROLLED or self._visits.total() == _MOST_VISITS:
                continue
            inside = place._replace(conditions=(*place.conditions, *more))
            if more:
                self._note_branch(block, inside)
            self._visits[block] += 1
            self._leaves = dict(leaves)
            self._bind(block.arguments, map(self._of, passed))
            self._block(block, inside)
        self._leaves = leaves

    def _note_branch(self, block: Block, place: Place) -> None:
        if self._is_recording:
            first = (each.site for each in block.ops if not isinstance(each, StandardOp))
            self._paths.branches.append(Branch(place, next(first, None)))

    def _either(self, condition: Term, if_true: Symbolic | None, if_false: Symbolic | None) -> Symbolic | None:
        if isinstance(if_true, Term) and isinstance(if_false, Term):
            return self._algebra.select(condition, if_true, if_false)
        if isinstance(if_true, Buffer | Choice) and isinstance(if_false, Buffer | Choice):
            return Choice(condition, if_true, if_false)
        return None

    # Loops

    def _loop(self, op: ForOp | WhileOp, place: Place) -> None:
        algebra = self._algebra
        loop = Loop(op.site, algebra.variable(Iteration(op, 0), 0))
        initial = [self._of(value) for value in op.initial]
        self._open_whiles += isinstance(op, WhileOp)
        carried = self._carried(op, loop, initial, place)
        if self._is_recording:
            self._paths.loops.append((loop, place))
            self._iterate(op, loop, carried, place)
        self._open_whiles -= isinstance(op, WhileOp)
        self._forget(op.results)
        if loop.trips is not None:
            terms = (each if isinstance(each, Term) else None for each in carried)
            self._bind(op.results, (each and self._paths.in_iteration(each, loop, loop.trips) for each in terms))

    def _carried(
        self, op: ForOp | WhileOp, loop: Loop, initial: list[Symbolic | None], place: Place
    ) -> list[Symbolic | None]:
        """What it carries into its unknown iteration. One iteration on unknowns shows which grow by a fixed step."""
        algebra = self._algebra
        arguments = op.arguments if isinstance(op, ForOp) else op.test.arguments
        if isinstance(op, ForOp):
            lower, upper, step = map(self._term, op.bounds)
            loop.trips = algebra.positive_part(algebra.ceiling(upper - lower, step))
            if all(value.space for value in arguments):
                return [None] * len(arguments)
        before = [None if value.space else self._unknown(value, "carried") for value in arguments]
        is_recording, self._is_recording = self._is_recording, False
        after = self._iterate(op, loop, before, place)
        self._is_recording = is_recording
        numbers = [each for each in zip(before, initial, after) if all(isinstance(term, Term) for term in each)]
        if isinstance(op, WhileOp) and is_recording:
            loop.first_tests = self._first_tests(loop, numbers)  # type: ignore[arg-type]
        changing = {term.atom for term in (loop.iteration, *before) if term}
        carried: list[Symbolic | None] = []
        for unknown, first, following in zip(before, initial, after):
            if unknown and isinstance(first, Term) and isinstance(following, Term):
                is_induction = changing.isdisjoint(algebra.variables(following - unknown))
                carried.append(
                    first + algebra.product(loop.iteration, following - unknown) if is_induction else unknown
                )
            else:
                carried.append(None)
        return carried

    def _first_tests(self, loop: Loop, carried: Sequence[tuple[Term, Term, Term]]) -> list[Term]:
        """Each of `carried` is an unknown, its first value, and its next value in terms of the unknowns."""
        values, tests = [(unknown, first) for unknown, first, _ in carried], []
        for _ in range(_UNROLLED):
            tests.append(substituted(self._algebra, loop.goes_on, values))
            values = [(unknown, substituted(self._algebra, following, values)) for unknown, _, following in carried]
        return tests

    def _iterate(
        self, op: LoopOp, loop: Loop, carried: Sequence[Symbolic | None], place: Place
    ) -> list[Symbolic | None]:
        """Returns what the iteration passes on to the next."""
        algebra, place = self._algebra, place._replace(loops=(*place.loops, loop))
        if isinstance(op, ForOp):
            lower, upper, step = map(self._term, op.bounds)
            index = lower + algebra.product(loop.iteration, step)
            self._bind([op.index, *op.arguments], [index, *carried])
            loop.goes_on = algebra.not_negative(upper - index - 1)
            conditions = [algebra.not_negative(step - 1), loop.goes_on]
        else:
            assert isinstance(op, WhileOp)
            self._bind(op.test.arguments, carried)
            self._block(op.test, place)
            self._bind(op.body.arguments, map(self._of, yielded(op.test)))
            (loop.goes_on,) = map(self._term, op.control_operands)
            conditions = [*loop.first_tests[:1], loop.goes_on]
        self._block(op.body, place._replace(conditions=(*place.conditions, *conditions)))
        return [self._of(value) for value in yielded(op.body)]

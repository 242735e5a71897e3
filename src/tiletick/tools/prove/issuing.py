"""What an op may issue on one path: its operands are worked out as far as the facts allow, and the model is asked."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import inf

from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import MachineOp, Op, Touch
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.protocols.sync_model import Behaviour, Interval, Known, Unprovable, Within
from tiletick.tools.prove.bounds import highest
from tiletick.tools.prove.facts import Facts, Undecided
from tiletick.tools.prove.footprints import HUGE, Footprints, chosen
from tiletick.tools.prove.program import Program, Thread, sizes_of
from tiletick.tools.prove.states import ThreadState
from tiletick.tools.prove.terms import Term
from tiletick.tools.prove.values import Buffer, Leaves, Loaded, bounds_of


class Issuer:
    """It remembers its answers, for all attempts."""

    def __init__(self, program: Program, hardware: Hardware) -> None:
        self._program = program
        self.footprints = Footprints(hardware)
        self._leaves: dict[tuple[int, int], Sequence[Value]] = {}
        self._answers: dict[Hashable, Sequence[Behaviour]] = {}
        self._no_facts = Facts(program.algebra)

    def behaviours(self, op: Op, thread: Thread, own: ThreadState, facts: Facts, cases: bool) -> Sequence[Behaviour]:
        """`cases` is as `Footprints.of` takes it."""
        wanted, where = thread.code.uses[own.place], (thread.number, own.place)
        if where not in self._leaves:
            self._leaves[where] = [*{leaf: None for value in wanted for leaf in thread.evaluator.leaves(value)}]
        on_any_path = where, own.model, *[own.leaves[leaf] for leaf in self._leaves[where]]
        if on_any_path not in self._answers:
            self._answers[on_any_path] = self._without_facts(op, thread, own)
        if found := self._answers[on_any_path]:
            return found
        on_this_path = on_any_path, facts.identity, cases
        if on_this_path not in self._answers:
            operands = _Operands(self._program, self.footprints, op, thread, own.leaves, facts).known(wanted, cases)
            self._answers[on_this_path] = self._ask(op, thread, own, operands)
        return self._answers[on_this_path]

    def _without_facts(self, op: Op, thread: Thread, own: ThreadState) -> Sequence[Behaviour]:
        """Empty unless its operands are exact on any path, as most are."""
        wanted = thread.code.uses[own.place]
        try:
            operands = _Operands(self._program, self.footprints, op, thread, own.leaves, self._no_facts).known(
                wanted, False
            )
        except (Undecided, Unprovable):
            return ()
        for value, operand in zip(op.operands, operands):
            if isinstance(operand, Within) or (isinstance(operand, Interval) and value in wanted):
                return ()
        return self._ask(op, thread, own, operands)

    def _ask(self, op: Op, thread: Thread, own: ThreadState, operands: Sequence[Known]) -> Sequence[Behaviour]:
        if (key := (op, thread.number, own.model, *operands)) not in self._answers:
            self._answers[key] = self._program.model.behaviours(op, thread.number, operands, own.model)
        return self._answers[key]

    def loaded(self, op: Op, result: Value, thread: Thread, leaves: Leaves) -> Term | None:
        """A term for an element of a buffer that the kernel never writes, so that two loads of it are equal."""
        algebra, evaluator = self._program.algebra, thread.evaluator
        for touch in op.touches():
            if touch.mode is Mode.READ and touch.indices is not None and touch.buffer.space == GLOBAL:
                buffer = evaluator.of(touch.buffer, leaves)
                if not isinstance(buffer, Buffer) or buffer.is_lost or buffer.dtype.bits < 8:
                    continue
                if self._program.buffers.is_constant(memory := buffer.allocation.memory):
                    element = evaluator.element(buffer, [evaluator.term(index, leaves) for index in touch.indices])
                    label = Loaded(memory, result.dtype)
                    return algebra.opaque(label, [element.address(algebra)], *bounds_of(result.dtype))
        return None


class _Operands:
    """Those of one op on one path."""

    def __init__(
        self, program: Program, footprints: Footprints, op: Op, thread: Thread, leaves: Leaves, facts: Facts
    ) -> None:
        self._program, self._footprints, self._op = program, footprints, op
        self._thread, self._leaves, self._facts = thread, leaves, facts
        self._is_indirect = isinstance(op, MachineOp) and op.indirect

    def known(self, wanted: Sequence[Value], cases: bool) -> list[Known]:
        op, decisive = self._op, self._program.model.decisive_operands(self._op)
        touches = {touch.buffer: touch for touch in op.touches()}
        is_on_chip = any(value.space and self._program.buffers.follows(value) for value in op.operands)
        operands: list[Known] = []
        for value in op.operands:
            touch = touches.get(value, Touch(value, Mode.READ))
            if value.space and self._program.buffers.follows(value):
                operands.append(self._followed(touch, cases))
            elif value.space:
                sizes = self._sizes_used(touch) if is_on_chip and not self._is_indirect else _static_sizes(value)
                operands.append(self._footprints.unfollowed(value.dtype, sizes, self._facts))
            elif value.dtype.kind == "float":
                operands.append(0.0)
            elif value in decisive:
                operands.append(self._each_value(value))
            elif value in wanted:
                operands.append(self._bounds(self._term(value)))
            else:
                operands.append(0 if value in op.data_operands() else Interval(-inf, inf))
        return operands

    def _term(self, value: Value) -> Term:
        return self._thread.evaluator.term(value, self._leaves)

    def _buffer(self, value: Value) -> Buffer:
        buffer = self._thread.evaluator.of(value, self._leaves)
        assert not isinstance(buffer, Term)
        return chosen(buffer, self._facts)

    def _each_value(self, value: Value) -> int:
        if (number := self._facts.number(self._term(value))) is None:
            raise Unprovable(f"{value.name or 'an operand'} of `{self._op.name}` has too many values to try")
        return number

    def _bounds(self, term: Term) -> int | Interval:
        known = self._facts.range(term)
        return Interval(known.low, highest(self._facts, term, HUGE)) if known.number is None else known.number

    def _sizes(self, value: Value) -> Sequence[Term] | None:
        is_followed = self._program.buffers.follows(value)
        if not is_followed and (sizes := sizes_of(value, self._thread.code.def_use)) is not None:
            return [Term(size) if isinstance(size, int) else self._term(size) for size in sizes]
        buffer = self._buffer(value)
        return None if buffer.is_lost else buffer.sizes

    def _sizes_used(self, touch: Touch) -> Sequence[Term] | None:
        """Those of the buffer, allowing for an op that takes them from another. None if they are not known."""
        own = self._sizes(touch.buffer)
        if touch.shaped_like is None or own is None:
            return own
        other = self._sizes(touch.shaped_like)
        if other is None or len(other) != len(own):
            return other and own
        if not any(size.parts for size in (*own, *other)):
            return own
        if touch.buffer.space == GLOBAL:
            return other
        return list(map(self._program.algebra.maximum, own, other))  # padding may use a target that is larger

    def _followed(self, touch: Touch, cases: bool) -> View | Within:
        buffer = self._buffer(touch.buffer)
        if self._is_indirect and buffer.allocation.space == GLOBAL:
            return self._footprints.anywhere_in(buffer)
        if buffer.is_lost:
            return self._footprints.of(buffer, self._facts, tries_cases=cases)
        if touch.indices is not None:
            indices = [self._term(index) for index in touch.indices]
            if any(self._facts.range(term).number is None for term in (*indices, *buffer.sizes, buffer.offset)):
                element = self._thread.evaluator.element(buffer, indices)
                return self._footprints.of(buffer.lost(within=element), self._facts, tries_cases=False)
        sizes = buffer.sizes if self._is_indirect else self._sizes_used(touch)
        if sizes is None:
            raise Unprovable(f"how much of {buffer.allocation.name} `{self._op.name}` touches is not known")
        return self._footprints.of(replace(buffer, sizes=tuple(sizes)), self._facts, tries_cases=cases)


def _static_sizes(buffer: Value) -> Sequence[Term] | None:
    assert isinstance(buffer.type, BufferType)
    return None if None in buffer.type.shape else [Term(size) for size in buffer.type.sizes]

"""Tells the proof of sync what each op of A2 and A3 may issue.

An op whose operands are all known is run by its own handler, on a thread without values. Any other is taken to touch
all that its buffers may cover, on the pipes that it declares.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from tiletick.hw.ascend.a2.costs import ISSUE_ONLY
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.control_register import SetCtrl
from tiletick.hw.ascend.a2.isa.custom import CustomMacro
from tiletick.hw.ascend.a2.isa.dma import Move, margin_matters
from tiletick.hw.ascend.a2.isa.fixpipe import Fixpipe
from tiletick.hw.ascend.a2.isa.fractal import SIDE, extent, matrices
from tiletick.hw.ascend.a2.isa.indexed import Atomic
from tiletick.hw.ascend.a2.isa.locks import LockOp
from tiletick.hw.ascend.a2.isa.mmad import ITERATION, Mmad
from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.a2.isa.scalar_access import GetSysCnt, ScalarAccess
from tiletick.hw.ascend.a2.isa.unit_flag import UnitMode, blocks_of, mode_of
from tiletick.hw.ascend.a2.lock_model import LockModel
from tiletick.hw.ascend.chip import UNIT_FLAG
from tiletick.hw.ascend.ops import MatrixProduct, UnitFlagOp
from tiletick.hw.ascend.sync_ops import Scope, SyncOp
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, Pattern, View
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.instruction import Access, Flag, Instruction, Kind, access
from tiletick.sim.protocols.sync_model import Behaviour, Interval, Known, SyncModel, Unprovable, Within
from tiletick.sim.sizes import round_up

_MOST_ELEMENTS = 1 << 16
"""A size or a count with a higher bound than this is taken to have none."""


class _Flip(NamedTuple):
    """An op that updated unit flags."""

    blocks: int
    """Those that nothing has flipped since, as a mask."""
    latch: Flag


class _UnitFlags(NamedTuple):
    """One core's, as `unit_flag` follows them in a run."""

    ones: int = 0
    flips: tuple[_Flip, ...] = ()
    may_hang: bool = True


class A2SyncModel(SyncModel):
    def __init__(self, contexts: Sequence[Context]) -> None:
        """There is a context for each thread of a block."""
        self._contexts = contexts
        self._lock = LockModel(contexts[0])
        self._handlers: dict[Op, Handler] = {}

    def refusal(self, op: Op, thread: int) -> str | None:
        if isinstance(op, LockOp):
            return self._lock.refusal()
        if isinstance(op, SyncOp) and op.scope is Scope.GRID:
            return f"`{op.name}` meets other blocks, which hangs unless the whole grid is on the chip at once"
        if isinstance(op, SyncOp) and isinstance(op, A2Op):
            # Making its handler reports a pipe that it may not name.
            observed = self._contexts[thread].run.observed
            observed.clear()
            self._handler(op, thread)
            return next((finding.message for finding in observed.values()), None)
        return None

    def joins_threads(self, op: Op) -> bool:
        return isinstance(op, SyncOp) and op.scope is not Scope.CORE

    def decisive_operands(self, op: Op) -> Sequence[Value]:
        if isinstance(op, SyncOp):
            return [op.dynamic_id] if op.dynamic_id else []
        ids = op.group("sync_related_args")
        if isinstance(op, Mmad):
            del ids[ITERATION : ITERATION + 1]
        return [*ids, *op.group("unit_flag_cond")]

    def ignored_operands(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Mmad):
            return [op.init_condition, *op.sync_related_args[ITERATION : ITERATION + 1]]
        return ()

    def behaviours(self, op: Op, thread: int, operands: Sequence[Known], state: Hashable) -> Sequence[Behaviour]:
        assert isinstance(op, A2Op)
        if isinstance(op, LockOp):
            return [self._lock.behaviour(op, state)]
        if isinstance(op, SyncOp):  # its one other operand is the address of the counters, which changes nothing
            operands = [0 if isinstance(operand, Interval) else operand for operand in operands]
        is_exact = not op.indirect and not any(isinstance(operand, Interval | Within) for operand in operands)
        if isinstance(op, Mmad):
            ways = list(self._products(op, thread, operands))
        elif not is_exact:
            ways = [self._approximated(op, thread, operands)]
        elif any(value.space == GLOBAL for value in op.operands):  # whose strides are not known
            ways = [list(map(_with_scalar_fallback, self._issued(op, thread, operands)))]
        else:
            ways = [self._issued(op, thread, operands)]
        if isinstance(op, UnitFlagOp) and op.unit_flag_mode:
            assert isinstance(state, _UnitFlags | None)
            return list(self._with_unit_flags(op, thread, operands, ways, state or _UnitFlags()))
        return [Behaviour(instructions, state) for instructions in ways]

    def at_end(self, state: Hashable) -> None:
        self._lock.at_end(state)
        if isinstance(state, _UnitFlags) and state.ones and state.may_hang:
            raise Unprovable("the unit flag may be left set")

    def _handler(self, op: A2Op, thread: int) -> Handler:
        """Without the unit flag, whose state a handler keeps in the run."""
        if op not in self._handlers:
            context = self._contexts[thread]
            context.run.unchecked.clear()
            plain = op
            if isinstance(op, UnitFlagOp):
                attributes = {
                    key: value for key, value in op.attributes.items() if key != UnitFlagOp.unit_flag_mode.key
                }
                plain = replace(op, attributes=attributes)
            handler = plain.handler(context)
            if context.run.unchecked and not isinstance(op, GetSysCnt | SetCtrl):  # those two only concern values
                raise Unprovable(f"`{op.name}` is not modelled in full")
            self._handlers[op] = handler
        return self._handlers[op]

    def _issued(self, op: A2Op, number: int, operands: Sequence[Any], before: Sequence[Any] = ()) -> list[Instruction]:
        """`before` are the operands of a run that comes first, and whose instructions are dropped."""
        handler, thread = self._handler(op, number), Thread(self._contexts[number].run, number, 0, 0, 1, {})
        if before:
            handler.run(thread, *before)
            thread.drop_batch()
        handler.run(thread, *operands)
        return thread.issued()

    def _approximated(self, op: A2Op, thread: int, operands: Sequence[Known]) -> list[Instruction]:
        """One instruction for each pipe. It touches all that the op's buffers may cover, and all that the op touches
        at its largest sizes, such as padding. If there are no such sizes, it touches whole allocations instead.
        """
        self._handler(op, thread)
        is_declared = not op.is_fence or op.has_exact_touches or isinstance(op, Atomic)
        if isinstance(op, MatrixProduct | CustomMacro) or not is_declared:
            raise Unprovable(f"what `{op.name}` does depends on sizes that are not known")
        context, largest = self._contexts[thread], _largest(op, operands)
        accesses: dict[str, list[Access]] = defaultdict(list)
        for touch in op.touches():
            buffer = operands[op.positions(touch.role)[op.group(touch.role).index(touch.buffer)]]
            assert isinstance(buffer, View | Within)
            is_element = touch.indices is not None and isinstance(buffer, Within)
            whole = largest is None and not is_element
            accesses[op.pipe_for(touch.role, context.hardware)].append(_around(buffer, touch.mode, whole=whole))
        if largest is None:
            _refuse_wide_margin(op, context, operands)
        for instruction in self._issued(op, thread, largest) if largest else ():
            if instruction.accesses:
                accesses[instruction.pipe] += instruction.accesses
        cache = op.cache if isinstance(op, ScalarAccess) and op.touches()[0].buffer.space == GLOBAL else ""
        return [
            _with_scalar_fallback(Instruction(op.name, op.site, pipe, ISSUE_ONLY, touched, cache=cache))
            for pipe, touched in accesses.items()
        ]

    def _products(self, op: Mmad, thread: int, operands: Sequence[Known]) -> Iterator[list[Instruction]]:
        """One for each number of slices that K may need, and for each half of L0A and L0B that may come first."""
        if any(isinstance(operand, Within) for operand in operands):
            raise Unprovable(f"the buffers of `{op.name}` are not known exactly")
        given: list[Any] = list(operands)
        m, k, n = (_bounds(group.among(op, given)) for group in (Mmad.real_m, Mmad.real_k, Mmad.real_n))

        def bound(real_m: float, real_k: float, real_n: float, iteration: int) -> list[Any]:
            sizes = {"real_m": int(real_m), "real_k": int(real_k), "real_n": int(real_n), "init_condition": 1}
            values = [sizes.get(role, value) for role, value in zip(op.roles, given)]
            return [iteration if isinstance(value, Interval) else value for value in values]

        if min(m.low, k.low, n.low) <= 0:
            yield self._issued(op, thread, bound(0, 0, 0, 0))
        if min(m.high, k.high, n.high) <= 0:
            return
        if max(m.high, k.high, n.high) > _MOST_ELEMENTS:
            raise Unprovable(f"a size of `{op.name}` has no known limit, so it may leave its buffers")
        rows, deepest, columns = m.high, int(k.high), n.high
        shapes = set()
        for real_k, half in product((*range(deepest, int(max(k.low, 1)), -SIDE), max(k.low, 1)), (0, 1)):
            before = bound(1, 1, 1, 0) if half and op.ping_pong_signal else ()
            instructions = self._issued(op, thread, bound(rows, real_k, columns, half), before)
            shape = tuple((each.pipe, each.kind, each.flag) for each in instructions)
            if shape not in shapes:  # the deepest comes first, and touches all that the others do
                shapes.add(shape)
                yield instructions

    def _with_unit_flags(
        self, op: UnitFlagOp, thread: int, operands: Sequence[Known], ways: list[list[Instruction]], flags: _UnitFlags
    ) -> Iterator[Behaviour]:
        mode = mode_of(op.unit_flag_mode, [operands[place] for place in op.positions("unit_flag_cond")])  # type: ignore[misc]
        is_exact = not any(isinstance(operand, Within) for operand in operands)
        if isinstance(op, Mmad) and mode is not UnitMode.DISABLED:
            columns = extent(matrices(Mmad.c.among(op, operands))[0])[1]  # type: ignore[arg-type]
            n = _bounds(Mmad.real_n.among(op, operands))
            is_exact = n.low == n.high and (n.low == columns or op.unit_flag_group_id is None)
        if not is_exact and mode in (UnitMode.WAITS, UnitMode.UPDATES):
            raise Unprovable(f"which unit flags `{op.name}` uses depends on sizes that are not known")
        if isinstance(op, Fixpipe) and not is_exact and mode is UnitMode.AS_NEEDED:
            ways.append([])  # if it reads nothing, it waits for nothing
        for instructions in ways:
            yield _handshake(op, self._contexts[thread], mode, instructions, flags)


def _handshake(op: Op, context: Context, mode: UnitMode, issued: list[Instruction], flags: _UnitFlags) -> Behaviour:
    """Puts the unit flag's wait and set round an op's work on L0C."""
    pipe, other = ("M", "FIX") if isinstance(op, Mmad) else ("FIX", "M")
    work = [place for place, each in enumerate(issued) if each.pipe == pipe and each.kind is Kind.WORK]
    if mode is UnitMode.DISABLED or not work:
        return Behaviour(issued, flags)
    blocks = 0
    for touched in (each for place in work for each in issued[place].accesses if each.allocation.space == "L0C"):
        blocks |= blocks_of(touched.address, touched.pattern)
    may_hang = flags.may_hang and mode is not UnitMode.AS_NEEDED
    if may_hang and blocks & (flags.ones if pipe == "M" else ~flags.ones):
        raise Unprovable(f"`{op.name}` may wait for ever for the unit flag")
    latest = [flip.latch for flip in flags.flips if flip.blocks & blocks and flip.latch.source == other][-1:]
    waits = [context.wait_flag(op.site, latch, hidden=True) for latch in latest]
    instructions = [*issued[: work[0]], *waits, *issued[work[0] :]]
    if mode is UnitMode.WAITS:
        return Behaviour(instructions, flags._replace(may_hang=may_hang))
    latch = Flag(UNIT_FLAG, blocks, pipe, other)
    older = (flip._replace(blocks=flip.blocks & ~blocks) for flip in flags.flips if flip.blocks & ~blocks)
    ones = flags.ones | blocks if pipe == "M" else flags.ones & ~blocks
    instructions.append(context.set_flag(op.site, latch, hidden=True))
    return Behaviour(instructions, _UnitFlags(ones, (*older, _Flip(blocks, latch)), may_hang))


def _bounds(number: Known) -> Interval:
    assert isinstance(number, Interval | int)
    return number if isinstance(number, Interval) else Interval(number, number)


def _largest(op: A2Op, operands: Sequence[Known]) -> list[Known] | None:
    """The operands with which the op touches the most. None if no one choice does."""
    if op.indirect or isinstance(op, ScalarAccess):
        return None
    largest: list[Known] = []
    for operand in operands:
        if isinstance(operand, Within):
            if operand.largest is None:
                if operand.view.allocation.space == GLOBAL and not isinstance(op, Move):
                    raise Unprovable(f"the sizes that `{op.name}` moves have no known limit")
                return None
            largest.append(operand.largest)
        elif isinstance(operand, Interval):
            if operand != (0, 1):  # padding, say, which is largest when the sizes are not
                return None
            largest.append(int(operand.high))
        else:
            largest.append(operand)
    return largest


def _around(buffer: View | Within, mode: Mode, *, whole: bool) -> Access:
    """On chip it is in whole blocks, to which rows are padded. With `whole`, it also has the rest of its allocation."""
    touched = access(buffer.view if isinstance(buffer, Within) else buffer, mode)
    allocation = touched.allocation
    if allocation.space == GLOBAL:
        return touched
    low, high = touched.address, touched.address + touched.pattern.extent
    if whole:
        low, high = (low, high) if high > low else (allocation.address, allocation.address)
        low, high = min(low, allocation.address), max(high, allocation.address + (allocation.size or 0))
    low = low // BLOCK * BLOCK
    return Access(allocation, low, Pattern(round_up(high, BLOCK) - low), mode)


def _with_scalar_fallback(instruction: Instruction) -> Instruction:
    """Where sizes or strides do not suit an instruction, the library falls back on the scalar unit, between flags."""
    pipe, cost = instruction.pipe, instruction.cost
    if instruction.kind is not Kind.WORK or pipe == "S":
        return instruction
    return replace(instruction, cost=cost._replace(handshakes=(*cost.handshakes, (pipe, "S"), ("S", pipe))))


def _refuse_wide_margin(op: A2Op, context: Context, operands: Sequence[Known]) -> None:
    if isinstance(op, Move) and op.left_padding_num and margin_matters(op, context):
        left = operands[op.operands.index(op.left_padding_num)]
        if _bounds(left).high > BLOCK * 8 // op.dst.dtype.bits:
            raise Unprovable("V may fill a margin of more than a block, with no flag after it")

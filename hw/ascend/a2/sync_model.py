"""Tells the proof of sync what each op of A2 and A3 may issue.

An op whose operands are all known is run by its own handler, on a thread without values. Any other is taken to touch
the whole of its buffers, on the pipes that it declares.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from tiletick.hw.ascend.a2.costs import ISSUE_ONLY
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.dma import Move, margin_matters
from tiletick.hw.ascend.a2.isa.fixpipe import Fixpipe
from tiletick.hw.ascend.a2.isa.fractal import SIDE, extent, matrices
from tiletick.hw.ascend.a2.isa.indexed import Atomic
from tiletick.hw.ascend.a2.isa.locks import LockOp
from tiletick.hw.ascend.a2.isa.mmad import ITERATION, Mmad
from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.a2.isa.scalar_access import GetSysCnt
from tiletick.hw.ascend.a2.isa.unit_flag import UnitMode, blocks_of, mode_of
from tiletick.hw.ascend.chip import UNIT_FLAG
from tiletick.hw.ascend.ops import MatrixProduct, UnitFlagOp
from tiletick.hw.ascend.sync_ops import Scope, SyncOp
from tiletick.sim.dtypes import U8
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.layout import GLOBAL, View, layout
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.instruction import Flag, Instruction, Kind, access
from tiletick.sim.protocols.sync_model import Behaviour, Interval, Known, SyncModel, Unprovable, Within
from tiletick.sim.sizes import round_up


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
        self._handlers: dict[Op, Handler] = {}

    def refusal(self, op: Op) -> str | None:
        if isinstance(op, LockOp | Atomic):
            return f"`{op.name}` orders blocks, and the proof covers one block"
        if isinstance(op, SyncOp) and op.scope is Scope.GRID:
            return f"`{op.name}` meets other blocks, which hangs unless the whole grid is on the chip at once"
        return None

    def joins_threads(self, op: Op) -> bool:
        return isinstance(op, SyncOp) and op.scope is not Scope.CORE

    def decisive_operands(self, op: Op) -> Sequence[Value]:
        if isinstance(op, SyncOp):
            return [op.dynamic_id] if op.dynamic_id else []
        ids = [value for place, value in enumerate(op.group("sync_related_args")) if place != ITERATION]
        return [*ids, *op.group("unit_flag_cond")]

    def behaviours(self, op: Op, thread: int, operands: Sequence[Known], state: Hashable) -> Sequence[Behaviour]:
        assert isinstance(op, A2Op)
        if isinstance(op, SyncOp):  # its one other operand is the address of the counters, which changes nothing
            operands = [0 if isinstance(operand, Interval) else operand for operand in operands]
        is_exact = not op.indirect and not any(isinstance(operand, Interval | Within) for operand in operands)
        if isinstance(op, Mmad):
            ways = list(self._products(op, thread, operands))
        elif is_exact:
            ways = [self._issued(op, thread, operands)]
        else:
            ways = [self._declared(op, thread, operands)]
        if isinstance(op, UnitFlagOp) and op.unit_flag_mode:
            assert isinstance(state, _UnitFlags | None)
            return list(self._with_unit_flags(op, thread, operands, ways, state or _UnitFlags()))
        return [Behaviour(instructions, state) for instructions in ways]

    def at_end(self, state: Hashable) -> None:
        if isinstance(state, _UnitFlags) and state.ones and state.may_hang:
            raise Unprovable("the unit flag may be left set")

    def _issued(self, op: A2Op, number: int, operands: Sequence[Any], before: Sequence[Any] = ()) -> list[Instruction]:
        """`before` are the operands of a run that comes first, and whose instructions are dropped."""
        context = self._contexts[number]
        run = context.run
        if op not in self._handlers:
            run.unchecked.clear()
            attributes = {key: value for key, value in op.attributes.items() if key != UnitFlagOp.unit_flag_mode.key}
            handler = replace(op, attributes=attributes).handler(context)
            if run.unchecked and not isinstance(op, GetSysCnt):
                raise Unprovable(f"`{op.name}` is not modelled in full")
            self._handlers[op] = handler
        thread = Thread(run, number, 0, 0, 1, {})
        if before:
            self._handlers[op].run(thread, *before)
            thread.drop_batch()
        self._handlers[op].run(thread, *operands)
        return thread.issued()

    def _declared(self, op: A2Op, thread: int, operands: Sequence[Known]) -> list[Instruction]:
        if op.is_fence or isinstance(op, MatrixProduct):
            raise Unprovable(f"what `{op.name}` does depends on sizes that are not known")
        context, views = self._contexts[thread], dict(zip(op.operands, operands))
        touches = op.touches()
        pipes = dict.fromkeys(op.pipe_for(touch.role, context.hardware) for touch in touches)
        accesses = [access(_around(views[touch.buffer]), touch.mode) for touch in touches]
        # Where the sizes do not suit an instruction, the library falls back on the scalar unit, between flags.
        handshakes = tuple(pair for pipe in pipes for pair in ((pipe, "S"), ("S", pipe)))
        cost = ISSUE_ONLY._replace(handshakes=handshakes)
        instructions = [Instruction(op.name, op.site, pipe, cost, accesses) for pipe in pipes]
        if isinstance(op, Move) and op.left_padding_num and margin_matters(op, context):
            left = views[op.left_padding_num]
            if (left.high if isinstance(left, Interval) else left) > BLOCK * 8 // op.dst.dtype.bits:  # type: ignore[operator]
                raise Unprovable("V may fill a margin of more than a block, with no flag after it")
        return instructions

    def _products(self, op: Mmad, thread: int, operands: Sequence[Known]) -> Iterator[list[Instruction]]:
        """One for each number of slices that K may need, and for each half of L0A and L0B that may come first."""
        if any(isinstance(operand, Within) for operand in operands):
            raise Unprovable(f"the buffers of `{op.name}` are not known exactly")
        given: list[Any] = list(operands)
        a, b, c = (matrices(group.among(op, given))[0] for group in (Mmad.a, Mmad.b, Mmad.c))
        depth = min(extent(a)[0 if op.a_transpose else 1], extent(b)[1 if op.b_transpose else 0])
        columns = min(extent(b)[0 if op.b_transpose else 1], extent(c)[1])
        m, k, n = (_bounds(group.among(op, given)) for group in (Mmad.real_m, Mmad.real_k, Mmad.real_n))

        def bound(real_m: float, real_k: float, real_n: float, iteration: int) -> list[Any]:
            sizes = {"real_m": int(real_m), "real_k": int(real_k), "real_n": int(real_n), "init_condition": 1}
            values = [sizes.get(role, value) for role, value in zip(op.roles, given)]
            return [iteration if isinstance(value, Interval) else value for value in values]

        if min(m.low, k.low, n.low) <= 0:
            yield self._issued(op, thread, bound(0, 0, 0, 0))
        if min(m.high, k.high, n.high) <= 0:
            return
        rows, columns = max(m.low, 1), int(max(n.low, min(n.high, columns)))
        deepest = int(max(k.low, min(k.high, depth)))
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


def _around(buffer: Known) -> View:
    """On chip, the whole allocation: an op takes its sizes from its other operands, and pads rows to whole blocks."""
    assert isinstance(buffer, View | Within)
    view = buffer.view if isinstance(buffer, Within) else buffer
    allocation = view.allocation
    if allocation.space == GLOBAL:
        return view
    return View(allocation, allocation.address, 0, layout(U8, (round_up(allocation.size or 0, BLOCK),)))

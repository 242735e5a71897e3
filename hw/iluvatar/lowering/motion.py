"""Code motion that any GPU compiler does: invariants leave loops, and arithmetic waits until loads have been issued."""

from collections.abc import Mapping
from functools import partial

from tiletick.hw.iluvatar.chip import LSU, SMEM
from tiletick.hw.iluvatar.isa.blocks import Meet
from tiletick.hw.iluvatar.isa.copies import AsyncCopy, AwaitLoads
from tiletick.hw.iluvatar.tile_ops import LOADS, VIEWS, DotOperand, before_views
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Constant
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import IfOp, LoopOp
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks, walk
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import Alloc, Load, Read
from tiletick.sim.tile.value_ops import Arange, Dot

_PASSING = (*LOADS, Alloc, AsyncCopy, Meet)
"""Besides arithmetic, the ops that deferred arithmetic may be put off past."""


def stage_dot_operands(body: Region) -> None:
    makers = DefUse(body).makers
    for block in all_blocks(body.entry):
        code = OpBuilder()
        for op in block.ops:
            if isinstance(op, Dot):
                code.site = op.site
                stage = partial(code.emit, DotOperand, product_shape=op.result.shape)
                op.a = stage([op.a], op.a.type, is_left=True, staged=not _is_in_shared(op.a, makers))
                op.b = stage([op.b], op.b.type, is_left=False, staged=not _is_in_shared(op.b, makers))
            code.ops.append(op)
        block.ops = code.ops
    after_pass("stage_dot_operands", body)


def _is_in_shared(tile: Value, makers: Mapping[Value, Op]) -> bool:
    maker = makers.get(before_views(tile, makers))
    return isinstance(maker, Read | Load) and _pipe(maker) == SMEM


def hoist_invariants(body: Region) -> None:
    for block in all_blocks(body.entry):
        ops = []
        for op in block.ops:
            for region in op.regions if isinstance(op, LoopOp) else ():
                ops += _invariants(region, defined_in(region))
            ops.append(op)
        block.ops = ops
    after_pass("hoist_invariants", body)


def defined_in(region: Region) -> set[Value]:
    def_use = DefUse(region)
    return {*region.entry.arguments, *def_use.owners, *def_use.makers}


def _invariants(region: Region, varying: set[Value]) -> list[Op]:
    """Takes them out of a loop's body, and out of the branches in it."""
    moved, kept = [], []
    for op in region.entry.ops:
        if _cannot_fail(op) and varying.isdisjoint(op.operands):
            varying.difference_update(op.results)
            moved.append(op)
            continue
        for branch in op.regions if isinstance(op, IfOp) else ():
            moved += _invariants(branch, varying)
        kept.append(op)
    region.entry.ops = kept
    return moved


def _cannot_fail(op: Op) -> bool:
    if isinstance(op, arith.DivSI | arith.DivUI | arith.RemSI | arith.RemUI):
        return bool(op.result.shape)  # only a scalar's division by zero is reported
    return isinstance(op, (ArithOp, Constant, Arange, DotOperand, *VIEWS))


def await_loads(body: Region) -> None:
    for block in all_blocks(body.entry):
        _Scheduler(block).run()
    after_pass("await_loads", body)


class _Scheduler:
    """A warp issues in order, and stalls at the first use of a load. So uses are put off while loads can still go."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.ops: list[Op] = []
        self.pending: dict[Value, Op] = {}
        """Each value that is in flight, and its load."""
        self.deferred: list[Op] = []
        self.late: set[Value] = set()
        """What the deferred ops make."""

    def run(self) -> None:
        for op in self.block.ops:
            uses = [value for inner in walk(op) for value in inner.operands]
            is_arithmetic = op.pure or isinstance(op, DotOperand)
            if is_arithmetic and any(value in self.pending or value in self.late for value in uses):
                self.deferred.append(op)
                self.late.update(op.results)
                continue
            if not self.late.isdisjoint(uses) or not (is_arithmetic or isinstance(op, _PASSING)):
                self._flush()
            self._await(uses)
            self.ops.append(op)
            if isinstance(op, LOADS):
                self.pending.update(dict.fromkeys(op.results, op))
        self._flush()
        self.block.ops = self.ops

    def _flush(self) -> None:
        for op in self.deferred:
            self._await(list(op.operands))
            self.ops.append(op)
        self.deferred, self.late = [], set()

    def _await(self, values: list[Value]) -> None:
        for value in values:
            if load := self.pending.get(value):
                pipe = _pipe(load)
                self.ops.append(AwaitLoads.build(load.site, pipe=pipe))
                self.pending = {value: op for value, op in self.pending.items() if _pipe(op) != pipe}


def _pipe(load: Op) -> str:
    return LSU if any(touch.buffer.space == GLOBAL for touch in load.touches()) else SMEM

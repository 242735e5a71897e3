"""Code motion that any GPU compiler does: invariants leave loops, and arithmetic waits until loads have been issued.

operand(x) {side, staged, result}   x, brought through shared memory into the matrix unit's layout
await {pipe}                        holds the warps until the pipe's loads have landed
"""

from tiletick.hw.iluvatar.chip import LSU, SMEM
from tiletick.hw.iluvatar.lowering.queries import VIEWS, before_views, defined_in, used_by
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import LOOPS, PURE, SCALAR_OPS, legacy_op, makers_of

_MOVABLE = PURE | {"operand"}
_CANNOT_FAIL = (SCALAR_OPS | {"constant", "arange", "operand", *VIEWS}) - {"divsi", "divui", "remsi", "remui"}
_LOADS = ("load", "read", "atomic")
_PASSING = _MOVABLE | {*_LOADS, "alloc", "copy", "meet"}
"""Ops that deferred arithmetic may be put off past."""


def stage_dot_operands(body: Region) -> None:
    makers = makers_of(body)
    for block in all_blocks(body.entry):
        for dot in [op for op in block.ops if op.name == "dot"]:
            staged = []
            for side, value in enumerate(dot.operands[:2]):
                maker = makers.get(before_views(value, makers))
                in_shared = maker and maker.name in ("read", "load") and maker.operands[0].space != GLOBAL
                attributes = {"side": side, "staged": not in_shared, "result": dot.results[0].shape}
                staged.append(legacy_op("operand", dot.site, [value], [Value(value.type)], attributes))
            block.ops[block.ops.index(dot) : block.ops.index(dot)] = staged
            dot.operands = [*(op.results[0] for op in staged), *dot.operands[2:]]


def hoist_invariants(body: Region) -> None:
    for block in all_blocks(body.entry):
        ops = []
        for op in block.ops:
            for region in op.regions if op.name in LOOPS else ():
                ops += _invariants(region, defined_in(region))
            ops.append(op)
        block.ops = ops


def _invariants(region: Region, varying: set[Value]) -> list[Op]:
    """Takes them out of a loop's body, and out of the branches in it."""
    moved, kept = [], []
    for op in region.entry.ops:
        safe = op.name in _CANNOT_FAIL or (op.name in SCALAR_OPS and op.results[0].shape)
        if safe and varying.isdisjoint(op.operands):
            varying.difference_update(op.results)
            moved.append(op)
            continue
        for branch in op.regions if op.name == "if" else ():
            moved += _invariants(branch, varying)
        kept.append(op)
    region.entry.ops = kept
    return moved


def await_loads(body: Region) -> None:
    for block in all_blocks(body.entry):
        _Scheduler(block).run()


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
            uses = used_by(op)
            if op.name in _MOVABLE and any(value in self.pending or value in self.late for value in uses):
                self.deferred.append(op)
                self.late.update(op.results)
                continue
            if not self.late.isdisjoint(uses) or op.name not in _PASSING:
                self._flush()
            self._await(uses)
            self.ops.append(op)
            if op.name in _LOADS:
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
                self.ops.append(legacy_op("await", load.site, attributes={"pipe": pipe}))
                self.pending = {value: op for value, op in self.pending.items() if _pipe(op) != pipe}


def _pipe(load: Op) -> str:
    return LSU if load.operands[0].space == GLOBAL else SMEM

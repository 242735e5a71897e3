"""Overlaps the two kinds of core in a loop whose work goes from one to the other and back.

The body is cut into stages at its channels. The loop then takes a few iterations at a time, and runs each stage for
all of them before the next stage, so one kind of core has work while it waits for the other. A tile that a later
stage needs waits in a stash in UB. What depends on no channel is computed again in each stage that needs it.
"""

from collections.abc import Sequence
from math import prod

from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.lowering.counters import turn
from tiletick.hw.ascend.lowering.split.ops import ChannelOp, Receive, Send, Stash, StashOp, Unstash
from tiletick.hw.ascend.lowering.split.placement import CorePlacement, cores_of
from tiletick.sim.dtypes import I32
from tiletick.sim.ir import arith
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import ForOp, YieldOp, yielded
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import Renaming, all_blocks, clone, fresh, inside, walk
from tiletick.sim.ir.values import BufferType, TileType, Value
from tiletick.sim.ir.views import Subview
from tiletick.sim.sizes import round_up
from tiletick.sim.tile.memory_ops import Alloc, Read, Write
from tiletick.sim.tile.value_ops import Reshape

_ANY = -1
"""The stage of what can be computed in every stage."""
_MAX_STAGE = 8
"""If a value comes round the loop through a channel, its stage grows without end. The search gives up here."""

_Node = Op | Value
"""What has a stage: an op of the loop's body, or a value that the loop carries."""


def pipeline_loops(body: Block, placement: CorePlacement, depth: int) -> bool:
    """Returns whether any loop was changed."""
    changed = False
    for block in all_blocks(body):
        original, block.ops = block.ops, []
        for op in original:
            if isinstance(op, ForOp) and not op.over_programs and (stages := _Stages(op, placement, depth)).solve():
                op = stages.distributed(OpBuilder(op.site, block.ops))
                changed = True
            block.ops.append(op)
    after_pass("pipeline-loops", body)
    return changed


class _Stages:
    def __init__(self, loop: ForOp, placement: CorePlacement, depth: int) -> None:
        self._loop, self._placement, self._depth = loop, placement, depth
        self._ops = loop.body.ops[:-1]
        self._next = dict(zip(loop.arguments, yielded(loop.body)))
        self._of: dict[_Node, int] = dict.fromkeys([*self._ops, *self._next], _ANY)
        self._node: dict[Value, _Node] = {result: op for op in self._ops for result in op.results}
        self._node.update({argument: argument for argument in self._next})
        self._inputs: dict[_Node, list[Value]] = {
            op: [value for inner in walk(op) for value in inner.operands if value in self._node] for op in self._ops
        }
        for argument, value in self._next.items():
            self._inputs[argument] = [value] if value in self._node else []

    def _stage(self, value: Value) -> int:
        return self._of[self._node[value]]

    def solve(self) -> bool:
        """Gives each op the earliest stage that it can have. Returns whether there is a round trip to hide."""
        stages = self._of
        inner = [part for op in self._ops if op.regions for part in inside(op)]
        if any(isinstance(op, ChannelOp) for op in inner):
            return False
        if any(map(self._placement.makes_vector_scalar, self._ops + inner)):
            return False
        sends = {op.channel: op for op in self._ops if isinstance(op, Send)}
        stages.update({op: 0 for op in self._ops if any(map(cores_of, walk(op)))})
        before = None
        while stages != before:
            before = dict(stages)
            for node, inputs in self._inputs.items():
                stages[node] = max(stages[node], *map(self._stage, inputs), _ANY)
                if isinstance(node, Receive):
                    stages[node] = max(stages[node], stages[sends[node.channel]] + 1)
                for value in inputs:
                    if self._stage(value) != _ANY and not self._can_stash(value):
                        stages[self._node[value]] = stages[node]
            if max(stages.values(), default=0) > _MAX_STAGE:
                return False
        return any(stages[send] > 0 for send in sends.values())

    def _can_stash(self, value: Value) -> bool:
        return bool(value.shape) and value.dtype.bits >= 8 and value not in self._placement.on_cube

    def distributed(self, before: OpBuilder) -> ForOp:
        """A loop over groups of iterations, which holds a loop for each stage."""
        loop = self._loop
        stride = before.binary(arith.MulI, loop.step, self._depth)
        start, *carried = fresh([loop.index, *loop.arguments], {})
        outer = ForOp.new_body(start, carried)
        code = OpBuilder(loop.site, outer.ops)
        stop = code.binary(arith.MinSI, code.binary(arith.AddI, start, stride), loop.upper)
        stashed = {
            value: self._stage(value)
            for node, inputs in self._inputs.items()
            for value in inputs
            if _ANY < self._stage(value) < self._of[node]
        }
        stage_loops = []
        for stage in range(max(self._of.values()) + 1):
            body, results = self._stage_body(stage, stashed), fresh(loop.results, {})
            stage_loops.append(ForOp.of(loop.site, [start, stop, loop.step], body, carried, results, **loop.attributes))
        code.ops += stage_loops
        # Each carried value comes from the loop of its stage. One of `_ANY` comes from the last.
        code.create(YieldOp, [stage_loops[self._of[argument]].results[i] for i, argument in enumerate(self._next)])
        bounds = [loop.lower, loop.upper, stride]
        return ForOp.of(loop.site, bounds, outer, loop.initial, loop.results, **loop.attributes)

    def _stage_body(self, stage: int, stashed: dict[Value, int]) -> Block:
        """`stashed` gives the stage that makes each tile that a later stage needs."""
        renaming: Renaming = {}
        loop, depth = self._loop, self._depth
        index, *unchanged = fresh([loop.index, *loop.arguments], renaming)
        block = ForOp.new_body(index, unchanged)
        code = OpBuilder(loop.site, block.ops)

        def stash(values: Sequence[Value]) -> None:
            for value in values:
                if stashed.get(value) == stage:
                    code.create(Stash, [turn(code, depth), renaming[value]], origin=value, slots=depth)

        stash(loop.arguments)
        fetched: set[Value] = set()
        for op in self._ops:
            if self._of[op] not in (_ANY, stage):
                continue
            for value in self._inputs[op]:
                if stashed.get(value, stage) < stage and value not in fetched:
                    fetched.add(value)
                    slot, results = turn(code, depth), fresh([value], renaming)
                    block.ops.append(Unstash.build(op.site, [slot], results, origin=value, slots=depth))
            block.ops.append(clone(op, renaming))
            stash(op.results)
        passed = [
            renaming.get(value, value) if self._of[argument] in (_ANY, stage) else same
            for (argument, value), same in zip(self._next.items(), unchanged)
        ]
        code.create(YieldOp, passed)
        return block


def expand_stashes(body: Block) -> None:
    """Each stash becomes a buffer with a row for each iteration in flight."""
    buffers: dict[tuple[Value, int | None], Value] = {}
    opening: list[Op] = []
    for block in all_blocks(body):
        original, block.ops = block.ops, []
        for op in original:
            if not isinstance(op, StashOp):
                block.ops.append(op)
                continue
            tile = op.value if isinstance(op, Stash) else op.results[0]
            size, key = prod(tile.shape), (op.origin, op.halved_axis)
            if key not in buffers:
                shape = (op.slots, round_up(size, BLOCK * 8 // tile.dtype.bits))
                buffers[key] = Value(BufferType(tile.dtype, shape, "UB"), tile.name)
                opening.append(Alloc.build(op.site, (), [buffers[key]]))
            code = OpBuilder(op.site, block.ops)
            numbers = [op.slot, *(code.constant(number, I32) for number in (0, 1, size, 1, 1))]
            row = code.emit(Subview, [buffers[key], *numbers], BufferType(tile.dtype, (size,), "UB"), dropped=(0,))
            flat = TileType(tile.dtype, (size,))
            if isinstance(op, Stash):
                code.create(Write, [row, code.emit(Reshape, [tile], flat)])
            else:
                code.create(Reshape, [code.emit(Read, [row], flat)], [tile])
    body.ops[:0] = opening
    after_pass("expand-stashes", body)

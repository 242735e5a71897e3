"""Overlaps the two kinds of core in a loop whose work goes from one to the other and back.

The body is cut into stages at its channels. The loop then takes a few iterations at a time, and runs each stage for
all of them before the next stage, so one kind of core has work while it waits for the other. A tile that a later
stage needs waits in a stash in UB. What depends on no channel is computed again in each stage that needs it.
"""

from collections.abc import Hashable
from math import prod

from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.lowering.counters import Counters
from tiletick.hw.ascend.lowering.split.placement import Placement
from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.ir.control import is_program_loop
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Renaming, all_blocks, clone, fresh, walk
from tiletick.sim.ir.values import BufferType, TileType, Value
from tiletick.sim.legacy import legacy_op
from tiletick.sim.sizes import round_up

_ANY = -1
"""The stage of what can be computed in every stage."""
_MAX_STAGE = 8
"""A value that comes round the loop through a channel has no stage, and shows by passing this."""


def pipeline_loops(body: Block, placement: Placement, counters: Counters, depth: int) -> bool:
    """Returns whether any loop was changed."""
    changed = False
    for block in all_blocks(body):
        for loop in [op for op in block.ops if op.name == "for" and not is_program_loop(op)]:
            stages = _Stages(loop, placement)
            if stages.solve():
                before = Writer(loop.site)
                stages.distribute(before.binary("muli", loop.operands[2], depth), counters, depth)
                position = block.ops.index(loop)
                block.ops[position:position] = before.ops
                changed = True
    return changed


class _Stages:
    def __init__(self, loop: Op, placement: Placement) -> None:
        self._loop, self._placement, self._body = loop, placement, loop.regions[0].entry
        *self._ops, last = self._body.ops
        self._next = dict(zip(self._body.arguments[1:], last.operands))
        self._of: dict[Op | Value, int] = dict.fromkeys([*self._ops, *self._next], _ANY)
        self._maker: dict[Value, Op | Value] = {result: op for op in self._ops for result in op.results}
        self._maker.update({argument: argument for argument in self._next})
        self._inputs: dict[Op | Value, list[Value]] = {
            op: [value for inner in walk(op) for value in inner.operands if value in self._maker] for op in self._ops
        }
        self._inputs.update(
            {argument: [value] if value in self._maker else [] for argument, value in self._next.items()}
        )

    def _stage(self, value: Value) -> int:
        return self._of[self._maker[value]]

    def solve(self) -> bool:
        """Gives each op the earliest stage that it can have. Returns whether there is a round trip to hide."""
        placement, stages = self._placement, self._of
        inner = [part for op in self._ops if op.regions for part in walk(op)]
        if any(op.name in ("send", "receive") for op in inner):
            return False
        if any(map(placement.makes_vector_scalar, self._ops + inner)):
            return False
        sends = {op.attributes["channel"]: op for op in self._ops if op.name == "send"}
        stages.update({op: 0 for op in self._ops if any(map(placement.cores_of, walk(op)))})
        before = None
        while stages != before:
            before = dict(stages)
            for node, inputs in self._inputs.items():
                stages[node] = max(stages[node], *map(self._stage, inputs), _ANY)
                if isinstance(node, Op) and node.name == "receive":
                    stages[node] = max(stages[node], stages[sends[node.attributes["channel"]]] + 1)
                for value in inputs:
                    if self._stage(value) != _ANY and not self._can_stash(value):
                        stages[self._maker[value]] = stages[node]
            if max(stages.values(), default=0) > _MAX_STAGE:
                return False
        return any(stages[send] > 0 for send in sends.values())

    def _can_stash(self, value: Value) -> bool:
        return bool(value.shape) and value.dtype.bits >= 8 and value not in self._placement.on_cube

    def distribute(self, stride: Value, counters: Counters, depth: int) -> None:
        loop, last = self._loop, max(self._of.values())
        lower, upper, step = loop.operands[:3]
        outer = Block(fresh(self._body.arguments, {}))
        start, *carried = outer.arguments
        writer = Writer(loop.site, outer.ops)
        stop = writer.binary("minsi", writer.binary("addi", start, stride), upper)
        crossing = {
            value: self._stage(value)
            for node, inputs in self._inputs.items()
            for value in inputs
            if _ANY < self._stage(value) < self._of[node]
        }
        results = []
        for stage in range(last + 1):
            block = self._stage_body(stage, crossing, counters, depth)
            results.append(fresh(loop.results, {}))
            outer.ops.append(
                legacy_op(
                    "for", loop.site, [start, stop, step, *carried], results[-1], loop.attributes, (), [Region([block])]
                )
            )
        writer.do("yield", [results[self._of[argument]][i] for i, argument in enumerate(self._next)])
        loop.operands, loop.regions = [lower, upper, stride, *loop.operands[3:]], [Region([outer])]

    def _stage_body(self, stage: int, crossing: dict[Value, int], counters: Counters, depth: int) -> Block:
        renaming: Renaming = {}
        block, site = Block(fresh(self._body.arguments, renaming)), self._loop.site
        unchanged = list(block.arguments[1:])

        def stash(values: list[Value]) -> None:
            for value in values:
                if crossing.get(value) == stage:
                    Writer(site, block.ops).do(
                        "stash", [renaming[value], counters.turn(block, depth)], stash=value, slots=depth
                    )

        stash(list(self._next))
        fetched: set[Value] = set()
        for op in self._ops:
            if self._of[op] not in (_ANY, stage):
                continue
            for value in self._inputs[op]:
                if crossing.get(value, stage) < stage and value not in fetched:
                    fetched.add(value)
                    attributes = {"stash": value, "slots": depth}
                    block.ops.append(
                        legacy_op(
                            "unstash", op.site, [counters.turn(block, depth)], fresh([value], renaming), attributes
                        )
                    )
            block.ops.append(clone(op, renaming))
            stash(list(op.results))
        passed = [
            renaming.get(value, value) if self._of[argument] in (_ANY, stage) else same
            for (argument, value), same in zip(self._next.items(), unchanged)
        ]
        block.ops.append(legacy_op("yield", site, passed))
        return block


def expand_stashes(body: Block) -> None:
    """Each stash becomes a buffer with a row for each iteration in flight."""
    buffers: dict[Hashable, Value] = {}
    opening: list[Op] = []
    for block in all_blocks(body):
        original, block.ops = block.ops, []
        for op in original:
            if op.name not in ("stash", "unstash"):
                block.ops.append(op)
                continue
            tile, writer = (op.results or op.operands)[0], Writer(op.site, block.ops)
            size, key = prod(tile.shape), op.attributes["stash"]
            if key not in buffers:
                shape = (op.attributes["slots"], round_up(size, BLOCK * 8 // tile.dtype.bits))
                buffers[key] = Writer(op.site, opening).value("alloc", (), BufferType(tile.dtype, shape, "UB"))
                buffers[key].name = tile.name
            numbers = [op.operands[-1], *map(writer.constant, (0, 1, size, 1, 1))]
            row = writer.value("subview", [buffers[key], *numbers], BufferType(tile.dtype, (size,), "UB"), dropped=(0,))
            flat = TileType(tile.dtype, (size,))
            if op.name == "stash":
                writer.do("write", [row, writer.value("reshape", [tile], flat)])
            else:
                block.ops.append(legacy_op("reshape", op.site, [writer.value("read", [row], flat)], [tile]))
    body.ops[:0] = opening

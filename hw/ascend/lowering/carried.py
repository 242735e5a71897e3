"""Gives a home outside the loop to a buffer that one iteration makes and the next one reads.

The `alloc` inside the loop then names bytes that die with their iteration, which planning and multi-buffering
rely on.
"""

from collections.abc import Sequence

from tiletick.hw.ascend.a2.isa.dma import Copy
from tiletick.hw.ascend.lowering.points_to import Place, PointsTo
from tiletick.hw.ascend.ops import Alloc
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import LoopOp, set_yielded, yielded
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import all_blocks, walk
from tiletick.sim.ir.values import Value


def house_carried_buffers(body: Block, places: Sequence[Place | None]) -> None:
    for block in all_blocks(body):
        for loop in [op for op in block.ops if isinstance(op, LoopOp)]:
            if any(value.space not in (None, GLOBAL) for value in yielded(loop.body)):
                position = block.ops.index(loop)
                block.ops[position:position] = _house(loop, PointsTo(body, places))
    after_pass("hoist-carried-buffers", body)


def _house(loop: LoopOp, points_to: PointsTo) -> list[Op]:
    """Copies into the homes at the end of the body, and returns the ops that fill them before the loop."""
    inside = set(walk(loop))
    initial, passed = loop.initial, list(yielded(loop.body))
    before, staging, after = OpBuilder(loop.site), OpBuilder(loop.site), OpBuilder(loop.site)
    for position, value in enumerate(passed):
        made_inside = [memory.alloc in inside for memory in points_to.of(value)]
        if any(made_inside):
            home = _copied(before, initial[position], value)
            if not all(made_inside):
                value = _copied(staging, value, value)  # it may be another home, which is about to be overwritten
            after.create(Copy, {"src": value, "dst": home})
            initial[position] = passed[position] = home
    loop.body.ops[-1:-1] = staging.ops + after.ops
    loop.initial = initial
    set_yielded(loop.body, passed, loop.site)
    return before.ops


def _copied(code: OpBuilder, source: Value, like: Value) -> Value:
    if like.space != "UB":
        message = f"{like.name or 'a buffer'} in {like.space} is made in a loop and carried round it; make it outside"
        raise InputError(message, code.site)
    target = code.emit(Alloc, (), like.type)
    target.name = like.name
    code.create(Copy, {"src": source, "dst": target})
    return target

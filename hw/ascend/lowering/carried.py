"""Gives a home outside the loop to a buffer that one iteration makes and the next one reads.

The `alloc` inside the loop then names bytes that die with their iteration, which planning and multi-buffering
rely on.
"""

from collections.abc import Sequence

from tiletick.hw.ascend.lowering.storage import Memories, Place
from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import all_blocks, blocks_of, walk
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import LOOPS


def house_carried_buffers(body: Block, places: Sequence[Place | None]) -> None:
    for block in all_blocks(body):
        for loop in [op for op in block.ops if op.name in LOOPS]:
            if any(value.space not in (None, "GM") for value in blocks_of(loop)[-1].ops[-1].operands):
                position = block.ops.index(loop)
                block.ops[position:position] = _house(loop, Memories(body, places))


def _house(loop: Op, memories: Memories) -> list[Op]:
    """Copies into the homes at the end of the body, and returns the ops that fill them before the loop."""
    inside, body = set(walk(loop)), blocks_of(loop)[-1]
    yielded, operands = list(body.ops[-1].operands), list(loop.operands)
    first = len(operands) - len(yielded)
    escaping = [i for i, value in enumerate(yielded) if any(s.alloc in inside for s in memories.of(value))]
    before, staging, after = Writer(loop.site), Writer(loop.site), Writer(loop.site)
    for position in escaping:
        value = yielded[position]
        home = _copied(before, operands[first + position], value)
        if any(storage.alloc not in inside for storage in memories.of(value)):
            value = _copied(staging, value, value)  # it may be another home, which is about to be overwritten
        after.do("copy", [value, home], ("src", "dst"))
        operands[first + position] = yielded[position] = home
    body.ops[-1:-1] = staging.ops + after.ops
    body.ops[-1].operands, loop.operands = yielded, operands
    return before.ops


def _copied(writer: Writer, source: Value, like: Value) -> Value:
    assert isinstance(like.type, BufferType)
    if like.space != "UB":
        message = f"{like.name or 'a buffer'} in {like.space} is made in a loop and carried round it; make it outside"
        raise InputError(message, writer.site)
    target = writer.value("alloc", (), like.type)
    target.name = like.name
    writer.do("copy", [source, target], ("src", "dst"))
    return target

"""Buffers that a kernel allocates in L1 or L0 for the operands and results of its products.

Selection places those itself, so each read of such a buffer becomes the tile that was last written to it.
"""

from collections import ChainMap
from dataclasses import replace

from tiletick.sim.io.source import InputError
from tiletick.sim.ir.control import LoopOp
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import Alloc, Read, Write
from tiletick.sim.tile.program import SHARED, TileProgram
from tiletick.sim.tile.program_ops import Hint


def _is_staging(value: Value) -> bool:
    return value.space not in (None, GLOBAL, "UB", SHARED)


def without_staging(program: TileProgram) -> TileProgram:
    if not any(_is_staging(value) for op in program.body.walk() for value in op.results):
        return program
    body = _forwarded(program.body, ChainMap(), {})
    after_pass("forward-staging-buffers", body)
    return replace(program, body=body)


def _forwarded(region: Region, held: ChainMap[Value, Value | None], same: dict[Value, Value]) -> Region:
    block = Block(region.entry.arguments)
    for op in region.entry.ops:
        op = replace(op, operands=[same.get(value, value) for value in op.operands])
        buffer = next(filter(_is_staging, (*op.operands, *op.results)), None)
        if buffer is None:
            rewritten = {inner.buffer: None for inner in inside(op) if isinstance(inner, Write)}
            entering = rewritten if isinstance(op, LoopOp) else {}
            op.regions = [_forwarded(inner, held.new_child(dict(entering)), same) for inner in op.regions]
            held.update(rewritten)
            block.ops.append(op)
        elif isinstance(op, Write):
            held[buffer] = op.value
            op.value.name = op.value.name or buffer.name
        elif isinstance(op, Read) and (tile := held.get(buffer)):
            same[op.results[0]] = tile
        elif not isinstance(op, (Alloc, Hint)):
            raise InputError(
                f"a buffer in {buffer.space} can only be written whole, and then read whole in the same iteration",
                op.site,
            )
    return Region([block])

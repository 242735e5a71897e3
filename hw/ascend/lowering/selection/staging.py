"""Buffers that a kernel allocates in L1 or L0 for the operands and results of its products.

Selection places those itself, so each read of such a buffer becomes the tile that was last written to it.
"""

from collections import ChainMap
from dataclasses import replace

from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.program import SHARED, TileProgram


def _is_staging(value: Value) -> bool:
    return value.space not in (None, GLOBAL, "UB", SHARED)


def without_staging(program: TileProgram) -> TileProgram:
    if not any(_is_staging(value) for op in program.body.walk() for value in op.results):
        return program
    return replace(program, body=_forwarded(program.body, ChainMap(), {}))


def _forwarded(region: Region, held: ChainMap[Value, Value | None], same: dict[Value, Value]) -> Region:
    block = Block(region.entry.arguments)
    for op in region.entry.ops:
        op = replace(op, operands=[same.get(value, value) for value in op.operands])
        buffer = next(filter(_is_staging, (*op.operands, *op.results)), None)
        if buffer is None:
            rewritten = {x.operands[0]: None for inner in op.regions for x in inner.walk() if x.name == "write"}
            entering = rewritten if op.name in ("for", "while") else {}
            op.regions = [_forwarded(inner, held.new_child(dict(entering)), same) for inner in op.regions]
            held.update(rewritten)
            block.ops.append(op)
        elif op.name == "write":
            held[buffer] = op.operands[1]
            op.operands[1].name = op.operands[1].name or buffer.name
        elif op.name == "read" and (tile := held.get(buffer)):
            same[op.results[0]] = tile
        elif op.name not in ("alloc", "hint"):
            raise InputError(
                f"a buffer in {buffer.space} can only be written whole, and then read whole in the same iteration",
                op.site,
            )
    return Region([block])

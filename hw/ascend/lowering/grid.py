"""Maps programs to blocks. As in the vendor's compiler there is a block for each program, with z varying fastest."""

from math import prod

from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.program import Block, Op
from tiletick.sim.source import InputError
from tiletick.sim.tiles.ssa import all_blocks

MAX_BLOCKS = 65535


def block_count(grid: tuple[int, int, int], options: Options) -> int:
    if prod(grid) > MAX_BLOCKS and not options.all_blocks_parallel:
        raise InputError(
            f"a grid of {' x '.join(map(str, grid))} programs is past Ascend's limit of {MAX_BLOCKS}; "
            "give each program more work, in a larger tile or a loop, or set TRITON_ALL_BLOCKS_PARALLEL=1"
        )
    return prod(grid)


def derive_program_ids(body: Block) -> None:
    """The body's last three arguments are the grid."""
    grid = body.arguments[-3:]
    for block in all_blocks(body):
        ops: list[Op] = []
        for op in block.ops:
            writer = Writer(op.site, ops)
            if op.name == "num_programs":
                op.name, op.operands = "index_cast", [grid[op.attributes["axis"]]]
            elif op.name == "program_id":
                index = writer.value("trunci", [writer.value("block_index", (), I64)], I32)
                for faster in grid[: op.attributes["axis"] : -1]:
                    index = writer.binary("divsi", index, faster)
                op.name, op.operands = "remsi", [index, grid[op.attributes["axis"]]]
            ops.append(op)
        block.ops = ops

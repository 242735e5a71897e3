"""Maps programs to blocks, as Triton-Ascend 3.6 does. Programs are numbered with x varying fastest.

A grid with more programs than the chip can run at once is folded: one block starts on each core, and loops over its
programs. Otherwise each program is a block. With `fold_grid` off it always is, and z varies fastest, as in 3.2.
"""

from dataclasses import replace
from math import prod

from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.control import program_loop
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks, with_own_ops
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import PROGRAM_LOOP, declared, legacy_op
from tiletick.sim.tile.program import TileProgram

MAX_BLOCKS = 65535


def exempting_op(program: TileProgram) -> Op | None:
    """An atomic or a volatile load. With these a program may wait for another, so the kernel is never folded."""
    return next((op for op in program.body.walk() if op.name == "atomic" or op.attributes.get("volatile")), None)


def require_block_limit(grid: tuple[int, int, int], options: Options, exempting: Op | None) -> None:
    """For a grid that is not folded."""
    if prod(grid) <= MAX_BLOCKS or options.all_blocks_parallel:
        return
    cause = "`fold_grid` is off"
    if exempting:
        cause = "this atomic keeps" if exempting.name == "atomic" else "this volatile load keeps"
        cause += " it from being folded"
    raise InputError(
        f"a grid of {' x '.join(map(str, grid))} programs is past Ascend's limit of {MAX_BLOCKS} blocks, and {cause}; "
        "give each program more work, in a larger tile or a loop",
        exempting.site if exempting else None,
    )


def folded(program: TileProgram) -> TileProgram:
    """The program inside a loop over one block's share of the grid."""
    entry = with_own_ops(program.body).entry
    ops = [op for op in entry.ops if op.name != "yield"]
    # Column 0 tells the loop from any that the author wrote on the same line.
    site = next((op for op in ops if op.name == "program_id"), ops[0]).site._replace(column=0)
    writer = Writer(site)
    first, step = (
        writer.value("trunci", [writer.value(name, (), I64)], I32) for name in ("block_index", "block_count")
    )
    total = writer.value("num_programs", (), I32, axis=0)
    for axis in (1, 2):
        total = writer.binary("muli", total, writer.value("num_programs", (), I32, axis=axis))
    body = Block([Value(I32, "program")], [*ops, legacy_op("yield", site)])
    writer.ops.append(legacy_op("for", site, [first, total, step], (), {PROGRAM_LOOP: True}, (), [Region([body])]))
    return replace(program, body=Region([Block(entry.arguments, writer.ops)]))


def derive_program_ids(body: Block, options: Options) -> None:
    """From the program's number: the index of the loop over programs, or else the block's.

    The body's last three arguments are the grid.
    """
    grid, loop = body.arguments[-3:], program_loop(body)
    for block in all_blocks(body):
        ops: list[Op] = []
        for op in block.ops:
            writer = Writer(op.site, ops)
            if op.name == "num_programs":
                op.become(declared("index_cast"))
                op.operands = [grid[op.attributes["axis"]]]
            elif op.name == "program_id":
                if loop:
                    number = loop.regions[0].entry.arguments[0]
                else:
                    number = writer.value("trunci", [writer.value("block_index", (), I64)], I32)
                axis = op.attributes["axis"]
                for faster in grid[:axis] if options.fold_grid else grid[:axis:-1]:
                    number = writer.binary("divsi", number, faster)
                op.become(declared("remsi"))
                op.operands = [number, grid[axis]]
            ops.append(op)
        block.ops = ops

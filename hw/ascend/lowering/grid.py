"""Maps programs to blocks, as Triton-Ascend 3.6 does. Programs are numbered with x varying fastest.

A grid with more programs than the chip can run at once is folded: one block starts on each core, and loops over its
programs. Otherwise each program is a block. With `fold_grid` off it always is, and z varies fastest, as in 3.2.
"""

from dataclasses import replace
from math import prod

from tiletick.hw.ascend.lowering.options import Options
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import ForOp, YieldOp, program_loop
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.positions import BlockCount, BlockIndex, PositionOp
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks, with_own_ops
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.addresses import BlockLoad
from tiletick.sim.tile.memory_ops import Atomic, Load
from tiletick.sim.tile.program import TileProgram
from tiletick.sim.tile.program_ops import NumPrograms, ProgramId

MAX_BLOCKS = 65535
GRID_AXES = "xyz"


def is_volatile(op: Op) -> bool:
    return isinstance(op, (Load, BlockLoad)) and op.volatile


def exempting_op(program: TileProgram) -> Op | None:
    """An atomic or a volatile load. With these a program may wait for another, so the kernel is never folded."""
    return next((op for op in program.body.walk() if isinstance(op, Atomic) or is_volatile(op)), None)


def require_block_limit(grid: tuple[int, int, int], options: Options, exempting: Op | None) -> None:
    """For a grid that is not folded."""
    if prod(grid) <= MAX_BLOCKS or options.all_blocks_parallel:
        return
    cause = "`fold_grid` is off"
    if exempting:
        cause = "this atomic keeps" if isinstance(exempting, Atomic) else "this volatile load keeps"
        cause += " it from being folded"
    raise InputError(
        f"a grid of {' x '.join(map(str, grid))} programs is past Ascend's limit of {MAX_BLOCKS} blocks, and {cause}; "
        "give each program more work, in a larger tile or a loop",
        exempting.site if exempting else None,
    )


def folded(program: TileProgram) -> TileProgram:
    """The program inside a loop over one block's share of the grid."""
    entry = with_own_ops(program.body).entry
    ops = [op for op in entry.ops if not op.is_terminator]
    # Column 0 tells the loop from any that the author wrote on the same line.
    site = next((op for op in ops if isinstance(op, ProgramId)), ops[0]).site._replace(column=0)
    code = OpBuilder(site)
    first, step = _position(code, BlockIndex), _position(code, BlockCount)
    total = code.emit(NumPrograms, (), I32, axis=0)
    for axis in (1, 2):
        total = code.binary(arith.MulI, total, code.emit(NumPrograms, (), I32, axis=axis))
    body = ForOp.new_body(Value(I32, "program"))
    body.ops = [*ops, YieldOp(site)]
    loop = ForOp.of(site, [first, total, step], body)
    loop.over_programs = True
    result = Block(entry.arguments, [*code.ops, loop])
    after_pass("fold-grid", result)
    return replace(program, body=Region([result]))


def derive_program_ids(body: Block, options: Options) -> None:
    """From the program's number: the index of the loop over programs, or else the block's.

    The body's last arguments are the grid.
    """
    grid, loop = list(body.arguments)[-len(GRID_AXES) :], program_loop(body)
    for block in all_blocks(body):
        original, block.ops = block.ops, []
        for op in original:
            if isinstance(op, NumPrograms):
                op = arith.IndexCast.build(op.site, [grid[op.axis]], op.results)
            elif isinstance(op, ProgramId):
                code = OpBuilder(op.site, block.ops)
                number = loop.index if loop else _position(code, BlockIndex)
                for faster in grid[: op.axis] if options.fold_grid else grid[: op.axis : -1]:
                    number = code.binary(arith.DivSI, number, faster)
                op = arith.RemSI.build(op.site, [number, grid[op.axis]], op.results)
            block.ops.append(op)
    after_pass("derive-program-ids", body)


def _position(code: OpBuilder, kind: type[PositionOp]) -> Value:
    return code.emit(arith.TruncI, [code.emit(kind, (), I64)], I32)

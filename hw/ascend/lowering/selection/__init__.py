"""Instruction selection: from a tile program to the machine program of one kind of core.

The result has no synchronisation inside the core and no addresses: each on-chip buffer is an `alloc`, placed where its
life begins. docs/ascend-lowering.md says what each tile op becomes.
"""

from collections.abc import Callable

from tiletick.hw.ascend.a2.isa.chip import CUBE
from tiletick.hw.ascend.lowering.selection import lanewise, local, shapes, transfers
from tiletick.hw.ascend.lowering.selection.cube import CubeSelector, fits_cube
from tiletick.hw.ascend.lowering.selection.staging import without_staging
from tiletick.hw.ascend.lowering.selection.vector import VectorSelector
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.legacy import makers_of
from tiletick.sim.tile.addresses import block_accesses, recognise
from tiletick.sim.tile.dots import is_zero
from tiletick.sim.tile.program import TileProgram

__all__ = ["on_cube", "select", "without_staging"]

_VECTOR_RULES = {**lanewise.RULES, **shapes.RULES, **transfers.RULES, **local.RULES}


def select(program: TileProgram, core: str, *, tight: bool = False) -> Region:
    """Its arguments are the program's, then the grid. `tight` saves UB where that may cost some overlap."""
    body = block_accesses(without_staging(program)).body
    return (CubeSelector(body) if core == CUBE else VectorSelector(body, _VECTOR_RULES, tight)).select()


def on_cube(program: TileProgram) -> Callable[[Op], bool]:
    """Tells whether a cube core can do a load, store or atomic of the program's by itself."""
    accesses = recognise(program)
    makers = makers_of(program.body)

    def fits(op: Op) -> bool:
        padded_with_zeros = all(is_zero(other, makers) for other in op.group("other"))
        return op in accesses and padded_with_zeros and fits_cube(op, accesses[op])

    return fits

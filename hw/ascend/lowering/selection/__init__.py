"""Instruction selection: from a tile program to the machine program of one kind of core.

The result has no synchronisation inside the core and no addresses: each on-chip buffer is an `alloc`, placed where its
life begins. docs/ascend-lowering.md says what each tile op becomes.
"""

from tiletick.hw.ascend.chip import CUBE
from tiletick.hw.ascend.lowering.selection import lanewise, local, shapes, transfers
from tiletick.hw.ascend.lowering.selection.cube import CubeSelector
from tiletick.hw.ascend.lowering.selection.vector import VectorSelector
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Region
from tiletick.sim.tile.addresses import block_accesses
from tiletick.sim.tile.program import TileProgram

_VECTOR_RULES = {**lanewise.RULES, **shapes.RULES, **transfers.RULES, **local.RULES}


def select(program: TileProgram, core: str, *, tight: bool = False) -> Region:
    """The program has been through `without_staging`. The result takes its arguments, and then the grid.

    `tight` saves UB where that may cost some overlap.
    """
    body = block_accesses(program).body
    selector = CubeSelector(body) if core == CUBE else VectorSelector(body, _VECTOR_RULES, tight)
    selected = selector.select()
    after_pass(f"select-{core}-instructions", selected)
    return selected

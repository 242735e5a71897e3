"""Which lanes of a tile op's result are made from undefined lanes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.program import Op
from tiletick.sim.memory.spreads import spread_of
from tiletick.sim.tile.value_ops import TileValueOp


def spoilt_lanes(op: Op, operands: Sequence[Array], origins: Sequence[Array]) -> Any:
    """The origin of each lane of the result, from those of the operands' lanes. Other ops work lane by lane."""
    origins = [np.broadcast_to(origin, operand.shape) for origin, operand in zip(origins, operands)]
    if isinstance(op, TileValueOp):
        return op.spread(origins, operands)
    return spread_of(type(op))(origins, operands)

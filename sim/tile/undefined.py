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


def store_origins(origins: Array, places: Array, stored: Any, found: Any, kind: str | None) -> None:
    """Updates a buffer's origins at `places` after a store, or after an atomic of some `kind`.

    `stored` are the origins of the values that the lanes bring, and `found` those of what an atomic's lanes found.
    """
    origins[places] = 0
    np.maximum.at(origins, places, stored if kind in (None, "xchg") else np.maximum(stored, found))

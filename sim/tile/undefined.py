"""Which lanes of a tile op's result are made from undefined lanes. Any machine can use this with `semantics`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletick.sim.dtypes import UNSIGNED, Array
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.legacy import MOVES, SCALAR_OPS, legacy_op, tile_function
from tiletick.sim.memory.spreads import ABSORBING, lanewise, selected


def moved(op: Op, marks: Sequence[Array], operands: Sequence[Any]) -> Array:
    """Moves unsigned numbers, one for each lane of each operand, as the op moves the lanes."""
    tiles = sum(bool(value.shape) for value in op.operands) or 1
    result = Value(TileType(UNSIGNED[8 * marks[0].itemsize], op.results[0].shape))
    on_marks = legacy_op(op.name, op.site, op.operands, [result], op.attributes)
    return np.asarray(tile_function(on_marks)(*marks[:tiles], *operands[tiles:]))


def spoilt_lanes(op: Op, operands: Sequence[Array], origins: Sequence[Array]) -> Any:
    """The origin of each lane of the result, from those of the operands' lanes."""
    origins = [np.broadcast_to(origin, operand.shape) for origin, operand in zip(origins, operands)]
    if op.name == "select":
        return selected(origins, operands)
    if op.name in SCALAR_OPS or op.name == "operand":
        return ABSORBING.get(op.name, lanewise)(origins, operands)
    if op.name in MOVES:
        return lanewise([moved(op, origins, operands), *(each for each in origins[1:] if not each.ndim)], ())
    if op.name == "gather":
        # An undefined index may point anywhere, so it is not followed.
        indices = np.where(origins[1], 0, operands[1])
        return np.maximum(np.take_along_axis(origins[0], indices, op.attributes["axis"]), origins[1])
    if op.name == "dot":
        return lanewise([origins[0].max(-1, keepdims=True), origins[1].max(-2, keepdims=True), *origins[2:]], ())
    if op.name == "histogram":
        return np.maximum(origins[0] * operands[1], origins[1]).max() if len(operands) > 1 else origins[0].max()
    if op.name == "scan":
        axis = op.attributes["axis"]
        turned = (axis,) if op.attributes.get("reverse") else ()
        return np.flip(np.maximum.accumulate(np.flip(origins[0], turned), axis), turned)
    return origins[0].max(axis=op.attributes.get("axis", -1), keepdims=op.name == "sort")

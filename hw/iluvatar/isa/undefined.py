"""Follows undefined lanes through the ops on tiles in registers."""

from typing import Any

import numpy as np

from tiletick.sim.dtypes import U8, Array
from tiletick.sim.program import Op, TileType, Value
from tiletick.sim.scalars import SCALAR_OPS
from tiletick.sim.thread import Thread
from tiletick.sim.tiles.semantics import tile_function
from tiletick.sim.undefined import Undefined

_MOVES = ("broadcast", "reshape", "transpose", "flip", "concat", "insert_slice", "extract_slice", "extract_element")


def tainted(result: Any, origins: Any) -> Any:
    if not np.any(origins):
        return result
    return Undefined(result, np.broadcast_to(origins, result.shape) if np.ndim(result) else int(origins))


def defined(thread: Thread, operand: Any, op: Op, use: str, active: Any = True) -> Any:
    """An operand's value, after it has been reported if a lane that counts is undefined."""
    if type(operand) is not Undefined:
        return operand
    if origin := int(np.max(operand.origin * active)):
        thread.run.undefined.used(Undefined(0, origin), use, op.site)
    return operand.value


def spoilt_lanes(op: Op, operands: list[Array], origins: list[Array]) -> Any:
    """Which lanes of the result are made from undefined ones, and why."""
    origins = [np.broadcast_to(origin, operand.shape) for origin, operand in zip(origins, operands)]
    if op.name == "select":
        return np.maximum(origins[0], np.where(operands[0], origins[1], origins[2]))
    if op.name == "andi":  # a defined 0, such as a mask's, hides the other side
        a, b = (origin * ((operands[1 - n] != 0) | (origins[1 - n] != 0)) for n, origin in enumerate(origins))
        return np.maximum(a, b)
    if op.name in SCALAR_OPS or op.name == "operand":
        return np.maximum.reduce(np.broadcast_arrays(*origins))
    if op.name in _MOVES or op.name == "gather":
        moved = 1 if op.name == "gather" else sum(bool(value.shape) for value in op.operands) or 1
        shadow = Op(op.name, op.site, op.operands, [Value(TileType(U8, op.results[0].shape))], op.attributes)
        return tile_function(shadow)(*origins[:moved], *operands[moved:])
    if op.name == "dot":
        both = np.maximum(origins[0].max(axis=-1, keepdims=True), origins[1].max(axis=-2, keepdims=True))
        return np.maximum(both, origins[2]) if len(origins) > 2 else both
    if op.name == "histogram":
        return (origins[0] * operands[1] if len(operands) > 1 else origins[0]).max()
    if op.name == "scan":
        axis = op.attributes["axis"]
        turned = (axis,) if op.attributes.get("reverse") else ()
        return np.flip(np.maximum.accumulate(np.flip(origins[0], turned), axis), turned)
    return origins[0].max(axis=op.attributes.get("axis", -1), keepdims=op.name == "sort")

"""Each op as a function of its operands' values in many lanes. A lane is one run of the code, such as a thread's.

A scalar is an array with an entry for each lane, or with one entry if it is the same in all. A tile has that axis
before its own, any of which may be 1 too. A view is a `Views`, and a value that depends on memory is None.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.evaluation.views import VIEW_FUNCTIONS, Views, combined
from tiletick.sim.ir.arithmetic import ArithOp, Constant, Function, Reading, Select, converter
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.program_ops import Pipe
from tiletick.sim.tile.value_ops import Arange, Broadcast, Flip, Reshape, Transpose


def lane_function(op: Op) -> Function | None:
    """None for an op that gives no known value."""
    match op:
        case Constant():
            constant = in_every_lane(op.value, op.result)
            return lambda: constant
        case Select() if op.result.space:
            return selected
        case ArithOp():
            return _lanewise(op)
        case Pipe():  # its handle, which only has to differ from those of other pipes
            return lambda *buffers: np.array([op.site.line], np.int32)
        case Arange():
            return lambda: op.array_function()()[None]
        case Broadcast():
            return partial(with_rank, rank=len(op.result.shape))
        case Reshape() if op.result.shape:
            return lambda x: np.broadcast_to(x, (len(x), *op.source.shape)).reshape(len(x), *op.result.shape)
        case Transpose():
            return lambda x: x.transpose(0, *(axis + 1 for axis in op.permutation))
        case Flip():
            return partial(np.flip, axis=op.axis + 1)
    return _on_views(op) if type(op) in VIEW_FUNCTIONS else None


def in_every_lane(number: int | float, value: Value) -> Array:
    return np.array([converter(value.dtype)(number)], value.dtype.numpy)


def with_rank(x: Array, rank: int) -> Array:
    """A scalar or a tile, shaped to broadcast against tiles of that rank."""
    return x.reshape(len(x), *[1] * (rank + 1 - x.ndim), *x.shape[1:])


def selected(condition: Array, chosen: Any, other: Any) -> Any:
    """As `np.where`, with a condition for each lane. What is the same in all lanes on both sides stays one entry."""

    def select(a: Array, b: Array) -> Array:
        if a is b or (a.size == b.size == 1 and a == b):
            return a
        return np.where(with_rank(condition, a.ndim - 1), a, b)

    return combined(select, chosen, other)


def _on_views(op: Op) -> Function:
    function, (result,) = VIEW_FUNCTIONS[type(op)], op.results

    def evaluate(*operands: Any) -> Any:
        made = function(op, *(x if isinstance(x, Views) else x.astype(np.int64, copy=False) for x in operands))
        return made if made is None or result.space else made.astype(result.dtype.numpy)

    return evaluate


def _lanewise(op: ArithOp) -> Function:
    operands, rank = [Value(value.dtype) for value in op.operands], len(op.result.shape)
    function = replace(op, operands=operands, results=[Value(op.result.dtype)]).array_function()
    direct = type(op).on_arrays
    if isinstance(direct, np.ufunc) and op.reading is Reading.MODULAR and op.result.dtype.bits >= 8:
        function = direct  # quicker: most ops are these, and they need no conversions
    if [value.dtype.bits for value in operands] == [1]:  # quicker from a table
        table = function(np.array([False, True]))
        return lambda x: table[x.astype(np.uint8)]
    if rank:
        return lambda *tiles: function(*(with_rank(x, rank) for x in tiles))
    return function

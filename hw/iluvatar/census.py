"""The census of `sim.sampling.work` for a GPU, where a tile of booleans decides how many bytes an access moves.

Tiles are evaluated for all blocks at once, but only at a few lanes along each axis. An array that stands for a tile
has the blocks' axis first, and keeps at size 1 every axis along which it does not vary.
"""

from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.isa.lanes import KnownTile, TileCompute
from tiletick.hw.iluvatar.isa.memory import AdvancePointer, LaneAccess, LaneLoad
from tiletick.hw.iluvatar.tile_ops import DotOperand
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch, Stream
from tiletick.sim.evaluation.evaluator import LaneValues
from tiletick.sim.evaluation.functions import lane_function, with_rank
from tiletick.sim.evaluation.views import ONE, ZERO, Views
from tiletick.sim.ir.arithmetic import ArithOp, Function
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import MachineOp, Op
from tiletick.sim.ir.values import Value
from tiletick.sim.sampling.work import Census, Work
from tiletick.sim.tile.value_ops import Arange, Broadcast, Reshape, Transpose

_PROBES = 13
"""Lanes along an axis. An odd number does not fall in step with masks that repeat at powers of two."""
_MOST_LANES = 1 << 25
"""Of all blocks together."""


class LaneCensus(Census):
    def __init__(self, launch: Launch, stream: Stream, copy: int, blocks: Array, work: Work) -> None:
        super().__init__(launch, stream, copy, blocks, work)
        self._function = cache(self._function_of)

    def _placing(self, op: MachineOp) -> Sequence[Value]:
        return [op.mask] if isinstance(op, LaneAccess) and op.mask else ()

    def _issues(self, op: MachineOp) -> bool:
        return not isinstance(op, (TileCompute, KnownTile, AdvancePointer))

    def visit(self, op: Op, lanes: LaneValues, active: Array) -> None:
        if isinstance(op, LaneAccess) and op.pointer.space == GLOBAL:
            self._access(op, lanes, active)
        if function := self._function(op):
            self.compute(op, function, lanes)

    def _access(self, op: LaneAccess, lanes: LaneValues, active: Array) -> None:
        mask = lanes[op.mask] if op.mask else ONE
        if mask is None:
            self._work.complete, mask = False, ONE
        share = mask.reshape(len(mask), -1).mean(axis=1)
        elements = prod(op.offsets.shape) if op.offsets else 1
        self._add(self._work.moved, op, active * share * (elements * op.pointer.dtype.bits / 8))

    def _function_of(self, op: Op) -> Function | None:
        if len(op.results) != 1 or op.results[0] not in self.wanted:
            return None
        match op:
            case KnownTile():
                return partial(_probed, _compact(op.value))
            case LaneLoad() if not op.volatile:
                return partial(self._load, op)
            case AdvancePointer():
                return lambda views, offset: views._replace(offset=views.offset + offset.astype(np.int64))
            case TileCompute():
                return _on_probes(op.tile_op)
        return None

    def _load(self, op: LaneLoad, *operands: Any) -> Array | None:
        """Such as the lengths of a batch's sequences. It reads memory as it is before the launch."""
        pointer: Views = LaneLoad.pointer.among(op, operands)
        (result,), buffer = op.results, self._buffer(pointer)
        width = result.dtype.numpy.itemsize
        if buffer is None or len(data := buffer.memory.data) < width:
            return None
        elements = data[: len(data) // width * width].view(result.dtype.numpy)

        def tile(given: Array | None, default: Array) -> Array:
            return with_rank(default if given is None else given, len(result.shape))

        first = tile(pointer.base // width + pointer.offset, ZERO)
        places = first + tile(LaneLoad.offsets.among(op, operands), ZERO)
        mask, other = tile(LaneLoad.mask.among(op, operands), ONE), tile(LaneLoad.other.among(op, operands), ZERO)
        return np.where(mask, elements.take(places.astype(np.int64), mode="clip"), other).astype(elements.dtype)


def _on_probes(op: Op) -> Function | None:
    """None for an op that needs lanes between the probes."""
    match op:
        case Arange():
            return partial(_probed, op.array_function()())
        case Reshape() if _long_axes(op.result.shape) == _long_axes(op.source.shape):
            return partial(_reshaped, op)
        case DotOperand():
            return np.asarray
        case Broadcast() | Transpose():
            return lane_function(op)
        case ArithOp() if function := lane_function(op):
            rank = len(op.result.shape)
            return lambda *tiles: function(*tiles) if _is_small([with_rank(x, rank) for x in tiles]) else None
    return None


def _is_small(tiles: Sequence[Array]) -> bool:
    return prod(np.broadcast_shapes(*(tile.shape for tile in tiles))) <= _MOST_LANES


def _reshaped(op: Reshape, tile: Array) -> Array:
    kept = (size for size, whole in zip(tile.shape[1:], op.source.shape) if whole > 1)
    return tile.reshape(len(tile), *(next(kept) if size > 1 else 1 for size in op.result.shape))


def _compact(tile: Array) -> Array:
    """With size 1 along the axes along which it does not vary."""
    varies = [(tile != tile.take([0], axis)).any() for axis in range(tile.ndim)]
    return tile[tuple(slice(None if each else 1) for each in varies)]


def _probed(tile: Array) -> Array:
    lanes = [np.linspace(0, size - 1, min(size, _PROBES)).round().astype(int) for size in tile.shape]
    return np.asarray(tile[np.ix_(*lanes)][None])


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size > 1]

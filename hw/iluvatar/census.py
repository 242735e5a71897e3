"""The census of `sim.sampling.work` for a GPU, where a tile of booleans decides how many bytes an access moves.

Tiles are evaluated for all blocks at once, but only at a few lanes along each axis. An array that stands for a tile
has the blocks' axis first, and keeps at size 1 every axis along which it does not vary.
"""

from collections.abc import Iterable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch, Stream
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import SCALAR_OPS, control_operands, tile_function
from tiletick.sim.sampling.work import Census, Work

_PROBES = 13
"""Lanes along an axis. An odd number does not fall in step with masks that repeat at powers of two."""
_MOST_LANES = 1 << 25
"""Of all blocks together."""
_ACCESSES = ("load", "store", "atomic", "copy")


class LaneCensus(Census):
    def __init__(self, launch: Launch, stream: Stream, copy: int, blocks: Array, work: Work) -> None:
        super().__init__(launch, stream, copy, blocks, work)
        self._memories = {buffer.allocation.memory: buffer.memory for buffer in launch.buffers}

    def _wanted(self) -> Iterable[Value]:
        for op in self._body.walk():
            yield from control_operands(op)
            if op.name in _ACCESSES and (mask := _operands(op).get("mask")):
                yield mask

    def _issued(self, op: Op) -> int:
        return op.name not in ("lanes", "known", "advance")

    def _target(self, op: Op, active: Array) -> None:
        if op.name in _ACCESSES and _operands(op)["pointer"].space == GLOBAL:
            self._access(op, active)
        if len(op.results) == 1 and op.results[0] in self._needed:
            self._values[op.results[0]] = self._result(op, self._given(op.operands))

    def _access(self, op: Op, active: Array) -> None:
        named = _operands(op)
        share = self._values.get(named["mask"]) if "mask" in named else np.array(1)
        if share is None:
            self._work.complete, share = False, np.array(1)
        if share.ndim > 1:
            share = share.reshape(len(share), -1).mean(axis=1)
        lanes = prod(named["offsets"].shape) if "offsets" in named else 1
        self._add(self._work.moved, op, active * share * (lanes * named["pointer"].dtype.bits / 8))

    def _result(self, op: Op, operands: list[Any]) -> Any:
        if op.name == "known":
            tile = op.attributes["value"]
            steady = tuple(
                slice(None) if (tile != tile.take([0], axis)).any() else slice(1) for axis in range(tile.ndim)
            )
            return _probed(tile[steady])
        if op.name == "load":
            return self._load(op, dict(zip(op.roles, operands)))
        if any(operand is None for operand in operands):
            return None
        if op.name == "advance":
            return operands[0]._replace(offset=operands[0].offset + operands[1].astype(np.int64))
        return self._lanes(op.attributes["tile_op"], operands) if op.name == "lanes" else None

    def _lanes(self, op: Op, operands: list[Array]) -> Array | None:
        shape = op.results[0].shape
        if op.name == "arange":
            return _probed(tile_function(op)())
        if op.name == "transpose":
            return operands[0].transpose(0, *(axis + 1 for axis in op.attributes["permutation"]))
        if op.name == "reshape" and _long_axes(shape) == _long_axes(op.operands[0].shape):
            tile = _of_rank(operands[0], 0)
            kept = iter(size for size, whole in zip(tile.shape[1:], op.operands[0].shape) if whole > 1)
            return tile.reshape(tile.shape[:1] + tuple(next(kept) if size > 1 else 1 for size in shape))
        tiles = [_of_rank(operand, len(shape)) for operand in operands]
        if op.name in ("broadcast", "operand"):
            return tiles[0]
        if op.name not in SCALAR_OPS or prod(np.broadcast_shapes(*(tile.shape for tile in tiles))) > _MOST_LANES:
            return None
        if op not in self._functions:
            plain = [[Value(value.dtype) for value in values] for values in (op.operands, op.results)]
            self._functions[op] = tile_function(replace(op, operands=plain[0], results=plain[1]))
        return np.asarray(self._functions[op](*tiles))

    def _load(self, op: Op, given: dict[str, Any]) -> Array | None:
        """Such as the lengths of a batch's sequences. It reads memory as it is before the launch."""
        pointer, result = given.pop("pointer"), op.results[0]
        if pointer is None or op.attributes.get("volatile") or any(value is None for value in given.values()):
            return None
        data, width = self._memories[pointer.allocation.memory].data, result.dtype.numpy.itemsize
        if len(data) < width:
            return None
        elements = data[: len(data) // width * width].view(result.dtype.numpy)
        given["first"] = np.asarray(pointer.base // width + pointer.offset)
        tiles = {role: _of_rank(value, len(result.shape)) for role, value in given.items()}
        loaded = elements.take(np.add(tiles["first"], tiles.get("offsets", 0)).astype(np.int64), mode="clip")
        found = np.where(tiles.get("mask", True), loaded, tiles.get("other", 0)).astype(elements.dtype)
        return found if result.shape or len(found) > 1 else found.reshape(())


def _operands(op: Op) -> dict[str, Value]:
    return dict(zip(op.roles, op.operands))


def _probed(tile: Array) -> Array:
    lanes = [np.linspace(0, size - 1, min(size, _PROBES)).round().astype(int) for size in tile.shape]
    return np.asarray(tile[np.ix_(*lanes)][None])


def _of_rank(value: Array, rank: int) -> Array:
    """A tile as it is, or a scalar with the axes of a tile."""
    return value if value.ndim > 1 else value.reshape(-1, *[1] * rank)


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size > 1]

"""The bytes that the loads, stores and atomics of a tile program touch."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.evaluation.functions import with_rank
from tiletick.sim.evaluation.views import Views, uniform
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.values import Value
from tiletick.sim.sampling.coverage.boxes import Boxes, scattered, strided
from tiletick.sim.sampling.coverage.lanes import Lanes
from tiletick.sim.sampling.coverage.subject import Undecidable
from tiletick.sim.tile.addresses.blocks import BlockAccess, BlockOp
from tiletick.sim.tile.memory_ops import Access

ACCESSES = (Access, BlockOp)


def range_of_tile(tile: Value, lanes: Lanes, active: Array) -> tuple[Array, Array] | None:
    """Each active lane's least and greatest element. None if they depend on data."""
    least, greatest = np.zeros((2, lanes.size), np.int64)
    for piece in lanes.pieces(active, tile.shape):
        if (elements := piece[tile]) is None:
            return None
        rows = elements.reshape(len(elements), -1)
        least[piece.origin], greatest[piece.origin] = rows.min(axis=1), rows.max(axis=1)
    return least, greatest


class TileAccess:
    def __init__(self, op: Access | BlockOp) -> None:
        (touch,) = op.touches()
        self.op, self.mode = op, touch.mode
        self._access = op.access if isinstance(op, BlockOp) else _of_one_element(op)
        self.pointer, self._bits = self._access.pointer, self._access.pointer.dtype.bits

    def _known(self, value: Any) -> Any:
        if value is None:
            raise Undecidable(f"the addresses on line {self.op.site.line} depend on data")
        return value

    def _number(self, index: Index, lanes: Lanes) -> Array:
        return self._known(lanes[index]).astype(np.int64) if isinstance(index, Value) else uniform(index)

    def views(self, lanes: Lanes) -> Views:
        """The box that its strides and bounds make, without its steps, lookups and masks."""
        access, pointer = self._access, self._known(lanes[self.pointer])
        lower, upper, strides = (
            tuple(self._number(index, lanes) for index in indices)
            for indices in (access.lower, access.upper, access.strides)
        )
        offset = pointer.offset + self._number(access.base, lanes)
        box: Views = pointer._replace(offset=offset, shape=tuple(map(np.subtract, upper, lower)), strides=strides)
        return box.moved(lower)

    def enclosing(self, box: Views, lanes: Lanes, active: Array) -> tuple[Boxes, Array]:
        """Boxes that hold all that it touches, and the lanes in which they hold nothing else."""
        access, least, greatest = self._access, uniform(0), uniform(0)
        ranges = []
        for axis, start, divisor, jump in access.steps:
            ends = self._number(access.lower[axis], lanes), self._number(access.upper[axis], lanes) - 1
            quotients = [_quotient(self._number(start, lanes) + end, self._number(divisor, lanes)) for end in ends]
            ranges.append((quotients, jump))
        for offsets, scale in access.lookups:
            ranges.append((self._known(range_of_tile(offsets, lanes, active)), scale))
        for extremes, scale in ranges:
            first, last = (end * self._number(scale, lanes) for end in extremes)
            least, greatest = least + np.minimum(first, last), greatest + np.maximum(first, last)
        shape, strides = (*box.shape, greatest - least + 1), (*box.strides, uniform(1))
        boxes = strided(box.base, box.offset + least, shape, strides, self._bits)
        return boxes, (least == greatest) & (not access.masks)

    def exactly(self, lanes: Lanes, active: Array) -> Iterator[tuple[Array, Boxes]]:
        """Element by element: runs of bytes, after the lane that each is from."""
        access, rank = self._access, len(self._access.shape)
        indices = [index[None] for index in np.indices(access.shape, sparse=True)]
        for piece in lanes.pieces(active, access.shape):

            def number(index: Index, piece: Lanes = piece) -> Array:
                return with_rank(self._number(index, piece), rank)

            pointer = piece[self.pointer]
            offsets = with_rank(pointer.offset, rank) + number(access.base)
            mask: Array = np.ones(1, bool)
            for index, stride, lower, upper in zip(indices, access.strides, access.lower, access.upper):
                offsets = offsets + index * number(stride)
                mask = mask & (index >= number(lower)) & (index < number(upper))
            for axis, start, divisor, jump in access.steps:
                offsets = offsets + number(jump) * _quotient(number(start) + indices[axis], number(divisor))
            for tile, scale in access.lookups:
                offsets = offsets + number(scale) * number(tile)
            for tile in access.masks:
                mask = mask & with_rank(self._known(piece[tile]), rank)
            addresses = with_rank(pointer.base, rank) + offsets * self._bits // 8
            shape = piece.size, *access.shape
            addresses, mask = (np.broadcast_to(x, shape).reshape(piece.size, -1) for x in (addresses, mask))
            lane, runs = scattered(addresses, mask, max(self._bits // 8, 1))
            yield piece.origin[lane], runs


def _of_one_element(op: Access) -> BlockAccess:
    """A mask is 0 or 1, so it serves as the upper bound."""
    return BlockAccess(op.pointer, (1,), op.offsets or 0, (1,), (0,), (op.mask or 1,))


def _quotient(a: Array, b: Array) -> Array:
    """Rounded toward zero."""
    return np.asarray((a - np.fmod(a, b)) // b)

"""Operands as the cost model sees them, and the merging of axes that the compiler does before it picks a template."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tiletick.hw.ascend.a2.costs.banks import BLOCK, REPEAT
from tiletick.sim.dtypes import DType
from tiletick.sim.ir.layout import View
from tiletick.sim.sizes import ceil_div


class Tile(NamedTuple):
    """A strided operand. The address is in bytes and the strides are in elements."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType

    @classmethod
    def of(cls, view: View) -> "Tile":
        return cls(view.address, view.shape or (1,), view.strides or (1,), view.dtype)

    @property
    def bits(self) -> int:
        return self.dtype.bits

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def row_bytes(self) -> int:
        """Of the last axis, filled out to whole blocks."""
        return ceil_div(self.shape[-1], self.per_block) * BLOCK

    @property
    def rows(self) -> int:
        """The size of the axis before the last. A template of two axes is called once for each index of the others."""
        return self.shape[-2] if len(self.shape) > 1 else 1

    @property
    def per_block(self) -> int:
        return BLOCK * 8 // self.bits

    @property
    def per_repeat(self) -> int:
        return REPEAT * 8 // self.bits

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "float"

    @property
    def aligned(self) -> bool:
        """Whether every row starts on a block. Elements that lie whole blocks apart count as rows of one."""
        strides = self.strides[:-1] if self.strides[-1] <= 1 else self.strides
        return self.address % BLOCK == 0 and all(
            size == 1 or stride % self.per_block == 0 for size, stride in zip(self.shape, strides)
        )

    def dense(self, *shape: int, address: int | None = None) -> "Tile":
        """A scratch tile of the same type, with rows padded to whole blocks."""
        strides = [1]
        for axis, size in enumerate(reversed(shape[1:])):
            strides.append(strides[-1] * (size if axis else ceil_div(size, self.per_block) * self.per_block))
        at = self.address if address is None else address
        return self._replace(address=at, shape=shape, strides=tuple(reversed(strides)))

    def part(self, axis: int, start: int, size: int) -> "Tile":
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return self._replace(address=self.address + start * self.strides[axis] * self.bits // 8, shape=shape)

    def broadcast_to(self, shape: tuple[int, ...]) -> "Tile":
        missing = len(shape) - len(self.shape)
        own = zip((1,) * missing + self.shape, (0,) * missing + self.strides, shape)
        return self._replace(shape=shape, strides=tuple(stride if size == to else 0 for size, stride, to in own))


def flatten(tiles: Sequence[Tile]) -> list[Tile]:
    """Drops unit axes from tiles of one shape, and merges the neighbouring axes that are contiguous in all of them."""
    sizes: list[int] = []
    axes: list[tuple[int, ...]] = []
    for axis, size in enumerate(tiles[0].shape):
        if size == 1:
            continue
        strides = tuple(tile.strides[axis] for tile in tiles)
        if axes and all(outer == inner * size for outer, inner in zip(axes[-1], strides)):
            sizes[-1] *= size
            axes[-1] = strides
        else:
            sizes.append(size)
            axes.append(strides)
    if not sizes:
        sizes, axes = [1], [(1,) * len(tiles)]
    return [tile._replace(shape=tuple(sizes), strides=strides) for tile, strides in zip(tiles, zip(*axes))]


def around(tile: Tile, axis: int) -> tuple[int, int, int]:
    """The sizes before, along and after an axis."""
    return prod(tile.shape[:axis]), tile.shape[axis], prod(tile.shape[axis + 1 :])

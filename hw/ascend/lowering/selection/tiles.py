"""How tiles lie in UB."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.sim.dtypes import DType
from tiletick.sim.ir.arithmetic import ArithOp
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.control import ControlOp
from tiletick.sim.ir.layout import row_major
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.sizes import round_up
from tiletick.sim.tile.addresses import BlockOp
from tiletick.sim.tile.addresses.forms import squeezed
from tiletick.sim.tile.memory_ops import Read, Write
from tiletick.sim.tile.program_ops import Hint
from tiletick.sim.tile.value_ops import Broadcast, Concat, ExtractElement, ExtractSlice, Reshape

Shape = tuple[int, ...]


@dataclass(eq=False)
class TileBuffer:
    """A buffer in UB, which tiles use in turn."""

    buffer: Value
    tiles: list[Value] = field(default_factory=list)
    """Every value that has been in it."""
    loaded: bool = False
    """A transfer writes it."""
    borrowed: bool = False
    """It is a buffer of the user's, which only the user's own ops may change."""


class Tile(NamedTuple):
    """A strided view. A stride of 0 is a broadcast, which is written out only when an instruction needs that."""

    source: TileBuffer | Value
    """Or the scalar that every lane holds."""
    dtype: DType
    shape: Shape
    strides: Shape
    offset: Index = 0

    @classmethod
    def of_scalar(cls, scalar: Value, shape: Shape) -> "Tile":
        return cls(scalar, scalar.dtype, shape, (0,) * len(shape))

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The size and the stride of each axis that has more than one lane."""
        return [(size, stride) for size, stride in zip(self.shape, self.strides) if size != 1]

    @property
    def is_dense(self) -> bool:
        return tuple(stride for _, stride in self.axes) == row_major(squeezed(self.shape))

    @property
    def is_broadcast(self) -> bool:
        return isinstance(self.source, Value) or any(stride == 0 for _, stride in self.axes)

    @property
    def is_spread(self) -> bool:
        """Whether there are gaps between the elements of a row."""
        return bool(self.axes) and abs(self.axes[-1][1]) > 1

    def same_place(self, other: "Tile") -> bool:
        here, there = ((tile.source, tile.dtype.bits, tile.offset, tile.axes) for tile in (self, other))
        return here == there

    def narrowed(self) -> "Tile":
        """Without its broadcasts."""
        return self._replace(shape=tuple(size if stride else 1 for size, stride in zip(self.shape, self.strides)))

    def stretched(self, shape: Shape) -> "Tile":
        strides = tuple(stride if own == size else 0 for own, size, stride in zip(self.shape, shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def picked(self, axes: Sequence[int]) -> "Tile":
        """With just these axes, in this order."""
        return self._replace(shape=tuple(self.shape[i] for i in axes), strides=tuple(self.strides[i] for i in axes))

    def with_unit_axes(self, shape: Shape) -> "Tile":
        """Under a shape that differs only in axes of one lane."""
        strides = iter(stride for _, stride in self.axes)
        return self._replace(shape=shape, strides=tuple(1 if size == 1 else next(strides) for size in shape))


def last_axis(shape: Shape) -> int:
    """The one that rows run along."""
    return max((axis for axis, size in enumerate(shape) if size != 1), default=len(shape) - 1)


def per_block(dtype: DType) -> int:
    return BLOCK * 8 // dtype.bits


class Layouts:
    """Rows are padded to whole blocks, unless every op on tiles of that shape can treat them as one long row."""

    def __init__(self, body: Region) -> None:
        by_rows = [op for op in body.walk() if not _is_flat(op)]
        shapes = {value.shape for op in by_rows for value in (*op.operands, *op.results)}
        shapes.update(op.shape for op in by_rows if isinstance(op, BlockOp))
        self._by_rows = set(map(squeezed, shapes))

    def padded(self, dtype: DType, shape: Shape) -> Shape:
        lanes = squeezed(shape)
        if len(lanes) < 2 or dtype.bits < 8 or lanes not in self._by_rows:
            return shape
        axis = last_axis(shape)
        return (*shape[:axis], round_up(shape[axis], per_block(dtype)), *shape[axis + 1 :])


def _is_flat(op: Op) -> bool:
    """Whether it can treat each of its tiles as one long row."""
    match op:
        case ArithOp() | Broadcast():
            return all(value.shape in ((), op.result.shape) for value in op.operands)
        case BlockOp():
            access = op.access
            axes = [axis for axis, size in enumerate(access.shape) if size != 1]
            contiguous = all(access.strides[axis] == prod(access.shape[axis + 1 :]) for axis in axes)
            return contiguous and not access.steps and not any(map(access.is_bounded, axes[1:]))
        case ExtractSlice():  # one of several interleaved channels
            return op.result.shape == (*op.source.shape[:-1], 1)
        case Concat():
            return op.axis == len(op.result.shape) - 1 and all(tile.shape[-1] == 1 for tile in op.tiles)
    return isinstance(op, (ControlOp, Reshape, ExtractElement, Read, Write, Hint))

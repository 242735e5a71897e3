"""SSA values and their types."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple, TypeAlias

from tiletick.sim.dtypes import DType


class BufferType(NamedTuple):
    """The type of a view. A size known only at run time is None."""

    dtype: DType
    shape: tuple[int | None, ...]
    space: str

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, with 0 for a size that is not known yet."""
        return tuple(size or 0 for size in self.shape)

    @property
    def nbytes(self) -> int:
        return (prod(self.sizes) * self.dtype.bits + 7) // 8


class TileType(NamedTuple):
    """An array held by value. Its shape is static, and has at least one axis."""

    dtype: DType
    shape: tuple[int, ...]


Type: TypeAlias = DType | TileType | BufferType


@dataclass(eq=False, slots=True)
class Value:
    type: Type
    name: str = ""

    @property
    def dtype(self) -> DType:
        return self.type if isinstance(self.type, DType) else self.type.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a tile; empty for anything else."""
        return self.type.shape if isinstance(self.type, TileType) else ()

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of a tile or a buffer."""
        return self.type.sizes if isinstance(self.type, BufferType) else self.shape

    @property
    def space(self) -> str | None:
        return self.type.space if isinstance(self.type, BufferType) else None

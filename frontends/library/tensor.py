"""Strided tensors in global memory. Axes are in numpy's order, outermost first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from tiletick.sim.dtypes import F16, I4, I8, Array, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View, layout, row_major
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.sizes import ceil_div

GROUP = 32
"""Quantised elements that share a scale."""
FRACTAL_ROWS, FRACTAL_BYTES = 16, 32

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Quantised:
    """Signed integers, each `GROUP` of them times one f16 scale. Of two 4-bit integers, the first is the low nibble."""

    name: str
    integers: DType

    @property
    def bits(self) -> int:
        return self.integers.bits

    def split(self, blocks: Array) -> Array:
        """From ggml's blocks to CANN's layout: the bytes of all the integers, then those of all the scales."""
        blocks = blocks.reshape(-1).view(np.uint8).reshape(-1, 2 + GROUP * self.bits // 8)
        integers = blocks[:, 2:]
        if self.bits == 4:
            nibbles = np.concatenate([integers & 15, integers >> 4], axis=1) ^ 8
            integers = (nibbles[:, ::2] | nibbles[:, 1::2] << 4).astype(np.uint8)
        return np.concatenate([integers.reshape(-1), blocks[:, :2].reshape(-1)])

    def __repr__(self) -> str:
        return self.name


Q8_0, Q4_0 = Quantised("q8_0", I8), Quantised("q4_0", I4)


@dataclass(frozen=True)
class Tensor:
    buffer: Buffer
    dtype: DType | Quantised
    shape: Shape
    strides: Shape
    """In elements. 0 broadcasts."""
    offset: int = 0
    """In bytes."""
    scales: int = 0
    """Of a quantised tensor: the byte offset of its first element's scale."""
    nz: bool = False
    """Each matrix is stored as `to_nz` leaves it, and only the strides of the axes before the last two count."""

    @classmethod
    def dense(
        cls, buffer: Buffer, dtype: DType | Quantised, shape: Sequence[int], offset: int = 0, *, nz: bool = False
    ) -> "Tensor":
        """Row-major. The scales of a quantised tensor follow its integers."""
        shape = tuple(shape)
        scales = offset + prod(shape) * dtype.bits // 8 if isinstance(dtype, Quantised) else 0
        return cls(buffer, dtype, shape, row_major(_stored_shape(dtype, shape, nz)), offset, scales, nz)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def contiguous(self) -> bool:
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, row_major(self.shape)))

    @property
    def element(self) -> DType:
        """The type of a plain tensor. Ops that take no other kind refuse it by asking for this."""
        if isinstance(self.dtype, Quantised) or self.nz:
            raise InputError(f"this op does not take {'NZ' if self.nz else self.dtype} tensors")
        return self.dtype

    @property
    def group_scales(self) -> "Tensor":
        """The scales of a quantised tensor, whose last axis must be whole groups, end to end."""
        *outer, inner = self.strides
        if inner != 1 or self.shape[-1] % GROUP or any(stride % GROUP for stride in outer):
            raise InputError(f"the rows of a {self.dtype} tensor must be whole groups of {GROUP}")
        shape = (*self.shape[:-1], self.shape[-1] // GROUP)
        return Tensor(self.buffer, F16, shape, (*(stride // GROUP for stride in outer), 1), self.scales)

    def window(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> "Tensor":
        """The same memory under another shape, `shift` elements further on."""
        offset = self.offset + shift * self.dtype.bits // 8
        scales = self.scales + shift // GROUP * 2 if isinstance(self.dtype, Quantised) else 0
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset, scales=scales)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> "Tensor":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] * step
        return self.window(shape, strides, start * self.strides[axis])

    def select(self, axis: int, index: int) -> "Tensor":
        kept = [each for each in range(self.rank) if each != axis % self.rank]
        return self.narrow(axis, index, 1).permute(kept)

    def permute(self, order: Sequence[int]) -> "Tensor":
        return self.window([self.shape[axis] for axis in order], [self.strides[axis] for axis in order])

    def transpose(self) -> "Tensor":
        """Of the last two axes."""
        return self.permute([*range(self.rank - 2), -1, -2])

    def unflatten(self, axis: int, sizes: Sequence[int]) -> "Tensor":
        """One axis as several."""
        axis %= self.rank
        strides = [self.strides[axis] * stride for stride in row_major(tuple(sizes))]
        return self.window(
            (*self.shape[:axis], *sizes, *self.shape[axis + 1 :]),
            (*self.strides[:axis], *strides, *self.strides[axis + 1 :]),
        )

    def ranked(self, rank: int) -> "Tensor":
        """With leading axes of 1."""
        more = rank - self.rank
        return self.window((1,) * more + self.shape, (0,) * more + self.strides)

    def broadcast(self, shape: Sequence[int]) -> "Tensor":
        own = self.ranked(len(shape))
        if own.rank != len(shape) or any(size not in (1, wanted) for size, wanted in zip(own.shape, shape)):
            raise InputError(f"the shape {list(self.shape)} does not broadcast to {list(shape)}")
        return self.window(shape, [0 if size == 1 else stride for size, stride in zip(own.shape, own.strides)])

    def reshape(self, shape: Sequence[int]) -> "Tensor":
        if not self.contiguous or prod(shape) != self.size:
            raise InputError(f"a tensor of {list(self.shape)} cannot be viewed as {list(shape)}")
        return self.window(shape, row_major(tuple(shape)))

    def numpy(self) -> Array:
        """A copy of what a plain tensor holds now."""
        view = View(self.buffer.allocation, self.offset, 0, layout(self.element, self.shape, self.strides))
        return np.array(self.buffer.memory.read(view))


def stored_bytes(dtype: DType | Quantised, shape: Sequence[int], *, nz: bool = False) -> int:
    """The size of a dense tensor."""
    count = prod(_stored_shape(dtype, tuple(shape), nz))
    if isinstance(dtype, Quantised):
        return count * dtype.bits // 8 + count // GROUP * 2
    return ceil_div(count * dtype.bits, 8)


def to_nz(matrices: Array) -> Array:
    """FRACTAL_NZ: each matrix as panels of 32-byte rows, one after another, padded to a multiple of 16 rows."""
    *batch, rows, columns = matrices.shape
    width = FRACTAL_BYTES // matrices.itemsize
    padded = np.pad(matrices, [*[(0, 0)] * len(batch), (0, -rows % FRACTAL_ROWS), (0, -columns % width)])
    return np.ascontiguousarray(padded.reshape(*padded.shape[:-1], -1, width).swapaxes(-2, -3))


def _stored_shape(dtype: DType | Quantised, shape: Shape, nz: bool) -> Shape:
    if not nz:
        return shape
    *batch, rows, columns = shape
    return (*batch, rows + -rows % FRACTAL_ROWS, columns + -columns % (FRACTAL_BYTES * 8 // dtype.bits))

"""Addresses, kept affine: a view is an allocation, an offset and a layout."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.io.source import InputError, Site

GLOBAL = "GM"
"""The space of the buffers that a launch is given, on every machine."""


class Pattern(NamedTuple):
    """A set of bytes: runs of `run` bytes, repeated along each `(count, stride)` and from each of `starts`."""

    run: int
    steps: tuple[tuple[int, int], ...] = ()
    starts: tuple[int, ...] = (0,)

    @property
    def extent(self) -> int:
        """From the first byte to just past the last."""
        return self.run + sum((count - 1) * stride for count, stride in self.steps) + max(self.starts)

    @property
    def runs(self) -> int:
        return prod(count for count, _ in self.steps) * len(self.starts)

    @property
    def nbytes(self) -> int:
        return self.run * self.runs

    def offsets(self) -> Array:
        """Where each run begins."""
        offsets = np.array(self.starts, np.int64)
        for count, stride in self.steps:
            offsets = (np.arange(count)[:, None] * stride + offsets).ravel()
        return offsets


def scattered_bytes(addresses: Array, width: int, length: int = 1) -> tuple[int, Pattern]:
    """The lowest of some elements' byte addresses, and their bytes from there, in the longest runs of one length.

    Each address stands for `length` elements end to end.
    """
    if not addresses.size:
        return 0, Pattern(0)
    addresses = np.sort(addresses, axis=None)
    lowest = int(addresses[0])
    addresses -= lowest
    gaps = addresses[1:] - addresses[:-1]
    is_break = np.ones(len(addresses) + 1, bool)
    is_break[1:-1] = (gaps > length * width) | (gaps % width != 0)
    starts = addresses[is_break[:-1]]
    sizes = addresses[is_break[1:]] - starts + length * width
    run = int(np.gcd.reduce(sizes))
    if run < sizes.max():
        pieces = sizes // run
        before = np.cumsum(sizes) - sizes
        starts = np.repeat(starts - before, pieces) + np.arange(pieces.sum()) * run
    return lowest, Pattern(run, (), tuple(starts.tolist()))


class Layout:
    """An element type, a shape and strides in elements. Make one with `layout`, so that equal ones are shared."""

    def __init__(self, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        if min(shape, default=0) < 0:
            raise InputError(f"a buffer has the negative size {list(shape)}")
        self.dtype, self.shape, self.strides = dtype, shape, strides
        self.size = prod(shape)
        self.nbytes = (self.size * dtype.bits + 7) // 8
        self.byte_strides = tuple(stride * dtype.bits // 8 for stride in strides)
        reaches = [(count - 1) * stride for count, stride in zip(shape, strides)] if self.size else []
        self.low = sum(reach for reach in reaches if reach < 0)
        self.high = sum(reach for reach in reaches if reach > 0) + bool(self.size)
        if max(self.high - self.low, self.size) >= 1 << 56:
            raise InputError(f"a buffer of shape {list(shape)} and strides {list(strides)} is impossibly large")
        self.contiguous = all(n == 1 or a == b for n, a, b in zip(shape, strides, row_major(shape)))
        self.pattern = self.pattern_from(0)
        self.width = dtype.bits // 8 if self.contiguous else 0
        """Bytes in an element, if the elements are whole bytes that lie end to end. Otherwise 0."""

    def pattern_from(self, bit: int) -> Pattern:
        """The bytes covered when the lowest element starts `bit` bits into a byte."""
        if not self.size:
            return Pattern(0)
        bits = self.dtype.bits
        run = bits
        steps: list[tuple[int, int]] = []
        for stride, count in sorted((abs(s) * bits, n) for n, s in zip(self.shape, self.strides) if n > 1 and s):
            if not steps and stride <= run:
                run += (count - 1) * stride
            elif steps and stride == steps[-1][0] * steps[-1][1]:
                steps[-1] = (steps[-1][0] * count, steps[-1][1])
            else:
                steps.append((count, stride))
        if any(stride % 8 for _, stride in steps):
            return Pattern((bit + (self.high - self.low) * bits + 7) // 8)
        return Pattern((bit + run + 7) // 8, tuple((count, stride // 8) for count, stride in steps))

    def element_offsets(self) -> Array:
        offsets = np.zeros((), np.int64)
        for count, stride in zip(self.shape, self.strides):
            offsets = offsets[..., None] + np.arange(count) * stride
        return offsets

    @cached_property
    def text(self) -> str:
        return "x".join([*map(str, self.shape), self.dtype.name])

    def __repr__(self) -> str:
        return self.text if self.contiguous else f"{self.text} strides {list(self.strides)}"


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=1 << 16)
def layout(dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...] | None = None) -> Layout:
    return layout(dtype, shape, row_major(shape)) if strides is None else Layout(dtype, shape, strides)


class IndexedMemory(NamedTuple):
    """A global buffer; or, in a space that is `per_block`, one block's memory as another block reaches it."""

    space: str
    number: int


MemoryId: TypeAlias = str | IndexedMemory
"""A key in a thread's memories. Those of its own core go by the name of their space."""


def space_of(memory: MemoryId) -> str:
    return memory if isinstance(memory, str) else memory.space


def number_of(memory: MemoryId) -> int:
    assert isinstance(memory, IndexedMemory)
    return memory.number


@dataclass(eq=False, slots=True)
class Allocation:
    """A named range of one memory. Allocations may overlap: hazards go by bytes."""

    name: str
    space: str
    memory: MemoryId
    address: int
    size: int | None
    """Bytes, or None for a global buffer that is as large as its use."""
    site: Site
    given: bool = False
    """A kernel argument: its bytes are defined before the kernel starts."""


class View(NamedTuple):
    """As in MLIR, `base` is a byte address in the allocation's memory and `offset` counts elements from there."""

    allocation: Allocation
    base: int
    offset: int
    layout: Layout

    @property
    def address(self) -> int:
        return self.base + self.offset * self.layout.dtype.bits // 8

    @property
    def space(self) -> str:
        return self.allocation.space

    @property
    def dtype(self) -> DType:
        return self.layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self.layout.strides

    def window(self, shape: tuple[int, ...], strides: tuple[int, ...] | None = None, shift: int = 0) -> "View":
        """The same memory under another shape, `shift` elements further on."""
        return View(self.allocation, self.base, self.offset + shift, layout(self.layout.dtype, shape, strides))

    def shifted(self, shift: int) -> "View":
        """So many bytes further on."""
        return View(self.allocation, self.base + shift, self.offset, self.layout) if shift else self

    def footprint(self) -> tuple[int, Pattern]:
        """The lowest byte address, and the bytes from there."""
        _, base, offset, form = self
        if form.width:
            return base + offset * form.width, form.pattern
        byte, bit = divmod((offset + form.low) * form.dtype.bits, 8)
        return base + byte, form.pattern_from(bit) if bit else form.pattern

"""The ops of `sim.ir.views`, on the views of many lanes at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir import views
from tiletick.sim.ir.layout import GLOBAL, View, number_of
from tiletick.sim.ir.program import Op
from tiletick.sim.tile.memory_ops import Advance, Alloc

Numbers = Sequence[Array]

ON_CHIP = -1
UNBOUNDED = 1 << 61


def uniform(number: int) -> Array:
    """An array of one entry stands for the same number in every lane."""
    return np.array([number], np.int64)


ZERO, ONE = uniform(0), uniform(1)


class Views(NamedTuple):
    """As `View`, with an array for each number."""

    memory: Array
    """The number of a global buffer, or ON_CHIP."""
    start: Array
    size: Array
    """The allocation's first byte, and how many it has."""
    base: Array
    offset: Array
    shape: tuple[Array, ...] = ()
    strides: tuple[Array, ...] = ()

    def address(self, bits: int) -> Array:
        return np.asarray(self.base + self.offset * bits // 8)

    def moved(self, indices: Numbers) -> "Views":
        """With the element at `indices` as its first."""
        return self._replace(offset=sum(map(np.multiply, indices, self.strides), self.offset))


def memory_number(view: View) -> int:
    return number_of(view.allocation.memory) if view.space == GLOBAL else ON_CHIP


def views_of(view: View) -> Views:
    size = UNBOUNDED if view.allocation.size is None else view.allocation.size
    numbers = memory_number(view), view.allocation.address, size, view.base, view.offset
    memory, start, sizes, base, offset = map(uniform, numbers)
    return Views(memory, start, sizes, base, offset, (*map(uniform, view.shape),), (*map(uniform, view.strides),))


def combined(function: Callable[..., Any], *values: Any) -> Any:
    """Applies a function to arrays, or to each number of some views. None, the unknown value, is contagious."""
    if any(value is None for value in values):
        return None
    if not isinstance(values[0], Views):
        return function(*values)
    if len({len(each.shape) for each in values}) > 1:
        return None
    columns = [function(*column) for column in zip(*((*v[:5], *v.shape, *v.strides) for v in values))]
    memory, start, size, base, offset, *axes = columns
    rank = len(values[0].shape)
    return Views(memory, start, size, base, offset, tuple(axes[:rank]), tuple(axes[rank:]))


def row_major(shape: Numbers) -> tuple[Array, ...]:
    strides = [ONE]
    for count in shape[:0:-1]:
        strides.insert(0, strides[0] * count)
    return tuple(strides[: len(shape)])


def _on_chip(op: views.Allocate | Alloc, address: Array, shape: Numbers, strides: Numbers = ()) -> Views | None:
    (result,), strides = op.results, strides or row_major(shape)
    if result.space == GLOBAL:
        return None
    elements = sum(((count - 1) * stride.clip(0) for count, stride in zip(shape, strides)), ONE)
    size = (elements * result.dtype.bits + 7) // 8
    return Views(uniform(ON_CHIP), address, size, address, ZERO, (*shape,), (*strides,))


def _allocate(op: views.Allocate, address: Array, *extents: Array) -> Views | None:
    return _on_chip(op, address, extents[: op.rank], extents[op.rank :])


def _alloc(op: Alloc) -> Views | None:
    """A tile program's buffer, which has no address yet."""
    (result,) = op.results
    return _on_chip(op, ZERO, [*map(uniform, result.sizes)])


def _reinterpret(op: views.Reinterpret, source: Views, offset: Array, *numbers: Array) -> Views:
    rank = len(numbers) // 2
    return source._replace(offset=offset, shape=numbers[:rank], strides=numbers[rank:])


def _subview(op: views.Subview, source: Views, *numbers: Array) -> Views | None:
    rank, kept = len(numbers) // 3, op.kept
    if rank != len(source.shape):
        return None
    offsets, sizes, steps = numbers[:rank], numbers[rank : 2 * rank], numbers[2 * rank :]
    strides = tuple(source.strides[axis] * steps[axis] for axis in kept)
    return source.moved(offsets)._replace(shape=tuple(sizes[axis] for axis in kept), strides=strides)


def _byte_view(op: views.ByteView, source: Views, shift: Array, *sizes: Array) -> Views:
    base = source.address(op.source.dtype.bits) + shift
    return source._replace(base=base, offset=ZERO, shape=sizes, strides=row_major(sizes))


def _collapse(op: views.Collapse, source: Views) -> Views:
    shape, strides = [], []
    for group in op.axis_groups:
        count, stride = ONE, source.strides[group[-1]]
        for axis in group:
            count = count * source.shape[axis]
            if not np.array_equal(stride, source.strides[axis]):
                stride = np.where(source.shape[axis] != 1, source.strides[axis], stride)
        shape.append(count)
        strides.append(stride)
    return source._replace(shape=tuple(shape), strides=tuple(strides))


def _expand(op: views.Expand, source: Views, *sizes: Array) -> Views:
    strides = [ONE] * len(sizes)
    for stride, group in zip(source.strides, op.axis_groups):
        for axis in reversed(group):
            strides[axis] = stride
            stride = stride * sizes[axis]
    return source._replace(shape=sizes, strides=tuple(strides))


def _permute(op: views.Permute, source: Views) -> Views:
    order = op.permutation
    shape, strides = (tuple(numbers[axis] for axis in order) for numbers in (source.shape, source.strides))
    return source._replace(shape=shape, strides=strides)


def _of_axis(numbers: Numbers, axis: Array) -> Array | None:
    return numbers[axis[0]] if axis.size == 1 and 0 <= axis[0] < len(numbers) else None


VIEW_FUNCTIONS: dict[type[Op], Callable[..., Any]] = {
    views.Allocate: _allocate,
    Alloc: _alloc,
    views.Reinterpret: _reinterpret,
    views.Subview: _subview,
    views.ByteView: _byte_view,
    views.Collapse: _collapse,
    views.Expand: _expand,
    views.Permute: _permute,
    views.Retype: lambda op, source: source,
    Advance: lambda op, source, offset: source._replace(offset=source.offset + offset),
    views.Dim: lambda op, source, axis: _of_axis(source.shape, axis),
    views.Stride: lambda op, source, axis: _of_axis(source.strides, axis),
    views.Offset: lambda op, source: source.offset,
}
"""Each takes the op, then its operands with integers as int64. It gives None if the result is unknown."""

"""The ops of `sim.ir.views`, on the views of many programs at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.sampling.coverage.subject import Undecidable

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

    def moved(self, indices: Sequence[Array]) -> "Views":
        """With the element at `indices` as its first."""
        return self._replace(offset=sum(map(np.multiply, indices, self.strides), self.offset))


def memory_number(view: View) -> int:
    return int(view.allocation.memory.rpartition(":")[2]) if view.space == GLOBAL else ON_CHIP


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
    if len({len(views.shape) for views in values}) > 1:
        raise Undecidable("one value holds views of different ranks")
    columns = [function(*column) for column in zip(*((*v[:5], *v.shape, *v.strides) for v in values))]
    memory, start, size, base, offset, *axes = columns
    rank = len(values[0].shape)
    return Views(memory, start, size, base, offset, tuple(axes[:rank]), tuple(axes[rank:]))


def selected(condition: Array, chosen: Any, other: Any) -> Any:
    """As `np.where`, but a number that is the same in all lanes on both sides stays one number."""
    return combined(lambda a, b: a if a.size == b.size == 1 and a == b else np.where(condition, a, b), chosen, other)


def row_major(shape: Sequence[Array]) -> tuple[Array, ...]:
    strides = [ONE]
    for count in shape[:0:-1]:
        strides.insert(0, strides[0] * count)
    return tuple(strides[: len(shape)])


def _allocate(op: Op, address: Array, *numbers: Array) -> Views:
    if op.results[0].space == GLOBAL:
        raise Undecidable("the kernel allocates global memory")
    rank = len(numbers) // (2 if op.attributes.get("strided") else 1)
    shape, strides = numbers[:rank], numbers[rank:] or row_major(numbers)
    elements = sum(((count - 1) * stride.clip(0) for count, stride in zip(shape, strides)), ONE)
    size = (elements * op.results[0].dtype.bits + 7) // 8
    return Views(uniform(ON_CHIP), address, size, address, ZERO, shape, strides)


def _alloc(op: Op) -> Views:
    """A tile program's buffer, which has no address yet."""
    return _allocate(op, ZERO, *map(uniform, op.results[0].sizes))


def _reinterpret(op: Op, source: Views, offset: Array, *numbers: Array) -> Views:
    rank = len(numbers) // 2
    return source._replace(offset=offset, shape=numbers[:rank], strides=numbers[rank:])


def _subview(op: Op, source: Views, *numbers: Array) -> Views:
    rank = len(numbers) // 3
    if rank != len(source.shape):
        raise Undecidable("a subview has another rank than its source")
    kept = [axis for axis in range(rank) if axis not in op.attributes.get("dropped", ())]
    shape = tuple(numbers[rank + axis] for axis in kept)
    strides = tuple(source.strides[axis] * numbers[2 * rank + axis] for axis in kept)
    return source.moved(numbers[:rank])._replace(shape=shape, strides=strides)


def _byte_view(op: Op, source: Views, shift: Array, *sizes: Array) -> Views:
    base = source.address(op.operands[0].dtype.bits) + shift
    return source._replace(base=base, offset=ZERO, shape=sizes, strides=row_major(sizes))


def _collapse(op: Op, source: Views) -> Views:
    shape, strides = [], []
    for group in op.attributes["groups"]:
        count, stride = ONE, source.strides[group[-1]]
        for axis in group:
            count = count * source.shape[axis]
            stride = selected(source.shape[axis] != 1, source.strides[axis], stride)
        shape.append(count)
        strides.append(stride)
    return source._replace(shape=tuple(shape), strides=tuple(strides))


def _expand(op: Op, source: Views, *sizes: Array) -> Views:
    strides = [ONE] * len(sizes)
    for stride, group in zip(source.strides, op.attributes["groups"]):
        for axis in reversed(group):
            strides[axis] = stride
            stride = stride * sizes[axis]
    return source._replace(shape=sizes, strides=tuple(strides))


def _permute(op: Op, source: Views) -> Views:
    order = op.attributes["permutation"]
    shape, strides = (tuple(numbers[axis] for axis in order) for numbers in (source.shape, source.strides))
    return source._replace(shape=shape, strides=strides)


def _of_axis(numbers: Sequence[Array], axis: Array) -> Array | None:
    return numbers[axis[0]] if axis.size == 1 and 0 <= axis[0] < len(numbers) else None


VIEW_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "allocate": _allocate,
    "alloc": _alloc,
    "reinterpret": _reinterpret,
    "subview": _subview,
    "byte_view": _byte_view,
    "collapse": _collapse,
    "expand": _expand,
    "permute": _permute,
    "retype": lambda op, source: source,
    "advance": lambda op, source, offset: source._replace(offset=source.offset + offset),
    "dim": lambda op, source, axis: _of_axis(source.shape, axis),
    "stride": lambda op, source, axis: _of_axis(source.strides, axis),
    "offset": lambda op, source: source.offset,
}
"""Each takes the op, then its operands with integers as int64."""

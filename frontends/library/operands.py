"""Tensors as kernels see them, and the rearranging of axes that keeps their loops few and their rows long."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from tiletick.frontends.library.tensor import Shape, Tensor
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import row_major


class Operand(NamedTuple):
    pointer: Tensor | None
    """Only its address and type count. Without one, each element's value is its offset."""
    shape: Shape
    strides: Shape
    lookup: "Operand | None" = None
    """Numbers, below `entries`, that move the address on by `pitch` elements each."""
    pitch: int = 0
    entries: int = 0
    turned: bool = False
    """It is moved with its last two axes swapped, and transposed on chip."""

    @property
    def width(self) -> int:
        """Bytes in an element."""
        return self.pointer.element.bits // 8 if self.pointer else 4

    def all_strides(self) -> Iterator[Shape]:
        yield self.strides
        if self.lookup:
            yield self.lookup.strides

    def relaid(self, shape: Sequence[int], change: Callable[[Shape], Sequence[int]]) -> "Operand":
        """`change` turns the old strides into the new."""
        lookup = self.lookup and self.lookup.relaid(shape, change)
        return self._replace(shape=tuple(shape), strides=tuple(change(self.strides)), lookup=lookup)

    def picked(self, axes: Sequence[int]) -> "Operand":
        return self.relaid([self.shape[axis] for axis in axes], lambda strides: [strides[axis] for axis in axes])


def operand(x: Tensor | Operand) -> Operand:
    if isinstance(x, Operand):
        return x
    x.element  # noqa: B018  (refuses what is not plain)
    return Operand(x, x.shape, x.strides)


def ramp(shape: Shape, strides: Shape | None = None) -> Operand:
    return Operand(None, shape, row_major(shape) if strides is None else strides)


def spread(shape: Shape, given: Sequence[Tensor | Operand | None], *, shared: bool = False) -> list[Operand | None]:
    """Gives all operands one shape, with strides of 0 where they broadcast.

    An axis that an operand only divides is split. The operand repeats along it or, if `shared`, each of its entries
    serves a run of neighbours.
    """
    operands = [_ranked(operand(x), len(shape)) if x else None for x in given]
    sizes: list[Shape] = []
    for axis, size in enumerate(shape):
        own = {each.shape[axis] for x in operands if x for each in (x, x.lookup) if each}
        steps = sorted({1, size, *own})
        if 0 in own or steps[-1] != size or any(larger % smaller for smaller, larger in pairwise(steps)):
            shapes = " and ".join(str(list(x.shape)) for x in given if x)
            raise InputError(f"the shapes {shapes} do not broadcast to {list(shape)}")
        parts = tuple(larger // smaller for smaller, larger in pairwise(steps)) or (1,)
        sizes.append(parts if shared else parts[::-1])

    def split(x: Operand) -> Operand:
        strides: list[int] = []
        for parts, size, stride in zip(sizes, x.shape, x.strides):
            inner = row_major(parts)
            if shared:
                strides += [stride * (each * size // prod(parts)) for each in inner]
            else:
                strides += [stride * each if each < size else 0 for each in inner]
        whole = tuple(part for parts in sizes for part in parts)
        strides = [stride if part > 1 else 0 for stride, part in zip(strides, whole)]
        return x._replace(shape=whole, strides=tuple(strides), lookup=x.lookup and split(x.lookup))

    return [split(x) if x else None for x in operands]


def _ranked(x: Operand, rank: int) -> Operand:
    more = rank - len(x.shape)
    if prod(x.shape[: max(-more, 0)]) != 1:
        raise InputError(f"an operand of {list(x.shape)} has more axes than the result")
    shape, strides = ((1,) * more + x.shape)[-rank:], ((0,) * more + x.strides)[-rank:]
    return x._replace(shape=shape, strides=strides, lookup=x.lookup and _ranked(x.lookup, rank))


def merged(operands: Sequence[Operand | None], keep: int = 0) -> list[Operand | None]:
    """Drops axes of 1, and joins neighbours that all operands step through evenly. The last `keep` axes stay."""
    present = [x for x in operands if x]
    shape, strides = present[0].shape, [each for x in present for each in x.all_strides()]
    free = len(shape) - keep
    sizes: dict[int, int] = {}
    for axis in (axis for axis in range(free) if shape[axis] > 1):
        outer = max(sizes, default=None)
        if outer is not None and all(each[outer] == each[axis] * shape[axis] for each in strides):
            sizes[axis] = sizes.pop(outer) * shape[axis]
        else:
            sizes[axis] = shape[axis]
    sizes |= {axis: shape[axis] for axis in range(free, len(shape))}
    sizes = sizes or {0: 1}
    return [x and x.relaid([*sizes.values()], lambda old: [old[axis] for axis in sizes]) for x in operands]

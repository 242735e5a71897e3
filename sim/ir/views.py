"""Ops that make one view from another. They touch no memory.

    allocate(address, *sizes)                    on chip; with the attribute `strided`, strides follow the sizes
    reinterpret(source, offset, *sizes, *strides)
    subview(source, *offsets, *sizes, *steps)    the attribute `dropped` lists the unit axes that the result lacks
    byte_view(source, shift, *sizes)             row-major, in the result's element type, `shift` bytes on
    collapse(source), expand(source, *sizes)     the attribute `groups` lists the axes that belong together
    permute(source)                              by the attribute `permutation`
    retype(source)                               the same elements, read as another type of the same width
    dim(source, axis), stride(source, axis), offset(source), pointer(source)

The result's type gives the element type and the space, and its name is the allocation's.
"""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from operator import mul
from typing import Any

from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL, Allocation, Layout, View, layout
from tiletick.sim.ir.program import Op

Function = Callable[..., Any]

_new = tuple.__new__  # half the time of a named tuple's own constructor

POINTER_SHIFT = 40
"""A pointer to global memory holds its buffer's number, from 1, above this bit."""


def _allocate(op: Op) -> Function:
    result = op.results[0]
    space = result.space or GLOBAL
    rank = (len(op.operands) - 1) // (2 if op.attributes.get("strided") else 1)
    allocations: dict[tuple[int, int], Allocation] = {}

    @lru_cache(maxsize=4096)
    def allocate(address: int, *numbers: int) -> View:
        form = layout(result.dtype, numbers[:rank], numbers[rank:] or None)
        size = (form.high * result.dtype.bits + 7) // 8
        fresh = Allocation(result.name, space, space, address, size, op.site)
        return View(allocations.setdefault((address, size), fresh), address, 0, form)

    return allocate


def _reinterpret(op: Op) -> Function:
    dtype, rank = op.results[0].dtype, (len(op.operands) - 2) // 2
    shaped = lru_cache(maxsize=1024)(lambda *numbers: layout(dtype, numbers[:rank], numbers[rank:]))
    return lambda source, offset, *numbers: _new(View, (source.allocation, source.base, offset, shaped(*numbers)))


def _subview(op: Op) -> Function:
    rank = (len(op.operands) - 1) // 3
    kept = [axis for axis in range(rank) if axis not in op.attributes.get("dropped", ())]

    @lru_cache(maxsize=1024)
    def sliced(form: Layout, numbers: tuple[int, ...]) -> Layout:
        if len(form.shape) != rank:
            raise InputError(f"a subview of {rank} axes is taken from {form.text}")
        shape = tuple(numbers[axis] for axis in kept)
        return layout(form.dtype, shape, tuple(form.strides[axis] * numbers[rank + axis] for axis in kept))

    def subview(source: View, *numbers: int) -> View:
        offset = source.offset + sum(map(mul, source.layout.strides, numbers))
        return _new(View, (source.allocation, source.base, offset, sliced(source.layout, numbers[rank:])))

    return subview


def _byte_view(op: Op) -> Function:
    dtype = op.results[0].dtype
    return lambda source, shift, *sizes: View(source.allocation, source.address + shift, 0, layout(dtype, sizes))


def _reshaping(change: Callable[..., Layout]) -> Function:
    cached = lru_cache(maxsize=1024)(change)
    return lambda source, *sizes: _new(View, (*source[:3], cached(source.layout, *sizes)))


def _collapse(op: Op) -> Function:
    groups = op.attributes["groups"]

    def collapsed(form: Layout) -> Layout:
        shape = tuple(prod(form.shape[axis] for axis in group) for group in groups)
        inner = [next((axis for axis in reversed(group) if form.shape[axis] != 1), group[-1]) for group in groups]
        return layout(form.dtype, shape, tuple(form.strides[axis] for axis in inner))

    return _reshaping(collapsed)


def _expand(op: Op) -> Function:
    def expanded(form: Layout, *sizes: int) -> Layout:
        strides = [1] * len(sizes)
        for stride, group in zip(form.strides, op.attributes["groups"]):
            for axis in reversed(group):
                strides[axis] = stride
                stride *= sizes[axis]
        return layout(form.dtype, sizes, tuple(strides))

    return _reshaping(expanded)


def _permute(op: Op) -> Function:
    order = op.attributes["permutation"]
    return _reshaping(
        lambda form: layout(form.dtype, tuple(form.shape[i] for i in order), tuple(form.strides[i] for i in order))
    )


def _retype(op: Op) -> Function:
    dtype = op.results[0].dtype
    return _reshaping(lambda form: layout(dtype, form.shape, form.strides))


def _pointer(source: View) -> int:
    number = int(source.allocation.memory.rpartition(":")[2]) + 1 if source.space == GLOBAL else 0
    return (number << POINTER_SHIFT) + source.base


VIEW_OPS: dict[str, Callable[[Op], Function]] = {
    "allocate": _allocate,
    "reinterpret": _reinterpret,
    "subview": _subview,
    "byte_view": _byte_view,
    "collapse": _collapse,
    "expand": _expand,
    "permute": _permute,
    "retype": _retype,
    "dim": lambda op: lambda source, axis: source.shape[axis],
    "stride": lambda op: lambda source, axis: source.strides[axis],
    "offset": lambda op: lambda source: source.offset,
    "pointer": lambda op: _pointer,
}

"""Ops that make one view from another, or ask about one. They touch no memory.

The result's type gives the element type and the space.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from tiletick.sim.io.source import InputError
from tiletick.sim.ir.expressions import Expression, placeholders
from tiletick.sim.ir.fields import Attribute, Operand, VariadicOperand
from tiletick.sim.ir.layout import GLOBAL, Allocation, Layout, View, layout, number_of
from tiletick.sim.ir.program import StandardOp
from tiletick.sim.ir.values import Value

Function = Callable[..., Any]

_new = tuple.__new__  # half the time of a named tuple's own constructor

POINTER_SHIFT = 40
"""A pointer to global memory holds its buffer's number, from 1, above this bit."""


class ViewOp(StandardOp):
    pure = True

    @property
    def result(self) -> Value:
        return self.results[0]

    def scalar_function(self) -> Function:
        """From the operands, as views and Python numbers, to the result."""
        raise NotImplementedError

    def scalar_expression(self) -> Expression:
        return Expression.calling(self.scalar_function(), len(self.operands))


class AddressOp(ViewOp):
    """One that loops run on global memory at every step, and that is therefore written out as an expression."""

    def written_out(self) -> Expression:
        """In it, `{0}[2]` is the source's offset and `{0}[3]` its layout."""
        raise NotImplementedError

    def scalar_function(self) -> Function:
        return self.written_out().function(len(self.operands))

    def scalar_expression(self) -> Expression:
        if self.result.space in (GLOBAL, None):
            return self.written_out()
        # On chip, the same few views come round again and again.
        return Expression.calling(lru_cache(maxsize=256)(self.scalar_function()), len(self.operands))


class Allocate(ViewOp, name="allocate"):
    """An on-chip buffer at a known address. It takes the name of the result."""

    pure = False  # two at one address are still two buffers
    address = Operand()
    extents = VariadicOperand()
    strided = Attribute(False)
    """The extents are the sizes and then the strides. If not, they are the sizes of a row-major buffer."""

    @property
    def rank(self) -> int:
        return len(self.extents) // 2 if self.strided else len(self.extents)

    def scalar_function(self) -> Function:
        result, rank, site = self.result, self.rank, self.site
        space = result.space or GLOBAL
        allocations: dict[tuple[int, int], Allocation] = {}

        @lru_cache(maxsize=4096)
        def allocate(address: int, *extents: int) -> View:
            form = layout(result.dtype, extents[:rank], extents[rank:] or None)
            size = (form.high * result.dtype.bits + 7) // 8
            fresh = Allocation(result.name, space, space, address, size, site)
            return View(allocations.setdefault((address, size), fresh), address, 0, form)

        return allocate


class Resolve(StandardOp, name="resolve"):
    """A row-major view at a pointer. It finds the launch's global buffer that the pointer is in."""

    pure = True
    pointer = Operand()
    sizes = VariadicOperand()


class Reinterpret(AddressOp, name="reinterpret"):
    source = Operand()
    offset = Operand()
    sizes = VariadicOperand()
    strides = VariadicOperand()

    def written_out(self) -> Expression:
        dtype, rank = self.result.dtype, len(self.sizes)
        shaped = lru_cache(maxsize=1024)(lambda *numbers: layout(dtype, numbers[:rank], numbers[rank:]))
        form = f"{{shaped}}({placeholders(2, len(self.operands))})"
        text = f"{{new}}({{View}}, ({{0}}[0], {{0}}[1], {{1}}, {form}))"
        return Expression(text, {"new": _new, "View": View, "shaped": shaped})


class Subview(AddressOp, name="subview"):
    source = Operand()
    offsets = VariadicOperand()
    sizes = VariadicOperand()
    steps = VariadicOperand()
    dropped = Attribute[Sequence[int]](())
    """The unit axes that the result lacks."""

    @property
    def kept(self) -> list[int]:
        """The source's axes that the result has."""
        return [axis for axis in range(len(self.sizes)) if axis not in self.dropped]

    def written_out(self) -> Expression:
        rank, kept = len(self.sizes), self.kept

        @lru_cache(maxsize=1024)
        def sliced(form: Layout, *numbers: int) -> tuple[Any, ...]:
            """The result's layout, and then the source's strides."""
            if len(form.shape) != rank:
                raise InputError(f"a subview of {rank} axes is taken from {form.text}")
            shape = tuple(numbers[axis] for axis in kept)
            strides = tuple(form.strides[axis] * numbers[rank + axis] for axis in kept)
            return layout(form.dtype, shape, strides), *form.strides

        form = f"(t := {{sliced}}({{0}}[3], {placeholders(1 + rank, len(self.operands))}))"
        offset = "{0}[2]" + "".join(f" + t[{axis}] * {{{axis}}}" for axis in range(1, 1 + rank))
        text = f"{form} and {{new}}({{View}}, ({{0}}[0], {{0}}[1], {offset}, t[0]))"
        return Expression(text, {"new": _new, "View": View, "sliced": sliced})


class ByteView(ViewOp, name="byte_view"):
    """Row-major, in the result's element type, `shift` bytes on."""

    source = Operand()
    shift = Operand()
    sizes = VariadicOperand()

    def scalar_function(self) -> Function:
        dtype = self.result.dtype
        return lambda source, shift, *sizes: View(source.allocation, source.address + shift, 0, layout(dtype, sizes))


class Relayout(ViewOp):
    """Gives the same bytes another layout."""

    source = Operand()

    def changed(self, form: Layout, *sizes: int) -> Layout:
        raise NotImplementedError

    def scalar_function(self) -> Function:
        changed = lru_cache(maxsize=1024)(self.changed)
        return lambda source, *sizes: _new(View, (*source[:3], changed(source.layout, *sizes)))


class Collapse(Relayout, name="collapse"):
    axis_groups = Attribute[Sequence[Sequence[int]]](key="groups")
    """The source's axes that make up each of the result's."""

    def changed(self, form: Layout, *sizes: int) -> Layout:
        groups = self.axis_groups
        shape = tuple(prod(form.shape[axis] for axis in group) for group in groups)
        inner = [next((axis for axis in reversed(group) if form.shape[axis] != 1), group[-1]) for group in groups]
        return layout(form.dtype, shape, tuple(form.strides[axis] for axis in inner))


class Expand(Relayout, name="expand"):
    sizes = VariadicOperand()
    axis_groups = Attribute[Sequence[Sequence[int]]](key="groups")
    """The result's axes that each of the source's becomes."""

    def changed(self, form: Layout, *sizes: int) -> Layout:
        strides = [1] * len(sizes)
        for stride, group in zip(form.strides, self.axis_groups):
            for axis in reversed(group):
                strides[axis] = stride
                stride *= sizes[axis]
        return layout(form.dtype, sizes, tuple(strides))


class Permute(Relayout, name="permute"):
    permutation = Attribute[Sequence[int]]()

    def changed(self, form: Layout, *sizes: int) -> Layout:
        order = self.permutation
        return layout(form.dtype, tuple(form.shape[i] for i in order), tuple(form.strides[i] for i in order))


class Retype(Relayout, name="retype"):
    """The same elements, read as another type of the same width."""

    def changed(self, form: Layout, *sizes: int) -> Layout:
        return layout(self.result.dtype, form.shape, form.strides)


class Dim(ViewOp, name="dim"):
    source = Operand()
    axis = Operand()

    def scalar_function(self) -> Function:
        return lambda source, axis: source.shape[axis]


class Stride(ViewOp, name="stride"):
    source = Operand()
    axis = Operand()

    def scalar_function(self) -> Function:
        return lambda source, axis: source.strides[axis]


class Offset(AddressOp, name="offset"):
    """In elements, from the view's `pointer`."""

    source = Operand()

    def written_out(self) -> Expression:
        return Expression("{0}[2]")


class Pointer(ViewOp, name="pointer"):
    """The address that the view's offset counts from, as an integer."""

    source = Operand()

    def scalar_function(self) -> Function:
        def pointer(source: View) -> int:
            number = number_of(source.allocation.memory) + 1 if source.space == GLOBAL else 0
            return (number << POINTER_SHIFT) + source.base

        return pointer

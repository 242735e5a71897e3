"""The values of a stream as terms, and its views as terms for their addresses, sizes and strides.

Only the *leaves* are stored along a path: arguments, iteration numbers, and what loops, branches and instructions give.
Any other value is worked out from them when it is asked for. Integers of 32 bits or more are taken not to overflow.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple, TypeAlias

from tiletick.sim.dtypes import DType
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith, views
from tiletick.sim.ir.arithmetic import ArithOp, Binary, Bitcast, Cast, CmpI, Constant, Reading, Select, converter
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.layout import GLOBAL, Allocation, View, layout
from tiletick.sim.ir.positions import BlockCount, BlockIndex, PositionOp, SubIndex
from tiletick.sim.ir.program import Op, StandardOp
from tiletick.sim.ir.values import BufferType, Value
from tiletick.tools.prove.terms import ONE, ZERO, Algebra, Term

BLOCK, BLOCKS = "the block's index", "the number of blocks"
"""The labels of those two variables."""


class Argument(NamedTuple):
    """The label of a scalar argument's variable."""

    position: int


def is_fixed(label: object) -> bool:
    """Whether the variable with this label has one value throughout a block."""
    return label in (BLOCK, BLOCKS) or isinstance(label, Argument)


class Loaded(NamedTuple):
    """The label of the contents of a buffer that nothing writes. It is a function of the address."""

    memory: object
    dtype: DType


@dataclass(frozen=True)
class Buffer:
    """A view."""

    allocation: Allocation
    """For its name, memory and site."""
    start: Term
    extent: Term
    """The first byte of its allocation, and how many that has."""
    base: Term
    offset: Term
    sizes: tuple[Term, ...]
    strides: tuple[Term, ...]
    dtype: DType
    is_lost: bool = False
    """Its address and its shape are not followed."""
    within: "Buffer | None" = None
    """For one that is lost: a view that has all its bytes, if one is known."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.allocation, self.base, self.offset, self.sizes))

    def lost(self, within: "Buffer | None" = None) -> "Buffer":
        return Buffer(self.allocation, self.start, self.extent, self.start, ZERO, (), (), self.dtype, True, within)

    def address(self, algebra: Algebra) -> Term:
        """Of the byte in which its first element begins."""
        return self.base + algebra.floor(self.offset.times(self.dtype.bits), Term(8))

    @cached_property
    def terms(self) -> list[Term]:
        """Those that have unknowns."""
        own = [self.start, self.extent, self.base, self.offset, *self.sizes, *self.strides]
        return [term for term in own if term.parts] + (self.within.terms if self.within else [])

    def mapped(self, change: Callable[[Term], Term]) -> "Buffer":
        if not self.terms:
            return self
        start, extent, base, offset = map(change, (self.start, self.extent, self.base, self.offset))
        sizes, strides = tuple(map(change, self.sizes)), tuple(map(change, self.strides))
        within = self.within and self.within.mapped(change)
        return Buffer(self.allocation, start, extent, base, offset, sizes, strides, self.dtype, self.is_lost, within)


@dataclass(frozen=True)
class Choice:
    """One of two views."""

    condition: Term
    if_true: "Buffer | Choice"
    if_false: "Buffer | Choice"


Symbolic: TypeAlias = Term | Buffer | Choice
Leaves: TypeAlias = Mapping[Value, Symbolic]
_Axis: TypeAlias = tuple[Term, Term]
"""Its size and its stride."""


class Induction(NamedTuple):
    """A value that is `initial + iterations * step`."""

    initial: Value
    iterations: Value
    step: Value


def bounds_of(dtype: DType) -> tuple[float, float]:
    """Those of a wide signed type would only hide that a term is not bounded."""
    if dtype.kind == "uint":
        return 0, (1 << dtype.bits) - 1 if dtype.bits < 32 else inf
    return (
        (-(1 << dtype.bits - 1), (1 << dtype.bits - 1) - 1) if dtype.kind == "int" and dtype.bits < 32 else (-inf, inf)
    )


class Evaluator:
    """For one thread."""

    def __init__(
        self, algebra: Algebra, def_use: DefUse, inductions: Mapping[Value, Induction], copy: int, copies: int
    ) -> None:
        self._algebra, self._makers, self._inductions = algebra, def_use.makers, inductions
        self._copy, self._copies = copy, copies
        self._leaves: dict[Value, tuple[Value, ...]] = {}
        self._known: dict[tuple[Value | Symbolic, ...], Symbolic] = {}

    def _operands(self, value: Value) -> Sequence[Value] | None:
        """None for a leaf."""
        if value in self._inductions:
            return self._inductions[value]
        op = self._makers.get(value)
        return op.operands if isinstance(op, StandardOp) and not op.regions else None

    def leaves(self, value: Value) -> tuple[Value, ...]:
        """Those that it depends on. An unrolled kernel has long chains, so this and `of` keep a stack of their own."""
        stack = [value]
        while stack:
            top = stack[-1]
            if top in self._leaves:
                stack.pop()
            elif (operands := self._operands(top)) is None:
                self._leaves[top] = (top,)
            elif missing := [operand for operand in operands if operand not in self._leaves]:
                stack += missing
            else:
                self._leaves[top] = tuple(dict.fromkeys(leaf for operand in operands for leaf in self._leaves[operand]))
        return self._leaves[value]

    def of(self, value: Value, leaves: Leaves) -> Symbolic:
        def key(value: Value) -> tuple[Value | Symbolic, ...]:
            return value, *[leaves[leaf] for leaf in self._leaves.get(value) or self.leaves(value)]

        if (found := self._known.get(wanted := key(value))) is not None:
            return found
        stack = [(value, wanted)]
        while stack:
            top, own = stack[-1]
            if own in self._known:
                stack.pop()
            elif (operands := self._operands(top)) is None:
                self._known[own] = leaves[top]
            else:
                keys = list(map(key, operands))
                if missing := [pair for pair in zip(operands, keys) if pair[1] not in self._known]:
                    stack += missing
                else:
                    self._known[own] = self._evaluate(top, [self._known[each] for each in keys])
        return self._known[wanted]

    def term(self, value: Value, leaves: Leaves) -> Term:
        term = self.of(value, leaves)
        assert isinstance(term, Term)
        return term

    def _evaluate(self, value: Value, operands: Sequence[Symbolic]) -> Symbolic:
        terms = [operand for operand in operands if isinstance(operand, Term)]
        if value in self._inductions:
            initial, iterations, step = terms
            return initial + self._algebra.product(iterations, step)
        op = self._makers[value]
        if isinstance(op, Constant):
            is_float = value.dtype.kind == "float"
            return self._opaque(op, ()) if is_float else Term(converter(value.dtype)(op.value))
        if isinstance(op, PositionOp):
            return self._position(op)
        if isinstance(op, Select) and value.space:
            condition, if_true, if_false = operands
            assert isinstance(condition, Term)
            return _choice(condition, if_true, if_false)
        if isinstance(op, ArithOp):
            return self._arithmetic(op, terms)
        sources = [operand for operand in operands if not isinstance(operand, Term)]
        return self._on_each(op, sources[0], terms) if sources else self._new_buffer(op, terms)

    def _position(self, op: PositionOp) -> Term:
        if isinstance(op, BlockIndex):
            return self._algebra.variable(BLOCK, 0)
        if isinstance(op, BlockCount):
            return self._algebra.variable(BLOCKS, 1)
        return Term(self._copy if isinstance(op, SubIndex) else self._copies)

    def _opaque(self, op: Op, operands: Sequence[Term]) -> Term:
        """Equal ops on equal operands still give equal terms, in every thread."""
        types = tuple(value.dtype for value in (*op.operands, *op.results))
        return self._algebra.opaque((op.name, repr(op.attributes), types), operands, *bounds_of(types[-1]))

    # Integers

    def _arithmetic(self, op: ArithOp, operands: Sequence[Term]) -> Term:
        if any(value.dtype.kind == "float" for value in (*op.operands, op.result)):
            return self._opaque(op, operands)
        if not any(operand.parts for operand in operands):
            return Term(int(op.fold([operand.constant for operand in operands]) or 0))
        if isinstance(op, Select):
            return self._algebra.select(*operands)
        reading = op.reading_of_predicate if isinstance(op, CmpI) else op.reading
        read = [self._read(operand, reading, op.source_dtype) for operand in operands]
        result = op.result.dtype
        term = None
        if isinstance(op, CmpI):
            term = self._comparison(op.ordering, *read)
        elif isinstance(op, Cast) and not isinstance(op, Bitcast):
            term = self._cast(read[0], op.source_dtype, result, reading)
        elif isinstance(op, Binary) and result.bits == 1:
            term = self._logic(op, *operands)
        elif isinstance(op, Binary) and result.bits >= 32 and result.kind == "int":
            term = self._binary(op, operands, read)
        return self._opaque(op, operands) if term is None else term

    def _read(self, x: Term, reading: Reading, dtype: DType) -> Term:
        """The number that the op takes these bits for."""
        if reading is Reading.UNSIGNED and dtype.kind == "int":
            return x + self._algebra.not_negative(-x - 1).times(1 << dtype.bits)
        if reading is Reading.SIGNED and dtype.kind == "uint":
            return (
                -x
                if dtype.bits == 1
                else x - self._algebra.not_negative(x - (1 << dtype.bits - 1)).times(1 << dtype.bits)
            )
        return x

    def _comparison(self, ordering: str, x: Term, y: Term) -> Term:
        if ordering in ("eq", "ne"):
            equal = self._algebra.is_zero(x - y)
            return equal if ordering == "eq" else ONE - equal
        return self._algebra.not_negative({"ge": x - y, "gt": x - y - 1, "le": y - x, "lt": y - x - 1}[ordering])

    def _cast(self, x: Term, source: DType, result: DType, reading: Reading) -> Term | None:
        if result.kind == "uint":
            return self._algebra.mod(x, Term(1 << result.bits))
        keeps_value = result.bits > source.bits or (result.bits >= 32 and reading is Reading.SIGNED)
        return x if keeps_value else None

    def _logic(self, op: Binary, x: Term, y: Term) -> Term | None:
        both = self._algebra.product(x, y)
        either_alone = x + y - both.times(2)
        table = {arith.AndI: both, arith.MulI: both, arith.OrI: x + y - both, arith.XOrI: either_alone}
        return table.get(type(op))

    def _binary(self, op: Binary, operands: Sequence[Term], read: Sequence[Term]) -> Term | None:
        algebra, kind, (x, y) = self._algebra, type(op), read
        if op.commutative and not x.parts:
            x, y = y, x
        power = y.constant if not y.parts and 0 <= y.constant < op.result.dtype.bits - 1 else None
        if kind is arith.RemUI and y.number and y.constant.bit_count() == 1:
            return algebra.mod(operands[0], y)  # the low bits are the same however the sign is read
        if op.reading is Reading.UNSIGNED and not (y.constant > (kind is not arith.ShRUI) and not y.parts):
            # The result may need its top bit, and then counts as negative. It does not if `x` is not negative.
            exact = _BINARY[kind](algebra, operands[0], y) if kind in _BINARY else None
            return exact and algebra.select(algebra.not_negative(operands[0]), exact, self._opaque(op, operands))
        if kind in _BINARY:
            return _BINARY[kind](algebra, x, y)
        if kind is arith.ShLI and power is not None:
            return x.times(1 << power)
        if kind in (arith.ShRSI, arith.ShRUI) and power is not None:
            return algebra.floor(x, Term(1 << power))
        if kind is arith.AndI and not y.parts and y.constant >= 0 and (y.constant + 1).bit_count() == 1:
            return algebra.mod(x, y + 1)
        if kind is arith.XOrI and y == ONE:
            return x + 1 - algebra.mod(x, Term(2)).times(2)
        return None

    # Views

    def _new_buffer(self, op: Op, numbers: Sequence[Term]) -> Buffer:
        (result,), (address, *extents) = op.results, numbers
        space = result.space or GLOBAL
        if not isinstance(op, views.Allocate):
            return Buffer(ANY_GLOBAL, ZERO, ZERO, ZERO, ZERO, (), (), result.dtype, True)
        sizes = tuple(extents[: op.rank])
        strides = tuple(extents[op.rank :]) or self._row_major(sizes)
        elements = self._weighted([size - 1 for size in sizes], strides) + 1
        extent = self._algebra.floor(elements.times(result.dtype.bits) + 7, Term(8))
        allocation = Allocation(result.name, space, space, 0, None, op.site)
        return Buffer(allocation, address, extent, address, ZERO, sizes, strides, result.dtype)

    def _row_major(self, sizes: Sequence[Term]) -> tuple[Term, ...]:
        strides = [ONE] * len(sizes)
        for axis in reversed(range(len(sizes) - 1)):
            strides[axis] = self._algebra.product(strides[axis + 1], sizes[axis + 1])
        return tuple(strides)

    def _weighted(self, indices: Sequence[Term], strides: Sequence[Term]) -> Term:
        return sum(map(self._algebra.product, indices, strides), ZERO)

    def element(self, buffer: Buffer, indices: Sequence[Term]) -> Buffer:
        return replace(buffer, offset=buffer.offset + self._weighted(indices, buffer.strides), sizes=(), strides=())

    def _on_each(self, op: Op, source: Buffer | Choice, numbers: Sequence[Term]) -> Symbolic:
        if isinstance(source, Buffer):
            return self._view(op, source, numbers) if op.results[0].space else self._question(op, source, numbers)
        if_true, if_false = (self._on_each(op, side, numbers) for side in (source.if_true, source.if_false))
        if isinstance(if_true, Term) and isinstance(if_false, Term):
            return self._algebra.select(source.condition, if_true, if_false)
        return _choice(source.condition, if_true, if_false)

    def _question(self, op: Op, source: Buffer, numbers: Sequence[Term]) -> Term:
        if source.is_lost:
            raise LostView
        axis = numbers[0].number if numbers else None
        if isinstance(op, views.Dim | views.Stride) and axis is not None and 0 <= axis < len(source.sizes):
            return (source.sizes if isinstance(op, views.Dim) else source.strides)[axis]
        if isinstance(op, views.Offset):
            return source.offset
        if isinstance(op, views.Pointer) and source.allocation.space != GLOBAL:
            return source.base
        if isinstance(op, views.Pointer):
            return source.base + self._algebra.opaque((views.Pointer, source.allocation.memory), ())
        raise LostView

    def _view(self, op: Op, source: Buffer, numbers: Sequence[Term]) -> Buffer:
        dtype = op.results[0].dtype
        if source.is_lost:
            return replace(source, dtype=dtype, within=source.within if isinstance(op, views.Relayout) else None)
        operands = [ZERO, *numbers]
        if isinstance(op, views.Subview):
            offsets, sizes, steps = (group.among(op, operands) for group in _SUBVIEW)
            offset = source.offset + self._weighted(offsets, source.strides)
            strides = tuple(self._algebra.product(source.strides[axis], steps[axis]) for axis in op.kept)
            kept = tuple(sizes[axis] for axis in op.kept)
            return replace(source, offset=offset, sizes=kept, strides=strides)
        if isinstance(op, views.Reinterpret):
            offset = views.Reinterpret.offset.among(op, operands)
            shape, strides = (tuple(group.among(op, operands)) for group in _REINTERPRET)
            return replace(source, offset=offset, sizes=shape, strides=strides, dtype=dtype)
        if isinstance(op, views.ByteView):
            base = source.address(self._algebra) + views.ByteView.shift.among(op, operands)
            shape = tuple(views.ByteView.sizes.among(op, operands))
            return Buffer(
                *(source.allocation, source.start, source.extent), base, ZERO, shape, self._row_major(shape), dtype
            )
        assert isinstance(op, views.Relayout)
        return self._relaid(op, source, numbers)

    def _relaid(self, op: views.Relayout, source: Buffer, numbers: Sequence[Term]) -> Buffer:
        if isinstance(op, views.Retype):
            return replace(source, dtype=op.result.dtype)
        if not any(term.parts for term in (*source.sizes, *source.strides, *numbers)):
            shape, strides = (tuple(term.constant for term in terms) for terms in (source.sizes, source.strides))
            form = op.changed(layout(source.dtype, shape, strides), *(number.constant for number in numbers))
            return replace(source, sizes=tuple(map(Term, form.shape)), strides=tuple(map(Term, form.strides)))
        axes = self._relaid_axes(op, list(zip(source.sizes, source.strides)), numbers)
        if axes is None:
            return source.lost(within=source)
        return replace(source, sizes=tuple(size for size, _ in axes), strides=tuple(stride for _, stride in axes))

    def _relaid_axes(self, op: views.Relayout, axes: list[_Axis], sizes: Sequence[Term]) -> list[_Axis] | None:
        """None if it merges axes that are not plainly contiguous."""
        if isinstance(op, views.Permute):
            return [axes[axis] for axis in op.permutation]
        relaid: list[_Axis] = []
        if isinstance(op, views.Expand):
            for (_, stride), group in zip(axes, op.axis_groups):
                own = [sizes[axis] for axis in group]
                relaid += zip(own, (self._algebra.product(stride, each) for each in self._row_major(own)))
            return relaid
        assert isinstance(op, views.Collapse)
        for group in op.axis_groups:
            *outer, (size, stride) = [axes[axis] for axis in group if axes[axis][0] != ONE] or [axes[group[-1]]]
            for outer_size, outer_stride in reversed(outer):
                if outer_stride != self._algebra.product(size, stride):
                    return None
                size = self._algebra.product(size, outer_size)
            relaid.append((size, stride))
        return relaid


class LostView(Exception):
    """A number is asked of a view that the proof has not followed."""


def argument(algebra: Algebra, position: int, value: Value, given: View | int | float) -> Symbolic:
    """A scalar may be anything. A buffer has the launch's place, and any sizes that its type allows."""
    if not isinstance(given, View):
        return algebra.variable(Argument(position), *bounds_of(value.dtype))
    assert isinstance(value.type, BufferType)
    allocation = given.allocation
    static = value.type.shape if allocation.space == GLOBAL else given.shape
    sizes = tuple(
        algebra.variable((Argument(position), axis), 0) if n is None else Term(n) for axis, n in enumerate(static)
    )
    strides = tuple(
        algebra.variable((Argument(position), axis, "stride"), 0) if None in static[axis + 1 :] else Term(stride)
        for axis, stride in enumerate(given.strides)
    )
    start, extent, base, offset = map(Term, (allocation.address, allocation.size or 0, given.base, given.offset))
    return Buffer(allocation, start, extent, base, offset, sizes, strides, given.dtype)


def _choice(condition: Term, if_true: Symbolic, if_false: Symbolic) -> Symbolic:
    assert not isinstance(if_true, Term)
    assert not isinstance(if_false, Term)
    if not condition.parts:
        return if_true if condition.constant else if_false
    return Choice(condition, if_true, if_false)


_BINARY: dict[type[Op], Callable[[Algebra, Term, Term], Term]] = {
    arith.AddI: lambda algebra, x, y: algebra.shortened(x + y),
    arith.SubI: lambda algebra, x, y: algebra.shortened(x - y),
    arith.MulI: Algebra.product,
    arith.DivSI: Algebra.quotient,
    arith.RemSI: Algebra.remainder,
    **dict.fromkeys((arith.FloorDivSI, arith.DivUI), Algebra.floor),
    **dict.fromkeys((arith.Mod, arith.RemUI), Algebra.mod),
    **dict.fromkeys((arith.CeilDivSI, arith.CeilDivUI), Algebra.ceiling),
    arith.MaxSI: Algebra.maximum,
    arith.MinSI: Algebra.minimum,
}
_SUBVIEW = views.Subview.offsets, views.Subview.sizes, views.Subview.steps
_REINTERPRET = views.Reinterpret.sizes, views.Reinterpret.strides

ANY_GLOBAL = Allocation("a buffer that is given by its address", GLOBAL, GLOBAL, 0, None, Site(""), given=True)

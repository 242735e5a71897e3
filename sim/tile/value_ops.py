"""The tile ops that compute values, each with its numpy function. The ops of `ir.arith` work on tiles too."""

from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from tiletick.sim.casts import cast
from tiletick.sim.dtypes import UNSIGNED, Array
from tiletick.sim.ir.arithmetic import Function, ValueOp, narrowed, working_dtype
from tiletick.sim.ir.fields import Attribute, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.memory.spreads import lanewise

COMBINE: dict[str, np.ufunc] = {
    "sum": np.add,
    "add": np.add,
    "prod": np.multiply,
    "max": np.fmax,
    "min": np.fmin,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
"""For reductions, scans and atomics. max and min pass over NaN."""


class TileOp(Op):
    """An op that only tile programs have. A lowering replaces it."""


class TileValueOp(ValueOp, TileOp):
    def spread(self, origins: Sequence[Array], operands: Sequence[Array]) -> Any:
        """Which lanes of the result are made from undefined lanes, as in `memory.spreads`.

        Each operand's origins have its shape.
        """
        raise NotImplementedError


class Arange(TileValueOp, name="arange"):
    """It has one axis."""

    start = Attribute[int]()

    def array_function(self) -> Function:
        array = narrowed(np.arange(*self.result.shape) + self.start, self.result.dtype)
        return lambda: array


# Moving lanes about


class Move(TileValueOp):
    """Only rearranges the lanes of its data operands. The scalars that follow those, if any, say where."""

    def move_marks(self, marks: Sequence[Array], operands: Sequence[Any]) -> Array:
        """Moves unsigned numbers, one for each lane of each operand, as the op moves the lanes."""
        tiles = len(self.data_operands())
        result = Value(TileType(UNSIGNED[8 * marks[0].itemsize], self.result.shape))
        on_marks = type(self)(self.site, self.operands, [result], self.attributes)
        return np.asarray(on_marks.array_function()(*marks[:tiles], *operands[tiles:]))

    def spread(self, origins: Sequence[Array], operands: Sequence[Array]) -> Any:
        return lanewise([self.move_marks(origins, operands), *origins[len(self.data_operands()) :]], ())


class Broadcast(Move, name="broadcast"):
    source = Operand(data=True)

    def array_function(self) -> Function:
        return partial(np.broadcast_to, shape=self.result.shape)


class Reshape(Move, name="reshape"):
    source = Operand(data=True)

    def array_function(self) -> Function:
        return methodcaller("reshape", self.result.shape)


class Transpose(Move, name="transpose"):
    source = Operand(data=True)
    permutation = Attribute[tuple[int, ...]]()

    def array_function(self) -> Function:
        return methodcaller("transpose", self.permutation)


class Flip(Move, name="flip"):
    source = Operand(data=True)
    axis = Attribute[int]()

    def array_function(self) -> Function:
        return partial(np.flip, axis=self.axis)


class Concat(Move, name="concat"):
    tiles = VariadicOperand(data=True)
    axis = Attribute[int]()

    def array_function(self) -> Function:
        axis = self.axis
        return lambda *tiles: np.concatenate(tiles, axis)


def _window(offsets: Sequence[Array], sizes: Sequence[int], steps: Sequence[int], within: Sequence[int]) -> Any:
    """The index of a slice. One that runs off its tile raises IndexError."""
    spans = [(int(at), int(at) + (size - 1) * step + 1, step) for at, size, step in zip(offsets, sizes, steps)]
    if any(start < 0 or end > size for (start, end, _), size in zip(spans, within)):
        starts = [int(at) for at in offsets]
        raise IndexError(f"a slice of {list(sizes)} at {starts} is outside a tile of {list(within)}")
    return tuple(slice(*span) for span in spans)


class ExtractSlice(Move, name="extract_slice"):
    source = Operand(data=True)
    offsets = VariadicOperand()
    steps = Attribute[tuple[int, ...]]()

    def array_function(self) -> Function:
        shape, steps = self.result.shape, self.steps
        return lambda x, *offsets: x[_window(offsets, shape, steps, x.shape)]


class InsertSlice(Move, name="insert_slice"):
    source = Operand(data=True)
    part = Operand(data=True)
    offsets = VariadicOperand()
    steps = Attribute[tuple[int, ...]]()

    def array_function(self) -> Function:
        def insert(x: Array, part: Array, *offsets: Array) -> Array:
            changed = x.copy()
            changed[_window(offsets, part.shape, self.steps, x.shape)] = part
            return changed

        return insert


class ExtractElement(Move, name="extract_element"):
    source = Operand(data=True)
    indices = VariadicOperand()

    def array_function(self) -> Function:
        ones = (1,) * len(self.source.shape)
        return lambda x, *indices: x[_window(indices, ones, ones, x.shape)].reshape(())


# Across lanes


class Reduce(TileValueOp, name="reduce"):
    """The axis goes, and a last axis leaves a scalar."""

    source = Operand(data=True)
    axis = Attribute[int]()
    kind = Attribute[str]()
    """One of `COMBINE`; or argmax or argmin, which give the value and the index of the leftmost of equals."""
    leftmost = Attribute(True)
    """False if the user does not mind which of equals is found."""

    def array_function(self) -> Function:
        axis, kind, dtype = self.axis, self.kind, self.source.dtype
        working = working_dtype(dtype)
        if kind in COMBINE:
            return lambda x: narrowed(COMBINE[kind].reduce(x.astype(working, copy=False), axis, working), dtype)

        def locate(x: Array) -> tuple[Array, Array]:
            x = x.astype(working, copy=False)
            best = COMBINE[kind.removeprefix("arg")].reduce(x, axis, keepdims=True)
            return narrowed(best.squeeze(axis), dtype), narrowed((x == best).argmax(axis), self.results[1].dtype)

        return locate

    def spread(self, origins: Sequence[Array], operands: Sequence[Array]) -> Any:
        return origins[0].max(self.axis)


class Scan(TileValueOp, name="scan"):
    """Each lane includes its own operand."""

    source = Operand(data=True)
    axis = Attribute[int]()
    kind = Attribute[str]()
    """sum or prod."""
    reverse = Attribute(False)

    def accumulated(self, x: Array, combine: np.ufunc) -> Any:
        turned = (self.axis,) if self.reverse else ()
        return np.flip(combine.accumulate(np.flip(x, turned), self.axis, x.dtype), turned)

    def array_function(self) -> Function:
        combine, dtype = COMBINE[self.kind], self.result.dtype
        return lambda x: narrowed(self.accumulated(x.astype(working_dtype(dtype)), combine), dtype)

    def spread(self, origins: Sequence[Array], operands: Sequence[Array]) -> Any:
        return self.accumulated(origins[0], np.maximum)


class Sort(TileValueOp, name="sort"):
    """Along the last axis."""

    axis = -1
    source = Operand(data=True)
    descending = Attribute(False)
    keep = Attribute[int | None](None)
    """For top-k: the result has only the first so many."""

    def array_function(self) -> Function:
        dtype, count, step = self.result.dtype, self.result.shape[-1], -1 if self.descending else 1
        return lambda x: narrowed(np.sort(x.astype(working_dtype(dtype)))[..., ::step][..., :count], dtype)

    def spread(self, origins: Sequence[Array], operands: Sequence[Array]) -> Any:
        return origins[0].max(-1, keepdims=True)


class Gather(TileValueOp, name="gather"):
    source = Operand(data=True)
    indices = Operand(data=True)
    axis = Attribute[int]()

    def array_function(self) -> Function:
        return partial(np.take_along_axis, axis=self.axis)

    def spread(self, origins: Sequence[Array], operands: Sequence[Array]) -> Any:
        of_source, of_indices = origins
        # An undefined index may point anywhere, so it is not followed.
        indices = np.where(of_indices, 0, operands[1])
        return np.maximum(np.take_along_axis(of_source, indices, self.axis), of_indices)


class Histogram(TileValueOp, name="histogram"):
    source = Operand(data=True)
    mask = OptionalOperand(data=True)

    def array_function(self) -> Function:
        (bins,), dtype = self.result.shape, self.result.dtype

        def histogram(x: Array, mask: Any = True) -> Array:
            counted = x[(x >= 0) & (x < bins) & mask].astype(np.int64)
            return narrowed(np.bincount(counted, minlength=bins), dtype)

        return histogram

    def spread(self, origins: Sequence[Array], operands: Sequence[Array]) -> Any:
        if self.mask is None:
            return origins[0].max()
        of_source, of_mask = origins
        return np.maximum(of_source * operands[1], of_mask).max()


class Dot(TileValueOp, name="dot"):
    """A matrix product of rank 2, or of rank 3 with a batch."""

    a = Operand(data=True)
    b = Operand(data=True)
    accumulator = OptionalOperand(data=True)
    precision = Attribute("ieee")

    def array_function(self) -> Function:
        result = self.result.dtype
        working = working_dtype(result)

        def dot(a: Array, b: Array, accumulator: Array | None = None) -> Array:
            product = cast(a, working) @ cast(b, working)
            if accumulator is not None:
                product += cast(accumulator, working)
            return narrowed(product, result)

        return dot

    def spread(self, origins: Sequence[Array], operands: Sequence[Array]) -> Any:
        of_a, of_b, *of_accumulator = origins
        return lanewise([of_a.max(-1, keepdims=True), of_b.max(-2, keepdims=True), *of_accumulator], ())

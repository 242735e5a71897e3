"""Many runs of one piece of code, side by side: one for each thread and each iteration of the loops around it.

A scalar is an array with an entry for each lane, or with one entry if it is the same in all. A tile has that axis
before its own, any of which may be 1 too. A view is a `Views`, and a value that depends on memory is None.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tiletick.sim.columns import ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.arithmetic import converter
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import SCALAR_OPS, legacy_op, tile_function
from tiletick.sim.sampling.coverage.views import VIEW_FUNCTIONS, Views, combined, selected

EVERY = np.ones(1, bool)
"""The mask of all lanes."""
_TILE_ELEMENTS = 1 << 20
"""Tiles are evaluated for as many lanes at a time as make this many elements."""


class Lanes:
    def __init__(self, functions: "Functions", block: Array, cell: Array, number: Array) -> None:
        self.functions = functions
        self.size = len(block)
        self.block = block
        self.cell = cell
        """The part of the launch that a sample takes or leaves as a whole: see `Sample`."""
        self.number = number
        """The sum of the numbers of the iterations that it is in."""
        self.parent: Lanes | None = None
        self.origin = block
        """Each lane's place in the parent."""
        self.depth = 0
        """How many loops it is in."""
        self.values: dict[Value, Any] = {}
        self._inherited: dict[Value, Any] = {}

    def part(self, origin: Array) -> "Lanes":
        part = Lanes(self.functions, self.block[origin], self.cell[origin], self.number[origin])
        part.parent, part.origin, part.depth = self, origin, self.depth
        return part

    def iterations(self, trips: Array) -> tuple["Lanes", Array]:
        """A lane for each iteration of each lane, in order, and each one's number."""
        origin, number = ranges(np.zeros_like(trips), trips)
        inner = self.part(origin)
        inner.number, inner.depth = inner.number + number, self.depth + 1
        return inner, number

    def where(self, mask: Array) -> Array:
        return np.flatnonzero(np.broadcast_to(mask, self.size))

    def pieces(self, mask: Array, shape: tuple[int, ...]) -> Iterator["Lanes"]:
        """The lanes of the mask, few enough at a time to hold a tile of that shape for each."""
        chosen, count = self.where(mask), max(_TILE_ELEMENTS // prod(shape), 1)
        for first in range(0, len(chosen), count):
            yield self.part(chosen[first : first + count])

    def inherited(self, value: Any) -> Any:
        """The parent's value, for these lanes."""
        return combined(lambda numbers: numbers if len(numbers) == 1 else numbers[self.origin], value)

    def __getitem__(self, value: Value) -> Any:
        if value in self.values:
            return self.values[value]
        if value not in self._inherited:
            if value.shape:
                self._inherited[value] = self._tile(value)
            else:
                self._inherited[value] = self.inherited(self.parent[value]) if self.parent else None
        return self._inherited[value]

    def _tile(self, value: Value) -> Array | None:
        """Tiles are large, so they are made only on demand, and by the lanes that ask."""
        op = self.functions.makers.get(value)
        if op is None or not (function := self.functions[op]):
            return None
        operands = [self[operand] for operand in op.operands]
        return None if any(operand is None for operand in operands) else function(*operands)

    @cached_property
    def path(self) -> Array:
        """A hash of what each lane has done so far. It is `Paths` that adds to it."""
        return np.zeros(self.size, np.int64)


class Functions(dict[Op, Callable[..., Any] | None]):
    """Each op as a function of its operands' values in many lanes. None for one that gives no known value."""

    def __init__(self, makers: Mapping[Value, Op]) -> None:
        self.makers = makers

    def __missing__(self, op: Op) -> Callable[..., Any] | None:
        self[op] = function = _function(op)
        return function


def _function(op: Op) -> Callable[..., Any] | None:
    result = op.results[0]
    if op.name == "constant" and not result.shape:
        constant = np.array([converter(result.dtype)(op.attributes["value"])], result.dtype.numpy)
        return lambda: constant
    if op.name == "pipe":  # its handle, which only has to differ from those of other pipes
        return lambda *buffers: np.array([op.site.line], np.int32)
    if op.name in VIEW_FUNCTIONS:
        return _on_views(op)
    if op.name == "select" and result.space:
        return selected
    if op.name in SCALAR_OPS:
        return _lanewise(op)
    if op.name == "arange":
        return lambda: tile_function(op)()[None]
    if op.name == "broadcast":
        return lambda x: with_rank(x, len(result.shape))
    if op.name == "reshape" and result.shape:
        return lambda x: _reshaped(x, op.operands[0].shape, result.shape)
    if op.name == "transpose":
        return lambda x: x.transpose(0, *(axis + 1 for axis in op.attributes["permutation"]))
    if op.name == "flip":
        return lambda x: np.flip(x, op.attributes["axis"] + 1)
    return None


def with_rank(x: Array, rank: int) -> Array:
    """A scalar or a tile, shaped to broadcast against tiles of that rank."""
    return x.reshape(len(x), *[1] * (rank + 1 - x.ndim), *x.shape[1:])


def _reshaped(x: Array, old: tuple[int, ...], new: tuple[int, ...]) -> Array:
    return np.broadcast_to(x, (len(x), *old)).reshape(len(x), *new)


def _on_views(op: Op) -> Callable[..., Any]:
    function, result = VIEW_FUNCTIONS[op.name], op.results[0]

    def evaluate(*operands: Any) -> Any:
        made = function(op, *(x if isinstance(x, Views) else x.astype(np.int64, copy=False) for x in operands))
        return made if made is None or result.space else made.astype(result.dtype.numpy)

    return evaluate


def _lanewise(op: Op) -> Callable[..., Any]:
    operands, result = [Value(value.dtype) for value in op.operands], Value(op.results[0].dtype)
    function, rank = (
        tile_function(legacy_op(op.name, op.site, operands, [result], op.attributes)),
        len(op.results[0].shape),
    )
    if len(operands) == 1 and operands[0].dtype.bits == 1:  # quicker from a table
        table = function(np.array([False, True]))
        return lambda x: table[x.astype(np.uint8)]
    if rank:
        return lambda *tiles: function(*(with_rank(x, rank) for x in tiles))
    return function

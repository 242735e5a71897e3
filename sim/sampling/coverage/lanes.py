"""Many runs of one piece of code, side by side: one for each thread and each iteration of the loops around it."""

from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tiletick.sim.columns import ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.evaluation.evaluator import LaneValues
from tiletick.sim.evaluation.views import combined
from tiletick.sim.ir.values import Value
from tiletick.sim.sampling.coverage.dependence import Dependence

EVERY = np.ones(1, bool)
"""The mask of all lanes."""
_TILE_ELEMENTS = 1 << 20
"""Tiles are evaluated for as many lanes at a time as make this many elements."""


class Lanes(LaneValues):
    def __init__(self, dependence: Dependence, block: Array, cell: Array, number: Array) -> None:
        self._dependence = dependence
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

    def part(self, origin: Array) -> "Lanes":
        part = Lanes(self._dependence, self.block[origin], self.cell[origin], self.number[origin])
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

    def __missing__(self, value: Value) -> Any:
        if value.shape:
            self[value] = self._tile(value)
        else:
            self[value] = None if self.parent is None else self.inherited(self.parent[value])
        return self[value]

    def _tile(self, value: Value) -> Array | None:
        """Tiles are large, so they are made only on demand, and by the lanes that ask."""
        op = self._dependence.makers.get(value)
        if op is None or not (function := self._dependence.function(op)):
            return None
        operands = [self[operand] for operand in op.operands]
        return None if any(operand is None for operand in operands) else function(*operands)

    @cached_property
    def path(self) -> Array:
        """A hash of what each lane has done so far. It is `Paths` that adds to it."""
        return np.zeros(self.size, np.int64)

"""Which elements of an op's inputs each element of its outputs is made from.

A spread takes the inputs' origins (0 where an element is defined) and their values, and gives the outputs' origins.
Value numbering knows the spreads that are declared here, and learns nothing of an op that has another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.arithmetic import ArithOp, Select
from tiletick.sim.ir.program import Op

Spread = Callable[[Sequence[Array], Sequence[Any]], Any]


def same(values: Any) -> Any:
    """What a copy computes."""
    return values


def lanewise(origins: Sequence[Array], values: Sequence[Any]) -> Any:
    """Each output element depends on the same element of every input, after broadcasting."""
    return reduce(np.maximum, origins)


def everywhere(origins: Sequence[Array], values: Sequence[Any]) -> Any:
    """Any undefined element spoils all of the outputs."""
    return max(origin.max(initial=0) for origin in origins)


def selected(origins: Sequence[Array], values: Sequence[Any]) -> Any:
    """For a select: an undefined element counts only on the side that is chosen."""
    return np.maximum(origins[0], np.where(values[0], origins[1], origins[2]))


@dataclass(frozen=True)
class Absorbing:
    """Lanewise, but a defined integer that fixes the result, as a false mask does for `and`, hides its partner."""

    absorbing: int
    """As in `ArithOp`."""

    def __call__(self, origins: Sequence[Array], values: Sequence[Any]) -> Any:
        if np.asarray(values[0]).dtype.kind not in "iub":
            return lanewise(origins, values)
        first, second = (
            (origin == 0) & ((~value if self.absorbing else value) == 0) for origin, value in zip(origins, values)
        )
        return lanewise(origins, values) * ~(first | second)


def spread_of(kind: type[Op]) -> Spread:
    """That of an op that works lane by lane."""
    if issubclass(kind, ArithOp) and kind.absorbing is not None:
        return Absorbing(kind.absorbing)
    return selected if kind is Select else lanewise


@dataclass(frozen=True)
class Moved:
    """For an op that rearranges elements as `move` does, which works on arrays of any type."""

    move: Callable[..., Any]

    def __call__(self, origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return self.move(*origins)


@dataclass(frozen=True)
class Along:
    """For a reduction or a sort: each output element depends on all the elements along some axes."""

    axes: tuple[int, ...]

    def __call__(self, origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return lanewise([origin.max(self.axes, keepdims=True) for origin in origins], values)


@dataclass(frozen=True)
class Scanned(Along):
    """For a scan: only on those up to its own place. `scan(x, step)` scans with another ufunc."""

    scan: Callable[[Array, np.ufunc], Array]

    def __call__(self, origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return self.scan(origins[0], np.maximum)


def spoilt_product(a: Array, b: Array) -> Any:
    """An undefined element spoils its row of the product if it is in A, and its column if it is in B."""
    return np.maximum(a.max(1, keepdims=True), b.max(0, keepdims=True))


@dataclass(frozen=True)
class Multiplied:
    """For a matrix product. `arrange(inputs, multiply, add)` lays it out, with those in place of the arithmetic."""

    arrange: Callable[[Sequence[Array], Callable[..., Any], Callable[..., Any]], Any]

    def __call__(self, origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return self.arrange(origins, spoilt_product, np.maximum)

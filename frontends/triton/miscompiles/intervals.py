"""Interval arithmetic on tiles: for each lane, the range of values that a correct compiler may give it.

A tile whose every lane has one possible value is a plain array. Any other is `Bounded`. The range of a float covers
the exact result and the result rounded to its type, since a compiler may fuse ops or keep a narrow type in f32.
"""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np

from tiletick.sim.dtypes import F32, Array, DType
from tiletick.sim.ir.arithmetic import Function

Range = tuple[Array, Array]
"""The least and the greatest value of each lane, in f64."""

UNIT = 2.0**-24
"""The relative error of one rounding to f32, the type in which sums and products accumulate."""
TINY = 2.0**-126
"""The smallest normal f32. An approximation may flush smaller results to zero."""
LARGEST_EXACT = 2.0**53


class Undecided(Exception):
    """A branch or a loop depends on a value that has no single right answer."""


class Bounded:
    """A float lane from -inf to inf is *unknown*, and may also be NaN. An unknown integer spans its type."""

    __slots__ = ("high", "low", "value")

    def __init__(self, value: Array, low: Array, high: Array) -> None:
        self.value, self.low, self.high = value, low, high

    def __index__(self) -> int:
        raise Undecided

    def __bool__(self) -> bool:
        raise Undecided


Tile = Any
"""An array, or a `Bounded`."""


def value_of(tile: Tile) -> Any:
    """What the reference interpreter computes."""
    return tile.value if type(tile) is Bounded else tile


def range_of(tile: Tile) -> Range:
    if type(tile) is Bounded:
        return tile.low, tile.high
    exact = np.asarray(tile, np.float64)
    return exact, exact


def unsure(tile: Tile) -> Any:
    """The lanes that have more than one possible value."""
    return tile.low < tile.high if type(tile) is Bounded else np.False_


@cache
def limits(dtype: DType) -> tuple[float, float]:
    if dtype.kind == "float":
        return -np.inf, np.inf
    low = -(2.0 ** (dtype.bits - 1)) if dtype.kind == "int" else 0.0
    return low, low + 2.0**dtype.bits - 1


@cache
def unit(dtype: DType) -> float:
    """The relative error of one rounding to a float type."""
    return 2.0 ** -{"f64": 53, "f32": 24, "f16": 11, "bf16": 8, "f8e4m3": 4, "f8e5m2": 3}[dtype.name]


@cache
def smallest(dtype: DType) -> float:
    """The least positive value of a float type."""
    return float(np.ones((), f"u{dtype.numpy.itemsize}").view(dtype.numpy))


@cache
def largest(dtype: DType) -> float:
    from ml_dtypes import finfo

    return float(finfo(dtype.numpy).max)  # type: ignore[no-untyped-call]


def rounded(x: Array, dtype: DType) -> Array:
    return x.astype(dtype.numpy).astype(np.float64)


def bounded(value: Array, dtype: DType, low: Any, high: Any, unknown: Any = np.False_) -> Tile:
    """The tile with that range. Lanes that are NaN, or that leave an integer type, become unknown."""
    least, most = limits(dtype)
    unknown = unknown | ~((low >= least) & (high <= most))
    if unknown.any():
        low, high = np.where(unknown, least, low), np.where(unknown, most, high)
    if not (low < high).any():
        return value
    if np.shape(low) != value.shape or np.shape(high) != value.shape:
        low, high = np.broadcast_to(low, value.shape), np.broadcast_to(high, value.shape)
    return Bounded(value, np.asarray(low), np.asarray(high))


def forgotten(tile: Tile, dtype: DType, lanes: Any = np.True_) -> Tile:
    """The tile with those lanes unknown."""
    if not lanes.any():
        return tile
    low, high = range_of(tile)
    return bounded(value_of(tile), dtype, low, high, lanes)


def may_be_nan(low: Array, high: Array) -> Any:
    """The float lanes that may be NaN."""
    return ~((low > -np.inf) | (high < np.inf))


def magnitude(low: Array, high: Array) -> Any:
    """The greatest magnitude."""
    return np.abs(low) if low is high else np.maximum(-low, high)


def widened(low: Array, high: Array, error: Any) -> Range:
    """An infinite value stays as it is."""
    error = np.where(error < np.inf, error, 0)
    return low - error, high + error


def nudged(ends: Range, share: Any) -> Range:
    low, high = ends
    return low * (1 - np.copysign(share, low)), high * (1 + np.copysign(share, high))


def with_rounding(value: Array, dtype: DType, low: Array, high: Array, unknown: Any) -> Tile:
    """A range of exact results, widened to what they round to."""
    for held in (F32, dtype) if dtype.bits < F32.bits else (dtype,):
        low, high = np.minimum(low, rounded(low, held)), np.maximum(high, rounded(high, held))
    return bounded(value, dtype, low, high, unknown)


def corners(function: Function, ranges: Sequence[Range]) -> Range:
    values = [function(*corner) for corner in product(*(ends[: 1 + (ends[0] is not ends[1])] for ends in ranges))]
    return reduce(np.minimum, values), reduce(np.maximum, values)


def absolute(low: Array, high: Array) -> Range:
    return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)


def is_too_large(dtype: DType, low: Array, high: Array) -> Any:
    """Integers that f64 cannot tell apart."""
    return magnitude(low, high) >= LARGEST_EXACT if dtype.bits == 64 and dtype.kind != "float" else np.False_

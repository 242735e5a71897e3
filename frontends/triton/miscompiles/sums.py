"""The ranges of reductions, scans and matrix products, whose terms may be combined in any order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletick.frontends.triton.miscompiles.intervals import (
    TINY,
    UNIT,
    Bounded,
    Tile,
    bounded,
    forgotten,
    is_too_large,
    magnitude,
    may_be_nan,
    range_of,
    unsure,
    widened,
    with_rounding,
)
from tiletick.sim.dtypes import F32, Array
from tiletick.sim.tile.value_ops import COMBINE, Dot, Reduce, Scan

_DOT_INPUT_BITS = {"tf32": 10, "hf32": 10, "bf16x3": 15, "tf32x3": 20, "bf16x6": 20}


def _are_small_integers(terms: Sequence[Tile], total: Array) -> bool:
    """Whether f32 sums them without rounding, in any order. `total` is the sum of their magnitudes."""
    if Bounded in map(type, terms) or not total.max(initial=0) < 1 / UNIT:
        return False
    return all((np.rint(range_of(tile)[0]) == range_of(tile)[0]).all() for tile in terms)


def combined(op: Reduce | Scan, tile: Tile, value: Array) -> Tile:
    """A sum of n terms in any order errs by at most n - 1 roundings of the sum of their magnitudes."""
    dtype, kind = op.result.dtype, op.kind

    def fold(combine: np.ufunc, x: Any) -> Any:
        return combine.reduce(x, op.axis) if isinstance(op, Reduce) else op.accumulated(x, combine)

    low, high = range_of(tile)
    if dtype.kind != "float":
        lanes = fold(np.logical_or, unsure(tile))
        if kind not in ("sum", "max", "min"):
            return forgotten(value, dtype, lanes)
        low, high = (np.where(lanes, fold(COMBINE[kind], end), value) for end in (low, high))
        return bounded(value, dtype, low, high, lanes & is_too_large(dtype, low, high))
    unknown = fold(np.logical_or, may_be_nan(low, high))
    if kind in ("max", "min"):
        return bounded(value, dtype, fold(COMBINE[kind], low), fold(COMBINE[kind], high), unknown)
    size = magnitude(low, high)
    roundings = fold(np.add, (size > 0).astype(np.float64)) * UNIT
    if kind == "prod":
        middle = (low + high) / 2
        exact, most = fold(np.multiply, middle), fold(np.multiply, size)
        # In another order the product may underflow or overflow on its way.
        unknown |= fold(np.multiply, np.maximum(size, 1)) > 2.0**127
        error = most * (1 + 2 * roundings) - np.abs(exact) + TINY * fold(np.multiply, np.maximum(size, 1))
        return with_rounding(value, dtype, *widened(exact, exact, error), unknown)
    if _are_small_integers([tile], fold(np.add, size)):
        roundings = 0
    least, most = fold(np.add, low), fold(np.add, high)
    low = widened(least, least, roundings * fold(np.add, np.abs(low)))[0]
    high = widened(most, most, roundings * fold(np.add, np.abs(high)))[1]
    return with_rounding(value, dtype, low, high, unknown)


def located(op: Reduce, tile: Tile, results: Sequence[Array]) -> Sequence[Tile]:
    """The index may be that of any lane whose range reaches the best one's."""
    axis, (low, high) = op.axis, range_of(tile)
    if op.kind == "argmin":
        low, high = -high, -low
    unknown = may_be_nan(low, high).any(axis)
    least, most = low.max(axis), high.max(axis)
    contending = high >= np.expand_dims(least, axis)
    first, last = contending.argmax(axis), contending.shape[axis] - 1 - np.flip(contending, axis).argmax(axis)
    if op.leftmost:
        last = np.where((contending & (low < high)).any(axis), last, first)
    if op.kind == "argmin":
        least, most = -most, -least
    best, index = (np.asarray(result) for result in results)
    return [
        bounded(best, op.results[0].dtype, least, most, unknown),
        bounded(index, op.results[1].dtype, first.astype(np.float64), last.astype(np.float64), unknown),
    ]


def multiplied(op: Dot, operands: Sequence[Tile], value: Array) -> Tile:
    """By midpoints and radii. A row or a column with a lane that is not finite is unknown."""
    dtype = op.results[0].dtype
    ranges = [range_of(tile) for tile in operands]
    a_size, b_size = (magnitude(*ends) for ends in ranges[:2])
    a_finite, b_finite = np.isfinite(a_size), np.isfinite(b_size)
    unknown = ~(a_finite.all(-1)[..., :, None] & b_finite.all(-2)[..., None, :])
    a, b = ((low + high) / 2 for low, high in ranges[:2])
    middle, total = a @ b, a_size @ b_size
    error = total - np.abs(a) @ np.abs(b) if Bounded in map(type, operands[:2]) else np.zeros(())
    low, high = ranges[2] if len(ranges) > 2 else (np.zeros(()), np.zeros(()))
    if dtype.kind == "float":
        if bits := _DOT_INPUT_BITS.get(op.precision):
            error = error + total * 2.0 ** (2 - bits) * (op.a.dtype is F32)
        total = total + magnitude(low, high)
        if not _are_small_integers(operands, total):
            error = error + (a.shape[-1] + 1) * UNIT * total
        return with_rounding(value, dtype, *widened(middle + low, middle + high, error), unknown)
    return bounded(value, dtype, np.floor(middle + low - error), np.ceil(middle + high + error))

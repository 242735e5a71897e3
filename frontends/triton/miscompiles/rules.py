"""The range of each op's result, from those of its operands. `bound` is the entry."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tiletick.frontends.triton.miscompiles.functions import APPROXIMATED, precision
from tiletick.frontends.triton.miscompiles.intervals import (
    LARGEST_EXACT,
    UNIT,
    Bounded,
    Range,
    Tile,
    absolute,
    bounded,
    corners,
    forgotten,
    is_too_large,
    magnitude,
    may_be_nan,
    nudged,
    range_of,
    rounded,
    unit,
    unsure,
    value_of,
    widened,
    with_rounding,
)
from tiletick.frontends.triton.miscompiles.sums import combined, located, multiplied
from tiletick.sim.dtypes import F32, Array, DType
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Bitcast, CmpF, CmpI, Compare, Function, Reading, Select, ValueOp
from tiletick.sim.tile.value_ops import COMBINE, Dot, Gather, Move, Reduce, Scan, Sort

_EXPANSIONS = {
    *("reduce", "associative_scan", "erfinv", "erfcinv", "normcdfinv", "lgamma", "tgamma", "gamma"),
    *("cyl_bessel_i0", "cyl_bessel_i1", "sinpi", "cospi", "ldexp", "scalbn"),
}
"""Calls that our frontend expands into steps of its own choice. Another compiler's steps round differently."""
_EXPANSION_ROUNDINGS = 256

# Ops that are monotonic in each operand while the others are held, so that their extremes lie at the corners.
_ARITHMETIC: dict[type[ArithOp], Function] = {
    arith.AddF: np.add,
    arith.SubF: np.subtract,
    arith.MulF: np.multiply,
    arith.DivF: np.divide,
    arith.Fma: lambda a, b, c: a * b + c,
}
_EXACT: dict[type[ArithOp], Function] = {
    **dict.fromkeys((arith.MaximumF, arith.MaxNumF, arith.MaxSI, arith.MaxUI), np.maximum),
    **dict.fromkeys((arith.MinimumF, arith.MinNumF, arith.MinSI, arith.MinUI), np.minimum),
    **dict.fromkeys(
        (arith.ExtF, arith.TruncF, arith.ExtSI, arith.ExtUI, arith.TruncI, arith.SIToFP, arith.UIToFP, arith.IndexCast),
        np.positive,
    ),
    **dict.fromkeys((arith.FPToSI, arith.FPToUI, arith.Trunc), np.trunc),
    arith.Floor: np.floor,
    arith.Ceil: np.ceil,
    arith.RoundEven: np.rint,
    arith.Round: lambda a: np.copysign(np.floor(np.abs(a) + 0.5), a),
    arith.NegF: np.negative,
    arith.AddI: np.add,
    arith.SubI: np.subtract,
    arith.MulI: np.multiply,
}
_INCREASING = {arith.AddF, arith.AddI, *_EXACT} - {arith.NegF, arith.SubI, arith.MulI}
_LOGIC: dict[type[ArithOp], Function] = {arith.AndI: np.minimum, arith.OrI: np.maximum}
_SHIFTS = (arith.ShLI, arith.ShRSI, arith.ShRUI)


def bound(op: ValueOp, function: Function, operands: Sequence[Tile], results: Sequence[Array]) -> Sequence[Tile]:
    """The results of a value op with their ranges, given the op's `function` and what it computed."""
    dtype, value = op.result.dtype, np.asarray(results[0])
    exact = Bounded not in map(type, operands)
    if isinstance(op, ArithOp):
        return [_lanewise(op, operands, value, exact)]
    if exact and not (dtype.kind == "float" and isinstance(op, Reduce | Scan | Dot | Sort)):
        return results
    if isinstance(op, Dot):
        return [multiplied(op, operands, value)]
    source, *others = operands
    if isinstance(op, Reduce) and op.kind not in COMBINE:
        return located(op, source, results)
    if isinstance(op, Reduce | Scan):
        return [combined(op, source, value)]
    if isinstance(op, Sort):
        low, high = range_of(source)
        step, kept = -1 if op.descending else 1, value.shape[-1]
        ends = (np.sort(end)[..., ::step][..., :kept] for end in (low, high))
        return [bounded(value, dtype, next(ends), next(ends), may_be_nan(low, high).any(-1, keepdims=True))]
    if isinstance(op, Gather):
        (indices,) = others
        low, high = (function(end, value_of(indices)) for end in range_of(source))
        return [bounded(value, dtype, low, high, unsure(indices))]
    data = len(op.data_operands())
    tiles, positions = operands[:data], operands[data:]
    if not isinstance(op, Move) or Bounded in map(type, positions):
        return [forgotten(value, dtype)]
    low, high = (function(*ends, *positions) for ends in zip(*map(range_of, tiles)))
    return [bounded(value, dtype, low, high)]


def _lanewise(op: ArithOp, operands: Sequence[Tile], value: Array, exact: bool) -> Tile:
    kind, dtype, source = type(op), op.result.dtype, op.source_dtype
    if kind is Select:
        return value if exact else _selected(value, dtype, *operands)
    if kind is Bitcast:
        return _bitcast(operands[0], value, source, dtype)
    if "float" not in (dtype.kind, source.kind):
        return _of_integers(op, operands, value, exact)
    ranges = [range_of(tile) for tile in operands]
    if isinstance(op, CmpF):
        return value if exact else _compared(op, ranges, value)
    if kind in (arith.IsNaN, arith.IsInf, arith.IsFinite):
        overflows = np.isinf(magnitude(*ranges[0])) if kind is not arith.IsNaN else may_be_nan(*ranges[0])
        return forgotten(value, dtype, overflows & unsure(operands[0]))
    unknown = reduce(np.logical_or, [may_be_nan(*ends) for ends in ranges])
    if kind in _ARITHMETIC:
        low, high = _arithmetic(op, ranges, exact)
    elif kind in _EXACT and _has_its_sign(op):
        low, high = _exactly(kind, ranges)
        if dtype.kind != "float":
            unknown = unknown | (magnitude(low, high) > LARGEST_EXACT) & unsure(operands[0])
            return bounded(value, dtype, low, high, unknown)
    elif kind is arith.AbsF:
        low, high = absolute(*ranges[0])
    elif kind is arith.CopySign:
        low, high = corners(np.copysign, [absolute(*ranges[0]), ranges[1]])
    elif kind in APPROXIMATED:
        low, high = APPROXIMATED[kind](op, *ranges)
    else:
        return forgotten(value, dtype, reduce(np.logical_or, map(unsure, operands), unknown))
    if narrow := op.narrow:
        low, high = np.minimum(low, rounded(low, narrow)), np.maximum(high, rounded(high, narrow))
    return with_rounding(value, dtype, low, high, unknown)


def _has_its_sign(op: ArithOp) -> bool:
    """Whether the op reads its integers as signed just if their type is, so that their ranges mean the same to it."""
    reading = op.reading_of_predicate if isinstance(op, CmpI) else op.reading
    needed = {Reading.SIGNED: "int", Reading.UNSIGNED: "uint"}.get(reading)
    return needed in (None, op.source_dtype.kind) or isinstance(op, arith.TruncI)


def _exactly(kind: type[ArithOp], ranges: Sequence[Range]) -> Range:
    function = _EXACT.get(kind) or _ARITHMETIC[kind]
    if kind in _INCREASING:
        low, high = (function(*ends) for ends in zip(*ranges))
        return low, high
    if kind in (arith.SubF, arith.SubI):
        return ranges[0][0] - ranges[1][1], ranges[0][1] - ranges[1][0]
    return corners(function, ranges)


def _arithmetic(op: ArithOp, ranges: Sequence[Range], exact: bool) -> Range:
    kind, dtype = type(op), op.result.dtype
    if isinstance(op, arith.MulF) and op.lhs is op.rhs:
        low, high = (end * end for end in absolute(*ranges[0]))
    else:
        low, high = _exactly(kind, ranges)
    roundings = 2 * UNIT
    if op.source_call in _EXPANSIONS:
        roundings = max(_EXPANSION_ROUNDINGS * UNIT, 4 * precision(op))
    elif op.narrow:
        roundings = 2 * precision(op)
    elif kind is arith.Fma:  # its product may be rounded too
        roundings = precision(op)
    elif kind is arith.DivF:  # it may become a product with the reciprocal, which is exact only for a power of two
        roundings = 2 * max(unit(dtype), 2 * UNIT) * ((np.abs(np.frexp(ranges[1][0])[0]) != 0.5) | (low < high))
    elif exact:
        return low, high
    else:  # a result that needs no rounding is the same however it is computed
        roundings = roundings * ((low < high) | (low != rounded(low, F32)))
    if kind is arith.DivF:
        low = np.where((ranges[1][0] <= 0) & (ranges[1][1] >= 0), np.nan, low)
    if kind in (arith.MulF, arith.DivF):
        return nudged((low, high), roundings)
    # A sum may be regrouped with its neighbours, as when it becomes the accumulator of a dot.
    return widened(low, high, 2 * roundings * (magnitude(low, high) + magnitude(*ranges[-1])))


def _selected(value: Array, dtype: DType, condition: Tile, a: Tile, b: Tile) -> Tile:
    (a_low, a_high), (b_low, b_high) = range_of(a), range_of(b)
    low, high = np.where(value_of(condition), a_low, b_low), np.where(value_of(condition), a_high, b_high)
    if type(condition) is not Bounded:
        return bounded(value, dtype, low, high)
    either = unsure(condition)
    low, high = np.where(either, np.minimum(a_low, b_low), low), np.where(either, np.maximum(a_high, b_high), high)
    return bounded(value, dtype, low, high, either & (low == high) & is_too_large(dtype, low, high))


def _bitcast(tile: Tile, value: Array, source: DType, dtype: DType) -> Tile:
    if source.kind != "float":
        return forgotten(value, dtype, unsure(tile))
    low, high = range_of(tile)
    return forgotten(value, dtype, rounded(low, source) != rounded(high, source))  # a NaN's bits are not fixed either


def _compared(op: Compare, ranges: Sequence[Range], value: Array) -> Tile:
    """A comparison is settled where the two ranges are apart, or where they touch on the side that changes nothing."""
    (a_low, a_high), (b_low, b_high) = ranges
    ordering = op.ordering
    unknown = may_be_nan(a_low, a_high) | may_be_nan(b_low, b_high)
    if op.lhs is op.rhs:
        settled: Any = np.True_
    elif ordering in ("lt", "ge"):
        settled = (a_high < b_low) | (a_low >= b_high)
    elif ordering in ("gt", "le"):
        settled = (a_low > b_high) | (a_high <= b_low)
    else:
        settled = (a_high < b_low) | (a_low > b_high) | (a_low == a_high) & (b_low == b_high)
    return forgotten(value, op.result.dtype, unknown | ~settled)


def _of_integers(op: ArithOp, operands: Sequence[Tile], value: Array, exact: bool) -> Tile:
    kind, dtype = type(op), op.result.dtype
    result: Tile = value
    if not exact:
        ranges, lanes = [range_of(tile) for tile in operands], reduce(np.logical_or, map(unsure, operands))
        too_large = reduce(np.logical_or, [is_too_large(op.source_dtype, *ends) for ends in ranges])
        if isinstance(op, CmpI) and _has_its_sign(op):
            result = forgotten(_compared(op, ranges, value), dtype, lanes & too_large)
        elif (kind in _EXACT and _has_its_sign(op)) or (kind in _LOGIC and dtype.bits == 1):
            low, high = corners(_LOGIC[kind], ranges) if kind in _LOGIC else _exactly(kind, ranges)
            lost = lanes & (too_large | is_too_large(dtype, low, high))
            result = bounded(value, dtype, np.where(lanes, low, value), np.where(lanes, high, value), lost)
        else:
            result = forgotten(value, dtype, lanes)
    # Triton leaves these results undefined.
    if op.divides:
        return forgotten(result, dtype, np.asarray(value_of(operands[1]) == 0))
    if kind in _SHIFTS:
        count = np.asarray(value_of(operands[1]))
        return forgotten(result, dtype, (count < 0) | (count >= dtype.bits))
    return result

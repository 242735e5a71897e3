"""Interval arithmetic on tiles: for each lane, the range of values that a correct compiler may give it.

A tile whose every lane has one possible value is a plain array. Any other is `Bounded`. The range of a float covers
the exact result and the result rounded to its type, since a compiler may fuse ops or keep a narrow type in f32.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import F32, Array, DType
from tiletick.sim.program import Op
from tiletick.sim.scalars import SCALAR_OPS
from tiletick.sim.tiles.semantics import COMBINE, Function

Range = tuple[Array, Array]
"""The least and the greatest value of each lane, in f64."""

UNIT = 2.0**-24
"""The relative error of one rounding to f32, the type in which sums and products accumulate."""
_TINY = 2.0**-126
"""The smallest normal f32. An approximation may flush smaller results to zero."""
_LARGEST_EXACT = 2.0**53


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


class Accuracy(NamedTuple):
    """How far an implementation of a function may err, in roundings of its type."""

    relative: float
    absolute: float = 0
    argument: float = 0
    """As if the argument were off by so much: scaling it, or reducing its range, rounds it."""


# Compilers expand most of these into exp, log and polynomials. tanh(x) as (e^2x - 1) / (e^2x + 1), for example, has
# a small absolute error near 0 but a large relative one. The figures are for f32, and are chosen generously.
_MONOTONIC = {
    **dict.fromkeys(("sqrt", "rsqrt"), Accuracy(16)),
    "cbrt": Accuracy(256),
    **dict.fromkeys(("exp", "exp2"), Accuracy(16, 0, 4)),
    **dict.fromkeys(("log", "log2", "log10"), Accuracy(16, 4)),
    **dict.fromkeys(("expm1", "log1p", "tanh", "sinh", "asinh", "acosh", "atanh"), Accuracy(64, 64, 4)),
    **dict.fromkeys(("erf", "erfc", "atan", "asin", "acos"), Accuracy(256, 256, 4)),
}
_PERIODIC = Accuracy(256, 256, 4)
_POWER = Accuracy(64, 0, 8)
_EXPANSIONS = {
    *("reduce", "associative_scan", "erfinv", "erfcinv", "normcdfinv", "lgamma", "tgamma", "gamma"),
    *("cyl_bessel_i0", "cyl_bessel_i1", "sinpi", "cospi", "ldexp", "scalbn"),
}
"""Calls that our frontend expands into steps of its own choice. Another compiler's steps round differently."""
_EXPANSION_ROUNDINGS = 256
_DOT_INPUT_BITS = {"tf32": 10, "hf32": 10, "bf16x3": 15, "tf32x3": 20, "bf16x6": 20}

# Ops that are monotonic in each operand while the others are held, so that their extremes lie at the corners.
_ARITHMETIC: dict[str, Function] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "fma": lambda a, b, c: a * b + c,
}
_EXACT: dict[str, Function] = {
    **dict.fromkeys(("maximumf", "maxnumf", "maxsi", "maxui"), np.maximum),
    **dict.fromkeys(("minimumf", "minnumf", "minsi", "minui"), np.minimum),
    **dict.fromkeys(("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "index_cast"), np.positive),
    **dict.fromkeys(("fptosi", "fptoui", "trunc"), np.trunc),
    "floor": np.floor,
    "ceil": np.ceil,
    "roundeven": np.rint,
    "round": lambda a: np.copysign(np.floor(np.abs(a) + 0.5), a),
    "negf": np.negative,
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
}
_INCREASING = {"addf", "addi", *_EXACT} - {"negf", "subi", "muli"}
_LOGIC = {"andi": np.minimum, "ori": np.maximum}
_MOVES = ("broadcast", "reshape", "transpose", "flip", "concat")
_INDEXED_MOVES = {"extract_slice": 1, "extract_element": 1, "gather": 1, "insert_slice": 2}
"""With the number of operands that are data. The others are positions."""
_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui", "mod")
_SHIFTS = ("shli", "shrsi", "shrui")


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


def bound(op: Op, function: Function, operands: Sequence[Tile], results: Sequence[Array]) -> Sequence[Tile]:
    """The results of a value op with their ranges, given the op's `function` and what it computed."""
    dtype, value = op.results[0].dtype, np.asarray(results[0])
    exact = Bounded not in map(type, operands)
    if op.name in SCALAR_OPS:
        return [_lanewise(op, function, operands, value, exact)]
    if op.name in ("reduce", "scan", "dot") and (dtype.kind == "float" or not exact):
        if op.name == "dot":
            return [_dot(op, operands, value)]
        if op.attributes["kind"].startswith("arg"):
            return _located(op, operands[0], results)
        return [_combined(op, operands[0], value)]
    if op.name == "sort" and (dtype.kind == "float" or not exact):
        low, high = range_of(operands[0])
        step, kept = -1 if op.attributes.get("descending") else 1, value.shape[-1]
        ends = (np.sort(end)[..., ::step][..., :kept] for end in (low, high))
        return [bounded(value, dtype, next(ends), next(ends), may_be_nan(low, high).any(-1, keepdims=True))]
    if exact:
        return results
    data = len(operands) if op.name in _MOVES else _INDEXED_MOVES.get(op.name, 0)
    if not data or (op.name != "gather" and Bounded in map(type, operands[data:])):
        return [forgotten(value, dtype)]
    positions = [value_of(tile) for tile in operands[data:]]
    low, high = (function(*ends, *positions) for ends in zip(*map(range_of, operands[:data])))
    return [bounded(value, dtype, low, high, unsure(operands[-1]) if op.name == "gather" else np.False_)]


def may_be_nan(low: Array, high: Array) -> Any:
    """The float lanes that may be NaN."""
    return ~((low > -np.inf) | (high < np.inf))


def _size(low: Array, high: Array) -> Any:
    """The greatest magnitude."""
    return np.abs(low) if low is high else np.maximum(-low, high)


def _widened(low: Array, high: Array, error: Any) -> Range:
    """An infinite value stays as it is."""
    error = np.where(error < np.inf, error, 0)
    return low - error, high + error


def _with_rounding(value: Array, dtype: DType, low: Array, high: Array, unknown: Any) -> Tile:
    """A range of exact results, widened to what they round to."""
    low, high = np.minimum(low, rounded(low, dtype)), np.maximum(high, rounded(high, dtype))
    return bounded(value, dtype, low, high, unknown)


def _corners(function: Function, ranges: Sequence[Range]) -> Range:
    values = [function(*corner) for corner in product(*(ends[: 1 + (ends[0] is not ends[1])] for ends in ranges))]
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _magnitudes(low: Array, high: Array) -> Range:
    return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)


def _lanewise(op: Op, function: Function, operands: Sequence[Tile], value: Array, exact: bool) -> Tile:
    name, dtype, source = op.name, op.results[0].dtype, op.operands[-1].dtype
    if name == "select":
        return value if exact else _selected(value, dtype, *operands)
    if name == "bitcast":
        return _bitcast(operands[0], value, source, dtype)
    if "float" not in (dtype.kind, source.kind):
        return _of_integers(op, operands, value, exact)
    ranges = [range_of(tile) for tile in operands]
    if name == "cmpf":
        return value if exact else _compared(op, ranges, value)
    if name in ("isnan", "isinf", "isfinite"):
        overflows = np.isinf(_size(*ranges[0])) if name != "isnan" else may_be_nan(*ranges[0])
        return forgotten(value, dtype, overflows & unsure(operands[0]))
    unknown = reduce(np.logical_or, [may_be_nan(*ends) for ends in ranges])
    if name in _ARITHMETIC:
        low, high = _arithmetic(op, ranges, exact)
    elif name in _EXACT and _has_its_sign(op):
        low, high = _exactly(name, ranges)
        if dtype.kind != "float":
            unknown = unknown | (_size(low, high) > _LARGEST_EXACT) & unsure(operands[0])
            return bounded(value, dtype, low, high, unknown)
    elif name == "absf":
        low, high = _magnitudes(*ranges[0])
    elif name == "copysign":
        low, high = _corners(np.copysign, [_magnitudes(*ranges[0]), ranges[1]])
    elif name in _MONOTONIC or name in _APPROXIMATED:
        low, high = _APPROXIMATED.get(name, _monotonic)(op, *ranges)
    else:
        return forgotten(value, dtype, reduce(np.logical_or, map(unsure, operands), unknown))
    return _with_rounding(value, dtype, low, high, unknown)


def _has_its_sign(op: Op) -> bool:
    """Whether the op reads its integers as signed just if their type is, so that their ranges mean the same to it."""
    kind = op.operands[0].dtype.kind
    if op.name in ("maxsi", "minsi", "extsi", "sitofp", "index_cast") or op.attributes.get("predicate", " ")[0] == "s":
        return kind == "int"
    if op.name in ("maxui", "minui", "extui", "uitofp") or op.attributes.get("predicate", " ")[0] == "u":
        return kind == "uint"
    return True


def _exactly(name: str, ranges: Sequence[Range]) -> Range:
    function = _EXACT.get(name) or _ARITHMETIC[name]
    if name in _INCREASING:
        low, high = (function(*ends) for ends in zip(*ranges))
        return low, high
    if name in ("subf", "subi"):
        return ranges[0][0] - ranges[1][1], ranges[0][1] - ranges[1][0]
    return _corners(function, ranges)


def _arithmetic(op: Op, ranges: Sequence[Range], exact: bool) -> Range:
    name, dtype = op.name, op.results[0].dtype
    if name == "mulf" and op.operands[0] is op.operands[1]:
        low, high = (end * end for end in _magnitudes(*ranges[0]))
    else:
        low, high = _exactly(name, ranges)
    roundings = 2 * UNIT
    if op.attributes.get("from") in _EXPANSIONS:
        roundings = max(_EXPANSION_ROUNDINGS * UNIT, 4 * unit(dtype))
    elif name == "divf":  # it may become a product with the reciprocal, which is exact only for a power of two
        roundings = 2 * max(unit(dtype), 2 * UNIT) * ((np.abs(np.frexp(ranges[1][0])[0]) != 0.5) | (low < high))
    elif exact and name != "fma":
        return low, high
    else:  # a result that needs no rounding is the same however it is computed
        roundings = roundings * ((low < high) | (low != rounded(low, F32)) | (name == "fma"))
    if name == "divf":
        low = np.where((ranges[1][0] <= 0) & (ranges[1][1] >= 0), np.nan, low)
    if name in ("mulf", "divf"):
        return low * (1 - np.copysign(roundings, low)), high * (1 + np.copysign(roundings, high))
    # A sum may be regrouped with its neighbours, as when it becomes the accumulator of a dot.
    return _widened(low, high, 2 * roundings * (_size(low, high) + _size(*ranges[-1])))


def _scale(op: Op) -> float:
    """A narrow type's functions are computed in f32, or in steps that each round to the type."""
    return max(unit(op.results[0].dtype) / 8, UNIT)


def _nudged(ends: Range, share: Any) -> Range:
    low, high = ends
    return low * (1 - np.copysign(share, low)), high * (1 + np.copysign(share, high))


def _approximately(op: Op, ends: Range, accuracy: Accuracy) -> Range:
    narrow = unit(op.results[0].dtype)
    low, high = _nudged(ends, max(accuracy.relative * UNIT, 4 * narrow))
    error = max(accuracy.absolute * UNIT, min(accuracy.absolute, 4) * narrow) + _TINY
    # The error does not change the sign of a result that cannot be negative, such as exp's.
    return np.where((low >= 0) & (not accuracy.absolute), np.maximum(low - error, 0), low - error), high + error


def _argument(op: Op, ends: Range, accuracy: Accuracy) -> Range:
    return _nudged(ends, accuracy.argument * _scale(op))


def _function(name: str) -> Function:
    if name in ("erf", "erfc"):
        return lambda x: np.asarray(np.frompyfunc(getattr(math, name), 1, 1)(x), np.float64)
    return (lambda x: 1 / np.sqrt(x)) if name == "rsqrt" else getattr(np, name)


def _monotonic(op: Op, ends: Range) -> Range:
    accuracy = _MONOTONIC[op.name]
    return _approximately(op, _corners(_function(op.name), [_argument(op, ends, accuracy)]), accuracy)


def _cosh(op: Op, ends: Range) -> Range:
    accuracy = _MONOTONIC["sinh"]
    return _approximately(op, _corners(np.cosh, [_magnitudes(*_argument(op, ends, accuracy))]), accuracy)


def _wave(op: Op, ends: Range) -> Range:
    """The slope of sin and cos is at most 1."""
    low, high = _argument(op, ends, _PERIODIC)
    middle = _function(op.name)((low + high) / 2)
    return _approximately(op, _widened(middle, middle, np.minimum((high - low) / 2, 2)), _PERIODIC)


def _tan(op: Op, ends: Range) -> Range:
    low, high = _widened(*_argument(op, ends, _PERIODIC), _PERIODIC.absolute * UNIT)
    pole = (high - low > 1) | (np.tan(low) > np.tan(high))
    return _approximately(op, (np.where(pole, np.nan, np.tan(low)), np.tan(high)), _PERIODIC)


def _atan2(op: Op, y: Range, x: Range) -> Range:
    low, high = _corners(np.atan2, [y, x])
    on_the_cut = (y[0] <= 0) & (y[1] >= 0) & (x[0] <= 0)
    return _approximately(op, (np.where(on_the_cut, np.nan, low), high), _PERIODIC)


def _power(op: Op, base: Range, exponent: Range) -> Range:
    """Computed as exp(y log |x|), so the error grows with that product."""
    low, high = _corners(np.power, [base, exponent])
    both_signs = (base[0] < 0) & (base[1] > 0)
    low, high = np.where(both_signs, np.where(exponent[0] >= 0, np.minimum(low, 0), np.nan), low), high
    growth = np.nan_to_num(np.abs(np.log(_size(low, high))), posinf=0) + _size(*exponent)
    return _approximately(op, _nudged((low, high), np.minimum(growth * _POWER.argument * _scale(op), 1)), _POWER)


def _remainder(op: Op, a: Range, b: Range) -> Range:
    """Computed as a - trunc(a / b) * b, which is off by a whole b if the quotient rounds to the next integer."""
    share = 4 * unit(op.results[0].dtype)
    fewest, most = np.trunc(_nudged(_corners(np.divide, [a, b]), share))
    least, greatest = _corners(np.multiply, [(fewest, most), b])
    low = np.where((b[0] <= 0) & (b[1] >= 0) | np.isinf(b[0]), np.nan, a[0] - greatest)
    return _widened(low, a[1] - least, share * _size(*a))


_APPROXIMATED: dict[str, Callable[..., Range]] = {
    "sin": _wave,
    "cos": _wave,
    "tan": _tan,
    "cosh": _cosh,
    "atan2": _atan2,
    "powf": _power,
    "fpowi": _power,
    "remf": _remainder,
}


def _selected(value: Array, dtype: DType, condition: Tile, a: Tile, b: Tile) -> Tile:
    (a_low, a_high), (b_low, b_high) = range_of(a), range_of(b)
    low, high = np.where(value_of(condition), a_low, b_low), np.where(value_of(condition), a_high, b_high)
    if type(condition) is not Bounded:
        return bounded(value, dtype, low, high)
    either = unsure(condition)
    low, high = np.where(either, np.minimum(a_low, b_low), low), np.where(either, np.maximum(a_high, b_high), high)
    return bounded(value, dtype, low, high, either & (low == high) & _is_too_large(dtype, low, high))


def _is_too_large(dtype: DType, low: Array, high: Array) -> Any:
    """Integers that f64 cannot tell apart."""
    return _size(low, high) >= _LARGEST_EXACT if dtype.bits == 64 and dtype.kind != "float" else np.False_


def _bitcast(tile: Tile, value: Array, source: DType, dtype: DType) -> Tile:
    if source.kind != "float":
        return forgotten(value, dtype, unsure(tile))
    low, high = range_of(tile)
    return forgotten(value, dtype, rounded(low, source) != rounded(high, source))  # a NaN's bits are not fixed either


def _compared(op: Op, ranges: Sequence[Range], value: Array) -> Tile:
    """A comparison is settled where the two ranges are apart, or where they touch on the side that changes nothing."""
    (a_low, a_high), (b_low, b_high) = ranges
    ordering = op.attributes["predicate"][-2:]
    unknown = may_be_nan(a_low, a_high) | may_be_nan(b_low, b_high)
    if op.operands[0] is op.operands[1]:
        settled = np.True_
    elif ordering in ("lt", "ge"):
        settled = (a_high < b_low) | (a_low >= b_high)
    elif ordering in ("gt", "le"):
        settled = (a_low > b_high) | (a_high <= b_low)
    else:
        settled = (a_high < b_low) | (a_low > b_high) | (a_low == a_high) & (b_low == b_high)
    return forgotten(value, op.results[0].dtype, unknown | ~settled)


def _of_integers(op: Op, operands: Sequence[Tile], value: Array, exact: bool) -> Tile:
    name, dtype = op.name, op.results[0].dtype
    result: Tile = value
    if not exact:
        ranges, lanes = [range_of(tile) for tile in operands], reduce(np.logical_or, map(unsure, operands))
        too_large = reduce(np.logical_or, [_is_too_large(op.operands[0].dtype, *ends) for ends in ranges])
        if name == "cmpi" and _has_its_sign(op):
            result = forgotten(_compared(op, ranges, value), dtype, lanes & too_large)
        elif (name in _EXACT and _has_its_sign(op)) or (name in _LOGIC and dtype.bits == 1):
            low, high = _corners(_LOGIC[name], ranges) if name in _LOGIC else _exactly(name, ranges)
            lost = lanes & (too_large | _is_too_large(dtype, low, high))
            result = bounded(value, dtype, np.where(lanes, low, value), np.where(lanes, high, value), lost)
        else:
            result = forgotten(value, dtype, lanes)
    # Triton leaves these results undefined.
    if name in _DIVISIONS:
        return forgotten(result, dtype, np.asarray(value_of(operands[1]) == 0))
    if name in _SHIFTS:
        count = np.asarray(value_of(operands[1]))
        return forgotten(result, dtype, (count < 0) | (count >= dtype.bits))
    return result


def _are_small_integers(terms: Sequence[Tile], total: Array) -> bool:
    """Whether f32 sums them without rounding, in any order. `total` is the sum of their magnitudes."""
    if Bounded in map(type, terms) or not total.max(initial=0) < 1 / UNIT:
        return False
    return all((np.rint(range_of(tile)[0]) == range_of(tile)[0]).all() for tile in terms)


def _combined(op: Op, tile: Tile, value: Array) -> Tile:
    """A sum of n terms in any order errs by at most n - 1 roundings of the sum of their magnitudes."""
    dtype, kind, axis = op.results[0].dtype, op.attributes["kind"], op.attributes["axis"]
    turned = (axis,) if op.attributes.get("reverse") else ()

    def fold(combine: np.ufunc, x: Any) -> Any:
        if op.name == "reduce":
            return combine.reduce(x, axis)
        return np.flip(combine.accumulate(np.flip(x, turned), axis), turned)

    low, high = range_of(tile)
    if dtype.kind != "float":
        lanes = fold(np.logical_or, unsure(tile))
        if kind not in ("sum", "max", "min"):
            return forgotten(value, dtype, lanes)
        low, high = (np.where(lanes, fold(COMBINE[kind], end), value) for end in (low, high))
        return bounded(value, dtype, low, high, lanes & _is_too_large(dtype, low, high))
    unknown = fold(np.logical_or, may_be_nan(low, high))
    if kind in ("max", "min"):
        return bounded(value, dtype, fold(COMBINE[kind], low), fold(COMBINE[kind], high), unknown)
    size = _size(low, high)
    roundings = fold(np.add, (size > 0).astype(np.float64)) * UNIT
    if kind == "prod":
        middle = (low + high) / 2
        exact, most = fold(np.multiply, middle), fold(np.multiply, size)
        # In another order the product may underflow or overflow on its way.
        unknown |= fold(np.multiply, np.maximum(size, 1)) > 2.0**127
        error = most * (1 + 2 * roundings) - np.abs(exact) + _TINY * fold(np.multiply, np.maximum(size, 1))
        return _with_rounding(value, dtype, *_widened(exact, exact, error), unknown)
    if _are_small_integers([tile], fold(np.add, size)):
        roundings = 0
    least, most = fold(np.add, low), fold(np.add, high)
    low = _widened(least, least, roundings * fold(np.add, np.abs(low)))[0]
    high = _widened(most, most, roundings * fold(np.add, np.abs(high)))[1]
    return _with_rounding(value, dtype, low, high, unknown)


def _located(op: Op, tile: Tile, results: Sequence[Array]) -> Sequence[Tile]:
    """The index may be that of any lane whose range reaches the best one's."""
    axis, (low, high) = op.attributes["axis"], range_of(tile)
    if op.attributes["kind"] == "argmin":
        low, high = -high, -low
    unknown = may_be_nan(low, high).any(axis)
    least, most = low.max(axis), high.max(axis)
    contending = high >= np.expand_dims(least, axis)
    first, last = contending.argmax(axis), contending.shape[axis] - 1 - np.flip(contending, axis).argmax(axis)
    if op.attributes.get("leftmost", True):
        last = np.where((contending & (low < high)).any(axis), last, first)
    if op.attributes["kind"] == "argmin":
        least, most = -most, -least
    best, index = (np.asarray(result) for result in results)
    return [
        bounded(best, op.results[0].dtype, least, most, unknown),
        bounded(index, op.results[1].dtype, first.astype(np.float64), last.astype(np.float64), unknown),
    ]


def _dot(op: Op, operands: Sequence[Tile], value: Array) -> Tile:
    """By midpoints and radii. A row or a column with a lane that is not finite is unknown."""
    dtype = op.results[0].dtype
    ranges = [range_of(tile) for tile in operands]
    a_size, b_size = (_size(*ends) for ends in ranges[:2])
    a_finite, b_finite = np.isfinite(a_size), np.isfinite(b_size)
    unknown = ~(a_finite.all(-1)[..., :, None] & b_finite.all(-2)[..., None, :])
    a, b = ((low + high) / 2 for low, high in ranges[:2])
    middle, total = a @ b, a_size @ b_size
    error = total - np.abs(a) @ np.abs(b) if Bounded in map(type, operands[:2]) else np.zeros(())
    low, high = ranges[2] if len(ranges) > 2 else (np.zeros(()), np.zeros(()))
    if dtype.kind == "float":
        if bits := _DOT_INPUT_BITS.get(op.attributes.get("precision", "")):
            error = error + total * 2.0 ** (2 - bits) * (op.operands[0].dtype is F32)
        total = total + _size(low, high)
        if not _are_small_integers(operands, total):
            error = error + (a.shape[-1] + 1) * UNIT * total
        return _with_rounding(value, dtype, *_widened(middle + low, middle + high, error), unknown)
    return bounded(value, dtype, np.floor(middle + low - error), np.ceil(middle + high + error))

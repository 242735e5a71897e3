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
from tiletick.sim.ir.arithmetic import Function
from tiletick.sim.ir.program import Op
from tiletick.sim.legacy import SCALAR_OPS

_EXPANSIONS = {
    *("reduce", "associative_scan", "erfinv", "erfcinv", "normcdfinv", "lgamma", "tgamma", "gamma"),
    *("cyl_bessel_i0", "cyl_bessel_i1", "sinpi", "cospi", "ldexp", "scalbn"),
}
"""Calls that our frontend expands into steps of its own choice. Another compiler's steps round differently."""
_EXPANSION_ROUNDINGS = 256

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


def bound(op: Op, function: Function, operands: Sequence[Tile], results: Sequence[Array]) -> Sequence[Tile]:
    """The results of a value op with their ranges, given the op's `function` and what it computed."""
    dtype, value = op.results[0].dtype, np.asarray(results[0])
    exact = Bounded not in map(type, operands)
    if op.name in SCALAR_OPS:
        return [_lanewise(op, function, operands, value, exact)]
    if op.name in ("reduce", "scan", "dot") and (dtype.kind == "float" or not exact):
        if op.name == "dot":
            return [multiplied(op, operands, value)]
        if op.attributes["kind"].startswith("arg"):
            return located(op, operands[0], results)
        return [combined(op, operands[0], value)]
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
        overflows = np.isinf(magnitude(*ranges[0])) if name != "isnan" else may_be_nan(*ranges[0])
        return forgotten(value, dtype, overflows & unsure(operands[0]))
    unknown = reduce(np.logical_or, [may_be_nan(*ends) for ends in ranges])
    if name in _ARITHMETIC:
        low, high = _arithmetic(op, ranges, exact)
    elif name in _EXACT and _has_its_sign(op):
        low, high = _exactly(name, ranges)
        if dtype.kind != "float":
            unknown = unknown | (magnitude(low, high) > LARGEST_EXACT) & unsure(operands[0])
            return bounded(value, dtype, low, high, unknown)
    elif name == "absf":
        low, high = absolute(*ranges[0])
    elif name == "copysign":
        low, high = corners(np.copysign, [absolute(*ranges[0]), ranges[1]])
    elif name in APPROXIMATED:
        low, high = APPROXIMATED[name](op, *ranges)
    else:
        return forgotten(value, dtype, reduce(np.logical_or, map(unsure, operands), unknown))
    if narrow := op.attributes.get("narrow"):
        low, high = np.minimum(low, rounded(low, narrow)), np.maximum(high, rounded(high, narrow))
    return with_rounding(value, dtype, low, high, unknown)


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
    return corners(function, ranges)


def _arithmetic(op: Op, ranges: Sequence[Range], exact: bool) -> Range:
    name, dtype = op.name, op.results[0].dtype
    if name == "mulf" and op.operands[0] is op.operands[1]:
        low, high = (end * end for end in absolute(*ranges[0]))
    else:
        low, high = _exactly(name, ranges)
    roundings = 2 * UNIT
    if op.attributes.get("from") in _EXPANSIONS:
        roundings = max(_EXPANSION_ROUNDINGS * UNIT, 4 * precision(op))
    elif "narrow" in op.attributes:
        roundings = 2 * precision(op)
    elif name == "fma":  # its product may be rounded too
        roundings = precision(op)
    elif name == "divf":  # it may become a product with the reciprocal, which is exact only for a power of two
        roundings = 2 * max(unit(dtype), 2 * UNIT) * ((np.abs(np.frexp(ranges[1][0])[0]) != 0.5) | (low < high))
    elif exact:
        return low, high
    else:  # a result that needs no rounding is the same however it is computed
        roundings = roundings * ((low < high) | (low != rounded(low, F32)))
    if name == "divf":
        low = np.where((ranges[1][0] <= 0) & (ranges[1][1] >= 0), np.nan, low)
    if name in ("mulf", "divf"):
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


def _compared(op: Op, ranges: Sequence[Range], value: Array) -> Tile:
    """A comparison is settled where the two ranges are apart, or where they touch on the side that changes nothing."""
    (a_low, a_high), (b_low, b_high) = ranges
    ordering = op.attributes["predicate"][-2:]
    unknown = may_be_nan(a_low, a_high) | may_be_nan(b_low, b_high)
    if op.operands[0] is op.operands[1]:
        settled: Any = np.True_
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
        too_large = reduce(np.logical_or, [is_too_large(op.operands[0].dtype, *ends) for ends in ranges])
        if name == "cmpi" and _has_its_sign(op):
            result = forgotten(_compared(op, ranges, value), dtype, lanes & too_large)
        elif (name in _EXACT and _has_its_sign(op)) or (name in _LOGIC and dtype.bits == 1):
            low, high = corners(_LOGIC[name], ranges) if name in _LOGIC else _exactly(name, ranges)
            lost = lanes & (too_large | is_too_large(dtype, low, high))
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

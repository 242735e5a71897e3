"""Conversion between element types under the dialect's rounding modes. Plain numpy: no machine state."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiletick.sim.casts import cast
from tiletick.sim.dtypes import Array


def _half_away(x: Array) -> Array:
    whole = np.trunc(x)  # adding 0.5 first would round twice
    result: Array = np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)
    return result


def _to_odd(x: Array) -> Array:
    whole = np.trunc(x)
    result: Array = np.where((whole != x) & (whole % 2 == 0), whole + np.sign(x), whole)
    return result


TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "rint": np.rint,
    "round": _half_away,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "odd": _to_odd,
    "truncwithoverflow": np.trunc,
}


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iub"  # bfloat16 has kind "V", so floats are known by exclusion


def unsigned(x: Array) -> Array:
    """The same bits as unsigned integers."""
    return x.view(f"u{x.itemsize}")


def convert(x: Array, dtype: np.dtype[Any], mode: str = "rint") -> Array:
    """Integer results saturate, except under `truncwithoverflow`. A float cast to its own type becomes whole."""
    if dtype.kind == "b":
        return np.asarray(x != 0)
    if x.dtype.kind == "b":
        return x.astype(dtype)
    if is_integer(dtype):
        return _to_integer(x, dtype, mode)
    if x.dtype == dtype:
        return TO_WHOLE[mode](x)
    nearest = cast(x, dtype)
    if mode == "rint" or x.itemsize < dtype.itemsize:
        return nearest
    return _redirect(x, nearest, mode)


def _to_integer(x: Array, dtype: np.dtype[Any], mode: str) -> Array:
    limits = np.iinfo(dtype)
    if is_integer(x.dtype):
        if mode == "truncwithoverflow" or x.itemsize <= dtype.itemsize:
            return x.astype(dtype)
        return x.clip(max(limits.min, np.iinfo(x.dtype).min), limits.max).astype(dtype)
    whole = TO_WHOLE[mode](x.astype(np.float64))
    whole[np.isnan(whole)] = 0
    if mode == "truncwithoverflow":
        return whole.astype(np.int64).astype(dtype)
    result = np.maximum(whole, limits.min).astype(dtype)
    result[whole >= float(limits.max)] = limits.max  # as a float, 2**63 - 1 is out of range itself
    return np.asarray(result)


def _redirect(x: Array, nearest: Array, mode: str) -> Array:
    """Turn a conversion to the nearest float into a directed one, by stepping its bit pattern."""
    wide = np.longdouble if x.itemsize == 8 else np.float64
    exact, rounded = np.abs(x.astype(wide)), np.abs(nearest.astype(wide))
    inexact = (rounded > exact) | (rounded < exact)  # false for NaN
    inner = unsigned(nearest) - (rounded > exact)  # the neighbour on the side of zero
    if mode == "odd":
        bits = inner | inexact
    elif mode == "floor":
        bits = inner + (inexact & (x < 0))
    elif mode == "ceil":
        bits = inner + (inexact & (x > 0))
    elif mode == "round":
        below, above = (np.abs(side.view(nearest.dtype).astype(wide)) for side in (inner, inner + 1))
        bits = np.where(inexact & (exact - below == above - exact), inner + 1, unsigned(nearest))
    else:
        bits = inner
    return np.asarray(bits.view(nearest.dtype))


def to_hf32(x: Array) -> Array:
    """Round float32 to the cube's HF32, which keeps 11 of the 23 fraction bits."""
    bits = unsigned(x)
    rounded = (bits + np.uint32(0x7FF) + ((bits >> 12) & 1)) & np.uint32(0xFFFFF000)
    return np.where(np.isfinite(x), rounded.view(np.float32), x)

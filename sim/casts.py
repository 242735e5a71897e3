"""`astype`, with the same bits as numpy's, but quicker for float16, which numpy converts one element at a time."""

from functools import cache
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
_WIDENED_FROM, _NARROWED_FROM = 1024, 8192
"""Elements. For fewer, numpy's one call is quicker."""
_EXPONENT = np.uint32(0x7F800000)
_LEAST_NORMAL = np.float32(2**-14)
_OVERFLOWS = 65520
_DROPPED_BITS = 13
_BIAS = np.uint32((_DROPPED_BITS << 23) - ((127 - 14) << 10))


def cast(x: Array, dtype: Any) -> Array:
    """The array itself, if it has that type."""
    if x.size >= _WIDENED_FROM:
        if x.dtype == _HALF and dtype == _SINGLE and x.flags.forc:  # the order in memory decides that of later sums
            return _widened(x) if x.flags.c_contiguous else _widened(x.T).T
        if x.dtype == _SINGLE and dtype == _HALF and x.size >= _NARROWED_FROM:
            return _narrowed(x)
    return x.astype(dtype, copy=False)


def _widened(x: Array) -> Array:
    return _every_half().take(x.view(np.uint16), mode="wrap")


@cache
def _every_half() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(_HALF).astype(_SINGLE)


def _narrowed(x: Array) -> Array:
    """Adding 2**13 times an element's power of two rounds it to a half's precision, and leaves that in the low bits.

    The half's exponent rides along in the low bits of the addend. numpy takes 40 times as long over a subnormal result.
    """
    magnitude = np.abs(x)
    if not magnitude.max() < _OVERFLOWS:
        return x.astype(_HALF)
    addend = np.maximum(magnitude, _LEAST_NORMAL).view(np.uint32)
    addend &= _EXPONENT
    addend += addend >> _DROPPED_BITS
    addend += _BIAS
    magnitude += addend.view(_SINGLE)
    bits = magnitude.view(np.uint32).astype(np.uint16)
    bits |= np.signbit(x) * np.uint16(0x8000)
    return bits.view(_HALF)

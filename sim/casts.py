"""`astype`, with the same bits as numpy's, but quicker for the 16-bit floats, which it converts one by one."""

from typing import Any

import numpy as np

from tiletick.sim.dtypes import BF16, Array

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
_WIDENED_FROM, _NARROWED_FROM = 4096, 8192
"""Elements. For fewer, numpy's one call is quicker."""
_EXPONENT = np.uint32(0x7F800000)
_HALF_EXPONENT = np.int16(0x7C00)
_NO_SIGN_COPIES = np.int32(~0x70000000)
_REBIAS = np.float32(2.0 ** (127 - 15))
_LEAST_NORMAL = np.float32(2**-14)
_OVERFLOWS = 65520
_DROPPED_BITS = 13
_BIAS = np.uint32((_DROPPED_BITS << 23) - ((127 - 14) << 10))


def cast(x: Array, dtype: Any) -> Array:
    """The array itself, if it has that type."""
    if x.size >= _WIDENED_FROM:
        if x.dtype == _HALF and dtype == _SINGLE:
            return _widened(x)
        if x.dtype == _SINGLE and x.size >= _NARROWED_FROM:
            if dtype == _HALF:
                return _narrowed(x)
            if np.dtype(dtype).type.__name__ == BF16.numpy_name and not np.isnan(x.max()):
                return _upper_halves(x).view(BF16.numpy)
    return x.astype(dtype, copy=False)


def _widened(x: Array) -> Array:
    """Moves the bits to their places in a single, and corrects the exponent's bias by a product."""
    halves = x.view(np.int16)
    if np.maximum.reduce(halves & _HALF_EXPONENT, None) == _HALF_EXPONENT:  # an infinity or a NaN
        return x.astype(_SINGLE)
    bits = halves.astype(np.int32)
    bits <<= _DROPPED_BITS
    bits &= _NO_SIGN_COPIES
    singles = bits.view(_SINGLE)
    singles *= _REBIAS
    return singles


def _upper_halves(x: Array) -> Array:
    """Rounded to nearest, with ties to even."""
    bits = x.view(np.uint32)
    rounded = bits >> 16
    rounded &= 1
    rounded += bits
    rounded += 0x7FFF
    rounded >>= 16
    return rounded.astype(np.uint16)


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

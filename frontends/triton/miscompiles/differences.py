"""Compares a buffer as the compiled kernel left it with the reference's, element by element."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiletick.frontends.triton.miscompiles import intervals
from tiletick.frontends.triton.miscompiles.shadow import INEXACT, TYPES, UNKNOWN, Shadow
from tiletick.sim.dtypes import UNSIGNED, Array, DType

_NOTICEABLE = 2.0**-4
"""A difference of this share of a typical value is worth a mention, if it lies in a range too wide to rule it out."""
_NOTICEABLE_IF_UNKNOWN = 2.0**-12
_CHUNK = 1 << 20


class Difference(NamedTuple):
    """The elements of one type in one buffer that differ by more than their last digits."""

    dtype: DType
    wrong: Array
    """The byte addresses of those outside their range."""
    doubtful: Array
    """And of those that differ noticeably, within a range too wide to tell."""


def are_close(got: Array, expected: Array, dtype: DType) -> Array:
    """Equal but for the last digit or two. NaNs are all alike, and so are the two zeros."""
    if dtype.kind != "float":
        return np.asarray(got == expected)
    a, b = got.astype(np.float64), expected.astype(np.float64)
    share = intervals.unit(dtype) * (2 if dtype.bits < 32 else 8)
    near = np.abs(a - b) <= np.minimum(np.abs(a), np.abs(b)) * share
    return np.asarray((a == b) | near & np.isfinite(a) | np.isnan(a) & np.isnan(b))


def agree_closely(got: Array, expected: Array, dtype: DType | None) -> bool:
    """Whether two buffers' bytes are equal, or close if they are known to hold only that type."""
    for start in range(0, len(got), _CHUNK):
        a, b = got[start : start + _CHUNK], expected[start : start + _CHUNK]
        if np.array_equal(a, b):
            continue
        if not dtype or len(a) % dtype.numpy.itemsize:
            return False
        if not are_close(a.view(dtype.numpy), b.view(dtype.numpy), dtype).all():
            return False
    return True


def find_differences(got: Array, shadow: Shadow, declared: DType) -> Iterator[Difference]:
    """An element has the type that the reference last stored there, or `declared` if it stored nothing."""
    for start in range(0, len(got), _CHUNK):
        differing = start + np.flatnonzero(got[start : start + _CHUNK] != shadow.data[start : start + _CHUNK])
        codes = shadow.state[differing] & ~np.uint8(INEXACT | UNKNOWN)
        for code in np.unique(codes).tolist():
            dtype = TYPES[code] or declared
            addresses, width = differing[codes == code], dtype.numpy.itemsize
            whole = addresses < len(got) // width * width
            yield _of_type(got, shadow, dtype, np.unique(addresses[whole] // width), written=bool(code))
            if not whole.all():
                yield _of_type(got, shadow, UNSIGNED[8], addresses[~whole], written=False)


def _of_type(data: Array, shadow: Shadow, dtype: DType, places: Array, *, written: bool) -> Difference:
    elements = shadow.view(shadow.data, dtype, 0)
    got, expected = shadow.view(data, dtype, 0)[places], elements[places]
    if dtype.bits == 1:  # a byte other than 0 or 1 still reads as true
        got, expected = got.view(np.uint8) != 0, expected.view(np.uint8) != 0
    far = ~are_close(got, expected, dtype) if written else np.ones(len(places), bool)
    places, got, expected = places[far], got[far].astype(np.float64), expected[far].astype(np.float64)
    low, high = shadow.ranges(dtype, 0, places)
    allowed = (low < high) & (low <= got) & (got <= high)
    if dtype.kind == "float":
        unknown = (low == -np.inf) & (high == np.inf)
        allowed |= unknown
        share = np.maximum(np.where(unknown, _NOTICEABLE_IF_UNKNOWN, _NOTICEABLE), 4 * intervals.unit(dtype))
        noticeable = ~(np.abs(got - expected) < share * np.maximum(np.abs(expected), _typical(elements)))
    else:
        noticeable = high - low > 1
    width = dtype.numpy.itemsize
    return Difference(dtype, places[~allowed] * width, places[allowed & noticeable] * width)


def _typical(elements: Array) -> float:
    """The median magnitude of a sample of them, without the zeros."""
    sizes = np.abs(elements[:: len(elements) // 4096 | 1].astype(np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if len(sizes) else 0.0

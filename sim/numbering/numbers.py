"""The hashes that make value numbers. All work on arrays of uint64, and take an element's place into account nowhere
unless they say so, since two blocks hold the same element at different places of their tiles.
"""

from hashlib import blake2b
from itertools import count
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array

_ODD = np.uint64(0x9E3779B97F4A7C15)
_serial = count()


class Doubt(Exception):
    """The numbers cannot follow the program, so nothing is shown about its stores."""


def _scrambled(numbers: Any) -> Array:
    bits = np.array(numbers, np.uint64)
    bits += _ODD
    for _ in range(2):
        bits ^= bits >> np.uint64(31)
        bits *= _ODD
    bits ^= bits >> np.uint64(29)
    return bits


def named(*facts: object) -> Array:
    """One number for an op, a buffer or anything else that its `repr` tells apart."""
    return np.array(int.from_bytes(blake2b(repr(facts).encode(), digest_size=8).digest()), np.uint64)


def combined(first: Any, *others: Any) -> Array:
    """Element by element, after broadcasting. The order of the operands counts."""
    numbers = np.asarray(first, np.uint64)
    for other in others:
        numbers = _scrambled(np.add(np.multiply(numbers, _ODD), other))
    return numbers


def of_values(values: Any) -> Array:
    """The numbers of values that depend on no input."""
    array = np.asarray(values)
    return _scrambled(array.view(f"u{array.itemsize}"))


def places(shape: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    """Each element's place along the axes, shaped to broadcast."""
    kept = [size if axis in axes or axis - len(shape) in axes else 1 for axis, size in enumerate(shape)]
    return np.arange(np.prod(kept, dtype=int), dtype=np.uint64).reshape(kept)


def folded(numbers: Array, axes: tuple[int, ...]) -> Array:
    """One number for all the elements along the axes, in their order. The axes stay, with size 1."""
    return np.asarray(combined(places(numbers.shape, axes), numbers).sum(axes, np.uint64, keepdims=True))


def of_product(left: Array, right: Array) -> Array:
    """Each element of a matrix product comes from one row and one column."""
    return combined(folded(left, (-1,)), folded(right, (-2,)))


def unique(shape: tuple[int, ...]) -> Array:
    """Numbers that equal no others, for values of which nothing is known."""
    return combined(named("unique", next(_serial)), places(shape, tuple(range(len(shape)))))

"""Small operations on columns that numpy lacks."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from tiletick.sim.dtypes import Array

_FEW = 8
_WORTH_PACKING = 1000
"""From so many positions on, packing the keys into one costs less than it saves."""


def ranges(starts: Array, counts: Array) -> tuple[Array, Array]:
    """All of the ranges `starts[i] .. starts[i] + counts[i]` end to end, after the `i` that each number is from."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def changes(*keys: Array) -> Array:
    """True for the first of each run of equal keys."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed


def among(column: Array, values: Sequence[int] | Array) -> Array:
    """As `np.isin`, and many times as fast for a few values."""
    if len(values) > _FEW:
        return np.isin(column, values)
    found = np.zeros(len(column), bool)
    for value in values:
        found |= column == int(value)
    return found


def unique(column: Array) -> Array:
    """As `np.unique`, which is several times slower on integers."""
    ordered = np.sort(column[changes(column)])
    return ordered[changes(ordered)]


def sorted_runs(*keys: Array) -> tuple[Array, Array]:
    """A stable order by the keys, of which the first counts most; and in that order, where they change."""
    count = len(keys[0])
    if count >= _WORTH_PACKING and all(np.can_cast(key.dtype, np.int64) for key in keys):
        lows = [int(key.min()) for key in keys]
        bits = [(int(key.max()) - low).bit_length() for key, low in zip(keys, lows)]
        if sum(bits) + count.bit_length() < 64:
            # One integer for each position, with the position in its low bits, is sorted with vector instructions.
            packed = np.zeros(count, np.int64)
            for key, low, width in zip(keys, lows, bits):
                if width:
                    packed <<= width
                    packed += key
                    packed -= low
            packed <<= count.bit_length()
            packed |= np.arange(count)
            packed.sort()
            return packed & ((1 << count.bit_length()) - 1), changes(packed >> count.bit_length())
    order = np.lexsort(keys[::-1])
    return order, changes(*(key[order] for key in keys))


def distinct(*keys: Array) -> tuple[Array, Array]:
    """The first position of each distinct combination of keys, in sorted order, and each position's combination."""
    order, changed = sorted_runs(*keys)
    inverse = np.empty(len(order), np.int64)
    inverse[order] = np.cumsum(changed) - 1
    return order[changed], inverse


def groups(*keys: Array) -> list[Array]:
    """The positions of each distinct combination of keys, in order."""
    order, changed = sorted_runs(*keys)
    return [order[start:stop] for start, stop in pairwise([*np.flatnonzero(changed).tolist(), len(order)])]


def previous_in_group(*keys: Array) -> Array:
    """The latest earlier position with the same keys, or -1."""
    order, changed = sorted_runs(*keys)
    previous = np.empty(len(order), np.int64)
    previous[order] = np.where(changed, -1, np.roll(order, 1))
    return previous


def first_alike(*tables: tuple[Array, Sequence[Array]]) -> Array:
    """For each of some items, the first that is equal to it in every table.

    A table is the bounds between the items' parts of its columns, and those columns.
    """

    def parts(bounds: Array, columns: Sequence[Array]) -> Iterable[bytes]:
        views = [np.ascontiguousarray(column).data for column in columns]
        return (b"".join([view[start:stop] for view in views]) for start, stop in pairwise(bounds.tolist()))

    seen: dict[tuple[bytes, ...], int] = {}
    items = zip(*(parts(*table) for table in tables))
    return np.array([seen.setdefault(item, number) for number, item in enumerate(items)], np.int64)

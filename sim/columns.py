"""Small operations on columns that numpy lacks."""

import numpy as np

from tiletick.sim.dtypes import Array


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


def distinct(*keys: Array) -> tuple[Array, Array]:
    """The first position of each distinct combination of keys, in sorted order, and each position's combination."""
    order = np.lexsort(keys[::-1])
    changed = changes(*(key[order] for key in keys))
    inverse = np.empty(len(order), np.int64)
    inverse[order] = np.cumsum(changed) - 1
    return order[changed], inverse


def groups(*keys: Array) -> list[Array]:
    """The positions of each distinct combination of keys, in order."""
    order = np.lexsort(keys[::-1])
    return np.split(order, np.flatnonzero(changes(*(key[order] for key in keys))))[1:]


def previous_in_group(*keys: Array) -> Array:
    """The latest earlier position with the same keys, or -1."""
    order = np.lexsort(keys[::-1])
    previous = np.empty(len(order), np.int64)
    previous[order] = np.where(changes(*(key[order] for key in keys)), -1, np.roll(order, 1))
    return previous

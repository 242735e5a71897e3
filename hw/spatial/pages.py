"""How the bytes of a global buffer lie in DRAM: in pages that are dealt to the banks in turn."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tiletick.sim.columns import ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import Pattern, View
from tiletick.sim.sizes import ceil_div

Piece = tuple[int, int]
"""A page's number in its buffer, and how many bytes are wanted of it."""


def pieces_of(view: View, page: int, tile: int) -> tuple[int, Sequence[Piece]]:
    """A view's pieces, counted from the page that is returned with them.

    With `tile`, a matrix is taken to be stored in square tiles of that many elements a side, one to a page. Anything
    else lies row-major in pages of `page` bytes, where each run of bytes within a page is a piece of its own.
    """
    address, pattern = view.footprint()
    if not pattern.run:
        return 0, ()
    width = tile * view.dtype.bits // 8
    pitch = pattern.steps[0][1] if pattern.steps else 0
    if not width or pitch < width:
        first, offset = divmod(address, page)
        return first, _linear(pattern, offset, page)
    band, offset = divmod(address, pitch * tile)
    return band * ceil_div(pitch, width), _tiled(pattern, offset, tile, width)


def scattered(addresses: Array, size: int, page: int) -> Sequence[Piece]:
    """The pieces for single elements of `size` bytes. Neighbours are fetched together."""
    addresses = np.unique(addresses)
    starts = np.flatnonzero(np.r_[True, (np.diff(addresses) > size) | (np.diff(addresses // page) > 0)])
    sizes = np.diff(starts, append=len(addresses)) * size
    return list(zip((addresses[starts] // page).tolist(), sizes.tolist())) if len(addresses) else []


@lru_cache(maxsize=4096)
def _linear(pattern: Pattern, offset: int, page: int) -> Sequence[Piece]:
    begin = pattern.offsets() + offset
    _, pages, sizes = _cut(begin, begin + pattern.run, page)
    return list(zip(pages.tolist(), sizes.tolist()))


@lru_cache(maxsize=4096)
def _tiled(pattern: Pattern, offset: int, tile: int, width: int) -> Sequence[Piece]:
    pitch = pattern.steps[0][1]
    row, begin = np.divmod(pattern.offsets() + offset, pitch)
    run, column, sizes = _cut(begin, begin + pattern.run, width)
    pages, which = np.unique(row[run] // tile * ceil_div(pitch, width) + column, return_inverse=True)
    return list(zip(pages.tolist(), np.bincount(which, sizes).astype(np.int64).tolist()))


def _cut(begin: Array, end: Array, size: int) -> tuple[Array, Array, Array]:
    """Runs of bytes, cut at the multiples of `size`: for each part its run, its interval's number and its length."""
    first = begin // size
    run, interval = ranges(first, (end - 1) // size - first + 1)
    return run, interval, np.minimum(end[run], (interval + 1) * size) - np.maximum(begin[run], interval * size)

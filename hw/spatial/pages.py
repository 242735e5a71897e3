"""How the bytes of a global buffer lie in DRAM: in pages that are dealt to the banks in turn."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tiletick.sim.columns import ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import Layout, Pattern, View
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
    period, pages = period_of(view.layout, page, tile)
    periods, offset = divmod(address, period)
    width = _tile_width(view.layout, tile)
    return periods * pages, _tiled(pattern, offset, tile, width) if width else _linear(pattern, offset, page)


def period_of(form: Layout, page: int, tile: int) -> tuple[int, int]:
    """A view that lies so many bytes further on has the same pieces, so many pages further on."""
    if width := _tile_width(form, tile):
        _, pitch = form.pattern.steps[0]
        return pitch * tile, ceil_div(pitch, width)
    return page, 1


def _tile_width(form: Layout, tile: int) -> int:
    """The bytes in a row of a tile, or 0 if the view is not of a matrix that is stored in tiles."""
    width, steps = tile * form.dtype.bits // 8, form.pattern.steps
    return width if steps and steps[0][1] >= width else 0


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

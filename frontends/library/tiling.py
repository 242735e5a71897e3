"""Tile sizes, from the shape and from what the target has."""

from collections.abc import Sequence
from itertools import product
from math import lcm, prod
from typing import NamedTuple

from tiletick.frontends.library.tensor import FRACTAL_BYTES, FRACTAL_ROWS, Shape
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.sizes import ceil_div, round_up

BURST = 128
"""Rows are cut at multiples of this many elements, so that transfers are whole sectors."""
BLOCK = 16
"""On chip a row takes a multiple of this many elements."""
ROW_BYTES = 256
"""Factors are fetched in rows of a multiple of this."""
_TILED_AXES = 3
_SIDES = range(FRACTAL_ROWS, 257, FRACTAL_ROWS)
_SHALLOW_BYTES = 1280
_RAGGED_COST = 1.1
_TILE_COST = 400
"""For each tile whatever its size, in the time of a fractal product: its first fetch and last store overlap little."""
_FETCH_RATE = 64
"""Bytes that a core fetches in the time of one fractal product, when it shares HBM with few others."""


class Resources(NamedTuple):
    programs: int
    """How many programs of an op without products run at once."""
    matrix_programs: int
    tile_bytes: int
    """For the tiles of elementwise work."""
    factor_bytes: int
    """For the factors of products."""
    sum_bytes: int

    @classmethod
    def of(cls, hardware: Hardware) -> "Resources":
        cores = hardware.core_counts
        room = {space.name: space.capacity for space in hardware.spaces if space.capacity}
        if "cube" in cores:
            return cls(cores["vector"], cores["cube"], room["UB"], room["L1"], room["L0C"])
        # One memory holds everything. Two programs share a core, to hide each other's latency.
        share = min(max(room.values()) // 2, 128 << 10)
        return cls(2 * max(cores.values()), max(cores.values()), share, share, share)

    def reduced(self) -> "Resources":
        return Resources(*self[:2], *(size * 2 // 3 for size in self[2:]))


class MatrixBlock(NamedTuple):
    rows: int
    columns: int
    depth: int


def tile_count(shape: Sequence[int], block: Sequence[int]) -> int:
    return prod(map(ceil_div, shape, block))


def even_piece(size: int, most: int, unit: int = 1) -> int:
    """The whole, or else the smallest multiple of `unit` that takes as few pieces as the largest does."""
    if size <= most:
        return size
    return min(round_up(ceil_div(size, ceil_div(size, max(most // unit, 1) * unit)), unit), size)


def sweep_block(shape: Shape, limits: Shape, programs: int, room: int, least: int, *, rows: bool = False) -> Shape:
    """A block of at most `room` elements that gives each program the same work, and at least `least` elements.

    `limits` bounds each axis. With `rows`, the last axis is cut only if it does not fit.
    """
    room, size = max(room // BLOCK, 1) * BLOCK, prod(shape)
    wanted = max(ceil_div(size, programs * ceil_div(size, programs * room)), least)
    length = shape[-1]
    if not rows and length >= 2 * wanted:
        length = min(round_up(wanted, BURST), length)
    unit = next(unit for unit in (BURST, BLOCK, 1) if unit <= min(room, limits[-1]))
    block = [even_piece(shape[-1], min(length, room, limits[-1]), unit)]
    taken = round_up(block[0], BLOCK)
    for axis in range(len(shape) - 2, -1, -1):
        most = min(ceil_div(wanted, prod(block)), room // taken, limits[axis])
        block.insert(0, even_piece(shape[axis], max(most, 1)) if len(block) < _TILED_AXES else 1)
        taken *= block[0]
    return tuple(block)


class Product(NamedTuple):
    """What decides the tiling of a stack of matrix products."""

    shape: Shape
    depth: int
    width: int
    """Bytes in an element of the factors."""
    across: tuple[bool, bool]
    """Whether each factor's rows run across the depth, and so are as long as the block's side."""
    sums: int
    """The most results that a block may hold."""

    def pairs(self) -> list[tuple[int, int]]:
        """The rows and columns that a block can have."""
        rows, columns = ({min(side, size) for side in _SIDES} for size in self.shape[-2:])
        pairs = sorted(product(rows, columns))
        return [pair for pair in pairs if prod(map(_padded, pair)) <= self.sums] or pairs[:1]

    def fetching(self, factor: int, side: int) -> float:
        """Times are in fractal products. A row that is cut off a sector boundary takes several requests."""
        if self.across[factor]:
            side = round_up(side, BURST) * (2 if side % BURST and side < self.shape[factor - 2] else 1)
        return side * self.depth * self.width / _FETCH_RATE

    def time(self, rows: int, columns: int, fetching: float) -> float:
        """Of one tile."""
        multiplying = _padded(rows) * _padded(columns) * self.depth * self.width / 2 / FRACTAL_ROWS**3
        ragged = rows > FRACTAL_ROWS and columns < self.shape[-1] and columns % BURST
        return (multiplying + fetching) * (_RAGGED_COST if ragged else 1) + _TILE_COST


def _padded(side: int) -> int:
    return round_up(side, FRACTAL_ROWS)


def matrix_block(work: Product, resources: Resources, *, factors: int, shallowest: int) -> MatrixBlock:
    """The block whose waves end soonest.

    It holds at most `factors` elements of the second factor, and is if possible at least `shallowest` deep.
    """
    (*batch, m, n), depth, unit = work.shape, work.depth, ROW_BYTES // work.width

    def time(pair: tuple[int, int]) -> tuple[float, int]:
        tiles = prod(batch) * tile_count((m, n), pair)
        each = work.time(*pair, sum(map(work.fetching, (0, 1), pair)))
        return ceil_div(tiles, resources.matrix_programs) * each, -tiles

    pairs = work.pairs()
    pairs = [pair for pair in pairs if _padded(pair[1]) * min(shallowest, depth) <= factors] or pairs[:1]
    rows, columns = min(pairs, key=time)
    # Each factor has two slots, so that one is filled while the other is used.
    slot = work.width * (_padded(rows) + _padded(columns))
    most = min(resources.factor_bytes // (2 * slot), factors // _padded(columns), max(ceil_div(depth, 4), 4 * unit))
    deepest = max(most // unit, 1) * unit
    # A last step that overhangs is padded with zeros, which costs as much as fetching it.
    choices = (each for step in (unit, unit // 2) for each in range(deepest, deepest // 2 - 1, -step))
    exact = next((each for each in choices if depth % each == 0), None)
    return MatrixBlock(rows, columns, exact or even_piece(depth, deepest, unit // 2))


def kept_block(work: Product, resources: Resources) -> tuple[MatrixBlock, int] | None:
    """For a shallow product: a block of the whole depth, and how many in a column share the second factor on chip."""
    (*batch, m, n), row_bytes = work.shape, round_up(work.depth * work.width, FRACTAL_BYTES)

    def run(rows: int, columns: int) -> int:
        strips = prod(batch) * ceil_div(n, columns)
        return ceil_div(ceil_div(m, rows), lcm(strips, resources.matrix_programs) // strips)

    def time(pair: tuple[int, int]) -> float:
        rows, columns = pair
        tiles = prod(batch) * tile_count((m, n), (rows * run(*pair), columns))
        each = work.fetching(1, columns) + run(*pair) * work.time(rows, columns, work.fetching(0, rows))
        return ceil_div(tiles, resources.matrix_programs) * each

    # Storing is much of the work, so rows of results are cut only at sectors.
    pairs = [(rows, columns) for rows, columns in work.pairs() if columns == n or columns % BURST == 0]
    pairs = [pair for pair in pairs if (2 * _padded(pair[0]) + _padded(pair[1])) * row_bytes <= resources.factor_bytes]
    if row_bytes > _SHALLOW_BYTES or not pairs or run(*(best := min(pairs, key=time))) < 2:
        return None
    return MatrixBlock(*best, work.depth), run(*best)

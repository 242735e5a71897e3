"""Tile sizes, from the shape and from what the target has."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tiletick.frontends.library.tensor import FRACTAL_ROWS, Shape
from tiletick.sim.hardware import Hardware

BURST = 128
"""Rows are cut at multiples of this many elements, so that transfers are whole sectors."""
BLOCK = 16
"""On chip a row takes a multiple of this many elements."""
_TILED_AXES = 3
_LONGEST_SIDE = 256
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


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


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


def matrix_block(
    shape: Shape,
    depth: int,
    width: int,
    resources: Resources,
    *,
    sums: int,
    factors: int,
    unit: int,
    shallowest: int,
    across: tuple[bool, bool] = (False, False),
) -> MatrixBlock:
    """For products of `shape`, with elements of `width` bytes: the block whose waves end soonest.

    It holds at most `sums` results, and `factors` elements of the second operand. Its depth is a multiple of `unit`,
    and if possible at least `shallowest`. An operand that lies `across` the depth has rows as long as the block's side.
    """
    *batch, m, n = shape

    def sides(size: int) -> list[int]:
        return sorted({min(side, size) for side in range(FRACTAL_ROWS, _LONGEST_SIDE + 1, FRACTAL_ROWS)})

    def padded(side: int) -> int:
        return round_up(side, FRACTAL_ROWS)

    def fetched(side: int, whole: int, turned: bool) -> int:
        """A row that is cut off a sector boundary takes several requests."""
        return round_up(side, BURST) * (2 if side % BURST and side < whole else 1) if turned else side

    def room(rows: int, columns: int) -> int:
        """For depth. Each factor has two slots, so that one is filled while the other is used."""
        return min(resources.factor_bytes // (2 * width * (padded(rows) + padded(columns))), factors // padded(columns))

    def time(pair: tuple[int, int]) -> tuple[float, int]:
        rows, columns = map(padded, pair)
        tiles = prod(batch) * tile_count((m, n), pair)
        multiplying = rows * columns * width / 2 / FRACTAL_ROWS**3
        fetching = sum(map(fetched, pair, (m, n), across)) * width / _FETCH_RATE
        ragged = _RAGGED_COST if rows > FRACTAL_ROWS and columns < n and columns % BURST else 1
        each = (multiplying + fetching) * depth * ragged + _TILE_COST
        return ceil_div(tiles, resources.matrix_programs) * each, -tiles

    pairs = [(rows, columns) for rows in sides(m) for columns in sides(n)]
    pairs = [pair for pair in pairs if padded(pair[1]) * min(shallowest, depth) <= factors] or pairs[:1]
    pairs = [pair for pair in pairs if prod(map(padded, pair)) <= sums] or pairs[:1]
    rows, columns = min(pairs, key=time)
    deepest = max(min(room(rows, columns), max(ceil_div(depth, 4), 4 * unit)) // unit, 1) * unit
    # A last step that overhangs is padded with zeros, which costs as much as fetching it.
    choices = (each for step in (unit, unit // 2) for each in range(deepest, deepest // 2 - 1, -step))
    exact = next((each for each in choices if depth % each == 0), None)
    return MatrixBlock(rows, columns, exact or even_piece(depth, deepest, unit // 2))

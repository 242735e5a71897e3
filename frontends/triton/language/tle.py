"""The part of TLE that is the same on every machine."""

from math import prod
from typing import Any

from tiletick.frontends.triton.language import reductions
from tiletick.frontends.triton.language.context import builder, part_of
from tiletick.frontends.triton.language.memory import load
from tiletick.frontends.triton.language.pipes import pipe
from tiletick.frontends.triton.language.shapes import zeros_like
from tiletick.frontends.triton.language.values import index, static_shape, tensor, to_tensor
from tiletick.sim.ir.layout import row_major
from tiletick.sim.tile.builder import Expr, Shape

__all__ = ["cumsum", "extract_tile", "insert_tile", "load", "pipe"]


def cumsum(input: Any, axis: Any = 0, reverse: bool = False, dtype: Any = None) -> tuple[tensor, tensor]:
    """The exclusive sums, and the total."""
    with part_of("cumsum"):
        x = reductions.summand(reductions.without_bf16(to_tensor(input)), dtype)
        if not x.shape:
            return zeros_like(x), x
        if len(x.shape) > 1 and axis != 0:
            raise ValueError("tle.cumsum runs only along the first axis")
        b = builder()
        inclusive = b.scan(x.handle, "sum", int(axis), bool(reverse))
        return tensor(inclusive - x.handle), tensor(b.reduce(x.handle, "sum", int(axis)))


def _corner(x: Any, cell: Any, sizes: Shape) -> list[Expr]:
    """Where a cell of the tiling starts."""
    if not isinstance(x, tensor) or len(sizes) != len(x.shape):
        raise ValueError(f"a tile of shape {list(sizes)} must have the rank of its source, {x}")
    if any(whole % size for whole, size in zip(x.shape, sizes)):
        raise ValueError(f"the shape {list(x.shape)} is not divisible by the tile's {list(sizes)}")
    counts = tuple(whole // size for whole, size in zip(x.shape, sizes))
    by_axis = isinstance(cell, tuple | list)
    if by_axis and len(cell) != len(counts):
        raise ValueError(f"the index's rank {len(cell)} must match the source's rank {len(counts)}")
    numbers = [index(number) for number in (cell if by_axis else [cell])]
    for number, limit in zip(numbers, counts if by_axis else [prod(counts)]):
        if number.shape:
            raise ValueError("a tile's index must be a scalar")
        if number.constant is not None and not 0 <= number.constant < limit:
            raise ValueError(f"the index {number.constant} is out of range for {limit} tiles")
    if not by_axis:
        numbers = [numbers[0] // stride for stride in row_major(counts)]
        numbers[1:] = [number % count for number, count in zip(numbers[1:], counts[1:])]
    return [number * size for number, size in zip(numbers, sizes)]


def extract_tile(x: tensor, index: Any, tile_shape: Any) -> tensor:
    with part_of("extract_tile"):
        sizes = static_shape(tile_shape)
        corner = _corner(x, index, sizes)
        return x.rearranged(lambda lanes: builder().extract(lanes, corner, sizes))


def insert_tile(x: tensor, tile: tensor, index: Any) -> tensor:
    if not isinstance(x, tensor) or not isinstance(tile, tensor) or x.dtype != tile.dtype:
        raise ValueError(f"the tile {tile} must be a tensor with the element type of {x}")
    with part_of("insert_tile"):
        return tensor(builder().insert(x.addresses(), tile.addresses(), _corner(x, index, tile.shape)), x.dtype)

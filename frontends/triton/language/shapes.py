"""Making blocks, and moving their lanes about."""

from typing import Any

from tiletick.frontends.triton.language.arithmetic import converted, minimum, promoted
from tiletick.frontends.triton.language.context import builder, part_of
from tiletick.frontends.triton.language.errors import require
from tiletick.frontends.triton.language.values import (
    index,
    spread,
    static,
    static_ints,
    static_shape,
    tensor,
    to_tensor,
)
from tiletick.sim.tile import value_ops
from tiletick.sim.tile.builder import Expr, Shape, shaped

__all__ = [
    *("arange", "broadcast", "broadcast_to", "cat", "expand_dims", "flip", "full", "gather", "interleave", "join"),
    *("num_programs", "permute", "program_id", "ravel", "reshape", "split", "squeeze", "swizzle2d", "trans"),
    *("unsqueeze", "view", "zeros", "zeros_like"),
]


def _grid_axis(axis: Any) -> int:
    if (number := static(axis, "the axis")) not in (0, 1, 2):
        raise ValueError(f"a grid's axis must be 0, 1, or 2 but got {number}")
    return int(number)


def program_id(axis: Any) -> tensor:
    return tensor(builder().program_id(_grid_axis(axis)))


def num_programs(axis: Any) -> tensor:
    return tensor(builder().num_programs(_grid_axis(axis)))


def arange(start: Any, end: Any) -> tensor:
    first, last = static_ints((start, end), "each of arange's arguments")
    if last <= first:
        raise ValueError("arange's end argument must be greater than the start argument")
    if first < -(1 << 31) or last > 1 << 31:
        raise ValueError("arange must fit in int32")
    return tensor(builder().arange(last - first, first))


def full(shape: Any, value: Any, dtype: Any) -> tensor:
    if isinstance(value, tensor):
        if value.numel != 1:
            raise ValueError("`full` takes a value of one element")
        value = reshape(value, ())
    return tensor(builder().broadcast(converted(value, dtype), static_shape(shape)), dtype)


def zeros(shape: Any, dtype: Any) -> tensor:
    return full(shape, 0, dtype)


def zeros_like(input: tensor) -> tensor:
    return zeros(input.shape, input.dtype)


def broadcast_to(input: Any, *shape: Any, **named: Any) -> tensor:
    x, sizes = to_tensor(input), static_shape(named.get("shape", spread(shape)))
    return x if x.shape == sizes else x.rearranged(lambda lanes: builder().broadcast(lanes, sizes))


def broadcast(input: Any, other: Any) -> tuple[tensor, tensor]:
    x, y = to_tensor(input), to_tensor(other)
    shape = builder().common_shape(x.shape, y.shape)
    return broadcast_to(x, shape), broadcast_to(y, shape)


def reshape(input: Any, *shape: Any, can_reorder: bool = False, **named: Any) -> tensor:
    sizes = static_shape(named.get("shape", spread(shape)))
    return to_tensor(input).rearranged(lambda lanes: builder().reshape(lanes, sizes))


view = reshape


def ravel(x: tensor, can_reorder: bool = False) -> tensor:
    return reshape(x, x.numel)


def expand_dims(input: Any, axis: Any) -> tensor:
    x, axes = to_tensor(input), static_ints(spread((axis,)), "the axis")
    rank = len(x.shape) + len(axes)
    if not all(-rank <= each < rank for each in axes):
        raise ValueError(f"invalid axis {axis}. Expected {-rank} <= axis < {rank}")
    new = {each % rank for each in axes}
    if len(new) != len(axes):
        raise ValueError(f"expand_dims received duplicate axes: {list(axes)}")
    sizes = iter(x.shape)
    return reshape(x, [1 if each in new else next(sizes) for each in range(rank)])


def unsqueeze(x: tensor, dim: Any) -> tensor:
    return expand_dims(x, dim)


def squeeze(x: tensor, dim: Any) -> tensor:
    axis = builder().axis(x.handle if x.offsets is None else x.offsets, static(dim, "the axis"))
    return reshape(x, x.shape[:axis] + x.shape[axis + 1 :])


def subscript(x: tensor, items: Any) -> tensor:
    items = items if isinstance(items, tuple) else (items,)
    for item in items:
        if item is not None and not (isinstance(item, slice) and item == slice(None)):
            raise ValueError(f"unsupported tensor index: {item}; only `:` and `None` are allowed")
    return expand_dims(x, [axis for axis, item in enumerate(items) if item is None])


def permute(input: tensor, *dims: Any, **named: Any) -> tensor:
    order = static_ints(named.get("dims", spread(dims)), "the order of axes")
    return input.rearranged(lambda lanes: builder().transpose(lanes, order))


def trans(input: tensor, *dims: Any) -> tensor:
    rank = len(input.shape)
    if not dims and rank < 2:
        raise ValueError("tl.trans invoked with a 0- or 1-dimensional tensor")
    return permute(input, *(dims or (*range(rank - 2), rank - 1, rank - 2)))


def flipped(x: Expr, axis: int) -> Expr:
    return builder().op(value_ops.Flip, [x], x.value.type, axis=builder().axis(x, axis))


def flip(x: tensor, dim: Any = None) -> tensor:
    return x.rearranged(lambda lanes: flipped(lanes, -1 if dim is None else static(dim, "the axis")))


def sliced(x: Expr, axis: int, start: int, count: int, step: int = 1) -> Expr:
    """`count` lanes along one axis, and all of the others."""
    if count == x.shape[axis]:
        return x
    offsets, sizes, steps = [0] * len(x.shape), list(x.shape), [1] * len(x.shape)
    offsets[axis], sizes[axis], steps[axis] = start, count, step if count > 1 else 1
    return builder().extract(x, offsets, sizes, tuple(steps))


def _concatenated(x: tensor, y: tensor, axis: int) -> tensor:
    if x.dtype.is_ptr() and x.dtype == y.dtype:
        return tensor(builder().concat([x.addresses(), y.addresses()], axis), x.dtype)
    return tensor(builder().concat(promoted(x, y), axis))


def cat(input: tensor, other: tensor, can_reorder: bool = False, dim: Any = 0) -> tensor:
    return _concatenated(input, other, static(dim, "the axis"))


def join(a: Any, b: Any) -> tensor:
    with part_of("join"):
        x, y = broadcast(a, b)
        return _concatenated(expand_dims(x, -1), expand_dims(y, -1), -1)


def split(a: tensor) -> tuple[tensor, tensor]:
    if a.shape[-1:] != (2,):
        raise ValueError(f"`split` needs a last axis of size 2, not the shape {list(a.shape)}")

    def half(start: int) -> tensor:
        return reshape(a.rearranged(lambda lanes: sliced(lanes, -1, start, 1)), a.shape[:-1])

    with part_of("split"):
        return half(0), half(1)


def interleave(a: Any, b: Any) -> tensor:
    with part_of("interleave"):
        pairs = join(a, b)
        return reshape(pairs, (*pairs.shape[:-2], 2 * pairs.shape[-2])) if len(pairs.shape) > 1 else pairs


def gather(src: tensor, index: tensor, axis: Any) -> tensor:
    return src.rearranged(lambda lanes: _gathered(lanes, index, static(axis, "the axis")))


def _gathered(x: Expr, indices: tensor, axis: int) -> Expr:
    axis = builder().axis(x, axis)
    if len(indices.shape) != len(x.shape):
        raise ValueError("source and index tensors must have the same rank")
    if any(a != b for each, (a, b) in enumerate(zip(x.shape, indices.shape)) if each != axis):
        raise ValueError(f"the index's shape {list(indices.shape)} may differ from {list(x.shape)} only on axis {axis}")
    return builder().op(value_ops.Gather, [x, index(indices)], shaped(x.dtype, indices.shape), axis=axis)


def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[Any, Any]:
    """Renumbers a row-major grid so that each band of `size_g` rows is walked column by column."""
    position, band = i * size_j + j, size_g * size_j
    first_row, within = position // band * size_g, position % band
    rows = minimum(size_i - first_row, size_g)
    return first_row + within % rows, within // rows


def slice_of(shape: Shape, offsets: Any, sizes: Any, strides: Any) -> tuple[list[Expr], Shape, Shape]:
    starts, sizes, steps = [index(x) for x in offsets], static_ints(sizes, "sizes"), static_ints(strides, "strides")
    require(
        len(shape) == len(starts) == len(sizes) == len(steps) > 0, "give an offset, a size and a stride for each axis"
    )
    require(min(*sizes, *steps) >= 1, "sizes and strides must be at least 1")
    for whole, start, size, step in zip(shape, starts, sizes, steps):
        first = start.constant or 0
        require(not start.shape and first >= 0, "offsets must be non-negative scalars")
        require(first + (size - 1) * step < whole, f"a slice of {list(sizes)} runs off a source of {list(shape)}")
    return starts, sizes, steps

"""Reductions, scans and sorts."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from tiletick.frontends.triton.language import types
from tiletick.frontends.triton.language.arithmetic import cast, truth
from tiletick.frontends.triton.language.combining import Lanewise, combiner, reduce_by_pairs, scan_by_doubling
from tiletick.frontends.triton.language.context import builder, part_of
from tiletick.frontends.triton.language.errors import unsupported
from tiletick.frontends.triton.language.shapes import flipped, sliced
from tiletick.frontends.triton.language.values import static, tensor, to_tensor
from tiletick.sim.dtypes import I32
from tiletick.sim.ir import arith
from tiletick.sim.ir.values import TileType
from tiletick.sim.tile import value_ops
from tiletick.sim.tile.builder import Expr

__all__ = [
    *("argmax", "argmin", "associative_scan", "bitonic_merge", "cumprod", "cumsum", "histogram", "map_elementwise"),
    *("max_", "min_", "reduce", "reduce_or", "softmax", "sort", "sum_", "topk", "xor_sum"),
]


def _tiles(input: Any) -> list[Expr]:
    blocks = [to_tensor(x) for x in (input if isinstance(input, tuple | list) else [input])]
    if len({x.shape for x in blocks}) != 1:
        raise ValueError("all the inputs of a reduction or a scan must have the same shape")
    return [x.addresses() for x in blocks]


def _reduced(input: Any, axis: Any, keep_dims: bool, apply: Callable[[list[Expr], int], list[Expr]]) -> list[tensor]:
    b, tiles = builder(), _tiles(input)
    shape = tiles[0].shape
    if axis is None:
        results, kept = apply([b.reshape(x, [prod(shape)]) for x in tiles], 0), (1,) * len(shape)
    else:
        axis = b.axis(tiles[0], static(axis, "the axis"))
        results, kept = apply(tiles, axis), (*shape[:axis], 1, *shape[axis + 1 :])
    return [tensor(b.reshape(x, kept) if keep_dims else x) for x in results]


def _plain(kind: str, input: Any, axis: Any, keep_dims: bool) -> tensor:
    return _reduced(input, axis, keep_dims, lambda tiles, axis: [builder().reduce(tiles[0], kind, axis)])[0]


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: bool = False) -> Any:
    def apply(tiles: list[Expr], axis: int) -> list[Expr]:
        combine = combiner(combine_fn, tiles)
        if combine.kind:
            return [builder().reduce(tiles[0], combine.kind, axis)]
        with part_of("reduce"):
            return reduce_by_pairs(combine, tiles, axis)

    results = _reduced(input, axis, keep_dims, apply)
    return tuple(results) if isinstance(input, tuple | list) else results[0]


def summand(input: Any, dtype: Any) -> tensor:
    """Narrow integers are summed in 32 bits."""
    x = to_tensor(input)
    if dtype is None and x.dtype.is_int() and x.dtype.int_bitwidth < 32:
        dtype = types.get_int_dtype(32, x.dtype.is_int_signed())
    return x if dtype is None else cast(x, dtype)


def without_bf16(x: tensor) -> tensor:
    return cast(x, types.float32) if x.dtype == types.bfloat16 else x


def sum_(input: Any, axis: Any = None, keep_dims: bool = False, dtype: Any = None) -> tensor:
    return _plain("sum", summand(input, dtype), axis, keep_dims)


def _extreme(kind: str) -> Callable[..., Any]:
    def extreme(
        input: Any,
        axis: Any = None,
        return_indices: bool = False,
        return_indices_tie_break_left: bool = True,
        keep_dims: bool = False,
        propagate_nan: Any = None,
    ) -> Any:
        x = without_bf16(to_tensor(input))
        if return_indices:
            ties: dict[str, Any] = {} if return_indices_tie_break_left else {"leftmost": False}
            locate: Callable[..., Any] = partial(builder().locate, **ties)
            return tuple(_reduced(x, axis, keep_dims, lambda xs, axis: locate(xs[0], f"arg{kind}", axis)))
        if x.dtype.primitive_bitwidth < 32:
            x = cast(x, types.float32 if x.dtype.is_floating() else types.int32)
        if propagate_nan in (True, types.PropagateNan.ALL) and x.dtype.is_floating():
            return reduce(
                x,
                axis,
                lambda a, b: tensor(
                    builder().lanewise(arith.MaximumF if kind == "max" else arith.MinimumF, a.handle, b.handle)
                ),
                keep_dims,
            )
        return _plain(kind, x, axis, keep_dims)

    extreme.__qualname__ = kind
    return extreme


max_, min_ = _extreme("max"), _extreme("min")


def argmax(input: Any, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> Any:
    return max_(input, axis, True, tie_break_left, keep_dims=keep_dims)[1]


def argmin(input: Any, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> Any:
    return min_(input, axis, True, tie_break_left, keep_dims=keep_dims)[1]


def _bitwise(kind: str, input: tensor, axis: Any, keep_dims: bool) -> tensor:
    if not input.dtype.is_int():
        raise ValueError(f"a reduction by {kind} is only supported for integers")
    return _plain(kind, input, axis, keep_dims)


def xor_sum(input: tensor, axis: Any = None, keep_dims: bool = False) -> tensor:
    return _bitwise("xor", input, axis, keep_dims)


def reduce_or(input: tensor, axis: Any, keep_dims: bool = False) -> tensor:
    return _bitwise("or", input, axis, keep_dims)


def softmax(x: Any, dim: Any = None, keep_dims: bool = False, ieee_rounding: bool = False) -> Any:
    axis = 0 if dim is None else dim
    with part_of("softmax"):
        powers: Any = tensor(builder().lanewise(arith.Exp, (x - max_(x, axis, keep_dims=True)).handle))
        return powers / sum_(powers, axis, True)


def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: bool = False) -> Any:
    b, tiles = builder(), _tiles(input)
    axis, combine = b.axis(tiles[0], static(axis, "the axis")), combiner(combine_fn, tiles)
    if combine.kind in ("sum", "prod"):
        tiles = [b.scan(tiles[0], combine.kind, axis, bool(reverse))]
    else:
        with part_of("associative_scan"):
            tiles = scan_by_doubling(combine, [flipped(x, axis) if reverse else x for x in tiles], axis)
            tiles = [flipped(x, axis) if reverse else x for x in tiles]
    return tuple(map(tensor, tiles)) if isinstance(input, tuple | list) else tensor(tiles[0])


def cumsum(input: tensor, axis: Any = 0, reverse: bool = False, dtype: Any = None) -> tensor:
    x = summand(without_bf16(input), dtype)
    return tensor(builder().scan(x.handle, "sum", static(axis, "the axis"), bool(reverse)))


def cumprod(input: tensor, axis: Any = 0, reverse: bool = False, dtype: Any = None) -> tensor:
    x = summand(without_bf16(input), dtype)
    return tensor(builder().scan(x.handle, "prod", static(axis, "the axis"), bool(reverse)))


def map_elementwise(scalar_fn: Any, *args: Any, pack: int = 1) -> Any:
    if pack != 1:
        raise unsupported("`tl.map_elementwise` with `pack` above 1")
    tiles = [to_tensor(x).addresses() for x in args]
    function = Lanewise(scalar_fn, tiles)
    results = tuple(map(tensor, function(*tiles)))
    return results[0] if function.single else results


def _last_axis(x: tensor, dim: Any) -> int:
    if builder().axis(x.handle, -1 if dim is None else static(dim, "the axis")) != len(x.shape) - 1:
        raise ValueError("only the last axis can be sorted")
    return x.shape[-1]


def sort(x: tensor, dim: Any = None, descending: Any = False) -> tensor:
    _last_axis(x, dim)
    return tensor(builder().op(value_ops.Sort, [x.handle], x.handle.value.type, descending=bool(descending)))


def topk(x: tensor, k: Any, dim: Any = None, descending: Any = True) -> tensor:
    keep = static(k, "k")
    if not 0 < keep <= _last_axis(x, dim):
        raise ValueError(f"cannot take the top {keep} of {x.shape[-1]}")
    kind = TileType(x.handle.dtype, (*x.shape[:-1], keep))
    return tensor(builder().op(value_ops.Sort, [x.handle], kind, descending=bool(descending), keep=keep))


def bitonic_merge(x: tensor, dim: Any = None, descending: Any = False) -> tensor:
    b, size, lanes = builder(), _last_axis(x, dim), x.handle
    if size & (size - 1):
        raise ValueError("`bitonic_merge` needs a power of two of elements")
    with part_of("bitonic_merge"):
        while size > 1:
            rows, size = b.reshape(lanes, (x.numel // size, size)), size // 2
            halves = sliced(rows, 1, 0, size), sliced(rows, 1, size, size)
            lanes = b.concat(
                [b.binary(name, *halves) for name in (("max", "min") if descending else ("min", "max"))], 1
            )
        return tensor(b.reshape(lanes, x.shape))


def histogram(input: tensor, num_bins: Any, mask: Any = None) -> tensor:
    if len(input.shape) != 1 or not input.dtype.is_int():
        raise ValueError("histogram only supports 1D integer input")
    b = builder()
    operands = [input.handle, *([] if mask is None else [b.broadcast(truth(mask), input.shape)])]
    return tensor(b.op(value_ops.Histogram, operands, TileType(I32, (static(num_bins, "the number of bins"),))))

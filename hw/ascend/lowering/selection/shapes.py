"""Ops that make, rearrange or combine the lanes of tiles. Most changes of shape are only another view."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from tiletick.hw.ascend.a2.isa import rearrange, reductions
from tiletick.hw.ascend.a2.isa.routines import VHistogram
from tiletick.hw.ascend.a2.isa.scalar_access import ScalarLoad
from tiletick.hw.ascend.lowering.selection.tiles import Shape, Tile
from tiletick.hw.ascend.lowering.selection.vector import Rules, VectorSelector
from tiletick.sim.ir.arithmetic import Select
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.layout import GLOBAL, row_major
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile import value_ops
from tiletick.sim.tile.addresses.forms import squeezed
from tiletick.sim.tile.memory_ops import Store

_REDUCTIONS = {
    "sum": "sum",
    "prod": "prod",
    "max": "max",
    "min": "min",
    "and": "andi",
    "or": "ori",
    "xor": "xori",
    "argmax": "max_with_index_left",
    "argmin": "min_with_index_left",
}


def _one_instruction(
    selector: VectorSelector, op: value_ops.TileValueOp, kind: type[Op], sources: Sequence[Tile], **attributes: Any
) -> None:
    target = selector.place(op.result, sources)
    selector.compute(kind, sources, target, **attributes)
    selector.bind(op.result, target)


def _arange(selector: VectorSelector, op: value_ops.Arange) -> None:
    target = selector.place(op.result)
    operands: dict[str, Index] = {"dst": selector.view(target), "offset": op.start, "strides": 1}
    selector.create(rearrange.VArange, operands, storage_aligned=True)
    selector.bind(op.result, target)


def _broadcast(selector: VectorSelector, op: value_ops.Broadcast) -> None:
    selector.bind(op.result, selector.tile(op.source, op.result.shape))


def _reshape(selector: VectorSelector, op: value_ops.Reshape) -> None:
    result, tile = op.result, selector.tile(op.source)
    shape, name = result.shape, selector.name_of(result)
    if isinstance(tile.source, Value):
        return selector.bind(result, Tile.of_scalar(tile.source, shape))
    if squeezed(shape) == squeezed(tile.shape):
        return selector.bind(result, tile.with_unit_axes(shape))
    if not tile.is_broadcast and tile.axes[-1][0] == squeezed(shape)[-1] and _rows_evenly_apart(tile):
        # The rows stay whole, so their padding can stay too.
        lanes, pitch = squeezed(shape), tile.axes[-2][1]
        strides = (*(stride * pitch for stride in row_major(lanes[:-1])), tile.axes[-1][1])
        return selector.bind(result, tile._replace(shape=lanes, strides=strides).with_unit_axes(shape))
    if not tile.is_dense:
        tile = selector.copied(tile, name, tile.shape)
    tile = tile._replace(shape=shape, strides=row_major(shape))
    return selector.bind(result, tile if selector.is_laid_out(tile._replace(offset=0)) else selector.copied(tile, name))


def _rows_evenly_apart(tile: Tile) -> bool:
    outer = tile.axes[:-1]
    return bool(outer) and all(a == size * b for (_, a), (size, b) in pairwise(outer))


def _transpose(selector: VectorSelector, op: value_ops.Transpose) -> None:
    result, order = op.result, op.permutation
    source = selector.tile(op.source).narrowed()
    kept = [axis for axis, size in enumerate(source.shape) if size != 1]
    moved = [kept.index(axis) for axis in order if axis in kept]
    turned = source.picked(order)
    if moved != sorted(moved):
        turned = selector.place(result, [source], shape=turned.shape)
        target = turned.with_unit_axes(squeezed(turned.shape))
        selector.compute(rearrange.VTranspose, [source.picked(kept)], target, permutation=tuple(moved))
    selector.bind(result, turned.stretched(result.shape))


def _flip(selector: VectorSelector, op: value_ops.Flip) -> None:
    _one_instruction(selector, op, rearrange.VFlip, [selector.solid(op.source)], flip_axis=op.axis)


def _concat(selector: VectorSelector, op: value_ops.Concat) -> None:
    result, axis = op.result, op.axis
    parts = [selector.solid(value) for value in op.tiles]
    if axis == len(result.shape) - 1 > 0 and all(part.shape[-1] == 1 for part in parts):
        return _one_instruction(selector, op, rearrange.VInterleave, parts)
    return _one_instruction(selector, op, rearrange.VConcat, parts, dim=axis)


def _slice(selector: VectorSelector, tile: Tile, offsets: Sequence[Value], shape: Shape, steps: Shape) -> Tile:
    if isinstance(tile.source, Value):
        return Tile.of_scalar(tile.source, shape)
    offset = selector.weighted(tile.offset, [selector.known(value) for value in offsets], tile.strides)
    return tile._replace(shape=shape, strides=tuple(a * b for a, b in zip(tile.strides, steps)), offset=offset)


def _extract_slice(selector: VectorSelector, op: value_ops.ExtractSlice) -> None:
    result = op.result
    tile = _slice(selector, selector.tile(op.source), op.offsets, result.shape, op.steps)
    if tile.is_spread and not tile.is_broadcast:
        spread, tile = tile, selector.place(result, [tile])
        selector.copy(spread, tile)
    selector.bind(result, tile)


def _insert_slice(selector: VectorSelector, op: value_ops.InsertSlice) -> None:
    result, source, inserted = op.result, selector.tile(op.source), selector.tile(op.part)
    if selector.is_spent(source) and selector.is_laid_out(source) and inserted.source is not source.source:
        target = source
    else:
        target = selector.fresh(selector.name_of(result), result.dtype, result.shape)
        selector.copy(source, target)
    selector.copy(inserted, _slice(selector, target, op.offsets, op.part.shape, op.steps))
    selector.bind(result, target)


def _load_element(selector: VectorSelector, tile: Tile, indices: Sequence[Value | int], result: Value) -> None:
    if isinstance(tile.source, Value):
        selector.create(Select, [1, tile.source, tile.source], [result])
    else:
        selector.create(ScalarLoad, {"memref": selector.view(tile), "indices": list(indices)}, [result])


def _extract_element(selector: VectorSelector, op: value_ops.ExtractElement) -> None:
    _load_element(selector, selector.tile(op.source), op.indices, op.result)


def _reduce(selector: VectorSelector, op: value_ops.Reduce) -> None:
    axis, kind = op.axis, op.kind
    source = selector.solid(op.source)
    kept = (*source.shape[:axis], 1, *source.shape[axis + 1 :])
    targets: list[Tile] = []
    for result in op.results:
        if result.shape:
            targets.append(selector.place(result, [source, *targets]))
            selector.bind(result, targets[-1])
        else:
            targets.append(selector.fresh(selector.name_of(result), result.dtype, (1,)))
    attributes: dict[str, Any] = {"arith": _REDUCTIONS[kind], "reduce_dims": (axis,)}
    if kind.endswith(("max", "min")) and source.dtype.kind == "float":
        attributes["skips_nan"] = True
    selector.compute(reductions.VReduce, [source], *(target.with_unit_axes(kept) for target in targets), **attributes)
    for result, target in zip(op.results, targets):
        if result.shape or not (users := selector.def_use.users[result]):
            continue
        if all(_stores_only(user, result) for user in users):
            selector.left_in_ub[result] = target  # the scalar unit need not wait for it
        else:
            _load_element(selector, target, [0], result)


def _stores_only(op: Op, scalar: Value) -> bool:
    """Whether all that the op does with the scalar is to put it in global memory."""
    return isinstance(op, Store) and op.pointer.space == GLOBAL and scalar not in (op.offsets, op.mask)


def _scan(selector: VectorSelector, op: value_ops.Scan) -> None:
    kind = {"sum": reductions.VCumsum, "prod": reductions.VCumprod}[op.kind]
    attributes = {"cum_dims": (op.axis,), "reverse": bool(op.reverse)}
    _one_instruction(selector, op, kind, [selector.solid(op.source)], **attributes)


def _sort(selector: VectorSelector, op: value_ops.Sort) -> None:
    result, source = op.result, selector.solid(op.source)
    target = selector.place(result, [source], shape=source.shape)
    selector.compute(reductions.VSort, [source], target, descending=bool(op.descending), sort_axis=-1)
    selector.bind(result, target._replace(shape=result.shape))


def _gather(selector: VectorSelector, op: value_ops.Gather) -> None:
    """The instruction gathers along the last axis. Along another, the views are turned and a scalar loop does it."""
    result, axis = op.result, op.axis
    source, indices = selector.solid(op.source), selector.solid(op.indices)
    target = selector.place(result, [source, indices])
    order = [*(other for other in range(len(result.shape)) if other != axis), axis]
    views = [selector.view(tile.picked(order)) for tile in (source, indices, target)]
    selector.create(rearrange.VGather, dict(zip(("src", "indices", "dst"), views)), storage_aligned=True)
    selector.bind(result, target)


def _histogram(selector: VectorSelector, op: value_ops.Histogram) -> None:
    shape = op.source.shape
    _one_instruction(selector, op, VHistogram, [selector.solid(value, shape) for value in op.operands])


RULES: Rules = {
    value_ops.Arange: _arange,
    value_ops.Broadcast: _broadcast,
    value_ops.Reshape: _reshape,
    value_ops.Transpose: _transpose,
    value_ops.Flip: _flip,
    value_ops.Concat: _concat,
    value_ops.ExtractSlice: _extract_slice,
    value_ops.InsertSlice: _insert_slice,
    value_ops.ExtractElement: _extract_element,
    value_ops.Reduce: _reduce,
    value_ops.Scan: _scan,
    value_ops.Sort: _sort,
    value_ops.Gather: _gather,
    value_ops.Histogram: _histogram,
}

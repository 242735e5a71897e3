"""Ops that make, rearrange or combine the lanes of tiles. Most changes of shape are only another view."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from tiletick.hw.ascend.lowering.selection.tiles import Shape, Tile
from tiletick.hw.ascend.lowering.selection.vector import Rule, VectorSelector
from tiletick.sim.ir.layout import GLOBAL, row_major
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import legacy_op
from tiletick.sim.tile.addresses.forms import squeezed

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


def _one_instruction(selector: VectorSelector, op: Op, name: str, sources: Sequence[Tile], **attributes: Any) -> None:
    target = selector.place(op.results[0], sources)
    selector.compute(name, sources, target, **attributes)
    selector.bind(op.results[0], target)


def _arange(selector: VectorSelector, op: Op) -> None:
    target = selector.place(op.results[0])
    operands = {"dst": selector.view(target), "offset": op.attributes.get("start", 0), "strides": 1}
    selector.create("varange", operands, storage_aligned=True)
    selector.bind(op.results[0], target)


def _broadcast(selector: VectorSelector, op: Op) -> None:
    selector.bind(op.results[0], selector.tile(op.operands[0], op.results[0].shape))


def _reshape(selector: VectorSelector, op: Op) -> None:
    [result], tile = op.results, selector.tile(op.operands[0])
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


def _transpose(selector: VectorSelector, op: Op) -> None:
    [result], order = op.results, op.attributes["permutation"]
    source = selector.tile(op.operands[0]).narrowed()
    kept = [axis for axis, size in enumerate(source.shape) if size != 1]
    moved = [kept.index(axis) for axis in order if axis in kept]
    turned = source.picked(order)
    if moved != sorted(moved):
        turned = selector.place(result, [source], shape=turned.shape)
        target = turned.with_unit_axes(squeezed(turned.shape))
        selector.compute("vtranspose", [source.picked(kept)], target, permutation=tuple(moved))
    selector.bind(result, turned.stretched(result.shape))


def _flip(selector: VectorSelector, op: Op) -> None:
    _one_instruction(selector, op, "vflip", [selector.solid(op.operands[0])], flip_axis=op.attributes["axis"])


def _concat(selector: VectorSelector, op: Op) -> None:
    [result], axis = op.results, op.attributes["axis"]
    parts = [selector.solid(value) for value in op.operands]
    if axis == len(result.shape) - 1 > 0 and all(part.shape[-1] == 1 for part in parts):
        return _one_instruction(selector, op, "vinterleave", parts)
    return _one_instruction(selector, op, "vconcat", parts, dim=axis)


def _slice(selector: VectorSelector, tile: Tile, offsets: Sequence[Value], shape: Shape, steps: Shape) -> Tile:
    if isinstance(tile.source, Value):
        return Tile.of_scalar(tile.source, shape)
    offset = selector.weighted(tile.offset, [selector.known(value) for value in offsets], tile.strides)
    return tile._replace(shape=shape, strides=tuple(a * b for a, b in zip(tile.strides, steps)), offset=offset)


def _extract_slice(selector: VectorSelector, op: Op) -> None:
    [result], (source, *offsets) = op.results, op.operands
    tile = _slice(selector, selector.tile(source), offsets, result.shape, op.attributes["steps"])
    if tile.is_spread and not tile.is_broadcast:
        spread, tile = tile, selector.place(result, [tile])
        selector.copy(spread, tile)
    selector.bind(result, tile)


def _insert_slice(selector: VectorSelector, op: Op) -> None:
    [result], (whole, part, *offsets) = op.results, op.operands
    source, inserted = selector.tile(whole), selector.tile(part)
    if selector.is_spent(source) and selector.is_laid_out(source) and inserted.source is not source.source:
        target = source
    else:
        target = selector.fresh(selector.name_of(result), result.dtype, result.shape)
        selector.copy(source, target)
    selector.copy(inserted, _slice(selector, target, offsets, part.shape, op.attributes["steps"]))
    selector.bind(result, target)


def _load_element(selector: VectorSelector, tile: Tile, indices: Sequence[Value | int], result: Value) -> None:
    if isinstance(tile.source, Value):
        selector.ops.append(legacy_op("select", selector.site, [selector.value(1), tile.source, tile.source], [result]))
    else:
        selector.create("scalar_load", {"memref": selector.view(tile), "indices": list(indices)}, [result])


def _extract_element(selector: VectorSelector, op: Op) -> None:
    _load_element(selector, selector.tile(op.operands[0]), op.operands[1:], op.results[0])


def _reduce(selector: VectorSelector, op: Op) -> None:
    axis, kind = op.attributes["axis"], op.attributes["kind"]
    source = selector.solid(op.operands[0])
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
    selector.compute("vreduce", [source], *(target.with_unit_axes(kept) for target in targets), **attributes)
    for result, target in zip(op.results, targets):
        if result.shape or not (users := selector.lifetimes.users.get(result)):
            continue
        if all(_stores_only(user, result) for user in users):
            selector.left_in_ub[result] = target  # the scalar unit need not wait for it
        else:
            _load_element(selector, target, [0], result)


def _stores_only(op: Op, scalar: Value) -> bool:
    """Whether all that the op does with the scalar is to put it in global memory."""
    roles = [role for role, operand in zip(op.roles, op.operands) if operand is scalar]
    return op.name == "store" and op.operands[0].space == GLOBAL and roles == ["value"]


def _scan(selector: VectorSelector, op: Op) -> None:
    name = {"sum": "vcumsum", "prod": "vcumprod"}[op.attributes["kind"]]
    attributes = {"cum_dims": (op.attributes["axis"],), "reverse": bool(op.attributes.get("reverse"))}
    _one_instruction(selector, op, name, [selector.solid(op.operands[0])], **attributes)


def _sort(selector: VectorSelector, op: Op) -> None:
    [result], source = op.results, selector.solid(op.operands[0])
    target = selector.place(result, [source], shape=source.shape)
    selector.compute("vsort", [source], target, descending=bool(op.attributes.get("descending")), sort_axis=-1)
    selector.bind(result, target._replace(shape=result.shape))


def _gather(selector: VectorSelector, op: Op) -> None:
    """The instruction gathers along the last axis. Along another, the views are turned and a scalar loop does it."""
    [result], axis = op.results, op.attributes["axis"]
    source, indices = selector.solid(op.operands[0]), selector.solid(op.operands[1])
    target = selector.place(result, [source, indices])
    order = [*(other for other in range(len(result.shape)) if other != axis), axis]
    views = [selector.view(tile.picked(order)) for tile in (source, indices, target)]
    selector.create("vgather", dict(zip(("src", "indices", "dst"), views)), storage_aligned=True)
    selector.bind(result, target)


def _histogram(selector: VectorSelector, op: Op) -> None:
    shape = op.operands[0].shape
    _one_instruction(selector, op, "vhistogram", [selector.solid(value, shape) for value in op.operands])


RULES: dict[str, Rule] = {
    "arange": _arange,
    "broadcast": _broadcast,
    "reshape": _reshape,
    "transpose": _transpose,
    "flip": _flip,
    "concat": _concat,
    "extract_slice": _extract_slice,
    "insert_slice": _insert_slice,
    "extract_element": _extract_element,
    "reduce": _reduce,
    "scan": _scan,
    "sort": _sort,
    "gather": _gather,
    "histogram": _histogram,
}

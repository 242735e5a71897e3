"""Loads, stores and atomics of tiles, on a vector core."""

from dataclasses import replace
from math import prod
from typing import Any

from tiletick.hw.ascend.a2.isa import dma, indexed
from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.lowering.selection.pieces import Piece, for_each_piece, load_pieces
from tiletick.hw.ascend.lowering.selection.selector import has_atomic_store
from tiletick.hw.ascend.lowering.selection.tiles import Tile, TileBuffer, last_axis, per_block
from tiletick.hw.ascend.lowering.selection.vector import Rules, VectorSelector
from tiletick.sim.dtypes import DType
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.addresses import BlockAccess, BlockAtomic, BlockLoad, BlockStore

_MOST_SPREAD_BYTES = 64 << 10


def _spread(selector: VectorSelector, access: BlockAccess, dtype: DType, name: str) -> Tile | None:
    """A DMA burst fills at least a block of UB, so elements that lie apart in GM need a block each.

    Without this buffer, which is left out where it would crowd UB, the scalar unit moves them.
    """
    axis, shape = last_axis(access.shape), access.shape
    stride = access.strides[axis]
    apart = access.pointer.space == GLOBAL and shape[axis] > 1 and isinstance(stride, int) and stride != 1
    if not apart or selector.tight or prod(shape) * BLOCK > _MOST_SPREAD_BYTES:
        return None
    return selector.fresh(name, dtype, (*shape, per_block(dtype)), (*shape, per_block(dtype)))


def _first_lanes(spread: Tile) -> Tile:
    return spread.picked(range(len(spread.shape) - 1))


def _lanes(selector: VectorSelector, access: BlockAccess) -> dict[str, Any]:
    """The operands by which `gather`, `scatter` and `atomic` know their lanes."""

    def narrow(value: Value) -> Value:
        return selector.view(selector.tile(value, access.shape).narrowed())

    return {
        "lower": access.lower,
        "upper": access.upper,
        "offsets": [narrow(offsets) for offsets, _ in access.lookups],
        "scale": [scale for _, scale in access.lookups],
        "mask": [narrow(mask) for mask in access.masks],
    }


def _in_memory(selector: VectorSelector, access: BlockAccess) -> Value:
    return selector.pointed(access.pointer, access.base, access.shape, access.strides)


def _inputs(selector: VectorSelector, op: Op) -> list[Tile]:
    return [selector.tile(value) for value in op.operands if value.shape]


def _without_broadcasts(access: BlockAccess, other: Tile) -> BlockAccess:
    """An axis along which nothing changes is loaded once."""
    tiles = [*(offsets.shape for offsets, _ in access.lookups), *(mask.shape for mask in access.masks)]
    tiles.append(other.narrowed().shape)
    shape, upper = list(access.shape), list(access.upper)
    for axis, stride in enumerate(access.strides):
        stepping = any(step.axis == axis for step in access.steps)
        if stride == 0 and not stepping and not access.is_bounded(axis) and all(tile[axis] == 1 for tile in tiles):
            shape[axis] = upper[axis] = 1
    return replace(access, shape=tuple(shape), upper=tuple(upper))


def _load(selector: VectorSelector, op: BlockLoad) -> None:
    [result], access = op.results, op.access
    # Lanes that the user leaves undefined are zeros, as they are in the vendor's code.
    other = selector.tile(op.other or selector.constant(0, result.dtype), result.shape)
    access = _without_broadcasts(access, other)
    other = other._replace(shape=access.shape)
    target = selector.place(result, _inputs(selector, op), shape=access.shape)
    assert isinstance(target.source, TileBuffer)
    target.source.loaded = True
    if not access.is_regular:
        selector.when(1 if access.masks else access.is_partial(selector), lambda: selector.copy(other, target))
        operands = {"src": _in_memory(selector, access), "dst": selector.view(target), **_lanes(selector, access)}
        selector.indirect(indexed.Gather, operands)
    elif isinstance(other.source, Value):
        # Not with `care_padding=False`, under which Triton-Ascend 3.2.0 leaves them as they were.
        fills = op.other is not None or not op.unpadded
        _load_boxes(selector, access, target, other, fills=fills)
    else:
        # A transfer pads its rows with one value, so the lanes come in beside a tile of others and are copied over.
        zero = selector.tile(selector.constant(0, result.dtype), access.shape)
        landing = selector.fresh(selector.name_of(result), result.dtype, access.shape)
        _load_boxes(selector, access, landing, zero)
        selector.copy(other, target)
        sizes = list(map(selector.subtract, access.upper, access.lower))
        source, box = (selector.part(tile, access.lower, sizes) for tile in (landing, target))
        selector.create(dma.Copy, {"src": source, "dst": box}, storage_aligned=True)
    selector.bind(result, target.stretched(result.shape))


def _load_boxes(
    selector: VectorSelector, access: BlockAccess, target: Tile, other: Tile, *, fills: bool = True
) -> None:
    assert isinstance(target.source, TileBuffer)
    spread = _spread(selector, access, target.dtype, target.source.buffer.name)
    landing = _first_lanes(spread) if spread else target

    def prefill() -> None:
        if fills:
            selector.copy(selector.tile(selector.view(other), (spread or target).shape), spread or target)

    def transfer(piece: Piece) -> None:
        source = selector.pointed(access.pointer, piece.offset, piece.sizes, access.strides)
        operands = {"src": source, "dst": selector.part(landing, piece.origin, piece.sizes)}
        if access.pointer.space == GLOBAL:
            selector.create(dma.Load, {**operands, "pad_value": selector.view(other)}, storage_aligned=True)
        else:
            selector.create(dma.Copy, operands, storage_aligned=True)

    load_pieces(selector, access, prefill, transfer)
    selector.copy(landing, target)


def _store(selector: VectorSelector, op: BlockStore | BlockAtomic, kind: str | None = None) -> None:
    access, value = op.access, op.value
    if not access.is_regular:
        source = selector.solid(value, access.shape)
        operands = {"src": selector.view(source), "dst": _in_memory(selector, access), **_lanes(selector, access)}
        selector.indirect(indexed.Scatter, operands)
        return
    if spread := _spread(selector, access, value.dtype, selector.name_of(value)):
        column = selector.tile(value, access.shape)
        selector.copy(column._replace(shape=spread.shape, strides=(*column.strides, 0)), spread)
    source = _first_lanes(spread) if spread else selector.solid(value, access.shape)

    def transfer(piece: Piece) -> None:
        target = selector.pointed(access.pointer, piece.offset, piece.sizes, access.strides)
        operands = {"src": selector.part(source, piece.origin, piece.sizes), "dst": target}
        instruction = dma.Store if access.pointer.space == GLOBAL else dma.Copy
        selector.create(instruction, operands, storage_aligned=True, **({"atomic_kind": kind} if kind else {}))

    for_each_piece(selector, access, transfer)


def _atomic(selector: VectorSelector, op: BlockAtomic) -> None:
    [result], access, kind = op.results, op.access, op.kind
    is_signal = selector.atomics_order and prod(access.shape) == 1
    if has_atomic_store(kind, access.pointer) and _lanes_differ(access) and not (selector.is_used(op) or is_signal):
        _store(selector, op, kind)
        return
    operands = {"memory": _in_memory(selector, access), **_lanes(selector, access)}
    operands |= {role: selector.view(selector.tile(x, access.shape).narrowed()) for role, x in access.data.items()}
    if selector.is_used(op):
        target = selector.place(result, _inputs(selector, op))
        selector.bind(result, target)
        operands["dst"] = selector.view(target)
    semantics = op.semantics if selector.atomics_order else "relaxed"
    selector.indirect(indexed.Atomic, operands, kind=kind, semantics=semantics)


def _lanes_differ(access: BlockAccess) -> bool:
    """Whether it is made of boxes, and no axis is known to have a stride of 0."""
    return access.is_regular and all(size == 1 or stride != 0 for size, stride in zip(access.shape, access.strides))


RULES: Rules = {BlockLoad: _load, BlockStore: _store, BlockAtomic: _atomic}

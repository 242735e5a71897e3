"""The buffers that a kernel allocates itself, and the ops that show a tile to the user.

Such a buffer is row-major in UB. A tile is read from it or made in it without a copy wherever that is the same thing.
"""

from dataclasses import replace
from functools import partial

from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.lowering.selection.tiles import Shape, Storage, Tile
from tiletick.hw.ascend.lowering.selection.vector import Rule, VectorSelector
from tiletick.sim.ir.layout import GLOBAL, row_major
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import SCALAR_OPS

_CONSUMERS = {*SCALAR_OPS, "reduce", "scan", "block_store", "write"} - {"bitcast"}
"""Ops whose results are no views of their operands."""


def _as_tile(selector: VectorSelector, buffer: Value) -> Tile:
    shape = buffer.sizes
    start = selector.emit("byte_view", [buffer, 0], BufferType(buffer.dtype, (), "UB"))
    start.name = buffer.name
    return Tile(Storage(start, borrowed=True), buffer.dtype, shape, selector.user_strides[buffer])


def _touches_buffers(op: Op, *, writes_only: bool) -> bool:
    if any(_touches_buffers(inner, writes_only=writes_only) for region in op.regions for inner in region.entry.ops):
        return True
    names = ("write", "store", "atomic", "block_store", "block_atomic")
    return op.name in (names if writes_only else (*names, "read", "load", "block_load")) and (
        op.operands[0].space != GLOBAL
    )


def _siblings(region: Region, op: Op) -> list[Op]:
    """The ops of the block that holds `op`."""
    regions = [region, *(inner for outer in region.walk() for inner in outer.regions)]
    return next(inner.entry.ops for inner in regions if op in inner.entry.ops)


def _alloc(selector: VectorSelector, op: Op) -> None:
    [buffer] = op.results
    selector.allocate(selector.name_of(buffer), buffer.dtype, buffer.sizes, "UB", **selector.hints(buffer))
    selector.ops[-1].results = [buffer]
    buffer.name = selector.name_of(buffer)
    _note_buffer(selector, buffer, row_major(buffer.sizes))


def _note_buffer(selector: VectorSelector, buffer: Value, strides: Shape) -> None:
    """Also finds the tiles that are made only to be written to it."""
    selector.user_strides[buffer] = strides
    shape = buffer.sizes
    if not shape or strides[-1] != 1 or shape[-1] * buffer.dtype.bits % (BLOCK * 8) or strides != row_major(shape):
        return  # a transfer would pad its rows over their neighbours
    for write in selector.lifetimes.users[buffer]:
        if write.name != "write" or selector.lifetimes.users[write.operands[1]] != [write]:
            continue
        maker, ops = selector.lifetimes.makers.get(write.operands[1]), _siblings(selector.body, write)
        if maker in ops and (maker.name in SCALAR_OPS or maker.name == "block_load"):
            between = ops[ops.index(maker) : ops.index(write)]
            if not any(_touches_buffers(op, writes_only=False) for op in between) and not _holds_tiles(maker):
                selector.straight_to[write.operands[1]] = partial(_as_tile, selector, buffer)


def _holds_tiles(maker: Op) -> bool:
    """A load with tiles among its operands fills its target before it has read them."""
    return maker.name == "block_load" and any(value.shape for value in maker.operands)


def _subview(selector: VectorSelector, op: Op) -> None:
    source, *numbers = op.operands
    selector.ops.append(replace(op))
    op.results[0].name = op.results[0].name or source.name
    steps = [selector.known(step) for step in numbers[len(numbers) // 3 * 2 :]]
    if source in selector.user_strides and all(isinstance(step, int) for step in steps):
        strides = [selector.multiply(stride, step) for stride, step in zip(selector.user_strides[source], steps)]
        kept = [x for axis, x in enumerate(strides) if axis not in op.attributes.get("dropped", ())]
        _note_buffer(selector, op.results[0], tuple(x for x in kept if isinstance(x, int)))


def _can_borrow(selector: VectorSelector, read: Op) -> bool:
    """Whether the tile is used up before anything can change the buffer."""
    ops, users = _siblings(selector.body, read), selector.lifetimes.users[read.results[0]]
    if not all(user in ops and user.name in _CONSUMERS for user in users):
        return False
    used_in = ops[ops.index(read) : max(map(ops.index, users), default=0)]
    early = any(result in selector.straight_to for op in used_in for result in op.results)
    return not early and not any(_touches_buffers(op, writes_only=True) for op in used_in)


def _read(selector: VectorSelector, op: Op) -> None:
    [buffer], [result] = op.operands, op.results
    if not result.shape:
        selector.create("scalar_load", {"memref": buffer}, [result])
        return None
    if buffer in selector.user_strides and _can_borrow(selector, op):
        return selector.bind(result, _as_tile(selector, buffer))
    target = selector.place(result)
    selector.create("copy", {"src": buffer, "dst": selector.view(target)}, storage_aligned=True)
    return selector.bind(result, target)


def _write(selector: VectorSelector, op: Op) -> None:
    buffer, value = op.operands
    if not buffer.sizes:
        return selector.store_scalar(value, selector.pointed(buffer, 0, (1,), (1,)))
    tile = selector.tile(value, buffer.sizes)
    if isinstance(tile.source, Storage) and tile.source.borrowed and value in selector.straight_to:
        return None
    operands = {"src": selector.view(tile.narrowed()), "dst": buffer}
    selector.create("vbrc" if tile.is_broadcast else "copy", operands, storage_aligned=True)
    return None


def _debug(selector: VectorSelector, op: Op) -> None:
    views = [selector.view(selector.solid(value)) if value.shape else value for value in op.operands]
    selector.scalar_op(replace(op, operands=views))


RULES: dict[str, Rule] = {
    "alloc": _alloc,
    "subview": _subview,
    "read": _read,
    "write": _write,
    **dict.fromkeys(("print", "assert"), _debug),
    **dict.fromkeys(("load", "store", "atomic", "advance", "retype"), VectorSelector.scalar_op),
}

"""The buffers that a kernel allocates itself, and the ops that show a tile to the user.

Such a buffer is row-major in UB. A tile is read from it or made in it without a copy wherever that is the same thing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from tiletick.hw.ascend import ops as machine
from tiletick.hw.ascend.a2.isa.dma import Copy
from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.a2.isa.rearrange import VBrc
from tiletick.hw.ascend.a2.isa.scalar_access import ScalarLoad
from tiletick.hw.ascend.lowering.selection.tiles import Shape, Tile, TileBuffer
from tiletick.hw.ascend.lowering.selection.vector import Rules, VectorSelector
from tiletick.sim.ir.arithmetic import ArithOp, Bitcast
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, row_major
from tiletick.sim.ir.program import Op, Touch
from tiletick.sim.ir.ssa import walk
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import ByteView, Retype, Subview
from tiletick.sim.tile.addresses import BlockLoad, BlockStore
from tiletick.sim.tile.memory_ops import Advance, Alloc, Atomic, Load, Read, Store, Write
from tiletick.sim.tile.program_ops import Assert, Print
from tiletick.sim.tile.value_ops import Reduce, Scan


def _as_tile(selector: VectorSelector, buffer: Value) -> Tile:
    shape = buffer.sizes
    start = selector.emit(ByteView, [buffer, 0], BufferType(buffer.dtype, (), "UB"))
    start.name = buffer.name
    return Tile(TileBuffer(start, borrowed=True), buffer.dtype, shape, selector.user_strides[buffer])


def _on_chip_touches(ops: Sequence[Op]) -> Iterator[Touch]:
    return (touch for op in ops for inner in walk(op) for touch in inner.touches() if touch.buffer.space != GLOBAL)


def _alloc(selector: VectorSelector, op: Alloc) -> None:
    [buffer] = op.results
    buffer.name = selector.name_of(buffer)
    selector.create(machine.Alloc, (), [buffer], **selector.hints(buffer))
    _note_buffer(selector, buffer, row_major(buffer.sizes))


def _note_buffer(selector: VectorSelector, buffer: Value, strides: Shape) -> None:
    """Also finds the tiles that are made only to be written to it."""
    selector.user_strides[buffer] = strides
    shape = buffer.sizes
    if not shape or strides[-1] != 1 or shape[-1] * buffer.dtype.bits % (BLOCK * 8) or strides != row_major(shape):
        return  # a transfer would pad its rows over their neighbours
    users = selector.def_use.users
    for write in users[buffer]:
        if not isinstance(write, Write) or users[write.value] != [write]:
            continue
        maker, ops = selector.def_use.makers.get(write.value), selector.nesting.block[write].ops
        if maker not in ops or not _can_work_in_place(maker):
            continue
        if not any(_on_chip_touches(ops[ops.index(maker) : ops.index(write)])):
            selector.straight_to[write.value] = partial(_as_tile, selector, buffer)


def _can_work_in_place(maker: Op) -> bool:
    """A load with tiles among its operands cannot: it fills its target before it has read them."""
    if isinstance(maker, BlockLoad):
        return not any(value.shape for value in maker.operands)
    return isinstance(maker, ArithOp)


def _subview(selector: VectorSelector, op: Subview) -> None:
    selector.keep(op)
    op.result.name = op.result.name or op.source.name
    steps = [step for step in map(selector.known, op.steps) if isinstance(step, int)]
    if op.source in selector.user_strides and len(steps) == len(op.steps):
        strides = selector.user_strides[op.source]
        _note_buffer(selector, op.result, tuple(strides[axis] * steps[axis] for axis in op.kept))


def _consumes(op: Op) -> bool:
    """Whether its results, if any, are sure to be no views of its operands."""
    return isinstance(op, (ArithOp, Reduce, Scan, BlockStore, Write)) and not isinstance(op, Bitcast)


def _can_borrow(selector: VectorSelector, read: Read) -> bool:
    """Whether the tile is used up before anything can change the buffer."""
    ops, users = selector.nesting.block[read].ops, selector.def_use.users[read.results[0]]
    if not all(user in ops and _consumes(user) for user in users):
        return False
    used_in = ops[ops.index(read) : max(map(ops.index, users), default=0)]
    early = any(result in selector.straight_to for op in used_in for result in op.results)
    return not early and all(touch.mode is Mode.READ for touch in _on_chip_touches(used_in))


def _read(selector: VectorSelector, op: Read) -> None:
    buffer, [result] = op.buffer, op.results
    if not result.shape:
        selector.create(ScalarLoad, {"memref": buffer}, [result])
        return None
    if buffer in selector.user_strides and _can_borrow(selector, op):
        return selector.bind(result, _as_tile(selector, buffer))
    target = selector.place(result)
    selector.create(Copy, {"src": buffer, "dst": selector.view(target)}, storage_aligned=True)
    return selector.bind(result, target)


def _write(selector: VectorSelector, op: Write) -> None:
    buffer, value = op.buffer, op.value
    if not buffer.sizes:
        return selector.store_scalar(value, selector.pointed(buffer, 0, (1,), (1,)))
    tile = selector.tile(value, buffer.sizes)
    if isinstance(tile.source, TileBuffer) and tile.source.borrowed and value in selector.straight_to:
        return None
    operands = {"src": selector.view(tile.narrowed()), "dst": buffer}
    selector.create(VBrc if tile.is_broadcast else Copy, operands, storage_aligned=True)
    return None


def _debug(selector: VectorSelector, op: Op) -> None:
    views = [selector.view(selector.solid(value)) if value.shape else value for value in op.operands]
    selector.scalar_op(replace(op, operands=views))


RULES: Rules = {
    Alloc: _alloc,
    Subview: _subview,
    Read: _read,
    Write: _write,
    **dict.fromkeys((Print, Assert), _debug),
    **dict.fromkeys((Load, Store, Atomic, Advance, Retype), VectorSelector.scalar_op),
}

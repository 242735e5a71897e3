"""Loads, stores and atomics, and the other ops on pointers and buffers."""

from collections.abc import Callable
from math import ceil
from typing import Any, ClassVar

import numpy as np

from tiletick.hw.iluvatar.chip import SMEM, WORD
from tiletick.hw.iluvatar.costs.addresses import Swizzle
from tiletick.hw.iluvatar.isa import signals
from tiletick.hw.iluvatar.isa.contents import NEVER_WRITTEN, Lanes
from tiletick.hw.iluvatar.isa.indices import IndexTile, index_tile
from tiletick.hw.iluvatar.isa.lanes import as_result, blank
from tiletick.hw.iluvatar.isa.layouts import WarpAccess
from tiletick.hw.iluvatar.isa.memo import Memo
from tiletick.hw.iluvatar.isa.requests import global_issuer, shared_issuer
from tiletick.hw.iluvatar.isa.state import GpuOp, Partition, StreamContext
from tiletick.hw.iluvatar.isa.undefined import defined
from tiletick.hw.iluvatar.tile_ops import is_signal
from tiletick.sim.engine.operands import picker
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Instruction, access


def _finisher(op: Op) -> Callable[[Any], Any]:
    if op.results[0].shape:
        return lambda tile: tile
    number = as_result(op.results[0])
    return lambda x: Undefined(number(x.value[0]), int(x.origin[0])) if type(x) is Undefined else number(x[0])


class LaneAccess(GpuOp):
    """An access with an address for each lane. It goes down LSU for global memory, and down SMEM for shared."""

    pointer: Operand
    offsets: OptionalOperand
    mask: OptionalOperand
    mode: ClassVar[Mode]

    def locator(self, memo: Memo) -> Callable[[Thread, View, Any, Any], Lanes]:
        """From the pointer, the offsets and the mask to the lanes that they name."""
        one_lane = index_tile(np.zeros(1, np.int64), memo).template

        def locate(thread: Thread, pointer: View, offsets: Any, mask: Any) -> Lanes:
            if type(mask) is Undefined or type(offsets) is Undefined:
                mask = defined(thread, mask, self, "a mask")
                offsets = defined(thread, offsets, self, "an address", True if mask is None else mask)
            if offsets is None or type(offsets) is int:
                offsets = IndexTile(one_lane, offsets or 0)
            return Lanes(thread, self, pointer, offsets, mask, memo)

        return locate


class _RegisterAccess(LaneAccess):
    """Between memory and registers."""

    tile_op = Attribute[Op]()
    """The access as the tile program has it. Races between warps are judged on that program."""
    semantics: Attribute[str]
    volatile = Attribute(False)
    broadcasts = Attribute(False)
    """One thread does it, and hands its result to the others through shared memory and a barrier."""

    def exchange(self) -> Callable[[Lanes, Any, Any, Any], Any]:
        """What it does to the values. The function takes the lanes and the operands `other`, `value` and `compare`."""
        raise NotImplementedError

    def handler(self, stream: StreamContext) -> Handler:
        context, tile_op, site, broadcasts = stream.context, self.tile_op, self.site, self.broadcasts
        locate, exchange = self.locator(context.memo), self.exchange()
        kind = LaneAtomic
        pick = picker(self, kind.pointer, kind.offsets, kind.mask, LaneLoad.other, kind.value, kind.compare)
        skipped = blank(self.results[0]) if self.results else None
        finish = _finisher(self) if self.results and not self.results[0].shape else None
        signalling = context.kernel.listens and is_signal(tile_op)
        mode, cached = self.mode, not self.volatile
        recorded = Mode.ATOMIC if signalling else mode
        is_global = self.pointer.space == GLOBAL
        if is_global:
            issue = global_issuer(stream, self, mode, recorded, cached=cached)
        else:
            issue = shared_issuer(stream, self, mode, recorded)

        def run(thread: Thread, *operands: Any) -> Any:
            pointer, offsets, mask, other, value, compare = pick(operands)
            lanes = locate(thread, pointer, offsets, mask)
            if not is_global:
                stream.guard(thread, site, pointer.allocation, mode, by_pointers=True)
            log_access(stream, tile_op, lanes, recorded, value)
            if thread.timed:
                issue(lanes)
                if signalling and lanes.addresses.active is None:
                    signals.signal(stream, lanes, self.semantics)
            if broadcasts:
                stream.barrier(thread, site)
            if not thread.values:
                return skipped
            result = exchange(lanes, other, value, compare)
            if signalling:
                signals.note_poll(lanes, result, compare)
            if context.sleepers and mode is not Mode.READ:
                signals.wake(context, lanes.view)
            return finish(result) if finish else result

        return Handler(run, suspends=signalling, takes_undefined=True)


class LaneLoad(_RegisterAccess, name="load"):
    mode = Mode.READ
    pointer = Operand(mode)
    offsets = OptionalOperand(data=True)
    mask = OptionalOperand(data=True)
    other = OptionalOperand(data=True)
    semantics = Attribute("acquire")
    """Of a volatile load of one word."""

    def exchange(self) -> Callable[[Lanes, Any, Any, Any], Any]:
        return lambda lanes, other, value, compare: lanes.load(other)


class LaneStore(_RegisterAccess, name="store"):
    mode = Mode.WRITE
    pointer = Operand(mode)
    offsets = OptionalOperand(data=True)
    value = Operand(data=True)
    mask = OptionalOperand(data=True)

    def exchange(self) -> Callable[[Lanes, Any, Any, Any], Any]:
        return lambda lanes, other, value, compare: lanes.store(value)


class LaneAtomic(_RegisterAccess, name="atomic"):
    mode = Mode.ATOMIC
    pointer = Operand(mode)
    offsets = OptionalOperand(data=True)
    value = Operand(data=True)
    compare = OptionalOperand(data=True)
    mask = OptionalOperand(data=True)
    kind = Attribute[str]()
    semantics = Attribute[str]()

    def exchange(self) -> Callable[[Lanes, Any, Any, Any], Any]:
        kind = self.kind
        return lambda lanes, other, value, compare: lanes.update(kind, value, compare)


def log_access(stream: StreamContext, tile_op: Op, lanes: Lanes, mode: Mode, stored: Any = None) -> None:
    """For the races between warps and between lanes. Blocks that are not timed are logged too."""
    context, buffer = stream.context, lanes.view.allocation
    if buffer.memory not in context.kernel.read_only:
        touch = WarpAccess(tile_op, mode, lanes.addresses, lanes.address)
        context.races.note(lanes.thread.state[Partition].log, touch, buffer, stored)


def access_whole(stream: StreamContext, thread: Thread, op: Op, view: View, mode: Mode) -> None:
    """The compiler lays out an access to a whole buffer itself, a word to a lane and without conflicts."""
    stream.guard(thread, op.site, view.allocation, mode)
    if not thread.timed:
        return
    memo, key = stream.context.memo, (stream, op, view)
    if (instruction := memo.get(key)) is None:
        chip, requests = stream.chip, ceil(view.layout.nbytes / WORD / stream.warps.lanes)
        latency = chip.shared_latency if mode is Mode.READ else 0
        cost = stream.shared_cost(requests, requests * chip.shared_cycles, latency=latency)
        instruction = memo.keep(key, Instruction(op.name, op.site, SMEM, cost, [access(view, mode)]))
    thread.batch.append(instruction)


class ReadBuffer(GpuOp, name="read"):
    buffer = Operand(Mode.READ)

    def handler(self, stream: StreamContext) -> Handler:
        finish, skipped, memo = _finisher(self), blank(self.results[0]), stream.context.memo

        def run(thread: Thread, view: View) -> Any:
            access_whole(stream, thread, self, view, Mode.READ)
            return finish(Lanes(thread, self, view, None, None, memo).load()) if thread.values else skipped

        return Handler(run)


class WriteBuffer(GpuOp, name="write"):
    buffer = Operand(Mode.WRITE)
    value = Operand(data=True)
    takes_undefined = True

    def run(self, stream: StreamContext, thread: Thread, view: View, tile: Any) -> None:
        access_whole(stream, thread, self, view, Mode.WRITE)
        if thread.values:
            Lanes(thread, self, view, None, None, stream.context.memo).store(tile)


class Fresh(GpuOp, name="fresh"):
    """A shared buffer begins its life, with nothing defined in it."""

    buffer = Operand()
    layout = Attribute[Swizzle]()

    def run(self, stream: StreamContext, thread: Thread, view: View) -> None:
        stream.context.layouts[view.allocation] = self.layout, view.shape
        residence, span = thread.state[Partition].residence, slice(view.base, view.base + view.layout.nbytes)
        residence.data[span] = 0
        np.frombuffer(residence.origins, np.uint8)[span] = NEVER_WRITTEN


class AdvancePointer(GpuOp, name="advance"):
    pointer = Operand()
    offset = Operand(data=True)
    takes_undefined = True

    def run(self, stream: StreamContext, thread: Thread, view: View, offset: Any) -> View:
        thread.scalar_cycles += stream.chip.issue_scalar
        offset = defined(thread, offset, self, "an address")
        return View(view.allocation, view.base, view.offset + offset, view.layout)

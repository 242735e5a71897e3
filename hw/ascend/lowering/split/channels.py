"""Values that cross between the two kinds of core.

They go through a workspace in global memory, which for each block is a ring of slots. One cross-core flag counts the
slots that are full. In a loop a second one counts those that are free, and is primed at the start.
"""

from collections.abc import Sequence
from math import prod

from tiletick.hw.ascend.chip import VECTOR
from tiletick.hw.ascend.lowering.counters import turn
from tiletick.hw.ascend.lowering.pipes import PipeRoles
from tiletick.hw.ascend.lowering.split.ops import Channel, ChannelOp, Receive, Send
from tiletick.sim.dtypes import I1, I32, I64
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import CmpI
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.positions import BlockIndex
from tiletick.sim.ir.program import Block
from tiletick.sim.ir.ssa import Nesting, all_blocks
from tiletick.sim.ir.values import BufferType, TileType, Value
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.tile.addresses import BlockAccess, BlockLoad, BlockStore
from tiletick.sim.tile.memory_ops import Advance, Load
from tiletick.sim.tile.program_ops import CoreBarrier, CoreFlag, CoreSet, CoreWait
from tiletick.sim.tile.value_ops import Broadcast

_IDS_OF_BARRIERS = range(10, 16)


class Channels:
    def __init__(self, body: Block, hardware: Hardware, flag_ids: int) -> None:
        self.all: list[Channel] = []
        self._body, self._pipes = body, PipeRoles.of(hardware)
        self._received: dict[Value, Value] = {}
        own = [op for op in body.walk() if isinstance(op, (CoreFlag, CoreBarrier))]
        taken = {op.id for op in own}
        if any(isinstance(op, CoreBarrier) for op in own):
            taken.update(_IDS_OF_BARRIERS)
        self._ids = [number for number in range(flag_ids) if number not in taken]

    def add(self, value: Value, sender: str, nesting: Nesting, def_use: DefUse) -> Value:
        """Sends the value as soon as it is made, and returns it as the other kind of core has it.

        The analyses learn of the new value, so that it can be sent back.
        """
        if value not in self._received:
            block, maker = nesting.home[value], def_use.makers.get(value)
            site = (maker or block.ops[0]).site
            tile = TileType(I32 if value.dtype is I1 else value.dtype, value.shape or (1,))
            channel = Channel(value.name, site, sender, tile, not value.shape, bool(nesting.loops(block)))
            received = self._received[value] = Value(value.type, value.name)
            code = OpBuilder(site)
            code.create(Send, [value], channel=channel)
            def_use.makers[received] = code.create(Receive, (), [received], channel=channel)
            nesting.home[received] = block
            position = block.ops.index(maker) + 1 if maker else 0
            block.ops[position:position] = code.ops
            self.all.append(channel)
        return self._received[value]

    def add_scalars(self, scalars: Sequence[Value]) -> dict[Value, Value]:
        """Sends them from the vector cores. Returns each as the cube core has it."""
        if not scalars:
            return {}
        nesting, def_use = Nesting(self._body), DefUse(self._body)
        return {scalar: self.add(scalar, VECTOR, nesting, def_use) for scalar in scalars}

    def have_own_flags(self, scalars_to_come: Sequence[Value] = ()) -> bool:
        """Whether there are enough ids for no two channels to share one."""
        return sum(1 + channel.repeats for channel in self.all) + 2 * len(scalars_to_come) <= len(self._ids)

    def expand(self, slots: int) -> None:
        """Turns each `send` and `receive` into flags around an access, with a new argument for each workspace."""
        body = self._body
        opening, closing = OpBuilder(body.ops[0].site), OpBuilder(body.ops[-1].site)
        for channel in self.all:
            channel.slots = slots if channel.repeats else 1
        for channel in self._assign_flags(slots):
            for _ in range(channel.slots):
                self._free_flag(OpBuilder(channel.site, opening.ops), CoreSet, channel)
                self._free_flag(OpBuilder(channel.site, closing.ops), CoreWait, channel)
        pointers = {c: Value(BufferType(c.tile.dtype, (), GLOBAL), f"workspace of {c.name}") for c in self.all}
        body.arguments = [*body.arguments, *pointers.values()]
        block_number = opening.emit(BlockIndex, (), I64)
        for channel, pointer in pointers.items():
            offset = opening.binary(arith.MulI, block_number, channel.slots * prod(channel.tile.shape))
            pointers[channel] = opening.emit(Advance, [pointer, offset], pointer.type)
        for block in all_blocks(body):
            original, block.ops = block.ops, []
            for op in original:
                if isinstance(op, ChannelOp):
                    self._expand(op, OpBuilder(op.site, block.ops), pointers[op.channel])
                else:
                    block.ops.append(op)
        body.ops[-1:-1] = closing.ops
        body.ops[:0] = opening.ops
        after_pass("expand-channels", body)

    def _assign_flags(self, slots: int) -> list[Channel]:
        """Returns one channel for each flag of free slots.

        If ids are short, channels of one kind share a pair. No loop is pipelined then, so they are read in the order
        in which they are written, and a free slot in the count is a free slot in each.
        """
        ids, own = iter(self._ids), self.have_own_flags()
        leaders: dict[object, Channel] = {}
        for channel in self.all:
            leader = leaders.setdefault(channel if own else (channel.sender, channel.is_scalar), channel)
            if leader is not channel:
                channel.slots, channel.full, channel.free = leader.slots, leader.full, leader.free
                continue
            try:
                channel.full, channel.free = next(ids), next(ids) if channel.repeats or not own else None
            except StopIteration:
                message = (
                    "this value crosses between cube and vector cores, and the kernel's own flags leave no id for it"
                )
                raise InputError(message, channel.site) from None
            channel.slots = channel.slots if own else slots
        return [channel for channel in leaders.values() if channel.free is not None]

    def _expand(self, op: ChannelOp, code: OpBuilder, pointer: Value) -> None:
        channel, shape = op.channel, op.channel.tile.shape
        if channel.repeats and channel.slots > 1:
            offset = code.binary(arith.MulI, turn(code, channel.slots), prod(shape))
            pointer = code.emit(Advance, [pointer, offset], pointer.type)
        strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        data = {"value": _as_tile(code, op.value, channel)} if isinstance(op, Send) else {}
        access = BlockAccess(pointer, shape, 0, strides, (0,) * len(shape), shape, data=data)
        if isinstance(op, Send):
            self._free_flag(code, CoreWait, channel)
            code.ops.append(access.op(BlockStore, op.site, core=channel.sender))
            self._full_flag(code, CoreSet, channel)
            return
        self._full_flag(code, CoreWait, channel)
        if channel.is_scalar:
            _load_scalar(code, pointer, *op.results)
        else:
            code.ops.append(access.op(BlockLoad, op.site, op.results))
        self._free_flag(code, CoreSet, channel)

    def _full_flag(self, code: OpBuilder, kind: type[CoreFlag], channel: Channel) -> None:
        ends = {"sender": channel.sender, "receiver": channel.receiver}
        pipe = self._pipes.store[channel.sender]
        code.create(kind, **ends, id=channel.full, sender_pipe=pipe, receiver_pipe=self._pipes.scalar)

    def _free_flag(self, code: OpBuilder, kind: type[CoreFlag], channel: Channel) -> None:
        """It goes against the channel's direction, from the pipe that empties the slots."""
        if channel.free is not None:
            ends = {"sender": channel.receiver, "receiver": channel.sender}
            pipe = self._pipes.scalar if channel.is_scalar else self._pipes.load
            code.create(kind, **ends, id=channel.free, sender_pipe=pipe, receiver_pipe=self._pipes.scalar)


def _as_tile(code: OpBuilder, value: Value, channel: Channel) -> Value:
    if value.dtype is I1:
        value = code.emit(arith.ExtUI, [value], I32)
    return code.emit(Broadcast, [value], channel.tile) if channel.is_scalar else value


def _load_scalar(code: OpBuilder, pointer: Value, result: Value) -> None:
    loaded = Value(I32) if result.dtype is I1 else result
    code.create(Load, {"pointer": pointer}, [loaded])
    if loaded is not result:
        code.create(CmpI, [loaded, code.constant(0, I32)], [result], predicate="ne")

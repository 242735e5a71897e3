"""Values that cross between the two kinds of core.

They go through a workspace in global memory, which for each block is a ring of slots. One cross-core flag counts the
slots that are full. In a loop a second one counts those that are free, and is primed at the start.
"""

from dataclasses import dataclass
from math import prod

from tiletick.hw.ascend.a2.isa.chip import CUBE, STORE_PIPE, VECTOR
from tiletick.hw.ascend.lowering.counters import Counters
from tiletick.hw.ascend.lowering.split.uses import Uses
from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.dtypes import I1, I32, I64
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import Nesting, all_blocks
from tiletick.sim.ir.values import BufferType, TileType, Value
from tiletick.sim.legacy import legacy_op
from tiletick.sim.tile.addresses import BlockAccess

_OTHER = {CUBE: VECTOR, VECTOR: CUBE}
_IDS_OF_BARRIERS = range(10, 16)


@dataclass(eq=False)
class Channel:
    name: str
    site: Site
    sender: str
    tile: TileType
    is_scalar: bool
    repeats: bool
    slots: int = 1
    full: int = 0
    free: int | None = None
    """Flag ids."""

    @property
    def bytes_per_block(self) -> int:
        return self.slots * prod(self.tile.shape) * self.tile.dtype.bits // 8


class Channels:
    def __init__(self, body: Block, flag_ids: int) -> None:
        self.all: list[Channel] = []
        self.counters = Counters()
        self._body = body
        self._received: dict[Value, Value] = {}
        taken: set[int] = set()
        for op in Nesting(body).block:
            if op.name in ("core_set", "core_wait", "core_barrier"):
                taken |= set(range(flag_ids)) if op.operands else {op.attributes["id"]}
                taken |= set(_IDS_OF_BARRIERS) if op.name == "core_barrier" else set()
        self._ids = [number for number in range(flag_ids) if number not in taken]

    def add(self, value: Value, sender: str, uses: Uses) -> Value:
        """Sends the value as soon as it is made, and returns it as the other kind of core has it."""
        if value not in self._received:
            block, maker = uses.home[value], uses.maker.get(value)
            site = (maker or block.ops[0]).site
            tile = TileType(I32 if value.dtype is I1 else value.dtype, value.shape or (1,))
            channel = Channel(value.name, site, sender, tile, not value.shape, bool(uses.nesting.loops(block)))
            received = self._received[value] = Value(value.type, value.name)
            attributes = {"channel": channel, "sender": sender, "receiver": _OTHER[sender]}
            ends = [
                legacy_op("send", site, [value], (), attributes),
                legacy_op("receive", site, (), [received], attributes),
            ]
            position = block.ops.index(maker) + 1 if maker else 0
            block.ops[position:position] = ends
            uses.home[received], uses.maker[received] = block, ends[1]
            self.all.append(channel)
        return self._received[value]

    def add_scalar(self, value: Value) -> Value:
        return self.add(value, VECTOR, Uses(self._body))

    def have_own_flags(self, scalars_to_come: list[Value]) -> bool:
        return sum(1 + channel.repeats for channel in self.all) + 2 * len(scalars_to_come) <= len(self._ids)

    def expand(self, slots: int) -> None:
        """Turns each `send` and `receive` into flags round an access, with a new argument for each workspace."""
        body, opening, closing = self._body, Writer(self._body.ops[0].site), Writer(self._body.ops[-1].site)
        for channel in self.all:
            channel.slots = slots if channel.repeats else 1
        for channel in self._assign_flags(slots):
            for _ in range(channel.slots):
                _signal(Writer(channel.site, opening.ops), "core_set", channel, free=True)
                _signal(Writer(channel.site, closing.ops), "core_wait", channel, free=True)
        pointers = {c: Value(BufferType(c.tile.dtype, (), GLOBAL), f"workspace of {c.name}") for c in self.all}
        body.arguments = [*body.arguments, *pointers.values()]
        block_number = opening.value("block_index", (), I64)
        for channel, pointer in pointers.items():
            offset = opening.binary("muli", block_number, channel.slots * prod(channel.tile.shape))
            pointers[channel] = opening.value("advance", [pointer, offset], pointer.type)
        for block in all_blocks(body):
            original, block.ops = block.ops, []
            for op in original:
                if op.name in ("send", "receive"):
                    self._end(op, block, pointers[op.attributes["channel"]])
                else:
                    block.ops.append(op)
        body.ops[-1:-1] = closing.ops
        body.ops[:0] = opening.ops
        self.counters.insert(body)

    def _assign_flags(self, slots: int) -> list[Channel]:
        """Returns one channel for each flag of free slots.

        If ids are short, channels of one kind share a pair. No loop is pipelined then, so they are read in the order
        in which they are written, and a free slot in the count is a free slot in each.
        """
        ids, own = iter(self._ids), self.have_own_flags([])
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

    def _end(self, op: Op, block: Block, pointer: Value) -> None:
        channel: Channel = op.attributes["channel"]
        writer, shape, sending = Writer(op.site, block.ops), channel.tile.shape, op.name == "send"
        if channel.repeats and channel.slots > 1:
            offset = writer.binary("muli", self.counters.turn(block, channel.slots), prod(shape))
            pointer = writer.value("advance", [pointer, offset], pointer.type)
        strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        data = {"value": _as_tile(writer, op.operands[0], channel)} if sending else {}
        access = BlockAccess(pointer, shape, 0, strides, (0,) * len(shape), shape, data=data)
        if not sending or channel.free is not None:
            _signal(writer, "core_wait", channel, free=sending)
        if sending:
            block.ops.append(access.op("block_store", op.site, placed=channel.sender))
        elif channel.is_scalar:
            _load_scalar(writer, pointer, op.results[0])
        else:
            block.ops.append(access.op("block_load", op.site, op.results))
        if sending or channel.free is not None:
            _signal(writer, "core_set", channel, free=not sending)


def _signal(writer: Writer, name: str, channel: Channel, *, free: bool) -> None:
    sender = _OTHER[channel.sender] if free else channel.sender
    pipe = STORE_PIPE[sender] if not free else "S" if channel.is_scalar else "MTE2"
    number = channel.free if free else channel.full
    writer.do(name, sender=sender, receiver=_OTHER[sender], id=number, sender_pipe=pipe, receiver_pipe="S")


def _as_tile(writer: Writer, value: Value, channel: Channel) -> Value:
    if value.dtype is I1:
        value = writer.value("extui", [value], I32)
    return writer.value("broadcast", [value], channel.tile) if channel.is_scalar else value


def _load_scalar(writer: Writer, pointer: Value, result: Value) -> None:
    loaded = Value(I32) if result.dtype is I1 else result
    writer.ops.append(legacy_op("load", writer.site, [pointer], [loaded], {}, ["pointer"]))
    if loaded is not result:
        writer.ops.append(legacy_op("cmpi", writer.site, [loaded, writer.constant(0)], [result], {"predicate": "ne"}))

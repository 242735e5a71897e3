"""Reads, writes and multicasts. Their values move at issue, and their packets take their time."""

from collections.abc import Sequence
from typing import Any, ClassVar

from tiletick.hw.spatial.chip import Network
from tiletick.hw.spatial.isa.context import L1, READ, SEND, WRITE, Context, NocOp, SpatialOp, in_packets
from tiletick.hw.spatial.isa.ways import Way, Ways
from tiletick.hw.spatial.noc import Route
from tiletick.hw.spatial.pages import Piece, pieces_of
from tiletick.sim.engine.effects import Effect, apply, copy
from tiletick.sim.engine.operands import picker
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.machine.instruction import Cost, Instruction, access


class _InFlight(set[str]):
    """A thread's pipes with transfers that no barrier has waited for."""


class _BankRoutes(dict[tuple[str, str], list[Route]]):
    """Between a thread's core and each DRAM bank, by network and pipe."""


def issue(thread: Thread, instruction: Instruction) -> None:
    thread.batch.append(instruction)
    thread.state[_InFlight].add(instruction.pipe)


def paged(context: Context, thread: Thread, network: Network, first: int, pieces: Sequence[Piece], pipe: str) -> Cost:
    """The cost of moving pieces of a global buffer, counted from its page `first`."""
    known = thread.state[_BankRoutes]
    if (routes := known.get((network.name, pipe))) is None:
        way, core = context.noc.read if pipe == READ else context.noc.write, context.routers[thread.block]
        routes = known[network.name, pipe] = [way(network, core, bank) for bank in range(len(network.banks))]
    packets = [(routes[(first + page) % len(routes)], size) for page, size in pieces]
    if any(size > network.packet for _, size in pieces):
        packets = [packet for route, size in packets for packet in in_packets(route, size, network)]
    return context.transfer(packets, context.gaps["page"])


def _copy(thread: Thread, source: View, target: View, site: Site) -> None:
    if source.dtype is target.dtype and copy(source, target, thread):
        return
    shape = target.shape

    def spread(origins: Sequence[Any], values: Sequence[Any]) -> Any:
        return origins[0].reshape(shape)

    apply(
        Effect([source], [target], lambda values: values.reshape(shape).view(target.dtype.numpy), spread), thread, site
    )


def _require_alike(source: View, target: View) -> None:
    if source.layout.size != target.layout.size or source.dtype.bits != target.dtype.bits:
        raise InputError(f"a transfer cannot make {target.layout.text} of {source.layout.text}")


class Unicast(NocOp):
    """Between the core's L1 and either global memory or the L1 of the core at x, y.

    The two views have one element type and one size.
    """

    src = Operand(Mode.READ)
    dst = Operand(Mode.WRITE)
    x = OptionalOperand()
    y = OptionalOperand()
    tiled = Attribute(True)
    """A matrix in DRAM is timed as if stored in tiles (see `hw.spatial.pages`)."""
    reads: ClassVar[bool]

    def handler(self, context: Context) -> Handler:
        pick, network_of = picker(self, Unicast.src, Unicast.dst, Unicast.x, Unicast.y), context.network(self.noc)
        reads, page = self.reads, context.chip.page
        tile = int(context.chip.figures["dram.tile"]) if self.tiled else 0

        def run(thread: Thread, *operands: Any) -> None:
            source, target, x, y = pick(operands)
            _require_alike(source, target)
            near, far = (target, source) if reads else (source, target)
            if near.space != L1 or (far.space == GLOBAL) != (x is None):
                raise InputError(
                    f"`{self.name}` joins the core's L1 with global memory, or with the L1 of the core at x, y"
                )
            network, pipe = network_of(thread), READ if reads else WRITE if x is None else SEND
            if x is None:
                cost = paged(context, thread, network, *pieces_of(far, page, tile), pipe)
            else:
                block = context.block_at(x, y)
                far, way = context.on_block(far, block), context.noc.read if reads else context.noc.write
                route = way(network, context.routers[thread.block], context.routers[block])
                cost = context.transfer(in_packets(route, far.layout.nbytes, network), context.gaps[self.name])
            source, target = (far, near) if reads else (near, far)
            instruction = Instruction(
                self.name, self.site, pipe, cost, [access(source, Mode.READ), access(target, Mode.WRITE)]
            )
            issue(thread, instruction)
            if pipe == SEND:
                thread.state[Ways].note((network.name, (block,)), instruction)
            if thread.values:
                _copy(thread, source, target, self.site)

        return Handler(run)


class AsyncRead(Unicast, name="read"):
    reads = True


class AsyncWrite(Unicast, name="write"):
    reads = False


_MulticastPlan = tuple[Instruction, Way, View, list[View]]


class Multicast(NocOp, name="multicast"):
    """To the cores from x, y to x_end, y_end inclusive."""

    src = Operand(Mode.READ)
    dst = Operand(Mode.WRITE)
    x = Operand()
    y = Operand()
    x_end = Operand()
    y_end = Operand()
    loopback = Attribute(False)
    """The sender receives it too, if it is in the rectangle."""
    linked = Attribute(True)
    """Its packets reserve their route once, and not each."""

    def handler(self, context: Context) -> Handler:
        pick = picker(self, Multicast.src, Multicast.dst, Multicast.x, Multicast.y, Multicast.x_end, Multicast.y_end)
        network_of, loopback, linked = context.network(self.noc), self.loopback, self.linked
        plans: dict[tuple[Any, ...], _MulticastPlan] = {}

        def plan(thread: Thread, source: View, target: View, *corners: int) -> _MulticastPlan:
            _require_alike(source, target)
            if source.space != L1:
                raise InputError("a multicast is sent from L1")
            blocks, network = context.rectangle(thread, corners, loopback), network_of(thread)
            packets = in_packets(context.tree(network, thread, blocks), source.layout.nbytes, network) if blocks else []
            targets = [context.on_block(target, block) for block in blocks]
            accesses = [access(source, Mode.READ), *(access(view, Mode.WRITE) for view in targets)]
            cost = context.transfer(packets, context.gaps["write"], linked=linked)
            return Instruction(self.name, self.site, SEND, cost, accesses), (network.name, blocks), source, targets

        def run(thread: Thread, *operands: Any) -> None:
            if (key := (thread.index, *operands)) not in plans:
                plans[key] = plan(thread, *pick(operands))
            instruction, way, source, targets = plans[key]
            issue(thread, instruction)
            thread.state[Ways].note(way, instruction)
            for target in targets if thread.values else ():
                _copy(thread, source, target, self.site)

        return Handler(run)


class TransferBarrier(SpatialOp):
    """Holds the stream until its transfers on some pipes have landed."""

    pipes: ClassVar[Sequence[str]]

    def handler(self, context: Context) -> Handler:
        waits = {pipe: context.barrier(self.name, self.site, pipe) for pipe in self.pipes}

        def run(thread: Thread) -> None:
            in_flight = thread.state[_InFlight]
            for pipe, instructions in waits.items():
                if pipe in in_flight:
                    in_flight.remove(pipe)
                    thread.batch += instructions
            if SEND in waits:
                thread.state[Ways].unsignalled.clear()

        return Handler(run)


class ReadBarrier(TransferBarrier, name="read_barrier"):
    pipes = (READ,)


class WriteBarrier(TransferBarrier, name="write_barrier"):
    pipes = (WRITE, SEND)

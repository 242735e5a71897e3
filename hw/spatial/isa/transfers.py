"""Reads, writes and multicasts. Their values move at issue, and their packets take their time."""

from collections.abc import Sequence
from typing import Any

from tiletick.hw.spatial.chip import Network
from tiletick.hw.spatial.isa.context import L1, READ, SEND, WRITE, Context, Implementation, by_role, in_packets
from tiletick.hw.spatial.isa.ways import Way, Ways, ways_of
from tiletick.hw.spatial.noc import Route
from tiletick.hw.spatial.pages import Piece, pieces_of
from tiletick.sim.engine.effects import Effect, apply, copy
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost, Instruction, access


def issue(thread: Thread, instruction: Instruction) -> None:
    thread.batch.append(instruction)
    thread.state[instruction.pipe] = True


def paged(context: Context, thread: Thread, network: Network, first: int, pieces: Sequence[Piece], pipe: str) -> Cost:
    """The cost of moving pieces of a global buffer, counted from its page `first`."""
    key = (network.name, pipe)
    if key not in thread.state:
        way, core = context.noc.read if pipe == READ else context.noc.write, context.routers[thread.block]
        thread.state[key] = [way(network, core, bank) for bank in range(len(network.banks))]
    routes: list[Route] = thread.state[key]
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


def _unicast(op: Op, context: Context) -> Handler:
    pick, network_of, reads = by_role(op, "src", "dst", "x", "y"), context.network(op), op.name == "read"
    page = context.chip.page
    tile = int(context.chip.figures["dram.tile"]) * op.attributes.get("tiled", True)

    def run(thread: Thread, *operands: Any) -> None:
        source, target, x, y = pick(operands)
        _require_alike(source, target)
        near, far = (target, source) if reads else (source, target)
        if near.space != L1 or (far.space == GLOBAL) != (x is None):
            raise InputError(f"`{op.name}` joins the core's L1 with global memory, or with the L1 of the core at x, y")
        network, pipe = network_of(thread), READ if reads else WRITE if x is None else SEND
        if x is None:
            cost = paged(context, thread, network, *pieces_of(far, page, tile), pipe)
        else:
            block = context.block_at(x, y)
            far, way = context.on_block(far, block), context.noc.read if reads else context.noc.write
            route = way(network, context.routers[thread.block], context.routers[block])
            cost = context.transfer(in_packets(route, far.layout.nbytes, network), context.gaps[op.name])
        source, target = (far, near) if reads else (near, far)
        instruction = Instruction(op.name, op.site, pipe, cost, [access(source, Mode.READ), access(target, Mode.WRITE)])
        issue(thread, instruction)
        if pipe == SEND:
            ways_of(thread).note((network.name, (block,)), instruction)
        if thread.values:
            _copy(thread, source, target, op.site)

    return Handler(run)


def _multicast(op: Op, context: Context) -> Handler:
    pick, network_of = by_role(op, "src", "dst", "x", "y", "x_end", "y_end"), context.network(op)
    loopback, linked = op.attributes.get("loopback", False), op.attributes.get("linked", True)
    plans: dict[tuple[Any, ...], tuple[Instruction, Way, list[View]]] = {}

    def plan(thread: Thread, source: View, target: View, *corners: int) -> tuple[Instruction, Way, list[View]]:
        _require_alike(source, target)
        if source.space != L1:
            raise InputError("a multicast is sent from L1")
        blocks, network = context.rectangle(thread, corners, loopback), network_of(thread)
        packets = in_packets(context.tree(network, thread, blocks), source.layout.nbytes, network) if blocks else []
        targets = [context.on_block(target, block) for block in blocks]
        accesses = [access(source, Mode.READ), *(access(view, Mode.WRITE) for view in targets)]
        cost = context.transfer(packets, context.gaps["write"], linked=linked)
        return Instruction(op.name, op.site, SEND, cost, accesses), (network.name, blocks), targets

    def run(thread: Thread, *operands: Any) -> None:
        if (key := (thread.index, *operands)) not in plans:
            plans[key] = plan(thread, *pick(operands))
        instruction, way, targets = plans[key]
        issue(thread, instruction)
        ways_of(thread).note(way, instruction)
        for target in targets if thread.values else ():
            _copy(thread, pick(operands)[0], target, op.site)

    return Handler(run)


def _barrier(op: Op, context: Context) -> Handler:
    pipes = [READ] if op.name == "read_barrier" else [WRITE, SEND]
    steps = {pipe: context.barrier(op.name, op.site, pipe) for pipe in pipes}

    def run(thread: Thread) -> None:
        for pipe in pipes:
            if thread.state.pop(pipe, False):
                thread.batch += steps[pipe]
        if SEND in pipes:
            thread.state.pop(Ways, None)

    return Handler(run)


OPS: dict[str, Implementation] = {
    **dict.fromkeys(("read", "write"), _unicast),
    "multicast": _multicast,
    **dict.fromkeys(("read_barrier", "write_barrier"), _barrier),
}

"""The packets between a core and the DRAM banks."""

from collections.abc import Callable, Sequence
from math import ceil

from simpy import Event

from tiletick.hw.spatial.chip import Network
from tiletick.hw.spatial.isa.context import READ, Context, in_packets
from tiletick.hw.spatial.noc import Route
from tiletick.hw.spatial.pages import Piece
from tiletick.sim.engine.thread import Thread
from tiletick.sim.machine.instruction import Cost


class _BankRoutes(dict[tuple[str, str], list[Route]]):
    """Between a thread's core and each DRAM bank, by network and pipe."""


class DramTraffic:
    """One op's. Its costs serve every core, since they look up their routes only when the packets are sent."""

    def __init__(self, context: Context, network_of: Callable[[Thread], Network], pipe: str) -> None:
        self._context, self._network_of, self._pipe = context, network_of, pipe
        self.routes: dict[Thread, list[Route]] = {}

    def connect(self, thread: Thread) -> None:
        """Before a thread first issues one of its costs."""
        context, network, known = self._context, self._network_of(thread), thread.state[_BankRoutes]
        if (key := (network.name, self._pipe)) not in known:
            way = context.noc.read if self._pipe == READ else context.noc.write
            known[key] = [way(network, context.routers[thread.block], bank) for bank in range(len(network.banks))]
        self.routes[thread] = known[key]

    def cost(self, thread: Thread, first: int, pieces: Sequence[Piece], period: int = 1, pages: int = 0) -> Cost:
        """Of pieces that count from the page `first`. If it is shifted, each `period` bytes add so many `pages`."""
        self.connect(thread)
        network, packets = self._network_of(thread), pieces
        if any(size > network.packet for _, size in pieces):
            packets = [packet for page, size in pieces for packet in in_packets(size, network, page)]
        routes, send, gap = self.routes, self._context.noc.send, self._context.gaps["page"]
        if not packets:
            return self._context.transfer((), (), gap)
        busy = ceil(len(packets) * gap)

        def transfer(thread: Thread, start: int, shift: int = 0) -> tuple[int, Event]:
            return start + busy, send(routes[thread], first + shift // period * pages, packets, start, gap, True)

        return Cost(busy, scalar=0, transfer=transfer, blocking=True)

"""Traffic that carries no values, as a trace or a microbenchmark gives it. It names routers, not cores."""

from collections.abc import Sequence
from itertools import chain, cycle, islice
from typing import Any, ClassVar

from tiletick.hw.spatial.chip import Chip, Network, Router
from tiletick.hw.spatial.isa.context import CONTROL, PACKETS, READ, SEND, WRITE, Context, NocOp, SpatialOp, in_packets
from tiletick.hw.spatial.isa.transfers import issue
from tiletick.hw.spatial.noc import End, Route
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute
from tiletick.sim.machine.instruction import Cost, Instruction

_UNKNOWN_ROUTER = "traffic with a router that has neither a core nor a DRAM bank is timed as a core's"


def router_on(chip: Chip, router: Any) -> Router:
    if not chip.holds(router):
        raise InputError(
            f"{chip.figures.name} has no router {tuple(router)}: its array is {chip.size[0]} x {chip.size[1]}"
        )
    return router[0], router[1]


def _end(chip: Chip, router: Any) -> End:
    router = router_on(chip, router)
    return chip.bank_at.get(router, router) if router not in chip.workers else router


def _tree(context: Context, network: Network, core: Router, corners: Sequence[Any], *, loopback: bool) -> Route:
    chip = context.chip
    across, down = (sorted(pair) for pair in zip(*(router_on(chip, corner) for corner in corners)))
    inside = [(x, y) for x, y in sorted(chip.workers) if across[0] <= x <= across[1] and down[0] <= y <= down[1]]
    if not (targets := tuple(router for router in inside if router != core or loopback)):
        raise InputError("no core receives this multicast")
    return context.noc.multicast(network, core, targets, network.entry((across[0], down[0]), (across[1], down[1])))


class Traffic(NocOp):
    router = Attribute[Any]()
    """Or a list of routers, which take turns."""
    end = Attribute[Any](None)
    """The far corner of a multicast."""
    size = Attribute[int](key="bytes")
    count = Attribute(1)
    gap = Attribute[float | None](None)
    """Cycles from one packet to the next, if not the chip's own."""
    loopback = Attribute(False)
    linked = Attribute(True)
    reads: ClassVar[bool]

    def handler(self, context: Context) -> Handler:
        name, network_of = self.name.removeprefix("noc_"), context.network(self.noc)
        ends = [_end(context.chip, each) for each in (self.router if isinstance(self.router, list) else [self.router])]
        way = context.noc.read if self.reads else context.noc.write
        pipe = READ if self.reads else WRITE if isinstance(ends[0], int) else SEND
        size, count, linked, far_corner = self.size, self.count, self.linked, self.end
        gap = context.gaps[name] if self.gap is None else self.gap
        if far_corner is None and any(not isinstance(end, int) and end not in context.chip.workers for end in ends):
            context.run.unchecked[_UNKNOWN_ROUTER] = None

        def run(thread: Thread) -> None:
            network, core = network_of(thread), context.routers[thread.block]
            if far_corner is None:
                routes = [way(network, core, end) for end in ends]
            else:
                routes = [_tree(context, network, core, (self.router, far_corner), loopback=self.loopback)]
            turns = [in_packets(size, network, turn) for turn in range(len(routes))]
            if count * len(turns[0]) > PACKETS.value:
                raise InputError(PACKETS.refusal(f"this `{self.name}`"))
            packets = list(chain.from_iterable(islice(cycle(turns), count)))
            issue(thread, Instruction(name, self.site, pipe, context.transfer(routes, packets, gap, linked=linked)))

        return Handler(run)


class NocRead(Traffic, name="noc_read"):
    reads = True


class NocWrite(Traffic, name="noc_write"):
    reads = False


class Delay(SpatialOp, name="delay"):
    cycles = Attribute[int]()
    label = Attribute("delay", key="name")

    def handler(self, context: Context) -> Handler:
        instruction = Instruction(self.label, self.site, CONTROL, Cost(self.cycles, scalar=0))
        return Handler(lambda thread: thread.batch.append(instruction))


class Place(SpatialOp, name="place"):
    """Block n sits at the n-th router, and scalar ops are free."""

    routers = Attribute[Sequence[Router]]()

    def handler(self, context: Context) -> Handler:
        return Handler(lambda thread: None)

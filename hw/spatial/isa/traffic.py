"""Traffic between routers that carries no values, as a trace or a microbenchmark gives it."""

from itertools import chain, cycle, islice
from typing import Any

from tiletick.hw.spatial.chip import Chip, Network, Router
from tiletick.hw.spatial.isa.context import CONTROL, PACKETS, READ, SEND, WRITE, Context, Implementation, in_packets
from tiletick.hw.spatial.isa.transfers import issue
from tiletick.hw.spatial.noc import End, Route
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost, Instruction


def router_on(chip: Chip, router: Any) -> Router:
    if not chip.holds(router):
        raise InputError(
            f"{chip.figures.name} has no router {tuple(router)}: its array is {chip.size[0]} x {chip.size[1]}"
        )
    return router[0], router[1]


def _end(chip: Chip, router: Any) -> End:
    router = router_on(chip, router)
    return chip.bank_at.get(router, router) if router not in chip.workers else router


def _tree(context: Context, network: Network, core: Router, op: Op) -> Route:
    chip = context.chip
    across, down = (sorted(pair) for pair in zip(*(router_on(chip, op.attributes[key]) for key in ("router", "end"))))
    inside = [(x, y) for x, y in sorted(chip.workers) if across[0] <= x <= across[1] and down[0] <= y <= down[1]]
    if not (targets := tuple(router for router in inside if router != core or op.attributes.get("loopback"))):
        raise InputError("no core receives this multicast")
    return context.noc.multicast(network, core, targets, network.entry((across[0], down[0]), (across[1], down[1])))


def _traffic(op: Op, context: Context) -> Handler:
    attributes, name, network_of = op.attributes, op.name.removeprefix("noc_"), context.network(op)
    routers = attributes["router"] if isinstance(attributes["router"], list) else [attributes["router"]]
    ends = [_end(context.chip, router) for router in routers]
    way = context.noc.read if name == "read" else context.noc.write
    pipe = READ if name == "read" else WRITE if isinstance(ends[0], int) else SEND

    if "end" not in attributes and any(not isinstance(end, int) and end not in context.chip.workers for end in ends):
        context.run.unchecked["traffic with a router that has neither a core nor a DRAM bank is timed as a core's"] = (
            None
        )

    def run(thread: Thread) -> None:
        network, core = network_of(thread), context.routers[thread.block]
        routes = [_tree(context, network, core, op)] if "end" in attributes else [way(network, core, e) for e in ends]
        turns = [in_packets(route, attributes["bytes"], network) for route in routes]
        if (count := attributes.get("count", 1)) * len(turns[0]) > PACKETS.value:
            raise InputError(PACKETS.refusal(f"this `{op.name}`"))
        packets = list(chain.from_iterable(islice(cycle(turns), count)))
        gap, linked = attributes.get("gap", context.gaps[name]), attributes.get("linked", True)
        issue(thread, Instruction(name, op.site, pipe, context.transfer(packets, gap, linked=linked)))

    return Handler(run)


def _delay(op: Op, context: Context) -> Handler:
    step = Instruction(op.attributes.get("name", op.name), op.site, CONTROL, Cost(op.attributes["cycles"], scalar=0))
    return Handler(lambda thread: thread.batch.append(step))


OPS: dict[str, Implementation] = {
    **dict.fromkeys(("noc_read", "noc_write"), _traffic),
    "delay": _delay,
    "place": lambda op, context: Handler(lambda thread: None),
}

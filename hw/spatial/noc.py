"""The interconnect, at packet level.

Packets queue at their source: a core's port or a DRAM bank, each a SimPy process. The one at the front books every
link of its fixed route in turn, and holds its source until its tail is through the slowest of them. That is the
back-pressure: a jam on one link stops the packets behind, wherever they are bound. Hop latency is added apart, so a
packet costs about one event however far it goes.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import ceil

from simpy import Environment, Event, Timeout

from tiletick.hw.spatial.chip import Chip, Network, Router
from tiletick.sim.engine.core import Process
from tiletick.sim.timeline.record import LinkLoad, Place

End = Router | int
"""What a core reads or writes: another core's router, or the number of a DRAM bank."""


@dataclass(eq=False, slots=True)
class Route:
    """The way of one kind of packet, with what does not depend on other traffic."""

    port: "_Port"
    links: tuple[int, ...]
    flit: float
    lead: int
    """From a packet's issue until it stands at its source."""
    lag: int
    """From its tail leaving the source until the issuer knows that it has landed."""
    bank: int = -1
    """The DRAM bank that it is written to."""
    replies: tuple[int, int] | None = None
    """For a multicast: the sender's inbound port, and how many acknowledgements come through it."""
    setup: int = 0
    """Cycles that a multicast takes to reserve its tree."""
    carried: int = 0


class Message:
    """The packets of one transfer. `arrival` is triggered with the cycle at which the last has landed."""

    __slots__ = ("arrival", "gap", "landed", "left", "linked")

    def __init__(self, env: Environment, packets: int, gap: float, linked: bool) -> None:
        self.arrival, self.gap, self.linked = Event(env), gap, linked
        self.left = packets
        self.landed = 0.0


class _Port:
    def __init__(self, noc: "Noc", resource: int, rate: float, least: float) -> None:
        """It puts out `rate` bytes a cycle, and takes `least` cycles over the smallest packet."""
        self._noc, self.resource, self._rate, self._least = noc, resource, rate, least
        self.queue: list[tuple[float, int, Route, int, Message]] = []
        """A heap, by when each packet is there."""
        self._sleep: Event | None = None
        self._alarm = float("inf")
        noc.env.process(self._serve())

    def wake_by(self, time: float) -> None:
        if self._sleep and time < self._alarm:
            env = self._noc.env
            self._alarm = time
            Timeout(env, max(int(time) - env.now, 0)).callbacks.append(self._ring)

    def _ring(self, _: Event) -> None:
        if self._sleep and self._alarm < self._noc.env.now + 1:
            self._sleep.succeed()
            self._sleep = None

    def _serve(self) -> Process:
        noc, queue, own, rate, least = self._noc, self.queue, self.resource, self._rate, self._least
        env, free = noc.env, noc.free
        held = 0.0
        while True:
            if not queue or queue[0][0] >= env.now + 1:
                self._sleep, self._alarm = Event(env), float("inf")
                if queue:
                    self.wake_by(queue[0][0])
                yield self._sleep
                continue
            ready, _, route, size, message = heappop(queue)
            head = start = max(ready, held, free[own])
            free[own] = tail = head + max(size / rate, least)
            wire = ceil(size / route.flit) + 1  # a header flit leads
            if route.replies:
                if not message.landed:
                    head = noc.take_tree(route, message, head, max(tail - start, wire, message.gap))
                    if (wait := int(head) - env.now) > 0:
                        yield Timeout(env, wait)
                if not (message.landed and message.linked):
                    head += route.setup
                head = max([head, *[free[link] for link in route.links]])  # its branches move in step
                tail += head - start
            for link in route.links:
                if free[link] > head:
                    head = free[link]
                free[link] = head + wire
            held = landed = max(tail, head + wire)
            if route.bank >= 0:
                writing = max(size / noc.write_rate, noc.partial_write * (size < noc.write_atom))
                free[route.bank] = landed = max(max(head, free[route.bank]) + writing, held)
                held = max(held, landed - noc.write_slack)
                until, buffered = held, noc.buffer / route.flit
                for link in reversed(route.links):  # what the routers ahead cannot buffer stays on the links behind
                    if until <= start:
                        break
                    if until > free[link]:
                        free[link] = until
                    until -= buffered
            elif route.replies:
                inbound, acknowledgements = route.replies
                free[inbound] = max(free[inbound], head) + acknowledgements
            route.carried += size
            message.landed = max(message.landed, landed + route.lag)
            message.left -= 1
            if not message.left:
                message.arrival.succeed(ceil(message.landed))
            # A packet that finds the queue empty is at its front, and books its way at once, from `held` on.
            if queue and (wait := int(held) - env.now) > 0:
                yield Timeout(env, wait)


class Noc:
    """All the networks of a chip, for one launch."""

    def __init__(self, chip: Chip, env: Environment) -> None:
        self.env = env
        self.free: list[float] = []
        """When each link, port and bank next falls free."""
        self._taken: defaultdict[int, float] = defaultdict(float)
        """Until when a multicast keeps other multicasts off each link."""
        self._chip, self._figures = chip, chip.figures
        self.write_rate = chip.figures["dram.write_rate"]
        self.write_atom, self.partial_write = chip.figures["dram.write_atom"], chip.figures["dram.partial_write"]
        self.buffer = chip.figures["noc.buffer"]
        self.write_slack = chip.figures["dram.write_buffer"] / self.write_rate
        self._numbers: dict[Place, int] = {}
        self._loads: list[LinkLoad] = []
        self._ports: dict[tuple[int, str], _Port] = {}
        self._routes: dict[tuple[object, ...], Route] = {}
        self._order = count()

    def send(self, packets: Sequence[tuple[Route, int]], start: int, gap: float, *, linked: bool = True) -> Event:
        """Packets, each a route and a size, are issued `gap` cycles apart. The event is the last one's landing.

        The packets of a multicast that is `linked` share one reservation of their tree.
        """
        message, order = Message(self.env, len(packets), gap, linked), self._order
        for number, (route, size) in enumerate(packets):
            port, ready = route.port, start + number * gap + route.lead
            heappush(port.queue, (ready, next(order), route, size, message))
            port.wake_by(ready)
        return message.arrival

    def take_tree(self, route: Route, message: Message, ready: float, pace: float) -> float:
        """When a multicast gets its tree. It keeps other multicasts off it for as long as all its packets need."""
        start = max([ready, *[self._taken[link] for link in route.links]])
        end = start + message.left * pace + route.setup * (1 if message.linked else message.left)
        self._taken.update(dict.fromkeys(route.links, end))
        return start

    def read(self, network: Network, core: Router, source: End) -> Route:
        """The request goes there, and the data comes back on the same network."""
        key = ("read", network.name, core, source)
        if key not in self._routes:
            router, figures = self._router(network, source), self._figures
            if isinstance(source, int):
                port = self._port(self._bank(source), "dram.read_rate", figures["dram.read_least"])
            else:
                port = self._port(self._link(network, source, "out"), "l1.read_rate")
            there, back = network.route(core, router), network.route(router, core)
            links = [*(self._link(network, *hop) for hop in back), self._link(network, core, "in")]
            lead = network.hop * len(there) + isinstance(source, int) * int(figures["dram.read_latency"])
            lag = network.hop * len(back) + int(figures["noc.read_latency"])
            self._routes[key] = Route(port, tuple(links), network.flit, lead, lag)
        return self._routes[key]

    def write(self, network: Network, core: Router, target: End, *, acknowledged: bool = True) -> Route:
        """A signal is not `acknowledged`. It slips between other packets' flits, and so books no link."""
        key = ("write", network.name, core, target, acknowledged)
        if key not in self._routes:
            router, figures = self._router(network, target), self._figures
            there, back = network.route(core, router), network.route(router, core)
            links = [self._link(network, *hop) for hop in there]
            lag = self._lag(network, len(there), len(back), acknowledged)
            route = self._routes[key] = Route(self._sender(network, core), tuple(links), network.flit, 0, lag)
            if isinstance(target, int):
                route.bank = self._bank(target)
                route.lag += int(figures["dram.write_latency"])
            else:
                route.links = (*links, self._link(network, target, "in")) if acknowledged else ()
        return self._routes[key]

    def multicast(
        self, network: Network, core: Router, targets: tuple[Router, ...], corner: Router, *, acknowledged: bool = True
    ) -> Route:
        """The packet goes to the corner at which the network enters the rectangle, and fans out from there."""
        key = ("multicast", network.name, core, targets, corner, acknowledged)
        if key not in self._routes:
            stem = network.route(core, corner) if network.one_way else []
            ways = [stem + network.route(corner if network.one_way else core, target) for target in targets]
            links = [self._link(network, *hop) for hop in dict.fromkeys(hop for way in ways for hop in way)]
            links += [self._link(network, target, "in") for target in targets]
            depth = max(map(len, ways))
            lag = max(
                self._lag(network, len(way), len(network.route(target, core)), acknowledged)
                for way, target in zip(ways, targets)
            )
            replies = self._link(network, core, "in"), len(targets) * acknowledged
            setup = round(self._figures["noc.reserve"] * depth)
            port = self._sender(network, core)
            self._routes[key] = Route(
                port, tuple(links) * acknowledged, network.flit, 0, lag, replies=replies, setup=setup
            )
        return self._routes[key]

    def loads(self) -> list[LinkLoad]:
        carried = [0] * len(self._loads)
        for route in self._routes.values():
            for resource in (route.port.resource, *route.links, *_written(route)):
                carried[resource] += route.carried
        return [load._replace(carried=size) for load, size in zip(self._loads, carried) if size]

    def _lag(self, network: Network, there: int, back: int, acknowledged: bool) -> int:
        latency = int(self._figures["noc.write_latency"])
        return network.hop * (there + back) + latency if acknowledged else network.hop * there + latency // 2

    def _router(self, network: Network, end: End) -> Router:
        return network.banks[end] if isinstance(end, int) else end

    def _sender(self, network: Network, core: Router) -> _Port:
        return self._port(self._link(network, core, "out"), "l1.write_rate")

    def _port(self, resource: int, rate: str, least: float = 0) -> _Port:
        """Replies to reads and a core's own writes queue apart, and take turns at the link."""
        if (resource, rate) not in self._ports:
            self._ports[resource, rate] = _Port(self, resource, self._figures[rate], least)
        return self._ports[resource, rate]

    def _link(self, network: Network, router: Router, way: str) -> int:
        place = Place(network.name, *router, way)
        return self._resource(place, f"{network.name} ({router[0]},{router[1]}) {way}", network.flit)

    def _bank(self, bank: int) -> int:
        name = f"DRAM bank {bank}"
        rate = max(self._figures["dram.read_rate"], self.write_rate)
        return self._resource(Place(name, *self._chip.networks[0].banks[bank], "dram"), name, rate)

    def _resource(self, place: Place, name: str, rate: float) -> int:
        if place not in self._numbers:
            self._numbers[place] = len(self.free)
            self._loads.append(LinkLoad(name, rate, 0, place=place))
            self.free.append(0.0)
        return self._numbers[place]


def _written(route: Route) -> Iterable[int]:
    return [route.bank] if route.bank >= 0 else []

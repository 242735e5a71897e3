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
from math import ceil, inf

from simpy import Environment, Event, Timeout
from simpy.events import NORMAL, URGENT

from tiletick.hw.spatial.chip import Chip, Network, Router, links_between
from tiletick.sim.engine.core import Process
from tiletick.sim.engine.processes import EndlessProcess, ReusableEvent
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


Packets = Sequence[tuple[int, int]]
"""For each, the number of its route among those of its transfer, and its size."""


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
        self.alarm = -inf
        """When it is to wake. It is minus infinity while it is awake, so that no packet is ready before that."""
        self._turn = ReusableEvent(noc.env)
        """What its process usually waits for."""
        self._turn.callbacks.append(EndlessProcess(noc.env, self._serve()).resume)
        noc.env.schedule(self._turn, URGENT)

    def wake_at(self, time: float) -> None:
        env = self._noc.env
        self.alarm, wait = time, int(time) - env.now
        Timeout(env, wait if wait > 0 else 0).callbacks.append(self._ring)

    def _ring(self, _: Event) -> None:
        env = self._noc.env
        if -inf < self.alarm < env.now + 1:
            self.alarm = -inf
            env.schedule(self._turn)

    def _serve(self) -> Process:
        """This runs for every packet, so it compares where `max` would read better."""
        noc, queue, own, rate, least = self._noc, self.queue, self.resource, self._rate, self._least
        env, free, turn = noc.env, noc.free, self._turn
        held = 0.0
        while True:
            now = env.now
            if not queue or queue[0][0] >= now + 1:
                turn.callbacks, self.alarm = [], inf
                if queue:
                    self.wake_at(queue[0][0])
                yield turn
                continue
            start, _, route, size, message = heappop(queue)
            if held > start:
                start = held
            if free[own] > start:
                start = free[own]
            head, busy = start, size / rate
            free[own] = tail = start + (busy if busy > least else least)
            wire = ceil(size / route.flit) + 1  # a header flit leads
            if route.replies:
                if not message.landed:
                    head = noc.take_tree(route, message, head, max(tail - start, wire, message.gap))
                    if (wait := int(head) - now) > 0:
                        yield Timeout(env, wait)
                        now = env.now
                if not (message.landed and message.linked):
                    head += route.setup
                for link in route.links:  # its branches move in step
                    if free[link] > head:
                        head = free[link]
                tail += head - start
            through = head + wire
            for link in route.links:
                if free[link] > head:
                    head = free[link]
                    through = head + wire
                free[link] = through
            held = landed = tail if tail > through else through
            if route.bank >= 0:
                held, landed = noc.write_to_bank(route, size, start, head, held)
            elif route.replies:
                inbound, acknowledgements = route.replies
                free[inbound] = max(free[inbound], head) + acknowledgements
            route.carried += size
            if (landed := landed + route.lag) > message.landed:
                message.landed = landed
            message.left -= 1
            if not message.left:
                message.arrival.succeed(ceil(message.landed))
            # A packet that finds the queue empty is at its front, and books its way at once, from `held` on.
            if queue and (wait := int(held) - now) > 0:
                turn.callbacks = []
                env.schedule(turn, NORMAL, wait)  # a timeout, without a new object
                yield turn


class Noc:
    """All the networks of a chip, for one launch."""

    def __init__(self, chip: Chip, env: Environment) -> None:
        self.env = env
        self.free: list[float] = []
        """When each link, port and bank next falls free."""
        self._taken: defaultdict[int, float] = defaultdict(float)
        """Until when a multicast keeps other multicasts off each link."""
        self._chip, self._figures = chip, chip.figures
        self._write_rate, self._buffer = chip.figures["dram.write_rate"], chip.figures["noc.buffer"]
        self._write_atom, self._partial_write = chip.figures["dram.write_atom"], chip.figures["dram.partial_write"]
        self._write_slack = chip.figures["dram.write_buffer"] / self._write_rate
        self._latency = {
            key: int(chip.figures[f"{key}_latency"]) for key in ("noc.read", "noc.write", "dram.read", "dram.write")
        }
        self._numbers: dict[Place, int] = {}
        self._loads: list[LinkLoad] = []
        self._ports: dict[tuple[int, str], _Port] = {}
        self._routes: dict[tuple[object, ...], Route] = {}
        self._order = count()

    def send(
        self, routes: Sequence[Route], first: int, packets: Packets, start: int, gap: float, linked: bool
    ) -> Event:
        """Packets are issued `gap` cycles apart. The event is the last one's landing.

        Their routes count round from the `first`. Those of a multicast that is `linked` share one reservation of their
        tree.
        """
        message, order, ways = Message(self.env, len(packets), gap, linked), self._order, len(routes)
        for number, (way, size) in enumerate(packets):
            route = routes[(first + way) % ways]
            port, ready = route.port, start + number * gap + route.lead
            heappush(port.queue, (ready, next(order), route, size, message))
            if ready < port.alarm:
                port.wake_at(ready)
        return message.arrival

    def write_to_bank(self, route: Route, size: int, start: float, head: float, held: float) -> tuple[float, float]:
        """Until when a packet holds its source, now that the bank's pace counts too, and when it has been written."""
        free, buffered = self.free, self._buffer / route.flit
        writing = max(size / self._write_rate, self._partial_write * (size < self._write_atom))
        free[route.bank] = landed = max(max(head, free[route.bank]) + writing, held)
        until = held = max(held, landed - self._write_slack)
        for link in reversed(route.links):  # what the routers ahead cannot buffer stays on the links behind
            if until <= start:
                break
            if until > free[link]:
                free[link] = until
            until -= buffered
        return held, landed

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
            router = self._router(network, source)
            if isinstance(source, int):
                port = self._port(self._bank(source), "dram.read_rate", "dram.read_least")
            else:
                port = self._port(self._link(network, source, "out"), "l1.read_rate")
            there, back = links_between(network, core, router), links_between(network, router, core)
            links = [*self._links(network, back), self._link(network, core, "in")]
            lead = network.hop * len(there) + isinstance(source, int) * self._latency["dram.read"]
            lag = network.hop * len(back) + self._latency["noc.read"]
            self._routes[key] = Route(port, tuple(links), network.flit, lead, lag)
        return self._routes[key]

    def write(self, network: Network, core: Router, target: End, *, acknowledged: bool = True) -> Route:
        """A signal is not `acknowledged`. It slips between other packets' flits, and so books no link."""
        key = ("write", network.name, core, target, acknowledged)
        if key not in self._routes:
            router = self._router(network, target)
            there, back = links_between(network, core, router), links_between(network, router, core)
            links = self._links(network, there)
            lag = self._lag(network, len(there), len(back), acknowledged)
            route = self._routes[key] = Route(self._sender(network, core), tuple(links), network.flit, 0, lag)
            if isinstance(target, int):
                route.bank = self._bank(target)
                route.lag += self._latency["dram.write"]
            else:
                route.links = (*links, self._link(network, target, "in")) if acknowledged else ()
        return self._routes[key]

    def multicast(
        self, network: Network, core: Router, targets: tuple[Router, ...], corner: Router, *, acknowledged: bool = True
    ) -> Route:
        """The packet goes to the corner at which the network enters the rectangle, and fans out from there."""
        key = ("multicast", network.name, core, targets, corner, acknowledged)
        if key not in self._routes:
            stem = links_between(network, core, corner) if network.one_way else ()
            ways = [stem + links_between(network, corner if network.one_way else core, target) for target in targets]
            links = self._links(network, dict.fromkeys(link for way in ways for link in way))
            links += [self._link(network, target, "in") for target in targets]
            depth = max(map(len, ways))
            lag = max(
                self._lag(network, len(way), len(links_between(network, target, core)), acknowledged)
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
            for resource in (route.port.resource, *route.links, *_written(route)) if route.carried else ():
                carried[resource] += route.carried
        return [load._replace(carried=size) for load, size in zip(self._loads, carried) if size]

    def _lag(self, network: Network, there: int, back: int, acknowledged: bool) -> int:
        latency = self._latency["noc.write"]
        return network.hop * (there + back) + latency if acknowledged else network.hop * there + latency // 2

    def _router(self, network: Network, end: End) -> Router:
        return network.banks[end] if isinstance(end, int) else end

    def _sender(self, network: Network, core: Router) -> _Port:
        return self._port(self._link(network, core, "out"), "l1.write_rate")

    def _port(self, resource: int, rate: str, least: str = "") -> _Port:
        """Replies to reads and a core's own writes queue apart, and take turns at the link."""
        if (resource, rate) not in self._ports:
            self._ports[resource, rate] = _Port(
                self, resource, self._figures[rate], self._figures[least] if least else 0
            )
        return self._ports[resource, rate]

    def _links(self, network: Network, places: Iterable[Place]) -> list[int]:
        numbers = self._numbers
        return [numbers[place] if place in numbers else self._add(place, network.flit) for place in places]

    def _link(self, network: Network, router: Router, way: str) -> int:
        return self._links(network, [Place(network.name, *router, way)])[0]

    def _bank(self, bank: int) -> int:
        place = Place(f"DRAM bank {bank}", *self._chip.networks[0].banks[bank], "dram")
        if place not in self._numbers:
            self._add(place, max(self._figures["dram.read_rate"], self._write_rate))
        return self._numbers[place]

    def _add(self, place: Place, rate: float) -> int:
        owner, x, y, way = place
        self._loads.append(LinkLoad(owner if way == "dram" else f"{owner} ({x},{y}) {way}", rate, 0, place=place))
        self._numbers[place] = len(self.free)
        self.free.append(0.0)
        return self._numbers[place]


def _written(route: Route) -> Iterable[int]:
    return [route.bank] if route.bank >= 0 else []

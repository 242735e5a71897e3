"""A target's figures as a floor plan: routers, the networks between them, and where the cores and DRAM banks sit."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.io.source import InputError
from tiletick.sim.machine.figures import Figures
from tiletick.sim.timeline.record import Place

Router = tuple[int, int]
Hop = tuple[Router, str]
"""A link: the router that it leaves, and its direction, such as "+x"."""

MAX_ROUTERS = 1 << 14
# These are first used during a launch, and a list in place of one of them should not wait that long.
_NUMBERS = (
    *("noc.read_latency", "noc.write_latency", "noc.reserve", "noc.buffer", "issue.read", "issue.write", "issue.page"),
    *("dram.tile", "dram.read_latency", "dram.write_latency", "dram.read_least", "dram.write_atom"),
    *("dram.partial_write", "dram.write_buffer", "dram.read_rate", "dram.write_rate"),
    *("l1.read_rate", "l1.write_rate", "scalar.op", "scalar.sync", "launch_us"),
)
_ROUTING = re.compile(r"([+-]?)([xy])([+-]?)(?!\2)([xy])")


class Network(NamedTuple):
    name: str
    size: tuple[int, int]
    torus: bool
    order: tuple[tuple[int, int], ...]
    """The axes in the order that packets take them, each with its direction: 1, -1, or 0 for the shorter way."""
    flit: float
    """Bytes that a link moves in a cycle."""
    hop: int
    """Cycles from one router to the next."""
    packet: int
    """The largest payload."""
    banks: tuple[Router, ...]
    """Where each DRAM bank joins this network."""

    @property
    def one_way(self) -> bool:
        return any(step for _, step in self.order)

    def entry(self, low: Router, high: Router) -> Router:
        """The corner of a rectangle from which this network reaches all the rest of it."""
        steps = dict(self.order)
        return high[0] if steps[0] < 0 else low[0], high[1] if steps[1] < 0 else low[1]

    def route(self, source: Router, target: Router) -> list[Hop]:
        return list(self._walk(source, target))

    def _walk(self, source: Router, target: Router) -> Iterator[Hop]:
        at = list(source)
        for axis, step in self.order:
            size, distance = self.size[axis], target[axis] - at[axis]
            if not step:
                forward = distance % size <= size // 2 if self.torus else distance > 0
                step = 1 if forward else -1
            while at[axis] != target[axis]:
                yield (at[0], at[1]), ("+" if step > 0 else "-") + "xy"[axis]
                at[axis] = (at[axis] + step) % size


@lru_cache(maxsize=1 << 13)
def links_between(network: Network, source: Router, target: Router) -> tuple[Place, ...]:
    """Every launch asks for the same routes."""
    return tuple(Place(network.name, *router, way) for router, way in network.route(source, target))


class Chip:
    def __init__(self, figures: Figures) -> None:
        self.figures = figures
        self.size = figures.count("array.width"), figures.count("array.height")
        if self.size[0] * self.size[1] > MAX_ROUTERS:
            raise InputError(f"an array of {self.size[0]} x {self.size[1]} is past the limit of {MAX_ROUTERS} routers")
        self.columns, self.rows = figures.count("cores.columns"), figures.count("cores.rows")
        across, down = self._places("cores.x", 0, self.columns), self._places("cores.y", 1, self.rows)
        self.workers = {(x, y) for x in across for y in down}
        """The routers at which a core is built, whether it is enabled or not."""
        self.cores: list[Router] = [(x, y) for y in down[: self.rows] for x in across[: self.columns]]
        """The enabled ones, row after row. Block n runs on the n-th."""
        self.kinds = self._kinds()
        """For each core, which entry of the units' figures is its own."""
        self.networks = self._networks()
        self.bank_at = self._banks_by_router()
        self.l1 = figures.count("l1.capacity")
        self.page = figures.count("dram.page")
        for key in _NUMBERS:
            self.positive(key, figures[key], 0)

    def positive(self, key: str, value: float, least: float = 1e-6) -> float:
        if value < least:
            raise InputError(f"the figure `{key}` of {self.figures.name} must be at least {least:g}")
        return value

    def each(self, key: str, count: int, of: str) -> list[float]:
        """A figure that is one number for all, or a list with one for each."""
        value = self.figures.value(key)
        values = value if isinstance(value, list) else [value] * count
        if len(values) != count or not all(isinstance(number, int | float) for number in values):
            raise InputError(f"the figure `{key}` must be a number, or a list of {count}: one for each {of}")
        return values

    def _places(self, key: str, axis: int, needed: int) -> list[int]:
        places, size = self.figures.value(key), self.size[axis]
        places = list(range(size)) if places == "all" else places
        if not _whole_numbers(places) or len(set(places)) < max(len(places), needed) or max(places) >= size:
            raise InputError(f'`{key}` must be "all", or list at least {needed} different positions below {size}')
        return list(places)

    def _kinds(self) -> list[int]:
        rows = self.figures.value("cores.kinds")
        if rows == []:
            return [0] * len(self.cores)
        fits = isinstance(rows, list) and len(rows) == self.rows
        if not fits or not all(isinstance(row, str) and re.fullmatch(f"[0-9]{{{self.columns}}}", row) for row in rows):
            raise InputError(f"`cores.kinds` must be empty, or {self.rows} strings of {self.columns} digits each")
        return [int(digit) for row in rows for digit in row]

    def _networks(self) -> list[Network]:
        topology, routings = self.figures.value("array.topology"), self.figures.value("noc.routing")
        if topology not in ("mesh", "torus"):
            raise InputError('`array.topology` must be "mesh" or "torus"')
        routings = routings if isinstance(routings, list) and routings else [routings]
        count, torus = len(routings), topology == "torus"
        flits, hops, packets = (self.each(f"noc.{key}", count, "network") for key in ("flit", "hop", "packet"))
        return [
            Network(
                f"NoC {number}",
                self.size,
                torus,
                _order(routing, torus),
                self.positive("noc.flit", flits[number]),
                int(hops[number]),
                int(self.positive("noc.packet", packets[number], 1)),
                banks,
            )
            for number, (routing, banks) in enumerate(zip(routings, self._banks(count)))
        ]

    def _banks(self, networks: int) -> list[tuple[Router, ...]]:
        banks = self.figures.value("dram.banks")
        error = InputError(
            f"`dram.banks` must list the router [x, y] of each bank, or a router for each of the {networks} networks, "
            f"within the {self.size[0]} x {self.size[1]} array"
        )
        if not isinstance(banks, list) or not banks:
            raise error
        entries = [[bank] * networks if _whole_numbers(bank) else bank for bank in banks]
        for entry in entries:
            if not isinstance(entry, list) or len(entry) != networks or not all(map(self.holds, entry)):
                raise error
        return [tuple((x, y) for x, y in routers) for routers in zip(*entries)]

    def _banks_by_router(self) -> dict[Router, int]:
        return {router: bank for network in self.networks for bank, router in enumerate(network.banks)}

    def corners(self) -> list[tuple[int, int]]:
        """Rows and columns from the first core: the whole array, and the largest parts that leave out a kind."""
        kinds = np.reshape(self.kinds, (self.rows, self.columns))
        found = [(self.rows, self.columns)]
        for kind in set(self.kinds):
            widths = np.minimum.accumulate((kinds != kind).cumprod(1).sum(1)).tolist()
            found += [(rows, width) for rows, (width, below) in enumerate(pairwise([*widths, 0]), 1) if width > below]
        return list(dict.fromkeys(found))

    def holds(self, router: Any) -> bool:
        return _whole_numbers(router) and len(router) == 2 and all(0 <= n < m for n, m in zip(router, self.size))

    def network(self, number: Any) -> Network:
        if number not in range(len(self.networks)):
            raise InputError(f"{self.figures.name} has no NoC {number}; it has {len(self.networks)}")
        return self.networks[int(number)]


def _whole_numbers(items: Any) -> bool:
    return isinstance(items, Sequence) and len(items) > 0 and all(isinstance(item, int) for item in items)


def _order(routing: Any, torus: bool) -> tuple[tuple[int, int], ...]:
    found = _ROUTING.fullmatch(str(routing))
    if not found:
        raise InputError(f'`noc.routing`: {routing!r} is not an order of axes, such as "xy", "yx" or "+x+y"')
    if not torus and (found[1] or found[3]):
        raise InputError(f"`noc.routing`: {routing!r} goes one way only, which needs a torus")
    return tuple(("xy".index(found[n + 1]), {"+": 1, "-": -1, "": 0}[found[n]]) for n in (1, 3))

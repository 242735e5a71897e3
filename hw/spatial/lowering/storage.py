"""A core's L1: the circular buffers between its streams, and the compute stream's own tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tiletick.hw.spatial.isa.context import L1
from tiletick.sim.dtypes import I1, U8
from tiletick.sim.io.source import Site
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Allocate
from tiletick.sim.sizes import Occupancy, first_fit, round_up

FOR_EVER = 1 << 60
RingKey = tuple[Op | str, str]
"""The transfer or the stream that a circular buffer serves, and what it carries: "in", "out" or "scalars"."""


def stored(value: Value, shape: Sequence[int | None] = ()) -> BufferType:
    """How a value lies in L1. A boolean takes a byte, and a scalar is a tile of one."""
    return BufferType(U8 if value.dtype is I1 else value.dtype, tuple(shape or value.shape or (1,)), L1)


@dataclass(eq=False)
class Area:
    name: str
    site: Site
    type: BufferType
    born: int = 0
    dies: int = FOR_EVER
    address: int = 0
    views: dict[str, Value] = field(default_factory=dict)
    """What each stream that uses it calls it."""

    @property
    def size(self) -> int:
        return self.type.nbytes

    def view(self, stream: str) -> Value:
        return self.views.setdefault(stream, Value(self.type, self.name))


class L1Plan:
    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self.areas: list[Area] = []
        self.rings: dict[RingKey, Area] = {}
        self._clock = 0
        self._loops: list[tuple[int, list[Area]]] = []

    def aligned(self, size: int) -> int:
        return round_up(size, self._alignment)

    def ring(self, key: RingKey, name: str, site: Site, slots: int, size: int) -> Area:
        """A circular buffer, whose slots grow to hold the largest thing that is passed through it."""
        if key not in self.rings:
            self.rings[key] = self.lasting(name, site, BufferType(U8, (slots, 0), L1))
        area = self.rings[key]
        area.type = area.type._replace(shape=(slots, max(area.type.sizes[1], self.aligned(size))))
        return area

    def lasting(self, name: str, site: Site, kind: BufferType) -> Area:
        self.areas.append(Area(name, site, kind))
        return self.areas[-1]

    def temporary(self, name: str, site: Site, kind: BufferType) -> Area:
        """It lives from now to its last use."""
        self.areas.append(Area(name, site, kind, self._clock, self._clock))
        return self.areas[-1]

    def use(self, area: Area) -> None:
        area.dies = max(area.dies, self._clock)
        # What was made before a loop must outlive it.
        next((waiting for start, waiting in self._loops if area.born < start), []).append(area)

    def tick(self) -> None:
        self._clock += 1

    def enter_loop(self) -> None:
        self.tick()
        self._loops.append((self._clock, []))

    def leave_loop(self) -> None:
        for area in self._loops.pop()[1]:
            area.dies = max(area.dies, self._clock)
        self.tick()

    def plan(self) -> int:
        """Gives each area the lowest address that is free for all its life, and returns the bytes used."""
        placed = Occupancy()
        for area in sorted(self.areas, key=lambda area: (area.dies != FOR_EVER, -area.size)):
            life = area.born, min(area.dies, self._clock)
            area.address = first_fit(placed.during(*life), area.size, self._alignment)
            placed.take(*life, area.address, area.address + area.size)
        return max((area.address + area.size for area in self.areas), default=0)

    def declarations(self, stream: str) -> list[Op]:
        code = OpBuilder()
        for area in (area for area in self.areas if stream in area.views):
            code.site = area.site
            code.create(Allocate, [area.address, *area.type.sizes], [area.views[stream]])
        return code.ops

"""Memory for the buffers that the IR leaves without an address."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tiletick.sim.dtypes import U8
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.machine.hardware import SpaceSpec
from tiletick.sim.sizes import round_up


@dataclass(eq=False)
class OnChipRequest:
    """An on-chip buffer. `address` is an argument of the program, since it depends on the target."""

    space: str
    size: int | None
    address: Value


class GlobalRequest(NamedTuple):
    """A buffer in global memory that is no argument of the function. It is as large as its use."""

    name: str
    site: Site
    contents: bytes | None
    """None if it starts undefined. Zeros follow what is given."""
    view: Value


@dataclass
class BufferRequests:
    on_chip: list[OnChipRequest] = field(default_factory=list)
    in_global: dict[Hashable, GlobalRequest] = field(default_factory=dict)
    taken: dict[str, set[tuple[int, int | None]]] = field(default_factory=dict)
    """For each space, the address and size of every buffer that the IR places itself."""
    ordinals: dict[Hashable, int] = field(default_factory=dict)

    @property
    def arguments(self) -> list[Value]:
        """What a launch passes after the function's own arguments: the on-chip addresses, then the global buffers."""
        return [*(request.address for request in self.on_chip), *(each.view for each in self.in_global.values())]

    def global_bytes(self, key: Hashable, name: str, site: Site, contents: bytes | None = None) -> Value:
        view = Value(BufferType(U8, (None,), GLOBAL), name)
        return self.in_global.setdefault(key, GlobalRequest(name, site, contents, view)).view

    def advance(self, counter: Hashable, by: int = 1) -> int:
        """A counter's value, before it is raised."""
        before = self.ordinals.get(counter, 0)
        self.ordinals[counter] = before + by
        return before

    def plan(self, spaces: Sequence[SpaceSpec], arguments: Sequence[OnChipRequest]) -> dict[OnChipRequest, int]:
        """Disjoint addresses, by first fit. Buffers of unknown size share equally what the others leave."""
        addresses = {}
        specs = {spec.name: spec for spec in spaces}
        requests = [*arguments, *self.on_chip]
        for space in {request.space for request in requests}:
            _, capacity, alignment = specs.get(space, SpaceSpec(space))[:3]
            placed = self.taken.get(space, set())
            wanted = sorted((r for r in requests if r.space == space), key=lambda request: request.size is None)
            sizes = [*(request.size for request in wanted), *(size for _, size in placed)]
            left = (capacity or 0) - sum(round_up(size, alignment) for size in sizes if size)
            share = max(left // max(sizes.count(None), 1) // alignment, 1) * alignment
            taken = sorted((start, start + (share if size is None else size)) for start, size in placed)
            gaps = _gaps(taken, alignment)
            for request in wanted:
                size = round_up(max(share if request.size is None else request.size, 1), alignment)
                gap = next(gap for gap in gaps if gap[1] - gap[0] >= size or gap is gaps[-1])
                addresses[request] = gap[0]
                gap[0] += size
        return addresses


def _gaps(taken: Sequence[tuple[int, int]], alignment: int) -> list[list[int]]:
    """The free [start, end] between sorted ranges. The last has no end."""
    gaps, reached = [], 0
    for start, end in taken:
        if start > reached:
            gaps.append([reached, start])
        reached = max(reached, round_up(end, alignment))
    return [*gaps, [reached, reached]]

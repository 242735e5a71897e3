"""One launch on one chip: all that is known before a mapping is chosen, and what a mapping then implies."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

from tiletick.hw.spatial.chip import Chip
from tiletick.hw.spatial.isa.context import READER, WRITER
from tiletick.hw.spatial.lowering.footprints import Footprints
from tiletick.hw.spatial.lowering.mapping import COLUMN, FULL, OWN, ROW, Fetch, Mapping, Placement, sharers
from tiletick.hw.spatial.lowering.outline import Outline
from tiletick.hw.spatial.lowering.reuse import Axes, find_axes, steady_loops
from tiletick.hw.spatial.units import FIDELITIES, Units
from tiletick.sim.io.limits import BLOCKS
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile.addresses.blocks import BlockLoad
from tiletick.sim.tile.program import TileLaunch


class HoistLoop(NamedTuple):
    """One that a load can be hoisted over: the kernel's own, or the waves along an axis."""

    which: Op | str
    trips: int
    used: bool
    """The load reads something else in each trip, so hoisting multiplies its buffer."""


class Problem:
    def __init__(self, outline: Outline, launch: TileLaunch, chip: Chip, units: Sequence[Units]) -> None:
        if prod(launch.grid) > BLOCKS.value:
            raise InputError(BLOCKS.refusal(f"a grid of {prod(launch.grid):,}"))
        self.outline, self.launch, self.chip, self.units = outline, launch, chip, units
        self.fidelity = launch.options.get("fidelity")
        if self.fidelity not in (None, *FIDELITIES):
            raise InputError(f"the fidelity {self.fidelity!r} is not one of {', '.join(FIDELITIES)}")
        self._shards = self._sharded_arguments()
        self.sharded = {op for op in outline.transfers if {*(outline.arguments_behind(op) or ())} & self._shards}
        """The transfers whose buffer the launch says is in L1 already."""
        self.footprints = Footprints(outline, launch)
        self.arrangements = find_axes(outline, self.footprints, launch.grid)
        self._steady = {load: steady_loops(outline, self.footprints, load) for load in outline.loads}

    def _sharded_arguments(self) -> set[int]:
        pointers = {value.name: n for n, value in enumerate(self.outline.body.arguments) if value.space}
        names = self.launch.options.get("sharded", ())
        if not isinstance(names, list | tuple) or not all(isinstance(n, str) and n in pointers for n in names):
            raise InputError(f"`sharded` must list pointers of {self.outline.name}; it has {', '.join(pointers)}")
        return {pointers[name] for name in names}

    @cached_property
    def sharded_bytes(self) -> int:
        views = [self.launch.arguments[position] for position in self._shards]
        return sum(each.size or 0 for each in {view.allocation for view in views if isinstance(view, View)})

    def axes(self, placement: Placement) -> Axes:
        named = {*placement.waves, *(axis for axis, _ in (*placement.rows, *placement.columns))}
        return next(axes for axes in reversed(self.arrangements) if named <= axes.sizes.keys())

    def wave_counts(self, placement: Placement) -> dict[str, int]:
        sizes = self.axes(placement).sizes
        return {axis: ceil_div(sizes[axis], placement.spread(axis)) for axis in placement.waves}

    def group(self, placement: Placement, load: Op, source: str) -> tuple[int, int]:
        """The height and the width of the rectangles of cores that one fetch serves."""
        ignored = self.axes(placement).ignored[load]
        height = sharers(placement.rows, ignored) if source in (COLUMN, FULL) else 1
        return height, sharers(placement.columns, ignored) if source in (ROW, FULL) else 1

    def sources(self, placement: Placement, load: Op) -> list[str]:
        height, width = self.group(placement, load, FULL)
        return [OWN, *[ROW] * (width > 1), *[COLUMN] * (height > 1), *[FULL] * (min(height, width) > 1)]

    def sender(self, placement: Placement, load: Op, fetch: Fetch, x: int, y: int) -> tuple[int, int]:
        """The core that fetches for this one. DRAM's data reaches a core last along one axis of its network, so
        senders are spread across the other, where they share no link."""
        height, width = self.group(placement, load, fetch.source)
        left, top = x - x % width, y - y % height
        if self.chip.networks[0 if fetch.stream == READER else -1].order[0][0] == 0:
            return left + top // height % width, top
        return left, top + left // width % height

    def loops(self, placement: Placement, load: Op) -> list[HoistLoop]:
        """Innermost first."""
        own, all_steady = self._steady[load]
        ignored, counts = self.axes(placement).ignored[load], self.wave_counts(placement) if all_steady else {}
        waves = [HoistLoop(axis, trips, trips == 1 or axis not in ignored) for axis, trips in reversed(counts.items())]
        return [*(HoistLoop(*loop) for loop in own), *waves]

    def kept(self, placement: Placement, load: Op, fetch: Fetch) -> int:
        """How many of its tiles a load holds in L1 at once."""
        return prod(loop.trips for loop in self.loops(placement, load)[: fetch.hoist] if loop.used)

    def stream(self, mapping: Mapping, op: Op) -> str:
        """A load that must see earlier stores goes with them."""
        if not isinstance(op, BlockLoad) or self.footprints.usages[op].follows:
            return WRITER
        return mapping.loads[self.outline.loads.index(op)].stream if op.results[0].shape else READER

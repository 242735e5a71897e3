"""From a tile program to each core's reader, compute and writer streams. docs/mapping.md describes the steps.

Start at `mapping`, the choice to be made. `outline`, `footprints` and `problem` gather what is known before it, `space`
ranks the candidates, and `assembly` writes the streams for one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from tiletick.hw.spatial.chip import Chip
from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.outline import Outline
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.hw.spatial.lowering.sampling import time_sample
from tiletick.hw.spatial.lowering.schedule import Waves, folding_of, waves_of
from tiletick.hw.spatial.lowering.space import Space
from tiletick.hw.spatial.lowering.wording import describe
from tiletick.hw.spatial.units import Units
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.sampler import declare_extrapolated
from tiletick.sim.engine.settings import Settings
from tiletick.sim.ir.dataflow import Dataflow
from tiletick.sim.tile.program import TileLaunch, TileProgram
from tiletick.sim.timeline.record import Remark, Timeline

TOPIC = "mapping"
_QUICK_PLACEMENTS = 7


@dataclass(eq=False, kw_only=True)
class MappedLaunch(Launch):
    space: Space
    mapping: Mapping
    l1_bytes: int

    @property
    def needs_values(self) -> bool:
        return any(Dataflow(stream.body).needs_values for stream in self.kernel.streams)

    def simulate(self, settings: Settings, run: Callable[[Launch, Settings], Timeline]) -> Timeline:
        """`run` simulates all of a launch. This may hand it only some of the waves."""
        space, mapping, name = self.space, self.mapping, self.kernel.name
        waves, scale = waves_of(space.problem, mapping.placement), 1.0

        def run_part(part: Waves) -> Timeline:
            timeline = run(self if part is waves else self._part(part), replace(settings, only=None))
            timeline.folding = folding_of(space.problem, part)
            return timeline

        if settings.only is not None:
            return run_part(waves.holding(settings.only))
        if settings.values or settings.exact or self.needs_values:
            timeline, part = run_part(waves), waves
        else:
            timeline, part = time_sample(space, mapping, waves, settings.sample_instructions, run_part)
        if part is not waves:
            timed = f"{name}: {len(part.programs)} of {len(waves.programs)} waves were simulated"
            declare_extrapolated(timeline, f"{timed}, and the time and the traffic of the others are extrapolated")
            scale = space.dram_bytes(mapping, waves) / max(space.dram_bytes(mapping, part), 1)
        moved = sum(link.carried for link in timeline.links if link.place and link.place.way == "dram")
        figures = {"dram_bytes": round(moved * scale), "l1_bytes": self.l1_bytes, "waves": len(waves.programs)}
        timeline.remarks.insert(0, Remark(TOPIC, describe(space.problem, mapping), None, figures))
        return timeline

    def _part(self, waves: Waves) -> Launch:
        kernel, cores, *_ = self.space.assemble(self.mapping, waves)
        return Launch(kernel, cores, self.arguments, self.buffers, library=self.library)


class Lowering:
    def __init__(self, chip: Chip, units: Sequence[Units]) -> None:
        self._chip, self._units = chip, units
        self.choose: Callable[[Space], Mapping | None] = lambda space: None
        """Gives a launch its mapping, or leaves that to the estimate."""
        self._outlines: WeakKeyDictionary[TileProgram, Outline] = WeakKeyDictionary()

    def space(self, launch: TileLaunch) -> Space:
        if launch.program not in self._outlines:
            self._outlines[launch.program] = Outline(launch.program)
        return Space(Problem(self._outlines[launch.program], launch, self._chip, self._units))

    def lower(self, launch: TileLaunch) -> MappedLaunch:
        space = self.space(launch)
        return mapped(space, self.choose(space) or next(iter(space.ranked(_QUICK_PLACEMENTS)), space.baseline))


def mapped(space: Space, mapping: Mapping) -> MappedLaunch:
    launch, (kernel, cores, used, _) = space.problem.launch, space.assemble(mapping)
    return MappedLaunch(kernel, cores, launch.arguments, launch.buffers, space=space, mapping=mapping, l1_bytes=used)

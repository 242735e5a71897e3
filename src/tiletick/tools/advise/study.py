"""The `Study` that advisors are handed. It simulates changes, interprets them, and runs the checks on them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar, cast

from tiletick.sim.advice.evidence import Evidence
from tiletick.sim.advice.study import Study, Trial, free
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.intervals import totals
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.instruction import Cost, Instruction
from tiletick.sim.protocols import Target
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.structure import Structure
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.advise.reference import Reference, Watch
from tiletick.traces.analysis import Analysis
from tiletick.traces.checks import check_timeline

T = TypeVar("T")
AnyLaunch = TypeVar("AnyLaunch", bound=Launch | TileLaunch)

_MOST_GROWTH = 40
"""A change that runs this many times the instructions is given up, as it may never end."""


def snapshot(launch: AnyLaunch) -> AnyLaunch:
    return replace(launch, buffers=[buffer.snapshot() for buffer in launch.buffers])


def _critical_cycles(timeline: Timeline) -> Array:
    segments = Analysis(timeline).path.segments
    of_rows = segments.row >= 0
    return totals(segments.row[of_rows], (segments.end - segments.start)[of_rows], len(timeline))


class SimulatedStudy(Study):
    def __init__(
        self,
        launch: Launch | TileLaunch,
        timeline: Timeline,
        target: Target,
        settings: Settings,
        build: Callable[[Figures], Target],
        varying: Collection[int] = (),
    ) -> None:
        self.launch = launch
        self.timeline = timeline
        self.target = target
        self.varying = varying
        self.gaps = []
        self.evidence = Evidence(timeline, cache(partial(_critical_cycles, timeline)))
        self._build = build
        self._shared: dict[object, object] = {}
        self._limit = int(_MOST_GROWTH * self.evidence.instructions) + 200_000
        self._settings = replace(settings, max_instructions=min(settings.max_instructions, self._limit))

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.tiled.program.body, self.tiled.arguments)

    def shared(self, make: Callable[[Study], T]) -> T:
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(T, self._shared[make])

    @cached_property
    def _reference(self) -> Reference:
        reference = Reference(self.tiled, self.structure, self._limit, self.evidence.reach)
        if reference.failure:
            self.gaps.append(f"the values of a changed kernel cannot be compared ({reference.failure})")
        return reference

    def agrees(self, launch: TileLaunch) -> bool:
        return self._reference.agrees(launch)

    def observe(self, watch: Watch) -> None:
        self._reference.observe(watch)

    def attempt(self, launch: TileLaunch | None) -> Trial | None:
        timeline = self._time(launch) if launch else None
        return Trial(launch, timeline, self._speedup(timeline)) if launch and timeline is not None else None

    def is_sound(self, trial: Trial) -> bool:
        if not self.agrees(trial.launch):
            return False
        return all(finding.severity != "error" for finding in check_timeline(trial.timeline, notes=False).findings)

    def bound(self, sites: Iterable[Site], price: Callable[[Instruction], Cost] = free) -> float:
        timeline = self._time(self.launch, repriced=dict.fromkeys(sites, price))
        return 1 if timeline is None else min(self._speedup(timeline), self.speedup_at(0))

    def bound_on(self, figures: Mapping[str, float]) -> float:
        other = self._build(self.target.figures.overridden(figures))
        return self._speedup(other.simulate(self._lowered(self.launch), self._settings))

    def _lowered(self, launch: Launch | TileLaunch) -> Launch:
        launch = snapshot(launch)
        return self.target.lower(launch) if isinstance(launch, TileLaunch) else launch

    def _time(self, launch: Launch | TileLaunch, **settings: Any) -> Timeline | None:
        try:
            lowered = self._lowered(launch)
            if any(note.severity == "error" for note in lowered.kernel.notes):
                return None
            timeline = self.target.simulate(lowered, replace(self._settings, **settings))
        except InputError:
            return None
        return timeline if timeline.is_viable else None

    def _speedup(self, timeline: Timeline) -> float:
        return (self.timeline.time_us if timeline.exact else self._sampled_us) / timeline.time_us

    @cached_property
    def _sampled_us(self) -> float:
        """An extrapolated time is compared with the original's extrapolated time, so that their errors cancel."""
        again = self._time(self.launch) if self.timeline.exact else None
        return (self.timeline if again is None else again).time_us

"""One launch under study: what it did, and the means to try changes on copies of its memory."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.instruction import Cost, Instruction
from tiletick.sim.protocols import Target
from tiletick.sim.tile.program import TileLaunch, TileProgram
from tiletick.sim.timeline.advice import LEAST_GAIN
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.advise.evidence import Evidence
from tiletick.tools.advise.reference import Reference
from tiletick.tools.advise.rewriting.draft import Draft
from tiletick.tools.advise.rewriting.structure import Structure
from tiletick.traces.checks import check_timeline

AnyLaunch = TypeVar("AnyLaunch", bound=Launch | TileLaunch)

_MOST_GROWTH = 40
"""A change that runs this many times the instructions is given up, as it may never end."""


def snapshot(launch: AnyLaunch) -> AnyLaunch:
    return replace(launch, buffers=[buffer.snapshot() for buffer in launch.buffers])


def free(instruction: Instruction) -> Cost:
    return Cost(scalar=0)


class Trial(NamedTuple):
    launch: TileLaunch
    timeline: Timeline
    speedup: float


class Study:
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
        """Its buffers hold what they did before it ran."""
        self.timeline = timeline
        self.target = target
        self._build = build
        self.varying = varying
        """The positions of the scalar arguments that differ between the kernel's launches."""
        self.gaps: list[str] = []
        """Why some advice could not be looked for. They are reported under `unchecked`."""
        self.shared: dict[Any, Any] = {}
        """For advisors that build on each other's trials."""
        self.evidence = Evidence(timeline)
        self._limit = int(_MOST_GROWTH * self.evidence.instructions) + 200_000
        self._settings = replace(settings, max_instructions=min(settings.max_instructions, self._limit))

    @property
    def is_tiled(self) -> bool:
        """Whether there is a tile program to rewrite. HIVM has none."""
        return isinstance(self.launch, TileLaunch)

    @property
    def tiled(self) -> TileLaunch:
        assert isinstance(self.launch, TileLaunch)
        return self.launch

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.tiled.program.body, self.tiled.arguments)

    @cached_property
    def reference(self) -> Reference:
        reference = Reference(self.tiled, self.structure, self._limit, self.evidence.reach)
        if reference.failure:
            self.gaps.append(f"the values of a changed kernel cannot be compared ({reference.failure})")
        return reference

    def changed(self, program: TileProgram | None = None, grid: Any = None, **options: Any) -> TileLaunch:
        launch = self.tiled
        options = {**launch.options, **options}
        return replace(launch, program=program or launch.program, grid=grid or launch.grid, options=options)

    def time(self, launch: Launch | TileLaunch, **settings: Any) -> Timeline | None:
        """Simulates a launch on copies of its buffers. None if the target refuses it, or it overflows or hangs."""
        try:
            launch = snapshot(launch)
            lowered = self.target.lower(launch) if isinstance(launch, TileLaunch) else launch
            if any(note.severity == "error" for note in lowered.kernel.notes):
                return None
            timeline = self.target.simulate(lowered, replace(self._settings, **settings))
        except InputError:
            return None
        return timeline if timeline.is_viable else None

    def attempt(self, launch: TileLaunch | None) -> Trial | None:
        """Times a change. Whether it is right is for `is_sound` to say."""
        timeline = self.time(launch) if launch else None
        return Trial(launch, timeline, self.speedup(timeline)) if launch and timeline is not None else None

    def is_sound(self, trial: Trial) -> bool:
        """Whether the change gives the same values, and the checks find no error in it."""
        if not self.reference.agrees(trial.launch):
            return False
        return all(finding.severity != "error" for finding in check_timeline(trial.timeline, notes=False).findings)

    def best(self, *changes: TileLaunch | Trial | None) -> Trial | None:
        """The fastest of the changes that are sound and gain enough."""
        trials = [change if isinstance(change, Trial) else self.attempt(change) for change in changes]
        gaining = [trial for trial in trials if trial and trial.speedup >= LEAST_GAIN]
        return next(filter(self.is_sound, sorted(gaining, key=lambda trial: -trial.speedup)), None)

    def speedup(self, timeline: Timeline) -> float:
        return (self.timeline.time_us if timeline.exact else self._sampled_us) / timeline.time_us

    @cached_property
    def _sampled_us(self) -> float:
        """A time that is extrapolated is compared with another such, so that their errors cancel."""
        again = self.time(self.launch) if self.timeline.exact else None
        return (self.timeline if again is None else again).time_us

    def bound(self, sites: Iterable[Site], price: Callable[[Instruction], Cost] = free) -> float:
        """The speedup if the instructions of these ops cost what `price` says, by default nothing."""
        return self._capped(self.time(self.launch, repriced=dict.fromkeys(sites, price)))

    def bound_if_gone(self, loads: Collection[Site], loops: Collection[Site] = ()) -> float:
        """The speedup without these ops: made free, or left out with their buffers and flags, whichever gains more."""
        freed = self.bound([*loads, *self.evidence.sites_of(self.evidence.rows_within(loops))])
        if not self.is_tiled:
            return freed
        draft = Draft(self.tiled)
        with draft.before(draft.body.entry.ops[0]) as b:
            gone = [op for op in draft.named("load") if op.site in loads]
            stand_ins = {op: b.full(op.results[0].shape, 1, op.results[0].dtype) for op in gone}
        for load, stand_in in stand_ins.items():
            draft.supersede(load, stand_in)
        for loop in draft.named("for"):
            if loop.site in loops:
                draft.supersede(loop, *map(draft.expr, loop.operands[3:]))
        return max(freed, self._capped(self.time(draft.finish())))

    def _capped(self, timeline: Timeline | None) -> float:
        return 1 if timeline is None else min(self.speedup(timeline), self.speedup_at(0))

    def bound_without(self, loops: Collection[Site]) -> float:
        """The speedup if these loops took no time. The rest of the critical path would remain."""
        return self.speedup_at(self.timeline.total_cycles * (1 - self.evidence.share(self.evidence.rows_within(loops))))

    def bound_at_peak(self, rows: Array) -> float:
        """The speedup if these rows took only the time of their arithmetic at its peak rate, and the rest stayed."""
        rest = self.timeline.total_cycles * (1 - self.evidence.share(rows))
        return self.speedup_at(rest + self.evidence.cycles_at_peak(rows))

    def bound_on(self, figures: Mapping[str, float]) -> float:
        """The speedup of the same machine program on a chip with other figures, such as links that are never full."""
        launch = snapshot(self.launch)
        lowered = self.target.lower(launch) if isinstance(launch, TileLaunch) else launch
        return self.speedup(self._build(self.target.figures.overridden(figures)).simulate(lowered, self._settings))

    def speedup_at(self, cycles: float) -> float:
        """The speedup if the launch took so many cycles, or as few as reading its input allows."""
        timeline = self.timeline
        saved = timeline.total_cycles - max(cycles, self.evidence.least_cycles, 1)
        return timeline.time_us / (timeline.time_us - saved / timeline.hardware.clock_mhz)

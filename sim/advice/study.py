"""What the hook `tiletick_advice` is handed: one launch, what it did, and the means to try changes to it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import Site
from tiletick.sim.machine.instruction import Cost, Instruction
from tiletick.sim.protocols import Target
from tiletick.sim.tile.program import TileLaunch, TileProgram
from tiletick.sim.timeline.advice import LEAST_GAIN, Advice
from tiletick.sim.timeline.record import Timeline

if TYPE_CHECKING:  # every plugin that imports the kit imports this module
    from tiletick.sim.advice.evidence import Evidence
    from tiletick.sim.ir.program import Op
    from tiletick.sim.tile.rewriting.structure import Structure

T = TypeVar("T")


def free(instruction: Instruction) -> Cost:
    return Cost(scalar=0)


class Trial(NamedTuple):
    """A changed launch that has been timed."""

    launch: TileLaunch
    timeline: Timeline
    speedup: float


class Study(Protocol):
    """`timeline` and `bound(sites)` are public. The rest may change between releases."""

    launch: Launch | TileLaunch
    """Its buffers hold what they did before it ran."""
    timeline: Timeline
    target: Target
    evidence: "Evidence"
    varying: Collection[int]
    """The positions of the scalar arguments that differ between the kernel's launches."""
    gaps: list[str]
    """Why some advice could not be looked for. They are reported under `unchecked`."""

    @property
    def is_tiled(self) -> bool:
        """Whether there is a tile program to rewrite. HIVM has none."""
        return isinstance(self.launch, TileLaunch)

    @property
    def tiled(self) -> TileLaunch:
        assert isinstance(self.launch, TileLaunch)
        return self.launch

    @property
    def structure(self) -> "Structure":
        """Of the tile program."""

    def shared(self, make: Callable[["Study"], T]) -> T:
        """`make(study)`, called only once, for advisors that build on each other's trials."""

    # Changes

    def changed(self, program: TileProgram | None = None, grid: Any = None, **options: Any) -> TileLaunch:
        launch = self.tiled
        options = {**launch.options, **options}
        return replace(launch, program=program or launch.program, grid=grid or launch.grid, options=options)

    def attempt(self, launch: TileLaunch | None) -> Trial | None:
        """Times a change, on copies of the buffers. None if the target refuses it, or it overflows or hangs."""

    def agrees(self, launch: TileLaunch) -> bool:
        """Whether a change gives the same values, by the reference interpreter."""

    def is_sound(self, trial: Trial) -> bool:
        """Whether a change gives the same values, and the checks find no error in it."""

    def best(self, *changes: TileLaunch | Trial | None) -> Trial | None:
        """The fastest of the changes that are sound and gain enough."""
        trials = [change if isinstance(change, Trial) else self.attempt(change) for change in changes]
        gaining = [trial for trial in trials if trial and trial.speedup >= LEAST_GAIN]
        return next(filter(self.is_sound, sorted(gaining, key=lambda trial: -trial.speedup)), None)

    def observe(self, watch: Callable[["Op", Any], None]) -> None:
        """Interprets the tile program, and shows `watch` each op with the values of its operands."""

    # Bounds

    def bound(self, sites: Iterable[Site], price: Callable[[Instruction], Cost] = free) -> float:
        """The speedup, by simulation, if the instructions of these ops cost what `price` says, by default nothing."""

    def bound_on(self, figures: Mapping[str, float]) -> float:
        """The speedup of the same machine program on a chip with other figures, such as links that are never full."""

    def speedup_at(self, cycles: float) -> float:
        """The speedup if the launch took so many cycles, or as few as reading its input allows."""
        timeline = self.timeline
        saved = timeline.total_cycles - max(cycles, self.evidence.least_cycles, 1)
        return timeline.time_us / (timeline.time_us - saved / timeline.hardware.clock_mhz)


def consult(study: Study, *advisors: Callable[[Study], Iterable[Advice]]) -> list[Advice]:
    """What they all say. A kernel that one of them cannot handle does not lose the advice of the others."""
    found: list[Advice] = []
    for advisor in advisors:
        try:
            found.extend(advisor(study))
        except Exception as error:
            study.gaps.append(f"the search for {advisor.__name__.replace('_', ' ')} failed ({error!r:.200})")
    return found

"""Times launches for an autotuner: on copies of their arrays, unchecked, and outside the result."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from math import inf

from tiletick.frontends.triton.arguments import Storage
from tiletick.frontends.triton.replay import placement
from tiletick.frontends.triton.routes import Compiled, Grid
from tiletick.frontends.triton.session import current
from tiletick.sim.tiles.program import TileLaunch
from tiletick.sim.timeline import Timeline


class Trials:
    """Those of one tuning. Configs that differ only in options which the target ignores are simulated once."""

    def __init__(self) -> None:
        self._known: dict[Hashable, float] = {}
        self._total = 0.0

    def time(self, run: Callable[[], object]) -> float:
        """The milliseconds of what `run` launches; infinite if that overflows a memory or does not finish."""
        self._total, token = 0, UNDER_WAY.set(self)
        try:
            run()
        finally:
            UNDER_WAY.reset(token)
        return self._total

    def launch(self, compiled: Compiled, grid: Grid, storage: Storage) -> None:
        session = current()
        with session.simulating():
            bound = compiled.bind(grid, storage, session.runner)
            launch = session.runner.target.lower(bound) if isinstance(bound, TileLaunch) else bound
            if (key := (launch.kernel, grid, placement(storage))) not in self._known:
                self._known[key] = _milliseconds(session.runner.launch(launch, trial=True)) if launch.fits else inf
        self._total += self._known[key]


UNDER_WAY: ContextVar[Trials | None] = ContextVar("trials", default=None)


def _milliseconds(timeline: Timeline) -> float:
    sound = timeline.is_viable and all(finding.kind != "capacity" for finding in timeline.observed)
    return timeline.time_us / 1000 if sound else inf

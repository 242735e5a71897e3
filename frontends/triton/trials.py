"""Times and checks launches for a tuner: on copies of their arrays, and outside the result's time and launches."""

from collections.abc import Callable
from contextvars import ContextVar
from math import inf

from tiletick.frontends.triton.arguments import Storage
from tiletick.frontends.triton.replay import placement
from tiletick.frontends.triton.routes import Compiled, Grid
from tiletick.frontends.triton.session import Session, current
from tiletick.frontends.triton.trial_log import Trial
from tiletick.sim.protocols import Runner
from tiletick.sim.tiles.program import TileLaunch
from tiletick.sim.timeline import Timeline

MAX_VALUE_BYTES = 4 << 20
"""Unless the user asked for values, a trial on more memory than this has none, so that it can be sampled."""
_ABOUT_THE_CHOICE = ("compiler", "portability")
"""Kinds of warning that matter only for the config that wins."""


class Trials:
    """The launches that one config makes."""

    def __init__(self, config: str = "") -> None:
        self._config = config
        self.launches = 0
        self._total = 0.0

    def time(self, run: Callable[[], object]) -> float:
        """The milliseconds of what `run` launches; infinite if that overflows a memory or does not finish."""
        token = UNDER_WAY.set(self)
        try:
            run()
        finally:
            UNDER_WAY.reset(token)
        return self._total

    def launch(self, compiled: Compiled, grid: Grid, storage: Storage, settings: str) -> None:
        """`settings` names the launch if the tuner has not named its config."""
        session = current()
        log = session.trials
        with session.simulating():
            bound = compiled.bind(grid, storage, session.runner)
            launch = session.runner.target.lower(bound) if isinstance(bound, TileLaunch) else bound
        key = launch.kernel, grid, placement(storage)
        if key not in log.simulated:
            log.simulated[key] = _try_out(session, compiled, grid, storage) if launch.fits else Trial(inf)
        log.add((compiled.identity, grid), self._config or settings, log.simulated[key])
        self.launches += 1
        self._total += log.simulated[key].milliseconds


UNDER_WAY: ContextVar[Trials | None] = ContextVar("trials", default=None)
IN_TUNER = ContextVar("in_tuner", default=False)
"""Set while a kernel's decorator runs. What it then gives to `do_bench` is a trial."""


def _try_out(session: Session, compiled: Compiled, grid: Grid, storage: Storage) -> Trial:
    is_large = sum(buffer.memory.size for buffer in storage.buffers) > MAX_VALUE_BYTES
    timing_only = is_large and not session.runner.settings.values
    timelines: list[Timeline] = []

    def run(runner: Runner) -> None:
        timelines.append(session.simulate_on(runner, compiled, grid, storage, timing_only=timing_only))

    findings, unchecked = session.runner.check_apart(run)
    (timeline,) = timelines
    if any(finding.kind == "capacity" for finding in findings):
        return Trial(inf)  # it would not have compiled
    faults = [finding for finding in findings if finding.severity != "note" and finding.kind not in _ABOUT_THE_CHOICE]
    return Trial(timeline.time_us / 1000 if timeline.is_viable else inf, faults, unchecked, timeline.sources)

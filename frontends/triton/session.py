"""Triton's host: it compiles kernels, and simulates each launch or replays an equal one."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tiletick.frontends.python.host import Host, current_host
from tiletick.frontends.triton.arguments import Arguments, Storage
from tiletick.frontends.triton.jit import KernelFunction
from tiletick.frontends.triton.replay import Replays
from tiletick.frontends.triton.routes import Compiled, Grid, Route
from tiletick.frontends.triton.trial_log import TrialLog
from tiletick.frontends.triton.view_bounds import ViewBounds
from tiletick.sim.engine.launch import Launch
from tiletick.sim.ir.layout import MemoryId
from tiletick.sim.ir.written_arguments import unwritten_memories
from tiletick.sim.protocols import Runner
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline


@dataclass(eq=False)
class Session(Host):
    route: Route = field(kw_only=True)
    consumed: bool = True
    """Whether host code may read what kernels write."""
    general: frozenset[str] = frozenset()
    """Parameters that are varied from run to run, and so are never compiled in."""
    trials: TrialLog = field(default_factory=TrialLog)
    _replays: Replays = field(default_factory=Replays)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def compile(self, function: KernelFunction, arguments: Arguments, options: Mapping[str, Any]) -> Compiled:
        with self._lock:
            return self.route(function, arguments, options, self.runner)

    def launch(self, compiled: Compiled, grid: Grid, storage: Storage) -> Timeline:
        with self._lock:
            # Equal addresses in a table need not mean the same arrays again, and trials' findings go to one timeline.
            is_unique = compiled.follows_addresses or self.trials.has_news
            key = None if is_unique else self._replays.key((compiled.identity, grid, self.consumed), storage)
            timeline = self._replays.replay(key, storage) if key else None
            if timeline is not None:
                self.runner.repeat(timeline)
                self.trials.report(self.runner)
            else:
                timeline = self.simulate(compiled, grid, storage)
                if key and not storage.left_a_view:  # the key covers only the bytes of the views
                    self._replays.remember(key, storage, timeline)
            self.count(timeline)
        storage.refuse_writes_to_read_only()
        return timeline

    def simulate(self, compiled: Compiled, grid: Grid, storage: Storage) -> Timeline:
        for name, text in compiled.files.items():
            self.runner.keep(name, text)
        timeline = self.simulate_on(self.runner, compiled, grid, storage, consumed=self.consumed)
        self.trials.attach((compiled.identity, grid), timeline)
        return timeline

    def simulate_on(
        self,
        runner: Runner,
        compiled: Compiled,
        grid: Grid,
        storage: Storage,
        *,
        consumed: bool = False,
        timing_only: bool = False,
    ) -> Timeline:
        views = ViewBounds(storage)
        with self.simulating():
            while True:
                launch, comparison = compiled.bind(grid, storage, runner), None
                storage.unwritten = _unwritten(launch, runner)
                if isinstance(launch, Launch):
                    launch.source = partial(_as_written, compiled, grid, storage, runner)
                if isinstance(launch, Launch) and not timing_only and _will_give_values(runner, launch, consumed):
                    from tiletick.frontends.triton.miscompiles.comparison import Comparison

                    comparison = Comparison(compiled, grid, storage, runner)
                timeline = runner.launch(launch, consumed=consumed, timing_only=timing_only, keep=views.accepts)
                if not views.wanted:
                    break
                storage.widen(views.wanted)
            if comparison:
                comparison.finish(timeline)
        return timeline

    def report_the_rest(self) -> None:
        self.trials.report(self.runner)
        super().report_the_rest()


def _unwritten(launch: Launch | TileLaunch, runner: Runner) -> set[MemoryId]:
    if isinstance(launch, TileLaunch):
        return unwritten_memories([launch.program.body], launch.arguments)
    runner.target.bind(launch)
    return unwritten_memories([stream.body for stream in launch.kernel.streams], launch.arguments)


def _as_written(compiled: Compiled, grid: Grid, storage: Storage, runner: Runner) -> TileLaunch | None:
    reference = compiled.reference()
    return reference.bind(grid, storage, runner) if reference else None


def _will_give_values(runner: Runner, launch: Launch, consumed: bool) -> bool:
    """A run that leaves ops out, to measure what they cost, is not meant to give the right ones."""
    return runner.computes_values(launch, consumed=consumed) and launch.fits and not runner.settings.without


def current() -> Session:
    session = current_host()
    assert isinstance(session, Session)
    return session

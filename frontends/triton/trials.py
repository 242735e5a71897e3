"""Times and checks launches for a tuner: on copies of their arrays, and outside the result's time and launches."""

from collections.abc import Callable, Collection, Hashable, Mapping
from contextvars import ContextVar
from functools import partial
from math import inf

import numpy as np

from tiletick.frontends.triton.arguments import Storage
from tiletick.frontends.triton.replay import placement
from tiletick.frontends.triton.routes import Compiled, Grid, TileKernel
from tiletick.frontends.triton.session import Session, current
from tiletick.frontends.triton.trial_log import Trial
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.protocols import Background, Runner
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.sim.timeline.record import Timeline

MAX_VALUE_BYTES = 4 << 20
"""Unless the user asked for values, a trial on more memory than this has none, so that it can be sampled."""
_ABOUT_THE_CHOICE = ("compiler", "portability")
"""Kinds of warning that matter only for the config that wins."""


class Trials:
    """The launches that one config makes."""

    def __init__(
        self, config: str = "", restored: Collection[str] | None = None, background: Background | None = None
    ) -> None:
        """`restored` names the arguments that the tuner puts back after a trial. None if that is not known.

        With a `background`, a launch may return while its trial is still running.
        """
        self._config, self._restored, self._background = config, restored, background
        self._launches: list[tuple[Hashable, str, Callable[[], Trial]]] = []

    @property
    def launches(self) -> int:
        return len(self._launches)

    def run(self, run: Callable[[], object]) -> None:
        token = UNDER_WAY.set(self)
        try:
            run()
        finally:
            UNDER_WAY.reset(token)

    def finish(self) -> float:
        """The milliseconds of what was launched; infinite if that overflows a memory or does not finish."""
        total = 0.0
        for launch, config, wait in self._launches:
            current().trials.add(launch, config, trial := wait())
            total += trial.milliseconds
        return total

    def launch(self, compiled: Compiled, grid: Grid, storage: Storage, settings: str) -> None:
        """`settings` names the launch if the tuner has not named its config."""
        session = current()
        log = session.trials
        with session.simulating():
            bound = compiled.bind(grid, storage, session.runner)
            launch = session.runner.target.lower(bound) if isinstance(bound, TileLaunch) else bound
        key = launch.kernel, grid, placement(storage)
        if key not in log.simulated:
            log.simulated[key] = self._start(session, compiled, grid, storage) if launch.fits else lambda: Trial(inf)
        self._launches.append(((compiled.identity, grid), self._config or settings, log.simulated[key]))

    def _start(self, session: Session, compiled: Compiled, grid: Grid, storage: Storage) -> Callable[[], Trial]:
        # One config is enough to tell whether the kernel can be repeated. Up to that one, trials run in turn.
        is_first = not session.trials.has_timed
        run = partial(_try_out, session, compiled, grid, storage, self._restored if is_first else None)
        if self._background and not is_first:
            return self._background.start(run)
        trial = self._background.start(run, here=True)() if self._background else run(session.runner)
        session.trials.has_timed |= trial.milliseconds != inf
        return lambda: trial


UNDER_WAY: ContextVar[Trials | None] = ContextVar("trials", default=None)
IN_TUNER = ContextVar("in_tuner", default=False)
"""Set while a kernel's decorator runs. What it then gives to `do_bench` is a trial."""


def _try_out(
    session: Session, compiled: Compiled, grid: Grid, storage: Storage, restored: Collection[str] | None, runner: Runner
) -> Trial:
    is_large = sum(buffer.memory.size for buffer in storage.buffers) > MAX_VALUE_BYTES
    timing_only = is_large and not session.runner.settings.values
    timelines: list[Timeline] = []

    def run(apart: Runner) -> None:
        timelines.append(session.simulate_on(apart, compiled, grid, storage, timing_only=timing_only))

    findings, unchecked = runner.check_apart(run)
    (timeline,) = timelines
    if any(finding.kind == "capacity" for finding in findings):
        return Trial(inf)  # it would not have compiled
    if restored is not None and (updated := _updated_in_place(timeline, storage, restored)):
        session.trials.about_the_tuner += _unrepeatable(session, compiled, grid, storage, updated)
    faults = [finding for finding in findings if finding.severity != "note" and finding.kind not in _ABOUT_THE_CHOICE]
    return Trial(timeline.time_us / 1000 if timeline.is_viable else inf, faults, unchecked, timeline.sources)


def _updated_in_place(timeline: Timeline, storage: Storage, restored: Collection[str]) -> dict[Buffer, Site]:
    """The caller's buffers that a trial both reads and writes, and that nothing restores; each with a store."""
    accesses, updated = timeline.accesses, {}
    for buffer in storage.buffers[: len(storage.shared)]:
        names = set(buffer.allocation.name.split("/"))
        own = [each.space == GLOBAL and names.issuperset(each.name.split("/")) for each in timeline.allocations]
        chosen = np.array(own, bool)[accesses.allocation]
        reads, writes = (chosen & np.isin(accesses.mode, (mode, Mode.ATOMIC)) for mode in (Mode.READ, Mode.WRITE))
        if names.isdisjoint(restored) and reads.any() and writes.any():
            updated[buffer] = timeline.form(int(accesses.row[writes][0])).site
    return updated


def _unrepeatable(
    session: Session, compiled: Compiled, grid: Grid, storage: Storage, updated: Mapping[Buffer, Site]
) -> list[Finding]:
    """A real tuner's trials run on the caller's own arrays. Finds those that a second run leaves different."""
    storage = storage.copied()
    buffers = [storage.buffers[buffer.number] for buffer in updated]
    try:
        reference = compiled if isinstance(compiled, TileKernel) else compiled.reference()
        if reference is None:
            return []
        with np.errstate(all="ignore"):
            interpret(reference.bind(grid, storage, session.runner))
            once = [buffer.memory.data.copy() for buffer in buffers]
            interpret(reference.bind(grid, storage, session.runner))
    except InputError:  # the trial has reported what is wrong with the kernel
        return []
    return [
        Finding(
            "autotune",
            "warning",
            f"each run changes `{buffer.allocation.name}` again. On a device the tuner's trials run on the caller's "
            "arrays, so the launch that tunes gives other values than here",
            [Label(site, "updates it in place")],
            fix="name the argument in autotune's `restore_value`, or in `reset_to_zero` if it starts as zeros",
            details={"buffer": buffer.allocation.name},
        )
        for buffer, site, before in zip(buffers, updated.values(), once)
        if not np.array_equal(before, buffer.memory.data)
    ]

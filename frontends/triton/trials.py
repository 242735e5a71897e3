"""Times and checks launches for a tuner: on copies of their arrays, and outside the result's time and launches."""

from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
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
from tiletick.sim.protocols import Runner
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

    def __init__(self, config: str = "", restored: Collection[str] | None = None) -> None:
        """`restored` names the arguments that the tuner puts back after a trial. None if that is not known."""
        self._config, self._restored = config, restored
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
            # One config is enough to tell whether the kernel can be repeated.
            is_first = all(trial.milliseconds == inf for trial in log.simulated.values())
            restored = self._restored if is_first else None
            log.simulated[key] = _try_out(session, compiled, grid, storage, restored) if launch.fits else Trial(inf)
        log.add((compiled.identity, grid), self._config or settings, log.simulated[key])
        self.launches += 1
        self._total += log.simulated[key].milliseconds


UNDER_WAY: ContextVar[Trials | None] = ContextVar("trials", default=None)
IN_TUNER = ContextVar("in_tuner", default=False)
"""Set while a kernel's decorator runs. What it then gives to `do_bench` is a trial."""


def _try_out(
    session: Session, compiled: Compiled, grid: Grid, storage: Storage, restored: Collection[str] | None
) -> Trial:
    is_large = sum(buffer.memory.size for buffer in storage.buffers) > MAX_VALUE_BYTES
    timing_only = is_large and not session.runner.settings.values
    timelines: list[Timeline] = []

    def run(runner: Runner) -> None:
        timelines.append(session.simulate_on(runner, compiled, grid, storage, timing_only=timing_only))

    findings, unchecked = session.runner.check_apart(run)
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

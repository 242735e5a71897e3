"""What lasts while a user's host code runs: the simulator that it launches on, and the device's clock."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tiletick.frontends.python.forks import Forks
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Runner
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline


@dataclass(eq=False)
class Host:
    runner: Runner
    clock_us: float = 0
    """The device time of all launches so far, without autotuning trials."""
    launches: int = 0
    refusals: list[InputError] = field(default_factory=list)
    """Why launches could not be simulated, whether or not the host code let the error through."""
    fault: Exception | None = None
    """The last exception that came from the simulator itself, and so is not the host code's doing."""
    forks: Forks = field(default_factory=Forks)
    served: set[str] = field(default_factory=set)
    """The top-level packages that we stand in for."""

    def run(self, launch: Launch | TileLaunch) -> Timeline:
        """Simulates a launch whose buffers the host code will read."""
        try:
            with self.simulating():
                timeline = self.runner.launch(launch, consumed=True)
        except InputError as error:
            self.refusals.append(error)
            raise
        self.count(timeline)
        return timeline

    def count(self, timeline: Timeline) -> None:
        """Moves the clock on by a launch that has been simulated."""
        self.forks.tell_parent(timeline, self.runner)
        self.launches += 1
        self.clock_us += timeline.time_us

    def report_the_rest(self) -> None:
        """Hands the runner the findings that are in none of its timelines."""
        self.forks.report(self.runner)

    def serves(self, module: str) -> bool:
        return module.partition(".")[0] in self.served

    @contextmanager
    def simulating(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fault = error
            raise


_hosts: list[Host] = []


def _prepare_fork() -> None:
    for host in _hosts:
        host.forks.prepare()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_prepare_fork)


def current_host() -> Host:
    if not _hosts:
        raise RuntimeError("this kernel belongs to a tiletick run that has ended")
    return _hosts[-1]


@contextmanager
def active(host: Host) -> Iterator[None]:
    _hosts.append(host)
    try:
        yield
    finally:
        _hosts.remove(host)
        host.report_the_rest()
        host.forks.close()

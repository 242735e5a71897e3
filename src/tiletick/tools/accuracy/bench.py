"""The `Bench` that a table is handed. Unlike `tiletick.simulate`, it keeps its plugins and targets between calls."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tiletick.driver.result import Result
from tiletick.driver.simulation import Simulation
from tiletick.plugins import Plugins
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.launch_file import parse_launch
from tiletick.sim.protocols import NotModelled, Request, Target
from tiletick.sim.timeline.record import State

plugins = cache(Plugins)


class TimingBench(NamedTuple):
    """Its fields are the user's choices, which hold for every row."""

    figures: Mapping[str, float] = {}
    compiler: str | None = None
    whole: bool = False

    @property
    def target_names(self) -> Collection[str]:
        return plugins().target_files

    def target(self, name: str, figures: Mapping[str, float] | None = None) -> Target:
        chosen = {key: value for key, value in self.figures.items() if key in _target(name, ()).figures}
        return _target(name, tuple({**chosen, **(figures or {})}.items()))

    def simulate(
        self,
        name: str,
        text: str | bytes,
        target: Target,
        *,
        exact: bool = False,
        values: bool = False,
        launch: Mapping[str, Any] | None = None,
        arguments: Sequence[str] = (),
        **options: Any,
    ) -> Result:
        data = text.encode() if isinstance(text, str) else text
        request = Request(name, data, parse_launch(launch) if launch else None, options, arguments)
        simulation = Simulation(target, Settings(values=values, exact=exact), plugins(), is_checked=False)
        for workload in plugins().workloads(request):
            workload.run(simulation, {})
        if any((timeline.rows.state == State.STUCK).any() for timeline in simulation.timelines):
            raise NotModelled("the simulation deadlocks")
        return Result(target.figures.name, simulation.timelines, simulation.findings, account=simulation.account)


PLAIN_BENCH = TimingBench()


@lru_cache(64)
def _target(name: str, figures: tuple[tuple[str, float], ...]) -> Target:
    return plugins().target(name, dict(figures))

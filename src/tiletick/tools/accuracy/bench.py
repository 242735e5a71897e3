"""Times thousands of small inputs. Unlike `tiletick.simulate`, it keeps its plugins and targets, and checks nothing."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tiletick.driver.result import Result
from tiletick.driver.simulation import Simulation
from tiletick.plugins import Plugins
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.launch_file import parse_launch
from tiletick.sim.protocols import Request, Target
from tiletick.sim.timeline.record import State
from tiletick.tools.accuracy.rows import NotModelled


class Conditions(NamedTuple):
    """The user's choices, which hold for every row."""

    figures: Mapping[str, float] = {}
    compiler: str | None = None
    whole: bool = False
    """Simulate even the largest rows, and at their full size."""


UNCHANGED = Conditions()
conditions = ContextVar("conditions", default=UNCHANGED)
plugins = cache(Plugins)


def target_named(name: str, figures: Mapping[str, float] | None = None) -> Target:
    """With the user's figures, where it has them, and then these."""
    chosen = {key: value for key, value in conditions.get().figures.items() if key in _target(name, ()).figures}
    return _target(name, tuple({**chosen, **(figures or {})}.items()))


@lru_cache(64)
def _target(name: str, figures: tuple[tuple[str, float], ...]) -> Target:
    return plugins().target(name, dict(figures))


def simulate(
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
    """`options` are for the frontend. Without `values`, only those that a path or an address needs are computed."""
    data = text.encode() if isinstance(text, str) else text
    request = Request(name, data, parse_launch(launch) if launch else None, options, arguments)
    simulation = Simulation(target, Settings(values=values, exact=exact), is_checked=False)
    for workload in plugins().workloads(request):
        workload.run(simulation, {})
    if any((timeline.rows.state == State.STUCK).any() for timeline in simulation.timelines):
        raise NotModelled("the simulation deadlocks")
    return Result(target.figures.name, simulation.timelines, simulation.findings, account=simulation.account)

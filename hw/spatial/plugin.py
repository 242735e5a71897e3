"""Registers the spatial targets. The machine is imported only when one is built."""

from pathlib import Path

from tiletick.sim.machine.figures import Figures
from tiletick.sim.protocols import Machine, Target, hookimpl


def _build(figures: Figures) -> Target:
    from tiletick.hw.spatial.target import Spatial

    return Spatial(figures)


@hookimpl
def tiletick_targets() -> list[Machine]:
    return [Machine("spatial", Path(__file__).with_name("targets"), _build)]

"""Registers the Ascend targets. The machine is imported only when one is built."""

from pathlib import Path
from typing import TYPE_CHECKING

from tiletick.sim.protocols import Machine, Target, hookimpl

if TYPE_CHECKING:
    from tiletick.sim.machine.figures import Figures


def _build(figures: "Figures") -> Target:
    from tiletick.hw.ascend.target import Ascend

    return Ascend(figures)


@hookimpl
def tiletick_targets() -> list[Machine]:
    return [Machine("ascend", Path(__file__).with_name("targets"), _build, default="Ascend910B1")]

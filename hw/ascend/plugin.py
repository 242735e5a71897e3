"""Registers the Ascend targets and their advice. Each is imported only when it is used."""

from pathlib import Path
from typing import TYPE_CHECKING

from tiletick.sim.protocols import Machine, Target, hookimpl

if TYPE_CHECKING:
    from tiletick.sim.advice.study import Study
    from tiletick.sim.machine.figures import Figures
    from tiletick.sim.timeline.advice import Advice


def _build(figures: "Figures") -> Target:
    from tiletick.hw.ascend.target import Ascend

    return Ascend(figures)


@hookimpl
def tiletick_targets() -> list[Machine]:
    return [Machine("ascend", Path(__file__).with_name("targets"), _build, default="Ascend910B1")]


@hookimpl
def tiletick_advice(study: "Study") -> "list[Advice]":
    if study.target.figures.machine != "ascend":
        return []
    from tiletick.hw.ascend.advice import advise

    return advise(study)

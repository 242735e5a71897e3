"""Registers the Iluvatar targets and their advice. Each is imported only when it is used."""

from pathlib import Path
from typing import TYPE_CHECKING

from tiletick.sim.protocols import Machine, MeasurementTable, Target, hookimpl

if TYPE_CHECKING:
    from tiletick.sim.advice.study import Study
    from tiletick.sim.machine.figures import Figures
    from tiletick.sim.timeline.advice import Advice


def _build(figures: "Figures") -> Target:
    from tiletick.hw.iluvatar.target import Iluvatar

    return Iluvatar(figures)


@hookimpl
def tiletick_targets() -> list[Machine]:
    return [Machine("iluvatar", Path(__file__).with_name("targets"), _build)]


@hookimpl
def tiletick_advice(study: "Study") -> "list[Advice]":
    if study.target.figures.machine != "iluvatar":
        return []
    from tiletick.hw.iluvatar.advice import advise

    return advise(study)


@hookimpl
def tiletick_measurements() -> list[MeasurementTable]:
    return [MeasurementTable.in_module("iluvatar_other*.csv", "tiletick.hw.iluvatar.measurements", "rate")]

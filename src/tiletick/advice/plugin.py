"""Registers our own advisors. They are imported only when advice is asked for."""

from typing import TYPE_CHECKING

from tiletick.sim.advice import Advice
from tiletick.sim.protocols import hookimpl

if TYPE_CHECKING:
    from tiletick.advice.study import Study


@hookimpl
def tiletick_advice(study: "Study") -> list[Advice]:
    from tiletick.advice.points import ADVISORS

    return [advice for advisor in ADVISORS.get(study.target.figures.machine, ()) for advice in advisor(study)]

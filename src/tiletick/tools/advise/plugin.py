"""Registers our own advisors. They are imported only when advice is asked for."""

from typing import TYPE_CHECKING

from tiletick.sim.protocols import hookimpl
from tiletick.sim.timeline.advice import Advice

if TYPE_CHECKING:
    from tiletick.tools.advise.study import Study


@hookimpl
def tiletick_advice(study: "Study") -> list[Advice]:
    from tiletick.tools.advise.points import ADVISORS

    found: list[Advice] = []
    for advisor in ADVISORS.get(study.target.figures.machine, ()):
        try:
            found.extend(advisor(study))
        except Exception as error:  # a kernel that one rewrite cannot handle must not lose the other advice
            study.gaps.append(f"the search for {advisor.__name__.replace('_', ' ')} failed ({error!r:.200})")
    return found

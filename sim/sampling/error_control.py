"""When an extrapolated time is sure enough, and what is done if it is not."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tiletick.sim.engine.settings import Settings
from tiletick.sim.timeline.record import Timeline

WORTHWHILE = 3
"""A sample is taken only if it leaves out at least two thirds of the waves."""
AFFORDABLE = 30
"""So many budgets of instructions may be spent on one attempt to make an estimate sure."""
_MOST_ERROR = 0.01
"""The error that is accepted: a third of the 3% that a sampled time is held to."""
_CONFIRMABLE = 0.025
"""A fit's standard error is on the safe side, since time that is put down to the wrong wave counts as noise."""
_GROWTH = 3


class Attempt(NamedTuple):
    timeline: Timeline
    error: float = 0
    """Of its total cycles, as a fraction."""


def first_sure(attempts: Iterable[Attempt], confirmable: float = _CONFIRMABLE) -> Timeline:
    """Takes attempts, each from a larger sample than the last, until one is sure. If none is, the last says so.

    An error up to `confirmable` is also accepted, if the time agrees with that of the attempt before.
    """
    before = 0
    for timeline, error in attempts:
        agrees = abs(timeline.total_cycles - before) <= _MOST_ERROR * before
        if error <= _MOST_ERROR or (agrees and error <= confirmable):
            return timeline
        before = timeline.total_cycles
    doubt = f"its extrapolated time is unsure, with a standard error of {min(error, 1):.1%}"
    timeline.unchecked.append(f"{timeline.name}: {doubt}; --exact simulates it all")
    return timeline


def until_sure(attempt: Callable[[int], tuple[Timeline, float]], settings: Settings) -> Timeline:
    """`attempt` takes an effort: a multiple of the usual sample. It grows for as long as that is affordable."""
    affordable = min(AFFORDABLE * settings.sample_instructions, settings.max_instructions // WORTHWHILE)

    def attempts() -> Iterator[Attempt]:
        effort, instructions = 1, 0
        while _GROWTH * instructions <= affordable:
            timeline, error = attempt(effort)
            yield Attempt(timeline, error)
            effort, instructions = effort * _GROWTH, len(timeline)

    return first_sure(attempts())

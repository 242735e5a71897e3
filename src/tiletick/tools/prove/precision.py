"""How closely each attempt at a proof looks. The first is enough for most compiled code; each later one costs more."""

from typing import NamedTuple

from tiletick.tools.prove.states import Apart


class Precision(NamedTuple):
    apart: Apart
    keeps_all_counters: bool
    """If not, it forgets those of `cycles` that are costly to keep."""
    unrolls: int
    """A loop of at most so many iterations is followed one iteration at a time."""
    talking_unrolls: int
    """The same for a loop that sets or waits for a flag between cores."""
    lead: int | None
    """By how many waits one core is known to be ahead of another, at most. None for as many as a counter holds."""


ATTEMPTS = (
    Precision(Apart.NEVER, False, unrolls=0, talking_unrolls=4, lead=6),
    Precision(Apart.NEVER, True, unrolls=0, talking_unrolls=4, lead=6),
    Precision(Apart.BY_RESIDUES, True, unrolls=4, talking_unrolls=4, lead=6),
    Precision(Apart.BY_RANGES, True, unrolls=16, talking_unrolls=16, lead=6),
    Precision(Apart.BY_RANGES, True, unrolls=256, talking_unrolls=256, lead=None),
)

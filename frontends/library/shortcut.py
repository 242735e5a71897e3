"""The shortcut for long loops: run them for few and for more iterations, and carry the growth on to their full length.

Each run is a whole, checked launch of the same kernel. Time is taken to be linear in each loop's trip count.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

Trips = tuple[int, ...]

_WORTHWHILE = 2


class Loop(NamedTuple):
    """A kernel's loop, whose trip count is an argument. Each lies inside the one before it."""

    name: str
    trips: int
    wave: int = 1
    """How many iterations run at once, on different cores."""
    settling: int = 2
    """The waves that it takes to reach its steady state."""

    @property
    def least(self) -> int:
        """A last, partial wave is always kept."""
        return min(self.settling * self.wave + self.trips % self.wave, self.trips)


def is_short(loops: Sequence[Loop]) -> bool:
    return all(loop.trips <= _WORTHWHILE * loop.least + loop.wave for loop in loops)


def affordable(loops: Sequence[Loop], growth: float) -> Trips:
    """Trip counts that are about `growth` times as much work as the least ones. Inner loops are served first."""
    chosen: list[int] = []
    for number, loop in reversed(list(enumerate(loops))):
        waves = int(loop.least * (growth / 2**number - 1)) // loop.wave
        trips = loop.least + max(waves, loop.settling) * loop.wave
        chosen.insert(0, loop.trips if loop.trips <= trips * 1.5 else trips)
        growth *= loop.least / chosen[0]
    return tuple(chosen)


def extrapolate(loops: Sequence[Loop], longer: Trips, cycles: Callable[[Trips], int]) -> int:
    """The cycles of the full loops, from those of each mix of the least and the `longer` trip counts."""
    choices = []
    for loop, trips in zip(loops, longer):
        reach = (loop.trips - loop.least) / (trips - loop.least) if trips < loop.trips else None
        choices.append([(trips, 1.0)] if reach is None else [(loop.least, 1 - reach), (trips, reach)])
    corners = (tuple(zip(*corner)) for corner in product(*choices))
    return round(sum(cycles(trips) * prod(weights) for trips, weights in corners))

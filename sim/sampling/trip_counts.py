"""Sampling for a kernel whose trip counts are arguments: run it with two shorter counts, and extrapolate.

Each run is a whole launch of the same kernel. Time is linear in a trip count only once all cores have started and the
queues for memory have built up, so even the shorter run is half of the longer.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from tiletick.sim.engine.sampler import declare_extrapolated
from tiletick.sim.sizes import ceil_div
from tiletick.sim.timeline.record import Timeline

Trips = tuple[int, ...]

_WORTHWHILE = 2
"""A loop is shortened only by more than this factor, since it then has to run twice."""
_MOST_SPENT = 0.65
"""Each run is lowered anew. If together they have this share of the iterations, the whole launch costs no more."""
_STEADY = 8
"""An inner loop keeps so many times its least trips, or the work around it would decide the pace."""
_FEW_WAVES = 3
"""A partial wave's time depends on what it finds in the cache. A pace from fewer waves is taken without one."""


class KernelLoop(NamedTuple):
    """A kernel's loop, whose trip count is an argument. Each lies inside the one before it."""

    name: str
    trips: int
    wave: int = 1
    """How many iterations run at once, on different cores."""
    warm_up: int = 2
    """The waves that it takes to reach its steady state."""

    def evenly(self) -> "KernelLoop":
        """On the fewest cores that take no more waves."""
        return self._replace(wave=ceil_div(self.trips, ceil_div(self.trips, self.wave)))

    @property
    def least(self) -> int:
        return self.cut_to(0)

    def cut_to(self, trips: float) -> int:
        """About so many trips, in whole waves. A last, partial wave is always kept."""
        return min(max(int(trips / self.wave), self.warm_up) * self.wave + self.trips % self.wave, self.trips)


def time_shortened(
    loops: Sequence[KernelLoop], budget: float, trial: Callable[[Trips], Timeline], run: Callable[[Trips], Timeline]
) -> Timeline:
    """In about `budget` instructions. `run` is called once, for the timeline that is kept, and `trial` for others."""
    least = tuple(loop.least for loop in loops)
    each = len(trial(least)) / prod(least)
    longer = affordable(loops, budget / each)
    timeline = run(longer)
    if longer != tuple(loop.trips for loop in loops):
        ran = timeline.total_cycles
        whole = extrapolate(loops, longer, lambda trips: ran if trips == longer else trial(trips).total_cycles)
        timeline.add_skipped(max(whole - ran, 0))
        timed = "of the long loops of library kernels, the first iterations were simulated and checked"
        declare_extrapolated(timeline, f"{timed}, and the time of the others is extrapolated")
    return timeline


def is_short(loops: Sequence[KernelLoop]) -> bool:
    return affordable(loops, 0) == tuple(loop.trips for loop in loops)


def affordable(loops: Sequence[KernelLoop], iterations: float) -> Trips:
    """Trip counts for about so many `iterations` of the innermost loop. Inner loops are served first."""
    outer, *inner = loops
    fewest = outer.least + outer.warm_up * outer.wave
    chosen = [_worthwhile(loop, max(iterations / min(fewest, outer.trips), _STEADY * loop.least)) for loop in inner]
    longer = _worthwhile(outer, max(iterations / prod(chosen), fewest)), *chosen
    whole = tuple(loop.trips for loop in loops)
    spent = sum(prod(trips) for trips, _ in _runs(loops, longer))
    return whole if spent > _MOST_SPENT * prod(whole) else longer


def _worthwhile(loop: KernelLoop, trips: float) -> int:
    return loop.trips if loop.trips <= _WORTHWHILE * trips else loop.cut_to(trips)


def extrapolate(loops: Sequence[KernelLoop], longer: Trips, cycles: Callable[[Trips], int]) -> int:
    """The cycles of the full loops, from those of each mix of the `longer` trip counts and half of them."""
    return round(sum(cycles(trips) * weight for trips, weight in _runs(loops, longer)))


def _runs(loops: Sequence[KernelLoop], longer: Trips) -> list[tuple[Trips, float]]:
    """The trip counts of each run, and its weight in the estimate."""
    corners = product(*map(_weighted_lengths, loops, longer))
    return [(tuple(trips for trips, _ in corner), prod(weight for _, weight in corner)) for corner in corners]


def _weighted_lengths(loop: KernelLoop, trips: int) -> list[tuple[int, float]]:
    if trips == loop.trips:
        return [(trips, 1)]
    tail = loop.trips % loop.wave
    half = loop.cut_to((trips - tail) / 2)
    reach = (loop.trips - trips) / (trips - half)
    if tail and trips - half < _FEW_WAVES * loop.wave:
        return [(trips, 1), (trips - tail, reach), (half - tail, -reach)]
    return [(trips, 1 + reach), (half, -reach)]

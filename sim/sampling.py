"""The shortcut for large grids: time a few waves of blocks, and let each stand for the waves around it.

The first waves, which find the caches cold, and the last, which holds the edges of the data, stand for themselves.
"""

from collections.abc import Iterable, Sequence
from heapq import heapreplace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array

LEAST_WAVES = 4
_ENOUGH_WAVES = 24
_MOST_STRATA = 16
_WORTHWHILE = 3
"""The shortcut is taken only if it leaves out at least two thirds of the waves."""
_WIDEST_SPREAD = 2
"""The work that is left out may vary so many times as much as the sample's."""
_ALIKE = 0.1
"""Work that varies by this fraction tells nothing of how time grows with it, and need not."""
_ONE_WAY = 1.05
"""Waves whose changes add up to at most this many times their net change."""


class Pick(NamedTuple):
    block: int
    weight: float
    """How many blocks it stands for."""


def sample_blocks(blocks: int, wave: int, instructions_a_block: int, budget: int) -> Sequence[Pick] | None:
    """The blocks to time, where `wave` of them run at once. None if all of them should be."""
    waves = blocks // wave
    timed = max(budget // max(wave * instructions_a_block, 1), LEAST_WAVES)
    if waves < _WORTHWHILE * timed:
        return None
    head = max(timed // 4, 1)
    strata = min(timed - head - 1, _MOST_STRATA)
    length = (timed - head - 1) // strata
    picks = [Pick(block, 1) for block in range(head * wave)]
    edges = [head + (waves - 1 - head) * number // strata for number in range(strata + 1)]
    for low, high in pairwise(edges):
        first = (low + high - length) // 2
        picks += [Pick(block, (high - low) / length) for block in range(first * wave, (first + length) * wave)]
    return picks + [Pick(block, 1) for block in range((waves - 1) * wave, blocks)]


def sample_launch(
    blocks: int, wave: int, instructions_a_block: int, budget: int, least: int = 0
) -> Sequence[Pick] | None:
    """The same, but only `least` of the budget is used up on small waves, of which more tell nothing new."""
    size = max(instructions_a_block, 1)
    return sample_blocks(blocks, wave, size, min(budget, max(least, _ENOUGH_WAVES * wave * size)))


def sample_after(waves: int, blocks: int, wave: int, size: int, budget: int, least: int = 0) -> Sequence[Pick] | None:
    """The same, after so many waves of warm-up, which stand for themselves."""
    first = waves * wave
    if not (rest := sample_launch(blocks - first, wave, size, budget - first * size, least)):
        return None
    return [*(Pick(n, 1) for n in range(first)), *(Pick(first + n, weight) for n, weight in rest)]


def is_uneven(sample: Sequence[Pick], work: Array) -> bool:
    """Whether the blocks that the sample stands for differ in their `work`, from each other or from it."""
    return bool(np.ptp(np.delete(work, [pick.block for pick in sample if pick.weight == 1])))


def covers(sample: Sequence[Pick], work: Array) -> bool:
    """Whether the sample has blocks like those that it leaves out, so that their time can be told from its own."""
    numbers, weights = map(np.array, zip(*sample))
    mean = np.average(work[numbers], weights=weights - 1)
    timed = np.average((work[numbers] - mean) ** 2, weights=weights - 1) ** 0.5
    left_out = np.mean((np.delete(work, numbers) - mean) ** 2) ** 0.5
    return bool(left_out <= _WIDEST_SPREAD * timed + _ALIKE * mean)


def is_representative(sample: Sequence[Pick], work: Array, wave: int) -> bool:
    """Whether it covers the work even without its last stretch's last wave, which may find the machine emptying."""
    early = [pick for pick in sample if pick.weight > 1][:-wave]
    return covers(sample, work) and covers(early, work)


def uneven_cycles(sample: Sequence[Pick], cycles: Sequence[int], work: Array, wave: int) -> float:
    """What the other blocks add to a sample whose own took `cycles`, if a block's time is linear in its work."""
    every = fitted_cycles(sample, cycles, work)
    every[[pick.block for pick in sample]] = cycles
    return _end(every.tolist(), wave) - _end(cycles, wave)


def standard_error(sample: Sequence[Pick], cycles: Sequence[int] | Array, work: Array, wave: int) -> float:
    """Of the pace, as a fraction of it: from how each sampled wave differs from the next, beyond their work."""
    numbers, weights = map(np.array, zip(*sample))
    fitted = fitted_cycles(sample, cycles, work)
    waves = (cycles - fitted[numbers])[weights > 1].reshape(-1, wave).mean(1)
    steps = np.diff(waves)
    # A pace that moves one way, as when a cache fills, is not noise: we only miss where in a stretch it moved.
    one_way = np.abs(steps).sum() <= _ONE_WAY * abs(steps.sum())
    return float(np.sqrt(np.mean(steps**2) / (12 if one_way else 2) / len(waves)) / max(fitted.mean(), 1))


def fitted_cycles(sample: Sequence[Pick], cycles: Sequence[int] | Array, work: Array) -> Array:
    """Of every block, from a line through the sample's cycles against their work."""
    numbers, weights = map(np.array, zip(*sample))
    mean_work, mean_cycles = np.average([work[numbers], cycles], axis=1, weights=weights - 1)
    spread, together = np.cov(work[numbers], cycles, aweights=weights - 1, bias=True)[0]
    slope = together / spread if spread > (_ALIKE * mean_work) ** 2 else mean_cycles / max(mean_work, 1)
    return np.asarray(np.maximum(mean_cycles + slope * (work - mean_work), 0))


def _end(durations: Iterable[float], wave: int) -> float:
    """A long block near the end leaves the other cores idle, so the order counts."""
    ends = [0.0] * wave
    for duration in durations:
        heapreplace(ends, ends[0] + duration)
    return max(ends)

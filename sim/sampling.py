"""The shortcut for large grids: time a few waves of blocks, and let each stand for the waves around it.

The first waves, which find the caches cold, and the last, which holds the edges of the data, stand for themselves.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

LEAST_WAVES = 4
_ENOUGH_WAVES = 24
_MOST_STRATA = 16
_WORTHWHILE = 3
"""The shortcut is taken only if it leaves out at least two thirds of the waves."""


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


def sample_launch(blocks: int, wave: int, instructions_a_block: int, budget: int) -> Sequence[Pick] | None:
    """The same, but the budget is not used up on small waves, of which more tell nothing new."""
    size = max(instructions_a_block, 1)
    return sample_blocks(blocks, wave, size, min(budget, _ENOUGH_WAVES * wave * size))

"""Running only chosen programs of a launch. Program `n` is wave `n // blocks` of block `n % blocks`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from tiletick.sim.engine.thread import Thread


def chosen_blocks(programs: Sequence[int], blocks: int) -> list[int]:
    return sorted({program % blocks for program in programs})


def chosen_waves(programs: Sequence[int], blocks: int) -> Callable[[Thread, int], Iterator[int]]:
    """For a folded launch: the waves that a thread runs, out of the number that its block has."""
    waves = defaultdict(list)
    for program in programs:
        waves[program % blocks].append(program // blocks)
    return lambda thread, trips: (wave for wave in waves[thread.block] if wave < trips)

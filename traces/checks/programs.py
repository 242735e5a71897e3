"""Races between the programs of a folded grid.

A block runs its programs one after another, and the sync between them orders much of what they do. But an author may
not count on that: on a chip with another number of cores, the same two programs run at once.
"""

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.timeline import Timeline


def in_different_waves(timeline: Timeline, first: Array, second: Array) -> Array:
    """For each pair of accesses, whether programs of two waves made them, in memory that is not their block's own."""
    if not timeline.folding:
        return np.zeros(len(first), bool)
    accesses, waves = timeline.accesses, timeline.waves()
    one, other = waves[accesses.row[first]], waves[accesses.row[second]]
    scratch = np.array([each.name in timeline.folding.scratch for each in timeline.allocations], bool)
    shared = (timeline.memories.owner[accesses.memory[first]] < 0) & ~scratch[accesses.allocation[first]]
    return np.asarray(shared & (one != other) & (one >= 0) & (other >= 0))

"""Which parts of a launch a sampled run took.

A *cell* is what a sample takes or leaves as a whole. Cell `b` is block `b`. If the blocks' outermost loops were
sampled, it is only the block's code outside that loop, and iteration `i` is the cell `(i + 1) * blocks + b`.
"""

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.sampling.coverage.subject import Subject
from tiletick.sim.timeline.record import Timeline


class Sample:
    def __init__(self, subject: Subject, timeline: Timeline) -> None:
        self.blocks, self.is_folded = subject.blocks, subject.is_folded
        if timeline.hardware.floor:  # the cores of an array are not the programs
            cells = np.array(timeline.folding.table if timeline.folding else (), np.int64).ravel()
            cells, self.by_iteration = cells[cells >= 0], False
        else:
            cells = np.unique(timeline.threads.block[timeline.threads.core >= 0])
            self.by_iteration = self.is_folded or len(np.unique(timeline.threads.block)) == self.blocks
        if self.by_iteration:
            cells = np.r_[cells, (timeline.waves() + 1) * self.blocks + timeline.threads.block[timeline.rows.thread]]
        self._taken = np.zeros(cells.max(initial=-1) + 2, bool)
        self._taken[cells] = True

    def took(self, cells: Array) -> Array:
        return self._taken.take(cells, mode="clip")

    def programs(self, cells: Array) -> Array:
        """What can be run alone to run each cell: a program of a folded launch, or else its whole block."""
        if self.is_folded:
            return np.where(cells < self.blocks, cells, cells - self.blocks)
        return cells % self.blocks

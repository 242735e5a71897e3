"""The shortcut for a grid with many more blocks than cores: a few waves of its blocks are timed."""

from collections.abc import Iterable, Sequence
from heapq import heapreplace

import numpy as np

from tiletick.sim.engine.thread import Run
from tiletick.sim.sampling.extrapolation import Plan, estimate, fit
from tiletick.sim.sampling.plan import LEAST_WAVES, WORTHWHILE, Estimate, Shortcut, choose_sample
from tiletick.sim.sampling.warm_up import WarmUp
from tiletick.sim.sampling.work import work_of_blocks
from tiletick.sim.timeline.record import Timeline

_DRAINED = 0.01
"""A block that ended on an emptying machine counts only if the sample has no other like it."""


class BlockSampler:
    def __init__(self, run: Run, width: int, shortcut: Shortcut, settling: WarmUp) -> None:
        """`width` blocks run at once."""
        self._run, self._width, self._shortcut, self._settling = run, width, shortcut, settling
        self.blocks: Sequence[int] = range(run.launch.blocks)
        """Those to run. Choosing the sample leaves the ones that have started in their places."""
        self._head = 1 if run.launch.blocks >= WORTHWHILE * LEAST_WAVES * width else 0
        """How many waves start before a sample is chosen. 0 once there is nothing to choose."""
        self._plan: Plan | None = None
        self._cycles, self._trust = np.zeros((2, run.launch.blocks))

    @property
    def has_chosen(self) -> bool:
        return not self._head

    def note_end(self, block: int, cycles: int, started: int) -> None:
        """A block has taken so many cycles, and so many blocks have started by now."""
        self._cycles[block] = cycles
        self._trust[block] = _DRAINED if started == len(self.blocks) else 1
        if started != self._head * self._width:
            return
        if started < len(self.blocks) and not self._settling.has_settled(cycles):
            self._head += 1
        else:
            self._choose(block)
            self._head = 0

    def _choose(self, finished: int) -> None:
        run, width, shortcut = self._run, self._width, self._shortcut
        work = shortcut.census() if shortcut.census else work_of_blocks(run.launch)
        ops = work.total(work.ops)
        issued = sum(len(log.issued) for log in run.recorder.threads if log.block == finished)
        # The block that ends first may be one that does next to nothing, and tells little of the others.
        rate = issued / ops[finished] if ops[finished] >= ops.mean() / 2 > 0 else 1
        budget = run.settings.sample_instructions
        sample = choose_sample(work, width, shortcut, budget, instructions=rate * ops.mean() * width, head=self._head)
        if sample is None:
            return
        timed = np.isin(np.arange(len(ops)) // width, sample.waves)
        self._plan, self.blocks = (work, sample), np.flatnonzero(timed).tolist()
        if shortcut.caches:
            shortcut.caches.follow(timed)

    def estimate(self, timeline: Timeline) -> Estimate:
        if self._plan is None:
            return Estimate()
        work, sample = self._plan
        fitted = fit(work, self._width, sample, self._cycles, self._trust)
        expected = fitted.cycles.copy()
        timed = self._cycles[self.blocks]
        expected[self.blocks] = timed
        skipped = max(_end(expected.tolist(), self._width) - _end(timed.tolist(), self._width), 0)
        return estimate(skipped, fitted.error, timeline, self._plan, self._shortcut.main_memory)


def _end(durations: Iterable[float], width: int) -> float:
    """A long block near the end leaves the other cores idle, so the order counts."""
    ends = [0.0] * width
    for duration in durations:
        heapreplace(ends, ends[0] + duration)
    return max(ends)

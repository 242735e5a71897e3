"""The sampler for a grid with many more blocks than cores: a few waves of its blocks are timed."""

from collections.abc import Iterable, Sequence
from heapq import heapreplace

import numpy as np

from tiletick.sim.engine.thread import Run
from tiletick.sim.sampling.error_control import WORTHWHILE
from tiletick.sim.sampling.extrapolation import FittingSampler, fit
from tiletick.sim.sampling.plan import LEAST_WAVES, Sample, Sampling, choose_sample
from tiletick.sim.sampling.work import Work, work_of_blocks
from tiletick.sim.timeline.record import Timeline

_DRAINED = 0.01
"""A block that ended on an emptying machine counts only if the sample has no other like it."""


class BlockSampler(FittingSampler):
    def __init__(self, run: Run, sampling: Sampling, width: int) -> None:
        """`width` blocks run at once."""
        super().__init__(run, sampling)
        blocks, threads = run.launch.blocks, sum(stream.copies for stream in run.launch.kernel.streams)
        run.recorder.sure_threads = min(blocks, LEAST_WAVES * width) * threads
        self._width = width
        self._blocks: Sequence[int] = range(blocks)
        """Those to run. Choosing the sample leaves the ones that have started in their places."""
        self._head = 1 if blocks >= WORTHWHILE * LEAST_WAVES * width else 0
        """How many waves start before a sample is chosen. 0 once there is nothing to choose."""
        self._cycles, self._trust = np.zeros((2, blocks))

    def note_end(self, block: int, cycles: int, started: int) -> Sequence[int] | None:
        self._cycles[block] = cycles
        self._trust[block] = _DRAINED if started == len(self._blocks) else 1
        if started == self._head * self._width:
            if started < len(self._blocks) and not self._warm_up.is_over(cycles):
                self._head += 1
            else:
                self._choose(block)
                self._head = 0
        return None if self._head else self._blocks

    def _choose(self, finished: int) -> None:
        run, width, sampling = self._run, self._width, self._sampling
        work = sampling.census() if sampling.census else work_of_blocks(run.launch)
        ops = work.total(work.ops)
        issued = sum(len(log.issued) for log in run.recorder.threads if log.block == finished)
        # The block that ends first may be one that does next to nothing, and tells little of the others.
        rate = issued / ops[finished] if ops[finished] >= ops.mean() / 2 > 0 else 1
        budget = run.settings.sample_instructions
        sample = choose_sample(work, width, sampling, budget, instructions=rate * ops.mean() * width, head=self._head)
        if sample is None:
            return
        timed = np.isin(np.arange(len(ops)) // width, sample.waves)
        self._blocks = np.flatnonzero(timed).tolist()
        self._adopt(work, sample, timed)

    def _skipped(self, timeline: Timeline, work: Work, sample: Sample) -> tuple[float, float]:
        fitted = fit(work, self._width, sample, self._cycles, self._trust)
        expected = fitted.cycles.copy()
        timed = self._cycles[self._blocks]
        expected[self._blocks] = timed
        skipped = max(_end(expected.tolist(), self._width) - _end(timed.tolist(), self._width), 0)
        return skipped, fitted.error


def _end(durations: Iterable[float], width: int) -> float:
    """A long block near the end leaves the other cores idle, so the order counts."""
    ends = [0.0] * width
    for duration in durations:
        heapreplace(ends, ends[0] + duration)
    return max(ends)

"""The shortcut for a folded grid: every block runs the same few waves of its programs, and skips the others.

The waves are chosen much as those of a grid of blocks are, in `sampling`. But a program cannot move to a core that
falls free. So the sample has to load the blocks in the same proportions as the whole launch does, and each block's
end is worked out by itself. The latest of them ends the launch.
"""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import inf

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine import Process
from tiletick.sim.sampling import Pick, fitted_cycles, is_representative, is_uneven, sample_after, standard_error
from tiletick.sim.settling import Settling
from tiletick.sim.thread import Run, Thread
from tiletick.sim.timeline import Timeline
from tiletick.sim.work import work_of_programs

_LOPSIDED = 0.1
"""Blocks whose work differs by more than this fraction end at different times, and the last then have the links."""
_MOST_SAMPLED = 0.35
"""After a long warm-up, a sample may save too little to be worth its error."""
_LOOKS_IN_A_WAVE = 4
_LEAD = 2
"""Loads run a wave ahead of the one that is being computed, and a full cache takes another to slow them."""
_MANY_WAVES = 8
"""Enough to tell a rhythm, or one change of pace, from noise."""
_LEAST_INSTRUCTIONS, _AMPLE_INSTRUCTIONS = 15_000, 30_000
"""Cores start one after another, and end so. A sample of tiny programs must be long enough to outlast both."""


class WaveSampler:
    def __init__(self, run: Run, programs: int, settling: Settling, fast_forward: Callable[[float], None]) -> None:
        self._run, self.programs, self._blocks = run, programs, run.launch.blocks
        self._settling, self._fast_forward = settling, fast_forward
        self.sample: Sequence[Pick] | None = None
        """The programs to run. None if all of them are."""
        self.standard_error = 0.0
        """Of the extrapolation, as a fraction."""
        self._chosen = False
        self._head = 1
        """How many waves run before a sample is chosen."""
        self._waves: Sequence[int] = range(-(-programs // self._blocks))
        """Those to run."""
        self._issued = [0] * len(self._waves)
        """For each of them, the rows that all threads had issued by its end."""
        self._work: Array = np.ones(programs)

    def waves(self, thread: Thread, trips: int) -> Iterator[int]:
        """The waves that a thread runs, out of the `trips` that its block has."""
        position, issued = 0, self._run.recorder.threads[thread.index].issued
        while position < len(self._waves) and self._waves[position] < trips:
            yield self._waves[position]
            self._issued[position] += len(issued)
            position += 1
            if not self._chosen and position == self._head:
                self._end_head(thread)

    def _end_head(self, thread: Thread) -> None:
        """The first thread to get through the head decides for all."""
        run = self._run
        if not self._settling.has_settled(int(run.env.now)) and self._head + 1 < len(self._waves):
            self._head += 1
            return
        self._chosen = True
        work = work_of_programs(run.launch, self.programs)
        threads_in_a_block = sum(stream.copies for stream in run.launch.kernel.streams)
        size = len(run.recorder.threads[thread.index].issued) * threads_in_a_block / self._head
        if work is not None:  # this thread's programs may be far shorter or longer than most
            own = work[thread.block :: self._blocks][: self._head].mean()
            size = size * work.mean() / own if own else work.mean()
        budget = run.settings.sample_instructions
        least = int(np.clip(size * self.programs / 10, _LEAST_INSTRUCTIONS, _AMPLE_INSTRUCTIONS))
        sample = sample_after(self._head - 1, self.programs, self._blocks, int(size), budget, least)
        if not sample or len(sample) > _MOST_SAMPLED * self.programs:
            return
        if work is not None and is_uneven(sample, work):
            sample = _balanced(sample, work, self._blocks, self._head)
            if not is_representative(sample, work, self._blocks):
                return
            self._work = work
        self.sample = sample
        self._waves = sorted({pick.block // self._blocks for pick in sample})
        run.env.process(self._age_caches())

    def _age_caches(self) -> Process:
        """Tells the caches of each gap when the pipes reach it. The dispatchers are some waves further on."""
        env, recorder, told = self._run.env, self._run.recorder, 0
        work = np.add.reduceat(self._work, range(0, self.programs, self._blocks))
        while env.peek() < inf and told < len(self._waves) - 1:
            # A wave that only some threads have issued has fewer rows to its name than the one before.
            issued = self._issued[: int(np.argmax(self._issued[: len(self._waves) - 1])) + 1]
            done = bisect(issued, recorder.rows_done)
            loading = min(done + _LEAD, len(self._waves) - 1)
            if done > told and self._waves[loading] > loading:
                passed = work[: self._waves[loading]].sum()
                self._fast_forward(passed / max(work[list(self._waves[:loading])].sum(), 1))
            told = max(told, done)
            yield env.timeout(1 + env.now // (_LOOKS_IN_A_WAVE * (told + 1)))

    def extrapolate(self, timeline: Timeline) -> float:
        """After the run: the cycle at which the launch would have ended with all its programs."""
        assert self.sample
        numbers, weights = map(np.array, zip(*self.sample))
        cycles = self._cycles(timeline)
        measured = np.flatnonzero(weights > 1).reshape(-1, self._blocks)
        many = len(measured) >= _MANY_WAVES
        if many:
            cycles[measured] = _without_slot_rhythm(cycles[measured])
        expected = fitted_cycles(self.sample, cycles, self._work)
        residuals = (cycles - expected[numbers])[measured]
        if many:
            self.standard_error = _error_of_pace(residuals.mean(axis=1)) / max(expected.mean(), 1)
        else:
            self.standard_error = standard_error(self.sample, cycles, self._work, self._blocks)
        left_out = np.ones(self.programs, bool)
        left_out[numbers] = False
        block = np.arange(self.programs) % self._blocks
        # A block may be slower than its work tells: its programs' masks may be fuller, or their data further away.
        slower = _lasting_differences(residuals)
        added = np.bincount(block, np.maximum(expected + slower[block], 0) * left_out)
        return float(max(timeline.threads.end + added[timeline.threads.block]))

    def _cycles(self, timeline: Timeline) -> Array:
        """Of each program of the sample: from the end of the one before it on its block, to its own."""
        assert self.sample
        rows, waves = timeline.rows, timeline.waves()
        inside = waves >= 0
        ends = np.zeros((len(self._waves), self._blocks))
        places = np.searchsorted(self._waves, waves[inside]), timeline.threads.block[rows.thread[inside]]
        np.maximum.at(ends, places, rows.done[inside].astype(float))
        return np.diff(np.maximum.accumulate(ends), axis=0, prepend=0).ravel()[: len(self.sample)]


def _balanced(sample: Sequence[Pick], work: Array, blocks: int, least_head: int) -> Sequence[Pick]:
    """A sample as large, with the wave from each stretch that best keeps the blocks' shares of the work."""
    weights = [pick.weight for pick in sample[::blocks]]
    measured = [position for position, weight in enumerate(weights) if weight > 1]
    head, stretches, tail = measured[0], len(measured), sample[(measured[-1] + 1) * blocks :]
    by_wave = work[: tail[0].block].reshape(-1, blocks)
    totals = by_wave.sum(axis=0)
    if np.ptp(totals) > _LOPSIDED * totals.max():
        # The light blocks should end as far into the sample as into the launch, and a long head would prevent that.
        head, stretches = least_head, stretches + head - least_head
    # Only the differences between blocks matter here.
    by_wave = by_wave - by_wave.mean(axis=1, keepdims=True)
    picks, taken = [Pick(number, 1) for number in range(head * blocks)], by_wave[:head].sum(axis=0)
    edges = [head + (len(by_wave) - head) * number // stretches for number in range(stretches + 1)]
    for count, (low, high) in enumerate(pairwise(edges), head + 1):
        misfit = ((taken + by_wave[low:high] - count * by_wave[:high].mean(axis=0)) ** 2).sum(axis=1).round(3)
        wave = min(range(low, high), key=lambda wave: (misfit[wave - low], abs(2 * wave + 1 - low - high)))
        taken += by_wave[wave]
        picks += [Pick(number, high - low) for number in range(wave * blocks, (wave + 1) * blocks)]
    return [*picks, *tail]


def _without_slot_rhythm(cycles: Array) -> Array:
    """With two slots, programs often end in pairs: a long wait, then a short one. That is no change of pace."""
    signs = (-1.0) ** np.arange(len(cycles))
    swing = np.mean(np.diff(cycles.mean(axis=1)) * signs[1:]) / 2
    return np.asarray(cycles - swing * signs[:, None])


def _error_of_pace(waves: Array) -> float:
    """In cycles: the noise among the waves, and not knowing where in a stretch the pace changed, as when L2 fills."""
    # A program overlaps the next, so some of its time is put down to that one. Within a pair this evens out.
    pairs = waves[len(waves) % 2 :].reshape(-1, 2).mean(axis=1)
    # For normal noise, a third of the differences between two draws are below 0.6 standard deviations. The larger
    # ones may be the change of pace.
    steps = np.diff(pairs)
    noise = np.quantile(np.abs(steps - np.median(steps)), 1 / 3) / 0.6 / np.sqrt(len(pairs))
    return float(np.hypot(noise, np.ptp(pairs) / len(waves) / np.sqrt(12)))


def _lasting_differences(residuals: Array) -> Array:
    """Each block's mean over the waves, shrunk towards 0 by as much as chance could explain its distance from 0.

    The slowest block ends the launch, so taking chance for a lasting difference would make every estimate too long.
    """
    residuals = residuals - residuals.mean(axis=1, keepdims=True)
    means = residuals.mean(axis=0)
    chance = residuals.var(axis=0, ddof=1).mean() / len(residuals)
    return np.asarray(means * max(1 - chance / max(means.var(), 1e-9), 0))

"""The sampler for a folded grid or a persistent kernel: every block runs the same few iterations of its outer loop.

An iteration of all the blocks is a wave. A program cannot move to an idle core, so each block's end is
worked out by itself, and the latest of them ends the launch.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.ir.control import ForOp
from tiletick.sim.sampling.error_control import WORTHWHILE
from tiletick.sim.sampling.extrapolation import FittingSampler, fit
from tiletick.sim.sampling.plan import END, LEAST_WAVES, Sample, Sampling, choose_sample, is_uneven
from tiletick.sim.sampling.work import Work, work_of_iterations
from tiletick.sim.timeline.record import Timeline

LEAST_TRIPS = WORTHWHILE * LEAST_WAVES
"""A block with fewer runs them all."""


class WaveSampler(FittingSampler):
    def __init__(self, run: Run, sampling: Sampling, loops: Sequence[ForOp], period: int) -> None:
        """`loops` has one for each stream. Iterations are left out in whole `period`s."""
        super().__init__(run, sampling)
        run.waves = self._waves
        self._loops, self._period, self._blocks = loops, period, run.launch.blocks
        self._head = period
        """How many waves run before a sample is chosen."""
        self._has_decided = False
        self._timed = np.ones((0, self._blocks), bool)
        """Once a sample is chosen: by wave and block, whether the program is run."""

    @property
    def timed_iterations(self) -> str | None:
        if self._chosen is None:
            return None
        if not self._run.launch.folding:
            return "a sample of its outer loop's iterations was"
        work, _ = self._chosen
        return f"{self._timed.sum()} of {work.present.sum()} programs were"

    def _waves(self, thread: Thread, trips: int) -> Iterator[int]:
        """The waves that a thread runs, out of the `trips` that its block has."""
        wave = 0
        while wave < trips and (self._chosen is None or wave < self._head):
            yield wave
            wave += 1
            if not self._has_decided and wave == self._head and trips >= LEAST_TRIPS:
                self._end_head(thread, trips)
        yield from (wave + np.flatnonzero(self._timed[wave:, thread.block])).tolist()

    def _end_head(self, thread: Thread, trips: int) -> None:
        """The first thread to get through the head decides for all."""
        run, period = self._run, self._period
        if not self._warm_up.is_over(int(run.env.now)) and self._head + period < trips:
            self._head += period
            return
        self._has_decided = True
        if (work := work_of_iterations(run.launch, self._loops)) is None:
            return
        ops = work.total(work.ops).reshape(-1, self._blocks)
        # Some ops issue many instructions. This thread has shown how many.
        threads = sum(stream.copies for stream in run.launch.kernel.streams)
        issued = len(run.recorder.threads[thread.index].issued) * threads
        own = ops[: self._head, thread.block].sum()
        size = ops.sum(axis=1).mean() * (max(issued / own, 1) if own else 1)
        budget = run.settings.sample_instructions
        sample = choose_sample(
            work, self._blocks, self._sampling, budget, instructions=size, head=self._head, period=period, pinned=True
        )
        if sample is None:
            return
        present = work.present.reshape(ops.shape)
        wave, lengths = np.arange(len(ops))[:, None], present.sum(axis=0)
        # A block that ends early has a last turn of its own, which leaves the flags as the code after the loop expects.
        own_end = (wave >= (lengths - 1) // period * period) | (lengths < LEAST_TRIPS)
        self._timed = present & (np.isin(wave, sample.waves) | own_end)
        self._adopt(work, sample, self._timed.ravel())

    def _skipped(self, timeline: Timeline, work: Work, sample: Sample) -> tuple[float, float] | None:
        cycles = self._cycles(timeline, self._timed)
        measured = np.zeros_like(self._timed)
        measured[sample.waves[sample.strata != END]] = True
        measured &= self._timed
        if not measured.any():
            return None
        fitted = fit(work, self._blocks, sample, cycles.ravel(), self._timed.ravel().astype(float))
        expected = fitted.cycles.reshape(cycles.shape)
        left_out = work.present.reshape(cycles.shape) & ~self._timed

        def end(paces: Array) -> float:
            added = np.maximum((paces * left_out).sum(axis=0), 0)
            return float(max(timeline.threads.end + added[timeline.threads.block]))

        # A block may be slower than its work tells: its data may be further away, or it may wait behind the others.
        ends = [end(expected + _lasting_differences(cycles - expected, measured, sample))]
        totals = work.totals().reshape(*cycles.shape, -1)
        if is_uneven(totals[:, :, :2].sum(axis=0)):
            # One fit does not suit unlike blocks well. Each block's own mean pace is a second opinion.
            ends.append(end(_means(cycles, measured)))
        latest = float(np.mean(ends))
        hidden = _hidden_cycles(totals, sample, timeline) / max(timeline.cycles, 1)
        error = float(np.linalg.norm([fitted.error, np.std(ends) / max(latest, 1), hidden]))
        return latest - timeline.cycles, error

    def _cycles(self, timeline: Timeline, timed: Array) -> Array:
        """Of each program that was run: from the end of the one before it on its block, to its own."""
        rows, threads, waves = timeline.rows, timeline.threads, timeline.waves()
        inside = (waves >= 0) & (waves < len(timed))
        places = waves[inside], threads.block[rows.thread[inside]]
        ends, issued = np.zeros((2, *timed.shape))
        np.maximum.at(ends, places, rows.done[inside].astype(float))
        np.maximum.at(issued, places, rows.issue[inside].astype(float))
        # A program that exits early has no row, but it took its turn on the dispatcher.
        for block in np.flatnonzero((timed & (ends == 0)).any(axis=0)):
            ran, own = np.flatnonzero(timed[:, block]), threads.block == block
            known = np.flatnonzero(ends[ran, block])
            clock = np.r_[threads.start[own].min(), issued[ran[known], block], threads.end[own].max()]
            passed = np.interp(np.arange(len(ran)), np.r_[-1, known, len(ran)], clock)
            ends[ran, block] = np.maximum(ends[ran, block], passed)
        return np.diff(np.maximum.accumulate(ends), axis=0, prepend=0)


def _hidden_cycles(totals: Array, sample: Sample, timeline: Timeline) -> float:
    """About how much time a sample gains by having more than its share of the changes between heavy and light waves.

    At a change the two overlap: cores that started first reach it first, and a dispatcher runs ahead of its pipes.
    """
    loads = (totals / np.maximum(totals.mean(axis=(0, 1)), 1e-9)).mean(axis=1)

    def extra_drops(load: Array) -> float:
        stretches = load[sample.waves[sample.strata >= 0]].reshape(sample.strata.max() + 1, -1)
        length = stretches.shape[1]
        everywhere = load[: len(load) // length * length].reshape(-1, length)
        sampled, due = (np.maximum(-np.diff(each.mean(axis=1)), 0).mean() for each in (stretches, everywhere))
        return float(max(sampled - due, 0) * (len(stretches) - 1) / max(np.abs(load).max(), 1e-9))

    ahead = (timeline.rows.done - timeline.rows.issue).max(initial=0)
    changes = extra_drops(loads[:, 2]) + extra_drops(-loads[:, 2])
    return float(extra_drops(loads[:, :2].mean(axis=1)) * ahead + changes * np.ptp(timeline.threads.start)) / 2


def _means(cycles: Array, measured: Array) -> Array:
    return np.asarray((cycles * measured).sum(axis=0) / np.maximum(measured.sum(axis=0), 1))


def _lasting_differences(residuals: Array, measured: Array, sample: Sample) -> Array:
    """Each block's mean residual, shrunk towards the mean of all by as much as chance could explain its distance.

    The slowest block ends the launch, so taking chance for a lasting difference would make every estimate too long.
    """
    means, residuals = _means(residuals, measured), residuals * measured
    stretches = [sample.waves[sample.strata == number] for number in range(sample.strata.max() + 1)]
    by_stretch = np.array([residuals[waves].mean(axis=0) for waves in stretches])
    by_stretch -= by_stretch.mean(axis=1, keepdims=True)
    chance = by_stretch.var(axis=0, ddof=1).mean() / len(by_stretch)
    return np.asarray(means.mean() + (means - means.mean()) * max(1 - chance / max(means.var(), 1e-9), 0))

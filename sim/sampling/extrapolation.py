"""From the cycles of the programs that were timed to those of all programs, and how sure that is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.sampler import Estimate, Sampler
from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.sampling.plan import END, Sample, Sampling
from tiletick.sim.sampling.warm_up import WarmUp
from tiletick.sim.sampling.work import Work
from tiletick.sim.timeline.record import Timeline

_LEFT_OUT = -3
_DOUBT = 0.5
"""The part of the fit's correction to the sample's plain mean that is counted as its standard error."""


class Fit(NamedTuple):
    cycles: Array
    """What each program of the launch is expected to take."""
    error: float
    """The standard error of their sum, as a fraction."""


def fit(work: Work, width: int, sample: Sample, cycles: Array, trust: Array) -> Fit:
    """`cycles` and `trust`, which is 0 where there is nothing to learn from, have an entry for each program."""
    wave = np.arange(len(cycles)) // width
    totals = work.totals()
    # A program is slowed by the bytes of those that run beside it, as well as by its own. Misses count only
    # for all together, since whichever core is ahead takes those of a shared tile.
    step = work.timetable(width)
    beside = np.column_stack([np.bincount(step, column)[step] for column in totals.T[1:]])
    features = np.column_stack([np.ones(len(cycles)), totals[:, :2], beside, work.details()])
    features *= work.present[:, None]
    features /= np.maximum(features.max(axis=0), 1e-9)
    strata = np.full(wave[-1] + 1, _LEFT_OUT)
    strata[sample.waves] = sample.strata
    stratum = strata[wave]
    used = (trust > 0) & (stratum != END)
    root = np.sqrt(trust[used])
    expected = features @ non_negative_fit(features[used] * root[:, None], cycles[used] * root)

    measured = (trust > 0) & (stratum >= 0)
    weights = np.bincount(stratum[measured], trust[measured])
    excess = np.bincount(stratum[measured], ((cycles - expected) * trust)[measured])
    residuals = excess[weights > 0] / weights[weights > 0]
    noise = residuals.std(ddof=1) / np.sqrt(len(residuals)) if len(residuals) > 1 else 0
    half = np.flatnonzero(strata != END)[0] // 2  # of the head
    if half >= np.count_nonzero(sample.strata >= 0) and half > 2:
        # So few waves may agree by chance. The later ones of a long head show how much waves differ.
        recent = np.bincount(wave, (cycles - expected) * (trust > 0))[half : 2 * half] / width
        noise = max(noise, recent.std() / np.sqrt(len(residuals)))
    whole = expected[work.present & (stratum != END)].mean()
    correction = whole - expected[work.present & (stratum >= 0)].mean()
    return Fit(expected, float(np.hypot(noise, _DOUBT * correction) / max(whole, 1)))


class FittingSampler(Sampler):
    """Chooses a sample once the launch has warmed up, and fits the cycles of its programs to their work."""

    def __init__(self, run: Run, sampling: Sampling) -> None:
        self._run, self._sampling = run, sampling
        self._warm_up = WarmUp(run.recorder.hardware, sampling.crowding)
        self._chosen: tuple[Work, Sample] | None = None

    def watch(self, thread: Thread, stream: Iterator[None]) -> Iterator[None]:
        return self._warm_up.watch(thread, stream)

    def estimate(self, timeline: Timeline) -> Estimate:
        if self._chosen is None:
            return Estimate()
        work, sample = self._chosen
        if (fitted := self._skipped(timeline, work, sample)) is None:
            return Estimate(0, np.inf)
        skipped, error = fitted
        if (memory := self._sampling.main_memory) and work.beyond_cache is not None:
            # The launch ends with write-backs still queued only once, but each stretch stands for many like it.
            backlog = memory.backlog(timeline.cycles)
            skipped += backlog * (sample.weights.max() - 1)
            skipped = max(skipped, work.beyond_cache.sum() / memory.rate - backlog - timeline.cycles)
        return Estimate(skipped, error * np.sqrt(max(skipped, 0) / max(skipped + timeline.cycles, 1)))

    def _skipped(self, timeline: Timeline, work: Work, sample: Sample) -> tuple[float, float] | None:
        """The cycles that the fit adds, and the error of those alone. None if nothing was measured."""
        raise NotImplementedError

    def _adopt(self, work: Work, sample: Sample, timed: Array) -> None:
        """`timed` says for each program whether it will run."""
        self._chosen = work, sample
        if self._sampling.caches:
            self._sampling.caches.follow(timed)


def non_negative_fit(features: Array, values: Array) -> Array:
    """Least squares in which no kind of work saves time. The most negative term is dropped until none is left."""
    kept = np.ones(features.shape[1], bool)
    gram, moments = features.T @ features, features.T @ values
    while True:
        terms = np.zeros(len(kept))
        terms[kept] = np.linalg.lstsq(gram[kept][:, kept], moments[kept], rcond=1e-9)[0]
        if terms.min() >= 0:
            return terms
        kept[terms.argmin()] = False

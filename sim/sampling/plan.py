"""Which waves of a large launch to time. A *wave* is the programs that run at once.

The first waves, which find the pipes empty, and the last, which holds the edges of the data, stand for themselves.
The waves between are cut into strata, and one stretch of each is timed. The stretches are placed so that together
they are a miniature of the launch: see `balance`.
"""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.links import Link
from tiletick.sim.sampling.balance import balanced_stretches
from tiletick.sim.sampling.error_control import AFFORDABLE, WORTHWHILE
from tiletick.sim.sampling.long_loop import SyncChoices
from tiletick.sim.sampling.work import Work

END, RARE = -1, -2
LEAST_WAVES = 4
_ENOUGH_WAVES = 24
_PART_OF_BUDGET = 5
"""Cores start one after another, and end so. To outlast both, even tiny programs get this fraction of the budget."""
_LONG = 20
"""Budgets. To avoid timing so long a launch whole, a retry may take half of its waves, and not only a third."""
_UNEVEN = 3
"""So many times as much is timed where waves differ."""
_ALIKE = 0.02
"""Waves whose work varies by less than this fraction are taken to be alike."""
_MOST_MISFIT = 0.04
"""How far a sample's work may be from its share of the launch's. The fit makes up for that much."""
_LOPSIDED = 0.1
"""Cores whose work differs by more than this fraction end at different times."""
_PART_IN_HEAD = 6
_MOST_STRATA = 8
_PHASES = 16


class Sample(NamedTuple):
    """Arrays have an entry for each wave that is timed, in order."""

    waves: Array
    weights: Array
    """How many waves it stands for."""
    strata: Array
    """The number of its stretch. It is END at the launch's two ends, and RARE for a wave with a rare kind of work."""


class Caches(Protocol):
    """A target's caches, if what they hold depends on the waves that a sample leaves out."""

    def replay(self, work: Work, width: int) -> Array:
        """Passes all accesses through them without time. Returns each program's bytes to and from main memory."""

    def follow(self, timed: Array) -> None:
        """From now on, the accesses of the programs that are `timed` hit and miss as they did in the replay."""


class Sampling(NamedTuple):
    """How a target lets a launch be sampled. It may do so if the blocks do not wait for each other."""

    effort: int = 1
    """How many times the usual sample to take."""
    caches: Caches | None = None
    crowding: Callable[[], float] = lambda: 0
    """See `WarmUp`."""
    main_memory: Link | None = None
    """What carries the bytes that the `caches` do not hold."""
    sync_choices: SyncChoices | None = None
    """Given if the outer loop of a persistent kernel may be sampled."""
    census: Callable[[], Work] | None = None
    """The work of the blocks, if the target has its own way to count it."""


def choose_sample(
    work: Work,
    width: int,
    sampling: Sampling,
    budget: int,
    *,
    instructions: float,
    head: int = 1,
    period: int = 1,
    pinned: bool = False,
) -> Sample | None:
    """None if every wave should be timed.

    A wave has `width` programs and about so many `instructions`. The first `head` waves have run already. Waves are
    left out in whole `period`s. Programs are `pinned` if each must run on the core of its place in the wave.
    """
    count = len(work.present) // width
    affordable = budget / max(instructions, 1) - (head - period)
    enough = max(_ENOUGH_WAVES * period, affordable / _PART_OF_BUDGET)
    least = LEAST_WAVES * period

    timed = int(max(min(enough, affordable), least))
    most = (count - head + period) // WORTHWHILE
    is_long_retry = sampling.effort > 1 and count * instructions > _LONG * budget
    largest = (count - head + period) // 2 if is_long_retry else most
    if timed * sampling.effort > largest:
        return None
    if not work.complete and sampling.caches and count * instructions < AFFORDABLE * budget:
        return None  # nobody can tell what the caches would hold
    if sampling.caches:
        work.beyond_cache = sampling.caches.replay(work, width)
    totals, details = (each[: count * width].reshape(count, width, -1) for each in (work.totals(), work.details()))
    uneven = not work.complete or is_uneven(totals[head:-1, :, :2])
    if uneven or _changes_pace(totals[head:-1, :, 2]):
        # Whatever a wave costs, it takes a number of them to show how they differ.
        wanted = max(min(_UNEVEN * enough, affordable), (_UNEVEN if uneven else 1.5) * least)
        timed = min(int(wanted), most)
    timed *= sampling.effort
    while timed <= largest:
        sample, misfit = _sample(totals, details, timed, head, period, pinned=pinned)
        if misfit <= _MOST_MISFIT or timed * instructions > AFFORDABLE * budget:
            return _with_rare_paths(sample, details, period, ceil(len(work.present) / width))
        timed *= 2
    return None


def is_uneven(totals: Array) -> bool:
    """The last axis is that of the kinds of work."""
    flat = totals.reshape(-1, totals.shape[-1])
    return bool((flat.std(axis=0) > _ALIKE * flat.mean(axis=0)).any())


def _changes_pace(far: Array) -> bool:
    """Whether some parts of the launch move more bytes beyond the cache than others, as when it fills."""
    parts = np.array_split(far, min(_PHASES, len(far)))
    return is_uneven(np.array([[part.mean()] for part in parts]))


def _sample(totals: Array, details: Array, timed: int, ran: int, period: int, *, pinned: bool) -> tuple[Sample, float]:
    """About `timed` of the whole waves, and how far their work is from the launch's."""
    turns = timed // period
    by_core = totals[:, :, :2].sum(axis=0)
    # Cores with less work should end as far into the stretches as into the launch, which a long head would prevent.
    lopsided = pinned and (np.ptp(by_core, axis=0) > _LOPSIDED * by_core.max(axis=0)).any()
    head = 1 if lopsided else max(turns // _PART_IN_HEAD, 1)
    # Where waves differ, a stretch must be long enough for its waves to overlap with their real neighbours.
    strata = min(turns - head - 1, _MOST_STRATA)
    length = (turns - head - 1) // strata * period
    first, last = (head - 1) * period + ran, (len(totals) // period - 1) * period
    edges = (last - first) // period * np.arange(strata + 1) // strata * period
    starts, misfit = balanced_stretches(totals[first:last], details[first:last], edges, length, period, pinned=pinned)
    middle = (first + starts[:, None] + np.arange(length)).ravel()
    waves = np.r_[:first, middle, last : len(totals)]
    inner = slice(first, first + len(middle))
    weights, numbers = np.ones(len(waves)), np.full(len(waves), END)
    weights[inner], numbers[inner] = (last - first) / len(middle), np.arange(strata).repeat(length)
    return Sample(waves, weights, numbers), misfit


def _with_rare_paths(sample: Sample, details: Array, period: int, count: int) -> Sample:
    """Adds a wave for each kind of work that the stretches lack, so that its cost is known, and a last, partial one."""
    weights, strata = np.zeros(count), np.full(count, END)
    weights[sample.waves], strata[sample.waves] = sample.weights, sample.strata
    weights[len(details) :] = 1
    occurs = np.asarray(details.any(axis=1))
    for column in occurs.T:
        left_out = np.flatnonzero(column & (weights[: len(column)] == 0))
        if len(left_out) and not column[strata[: len(column)] != END].any():
            start = left_out[len(left_out) // 2] // period * period
            weights[start : start + period], strata[start : start + period] = 1, RARE
    waves = np.flatnonzero(weights)
    return Sample(waves, weights[waves], strata[waves])

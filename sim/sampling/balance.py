"""Places a sample so that it has its share of every kind of work, whatever the pattern in which the work comes.

Evenly spaced picks fall in step with periodic work, and random ones need to be many. These start at random, and then
each in turn moves to where the sample as a whole is most like the launch. This is known as balanced sampling.
"""

from itertools import pairwise

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.sizes import ceil_div

_MOST_CANDIDATES = 256
_ROUNDS = 4
_CONTEXT = 6
_JOINT = 3
"""A joint between wholly unlike waves is taken to be as bad as so many waves too many."""
_FAR_COST = 4
"""About how many bytes pass through a cache in the time that one comes from beyond it."""
_MINOR = 0.3
"""The weight of the details and of the waves' texture, beside the totals."""


def balanced_stretches(
    totals: Array, details: Array, edges: Array, length: int, step: int = 1, *, pinned: bool = False
) -> tuple[Array, float]:
    """Where to start a stretch of `length` waves between each two edges, and the worst error in a total that is left.

    `totals` and `details` are by wave, program and kind of work. Starts are multiples of `step`. If programs are
    `pinned` to cores, each core must have its share too.
    """
    totals = relative(totals)
    by_wave, load = totals.mean(axis=1), totals.mean(axis=2)
    # Time is not linear in work, so how the work is spread over the waves matters as well as its sum.
    columns = [by_wave, _MINOR * _scaled(by_wave**2), _MINOR * _scaled(details.mean(axis=1))]
    if pinned:
        columns.append(totals[:, :, :2].reshape(len(totals), -1) / totals.shape[1] ** 0.5)
    table = np.column_stack(columns)
    sums = np.cumsum(np.vstack([np.zeros(table.shape[1]), table - table.mean(axis=0)]), axis=0)

    random = np.random.default_rng(0)
    candidates = [
        random.permutation(np.arange(low, high - length + 1, step))[:_MOST_CANDIDATES] for low, high in pairwise(edges)
    ]
    starts = np.array([each[0] for each in candidates])

    def joint(ends: Array, beginnings: Array) -> Array:
        """Waves overlap, so a stretch should follow waves like those that it follows in the launch."""
        back = np.arange(1, min(_CONTEXT, length) + 1)
        differences = load[ends[:, None] - back] - load[np.maximum(beginnings[:, None] - back, 0)]
        return np.asarray((_JOINT * np.abs(differences).mean(axis=(1, 2))) ** 2)

    for stratum in [*range(len(starts))] * _ROUNDS:
        at, others = candidates[stratum], np.delete(starts, stratum)
        excess = (sums[others + length] - sums[others]).sum(axis=0) + sums[at + length] - sums[at]
        errors = (excess**2).sum(axis=1)
        if stratum:
            errors += joint(starts[[stratum - 1]] + length, at)
        if stratum + 1 < len(starts):
            errors += joint(at + length, starts[[stratum + 1]])
        starts[stratum] = at[np.argmin(errors.round(6))]

    timed = totals[(starts[:, None] + np.arange(length)).ravel()].mean(axis=0)
    whole = totals.mean(axis=0)
    misfit = np.abs(timed.mean(axis=0) - whole.mean(axis=0)).max()
    if pinned:  # the busiest core ends the launch
        busiest, timed_busiest = whole[:, :2].max(axis=0), timed[:, :2].max(axis=0)
        misfit = max(misfit, (np.abs(timed_busiest - busiest) / np.maximum(busiest, 1)).max() / 2)
    return starts, float(misfit)


def balanced_runs(table: Array, edges: Array, length: int) -> Array:
    """The same for many strata and a `table` of work by program, in one pass: each makes up for those before it.

    So the sample has the launch's mixture of work at every point, and not only in all.
    """
    table = _scaled(table)
    sums = np.cumsum(np.vstack([np.zeros(table.shape[1]), table]), axis=0)
    random, owed, starts = np.random.default_rng(0), np.zeros(table.shape[1]), []
    for low, high in pairwise(edges.tolist()):
        owed += (sums[high] - sums[low]) * length / (high - low)
        at = random.permutation(np.arange(low, high - length + 1, length))
        held = sums[at + length] - sums[at]
        best = np.argmin(((held - owed) ** 2).sum(axis=1))
        owed -= held[best]
        starts.append(at[best])
    return np.array(starts)


def spaced_runs(programs: int, count: int, length: int) -> list[int]:
    """`count` programs in runs of up to `length` neighbours, spread from the first program to the last."""
    length = min(length, ceil_div(count, 2))
    last_run = max((count - 1) // length, 1)
    return [place + (programs - count) * (place // length) // last_run for place in range(count)]


def misfit_of(totals: Array, timed: list[int], due: int) -> float:
    """How far the `timed` programs' work is from that of so many average ones, in the worst kind of work."""
    share = totals.mean(axis=0) * due
    return float((np.abs(totals[timed].sum(axis=0) - share) / np.maximum(share, 1)).max())


def relative(totals: Array) -> Array:
    """Each kind of work as a multiple of its mean. Bytes beyond the cache count less if they are few among all."""
    means = np.maximum(totals.mean(axis=(0, 1)), 1e-9)
    means[2:] = np.maximum(means[2:], means[1] / _FAR_COST)
    return np.asarray(totals / means)


def _scaled(columns: Array) -> Array:
    """By their root mean squares, so that a rare kind of work does not outweigh the others."""
    return np.asarray(columns / np.maximum(np.sqrt((columns**2).mean(axis=0)), 1e-9))

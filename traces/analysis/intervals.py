"""Sets of half-open intervals of time, many at once."""

from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array


class Intervals(NamedTuple):
    """Sorted by group and then by time. Those of one group neither touch nor overlap."""

    group: Array
    start: Array
    end: Array

    def of(self, group: int) -> "Intervals":
        first, last = np.searchsorted(self.group, [group, group + 1])
        return Intervals(*(column[first:last] for column in self))

    def lengths(self, groups: int) -> Array:
        """The time that each group covers."""
        return totals(self.group, self.end - self.start, groups)


class Steps(NamedTuple):
    """A level that holds from each time to the next. It is 0 before the first."""

    time: Array
    level: Array


def totals(group: Array, values: Array, groups: int) -> Array:
    """The sum of each group's integers. Unlike `np.bincount`, this stays exact past 2**53."""
    sums = np.zeros(groups, np.int64)
    np.add.at(sums, group, values.astype(np.int64, copy=False))
    return sums


def latest_so_far(group: Array, times: Array) -> Array:
    """For each position, the one up to it in its run of equal groups that has the latest time. Ties go to the last."""
    if not len(times):
        return np.zeros(0, np.int64)
    run = np.cumsum(changes(group))
    low = int(times.min())
    span = int(times.max()) - low + 1
    if span * (int(run[-1]) + 1) >= 1 << 62:
        times, low, span = np.unique(times, return_inverse=True)[1], 0, len(times)
    lifted = run * span + (times - low)
    records = np.where(lifted == np.maximum.accumulate(lifted), np.arange(len(times)), 0)
    return np.maximum.accumulate(records)


def union(group: Array, start: Array, end: Array) -> Intervals:
    """The time that each group's intervals cover. They may come in any order, overlap, or be empty."""
    kept = np.flatnonzero(end > start)
    kept = kept[np.lexsort((start[kept], group[kept]))]
    group, start, end = group[kept], start[kept], end[kept]
    reach = end[latest_so_far(group, end)]
    opens = changes(group)
    opens[1:] |= start[1:] > reach[:-1]
    return Intervals(group[opens], start[opens], reach[np.roll(opens, -1)])


def levels(start: Array, end: Array, weight: Array | int = 1) -> Steps:
    """The total weight of the intervals that are open, over time."""
    weights = np.broadcast_to(weight, start.shape)
    time, position = np.unique(np.concatenate([start, end]), return_inverse=True)
    change = totals(position, np.concatenate([weights, -weights]), len(time))
    return Steps(time[change != 0], np.cumsum(change)[change != 0])


def coverage(intervals: Intervals, edges: Array) -> Array:
    """The share of each bin between `edges` that the intervals of one group cover."""
    if not len(intervals.start):
        return np.zeros(len(edges) - 1)
    covered = np.cumsum(intervals.end - intervals.start)
    times = np.column_stack([intervals.start, intervals.end]).ravel()
    so_far = np.column_stack([np.r_[0, covered[:-1]], covered]).ravel()
    return np.asarray(np.clip(np.diff(np.interp(edges, times, so_far)) / np.diff(edges), 0, 1))

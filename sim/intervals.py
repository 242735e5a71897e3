"""Sets of half-open intervals, such as the bytes of a region or the cycles in which a pipe works."""

from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes, ranges, sorted_runs
from tiletick.sim.dtypes import Array


class Spans(NamedTuple):
    """One set. Its intervals are sorted and disjoint."""

    begin: Array
    end: Array

    @classmethod
    def of_runs(cls, begin: Array, end: Array) -> "Spans":
        order = np.argsort(begin)
        begin, reach = begin[order], np.maximum.accumulate(end[order])
        gap = np.flatnonzero(begin[1:] > reach[:-1])
        return cls(np.r_[begin[:1], begin[gap + 1]], np.r_[reach[gap], reach[-1:]])

    def __and__(self, other: "Spans") -> "Spans":
        first = np.searchsorted(other.end, self.begin, "right")
        own, met = ranges(first, np.maximum(np.searchsorted(other.begin, self.end) - first, 0))
        return Spans(np.maximum(self.begin[own], other.begin[met]), np.minimum(self.end[own], other.end[met]))

    def below(self, numbers: Array) -> Array:
        """How many of the set lie below each number."""
        whole = np.searchsorted(self.end, numbers, "right")
        begun = np.minimum(np.r_[self.begin, np.iinfo(np.int64).max][whole], numbers)
        return np.asarray(np.r_[0, np.cumsum(self.end - self.begin)][whole] + numbers - begun)

    def coverage(self, edges: Array) -> Array:
        """The share of each bin between `edges` that the set covers."""
        return np.asarray(np.clip(np.diff(self.below(edges)) / np.diff(edges), 0, 1))

    @property
    def size(self) -> int:
        return int((self.end - self.begin).sum())

    @property
    def span(self) -> list[int]:
        return [int(self.begin[0]), int(self.end[-1])]

    def as_bytes(self) -> str:
        span = f"{self.begin[0]}..{self.end[-1] - 1}"
        return f"bytes {span}" if len(self.begin) == 1 else f"{self.size} bytes within {span}"


class Intervals(NamedTuple):
    """Many sets, sorted by group and then by time. Those of one group neither touch nor overlap."""

    group: Array
    start: Array
    end: Array

    def of(self, group: int) -> Spans:
        first, last = np.searchsorted(self.group, [group, group + 1])
        return Spans(self.start[first:last], self.end[first:last])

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
    starts = np.flatnonzero(changes(group))
    low = int(times.min())
    span = int(times.max()) - low + 1
    if span * (len(starts) + 1) >= 1 << 62:
        times, low, span = np.unique(times, return_inverse=True)[1], 0, len(times)
    # Each run is lifted above those before it, so that one running maximum serves them all.
    lifted = np.repeat(np.arange(len(starts)) * span - low, np.diff(starts, append=len(times)))
    lifted += times
    records = np.flatnonzero(lifted == np.maximum.accumulate(lifted))
    return np.repeat(records, np.diff(records, append=len(times)))


def union(group: Array, start: Array, end: Array) -> Intervals:
    """The time that each group's intervals cover. They may come in any order, overlap, or be empty."""
    kept = np.flatnonzero(end > start)
    kept = kept.take(sorted_runs(group.take(kept), start.take(kept))[0])
    group, start, end = group.take(kept), start.take(kept), end.take(kept)
    reach = end.take(latest_so_far(group, end))
    opens = changes(group)
    opens[1:] |= start[1:] > reach[:-1]
    firsts = np.flatnonzero(opens)
    return Intervals(group.take(firsts), start.take(firsts), reach.take(np.roll(firsts, -1) - 1))


def levels(start: Array, end: Array, weight: Array | int = 1) -> Steps:
    """The total weight of the intervals that are open, over time."""
    weights = np.broadcast_to(weight, start.shape)
    time, position = np.unique(np.concatenate([start, end]), return_inverse=True)
    change = totals(position, np.concatenate([weights, -weights]), len(time))
    return Steps(time[change != 0], np.cumsum(change)[change != 0])

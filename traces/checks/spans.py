"""Sets of integers, such as the bytes of a region or the cycles in which a pipe works."""

from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array


class Spans(NamedTuple):
    """Half-open, sorted and disjoint."""

    begin: Array
    end: Array

    @classmethod
    def of_runs(cls, begin: Array, end: Array) -> "Spans":
        order = np.argsort(begin)
        begin, reach = begin[order], np.maximum.accumulate(end[order])
        gap = np.flatnonzero(begin[1:] > reach[:-1])
        return cls(np.r_[begin[:1], begin[gap + 1]], np.r_[reach[gap], reach[-1:]])

    def __and__(self, other: "Spans") -> "Spans":
        edges = np.unique(np.concatenate([*self, *other]))
        both = np.flatnonzero(self.holds(edges) & other.holds(edges))
        return Spans(edges[both], edges[both + 1])

    def holds(self, numbers: Array) -> Array:
        return np.searchsorted(self.begin, numbers, "right") > np.searchsorted(self.end, numbers, "right")

    def below(self, numbers: Array) -> Array:
        """How many of the set lie below each number."""
        whole = np.searchsorted(self.end, numbers, "right")
        begun = np.minimum(np.r_[self.begin, np.iinfo(np.int64).max][whole], numbers)
        return np.asarray(np.r_[0, np.cumsum(self.end - self.begin)][whole] + numbers - begun)

    @property
    def size(self) -> int:
        return int((self.end - self.begin).sum())

    @property
    def span(self) -> list[int]:
        return [int(self.begin[0]), int(self.end[-1])]

    def as_bytes(self) -> str:
        span = f"{self.begin[0]}..{self.end[-1] - 1}"
        return f"bytes {span}" if len(self.begin) == 1 else f"{self.size} bytes within {span}"

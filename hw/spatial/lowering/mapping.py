"""A mapping: where and when each program runs, and how each load is fetched."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tiletick.hw.spatial.isa.context import READER

OWN, ROW, COLUMN, FULL = SOURCES = ("own", "row", "column", "full")

Factors = tuple[tuple[str, int], ...]
"""Axes, outermost first, each with how many of its programs lie side by side."""


class Placement(NamedTuple):
    rows: Factors
    """What changes from one row of cores to the next."""
    columns: Factors
    waves: tuple[str, ...]
    """The loops over what is left of the axes, outermost first."""

    @property
    def height(self) -> int:
        return prod(factor for _, factor in self.rows)

    @property
    def width(self) -> int:
        return prod(factor for _, factor in self.columns)

    def spread(self, axis: str) -> int:
        """How many of an axis's programs run at once."""
        return prod(factor for name, factor in (*self.rows, *self.columns) if name == axis)


class Fetch(NamedTuple):
    source: str = OWN
    """Each core reads for itself, or one reads and broadcasts along its row, its column or both."""
    hoist: int = 0
    """Over how many loops its tiles stay in L1: the kernel's own from the innermost, and then the waves'."""
    depth: int = 2
    """Slots of its circular buffer. A hoisted load has one less than this, beyond those that it keeps."""
    stream: str = READER
    """The reader or the writer. They use different networks where there are two."""


class Mapping(NamedTuple):
    placement: Placement
    loads: tuple[Fetch, ...]
    """For each load of a tile, in the kernel's order."""
    store_depth: int = 2

    def with_fetch(self, number: int, fetch: Fetch) -> "Mapping":
        return self._replace(loads=(*self.loads[:number], fetch, *self.loads[number + 1 :]))


def sharers(factors: Factors, ignored: Sequence[str] | frozenset[str]) -> int:
    """How many neighbours along one dimension of the array read the same."""
    count = 1
    for axis, factor in reversed(factors):
        if axis not in ignored and factor > 1:
            break
        count *= factor
    return count

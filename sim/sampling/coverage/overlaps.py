"""Finds the accesses to one global buffer that share bytes, among those of all programs."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.program import Op
from tiletick.sim.sampling.coverage.boxes import Boxes
from tiletick.sim.sampling.coverage.paths import Paths, mixed
from tiletick.sim.sampling.coverage.sample import Sample
from tiletick.sim.sampling.coverage.subject import Undecidable

MOST_RUNS = 1 << 24
_TRIED_FOR_A_PAIR = 16
_MANY = 3
"""An access that meets more of its own program's is like one that meets so many."""
_FAR = 4
"""Iterations."""
_ADDRESS_BITS = 38
_SHARED = -1


class Footprints(NamedTuple):
    """Of one op in some lanes."""

    op: Op
    mode: Mode
    boxes: Boxes
    owner: Array
    """Accesses of different owners are never ordered."""
    cell: Array
    number: Array
    """As in `Lanes`."""

    def take(self, chosen: Array, boxes: Boxes | None = None) -> "Footprints":
        columns = (column[chosen] for column in (self.owner, self.cell, self.number))
        return Footprints(self.op, self.mode, boxes or self.boxes.take(chosen), *columns)

    def shapes(self, paths: Paths) -> Array:
        """A hash of the op and of each box, whatever its address."""
        numbers = [self.boxes.run, *(each for step in self.boxes.steps for each in step)]
        hashes = sum(paths.weight((self.op, self.mode, place)) * each for place, each in enumerate(numbers))
        return np.broadcast_to(hashes, len(self.owner))


class Suspect(NamedTuple):
    """A fault that a simulation must confirm or clear."""

    kind: str
    """Of the finding that would confirm it."""
    sites: frozenset[Site]
    example: Array
    """The cells that should be enough to show it."""
    cells: Array
    """All that may have it."""


def conflict(one: Mode, other: Mode) -> bool:
    return Mode.WRITE in (one, other) or one != other


def find_overlaps(footprints: Sequence[Footprints], sample: Sample, paths: Paths) -> Iterator[Suspect]:
    """Overlaps between programs are suspects. Those within one are usual, so each kind is a fact for `paths`."""
    footprints = _distinct(_crowded(footprints), sample, paths)
    if sum(int(each.boxes.runs.sum()) for each in footprints) > MOST_RUNS:
        raise Undecidable("its accesses are too scattered to compare")
    by_op: dict[tuple[Op, Mode], list[Footprints]] = {}
    for each in _crowded([each.take(*each.boxes.laid_out()) for each in footprints]):
        by_op.setdefault((each.op, each.mode), []).append(each)
    ops = [_Runs(parts, sample) for parts in by_op.values()]
    for one, other in product(ops, ops):
        if one.mode != Mode.READ and conflict(one.mode, other.mode):
            yield from one.races(other)
            facts, seen = one.meetings(other)
            paths.note_facts(mixed(facts + paths.weight((one.op, other.op))), other.cell, seen)


def _clusters(footprints: Sequence[Footprints]) -> tuple[Array, Array]:
    """All boxes in order of address, and where each cluster starts: boxes whose spans meet, directly or by others."""
    low = np.concatenate([each.boxes.low for each in footprints])
    order = np.argsort(low, kind="stable")
    reach = np.maximum.accumulate(np.concatenate([each.boxes.high for each in footprints])[order])
    return order, np.flatnonzero(np.r_[True, low[order[1:]] >= reach[:-1]])


def _kept(footprints: Sequence[Footprints], order: Array, firsts: Array, keep: Array) -> list[Footprints]:
    """The boxes of the clusters to `keep`."""
    kept = np.zeros(len(order), bool)
    kept[order] = np.repeat(keep, np.diff(firsts, append=len(order)))
    masks = np.split(kept, np.cumsum([len(each.owner) for each in footprints])[:-1])
    return [each.take(np.flatnonzero(mask)) for each, mask in zip(footprints, masks) if mask.any()]


def _crowded(footprints: Sequence[Footprints]) -> list[Footprints]:
    """Without the boxes whose span, from first byte to last, meets no other's."""
    if not footprints:
        return []
    order, firsts = _clusters(footprints)
    return _kept(footprints, order, firsts, np.diff(firsts, append=len(order)) > 1)


def _distinct(footprints: Sequence[Footprints], sample: Sample, paths: Paths) -> list[Footprints]:
    """Of clusters that one program has to itself, and that differ only in where they lie, one stands for all."""
    if not footprints:
        return []
    order, firsts = _clusters(footprints)
    sizes = np.diff(firsts, append=len(order))
    columns = zip(*((each.boxes.low, each.owner, each.cell, each.number, each.shapes(paths)) for each in footprints))
    low, owner, cell, number, shape = (np.concatenate(column)[order] for column in columns)
    low, number = (column - np.repeat(column[firsts], sizes) for column in (low, number))
    took = sample.took(cell)
    hashes = np.add.reduceat(mixed(mixed(mixed(shape + low) + number) + took), firsts)
    keep = np.minimum.reduceat(owner, firsts) != np.maximum.reduceat(owner, firsts)
    private = np.flatnonzero(~keep)
    keep[private[np.unique(hashes[private], return_index=True)[1]]] = True
    return _kept(footprints, order, firsts, keep)


class _Runs:
    """Those of one op, by address."""

    def __init__(self, parts: Sequence[Footprints], sample: Sample) -> None:
        self.op, self.mode = parts[0].op, parts[0].mode
        columns = zip(*((each.boxes.low, each.boxes.high, each.owner, each.cell, each.number) for each in parts))
        low, *others = map(np.concatenate, columns)
        order = np.argsort(low, kind="stable")
        self.low = low[order]
        self.high, self.owner, self.cell, self.number = (column[order] for column in others)
        self.took = sample.took(self.cell)
        # Runs that overlap, directly or through others, make a cluster.
        self._reach = np.maximum.accumulate(self.high)
        firsts = np.flatnonzero(np.r_[True, self.low[1:] >= self._reach[:-1]])
        self._cluster_low, self._cluster_high = self.low[firsts], np.maximum.reduceat(self.high, firsts)
        least, greatest = (each.reduceat(self.owner, firsts) for each in (np.minimum, np.maximum))
        self._cluster_owner = np.where(least == greatest, least, _SHARED)

    def _meets_another_owner(self, other: "_Runs") -> Array:
        """For each run of `other`. It may be wrongly true where ours overlap each other, but never wrongly false."""
        first = np.searchsorted(self._cluster_high, other.low, "right")
        last = np.searchsorted(self._cluster_low, other.high) - 1
        stretch = np.cumsum(changes(self._cluster_owner))
        is_mixed = stretch.take(first, mode="clip") != stretch[last]
        return np.asarray((first <= last) & (is_mixed | (self._cluster_owner[last] != other.owner)))

    def races(self, other: "_Runs") -> Iterator[Suspect]:
        theirs = np.flatnonzero(self._meets_another_owner(other))
        if not len(theirs):
            return
        example = theirs[:0]
        for run in theirs[:: -(-len(theirs) // _TRIED_FOR_A_PAIR)]:
            partners = (self.low < other.high[run]) & (self.high > other.low[run]) & (self.owner != other.owner[run])
            if partners.any():
                example = np.array([other.cell[run], self.cell[partners.argmax()]])
                break
        cells = np.unique(np.r_[other.cell[theirs], self.cell[other._meets_another_owner(self)]])
        yield Suspect("race", frozenset({self.op.site, other.op.site}), example, cells)

    def meetings(self, other: "_Runs") -> tuple[Array, Array]:
        """For each run of `other`: how it meets those of its own owner here, and whether the sample showed that."""
        low, high, their_low, their_high = (
            (runs.owner << _ADDRESS_BITS) + address.clip(0, (1 << _ADDRESS_BITS) - 1)
            for runs in (self, other)
            for address in (runs.low, runs.high)
        )
        by_low, by_high = np.argsort(low, kind="stable"), np.argsort(high, kind="stable")
        begun = np.searchsorted(low[by_low], their_high)
        ended = np.searchsorted(high[by_high], their_low, "right")

        def total(numbers: Array) -> Array:
            """Over our runs that each of theirs meets."""
            return np.asarray(
                np.r_[0, np.cumsum(numbers[by_low])][begun] - np.r_[0, np.cumsum(numbers[by_high])][ended]
            )

        count = np.minimum(begun - ended, _MANY)
        distance = (total(self.number) - count * other.number).clip(-_FAR, _FAR) * (count < _MANY)
        return count + (_MANY + 1) * distance, other.took & (total(self.took) >= count)

"""Finds the programs that do something that no program of the sample did.

What a thread does on chip is reduced to three kinds of fact, and each fact must hold in some simulated program:

- *Paths.* One iteration of a loop, or a thread's code outside loops, is hashed: its branches, flag ids, slots,
  alignments, empty transfers, and the first and last iteration of each loop inside it. Each pair of hashes that follow
  each other in a loop is a fact, since sync usually spans two iterations.
- *Extremes.* Sizes and trip counts take too many values to try all. The least and the greatest of each is a fact.
- *Balance.* Sets and waits must pair up, which is a linear equation in how often each basic block runs. If it holds
  in programs whose counts span those of all programs, it holds in all.
"""

from collections.abc import Hashable, Iterable
from random import Random

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.sampling.coverage.lanes import Lanes
from tiletick.sim.sampling.coverage.sample import Sample

_FEW_TRIPS = 3
"""Loops of fewer trips are each a path of their own, since a prologue and an epilogue may meet in them."""
_MIXER = np.int64(0x2545F4914F6CDD1D)
_GREEDY_ROUNDS = 64
_ROUNDING = 1e-6


def mixed(hashes: Array) -> Array:
    """Scrambled, so that sums of hashes do not cancel."""
    hashes = (hashes ^ (hashes >> 31)) * _MIXER
    return np.asarray(hashes ^ (hashes >> 29))


class Paths:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.is_spliced = False
        """Whether the sample of a loop joined two iterations in a way that the whole loop may not."""
        self._random = Random(0)
        self._weights: dict[Hashable, np.int64] = {}
        self._seen: set[int] = set()
        self._unseen: list[tuple[Array, Array]] = []
        """Facts that were not yet seen when they were met, and the cells in which they hold."""
        self._extremes: dict[Hashable, tuple[int, bool, int]] = {}
        """The greatest value, whether the sample has it, and a cell that has."""
        self._runs: dict[Block, Array] = {}
        """How often each cell runs a basic block."""
        self._whole = np.zeros(0, np.int64)
        """For each cell, the paths of all its threads together."""

    def weight(self, key: Hashable) -> np.int64:
        """A random odd number, by which a value is hashed."""
        if key not in self._weights:
            self._weights[key] = np.int64(self._random.getrandbits(63) | 1)
        return self._weights[key]

    def note(self, key: Hashable, numbers: Iterable[Array], lanes: Lanes, active: Array) -> None:
        """Lanes that differ in any of the numbers are on different paths."""
        terms = [self.weight((key, place)) * number.astype(np.int64) for place, number in enumerate(numbers)]
        total = sum(sorted(terms, key=len))
        np.add(lanes.path, total, out=lanes.path, where=True if len(active) == 1 else active)

    def note_extremes(self, key: Hashable, values: Array, lanes: Lanes, active: Array) -> None:
        cells, values = lanes.cell, values.astype(np.int64, copy=False)
        if len(active) > 1:
            cells, values = cells[active], values if len(values) == 1 else values[active]
        if not (len(cells) and active.any()):
            return
        for sign, value in ((1, int(values.max())), (-1, int(values.min()))):
            best = self._extremes.get((key, sign))
            if best is None or (sign * value, True) > best[:2]:
                reaching = cells[np.broadcast_to(values == value, len(cells))]
                found = sign * value, bool(self._sample.took(reaching).any()), int(reaching[0])
                self._extremes[key, sign] = found if best is None or found[:2] > best[:2] else best

    def note_facts(self, facts: Array, cells: Array, seen: Array) -> None:
        """`seen` says where the sample showed the fact."""
        self._seen.update(np.unique(facts[seen]).tolist())
        fresh = changes(facts, cells)
        facts, cells = facts[fresh], cells[fresh]
        unseen = ~np.isin(facts, list(self._seen))
        self._unseen.append((facts[unseen], cells[unseen]))

    def enter(self, block: Block, lanes: Lanes, active: Array, *, counted: bool) -> None:
        self.note(block, [np.ones(1, np.int64)], lanes, active)
        if counted:
            runs = np.bincount(lanes.cell if len(active) == 1 else lanes.cell[active]).astype(np.int32)
            earlier = _padded(self._runs.get(block, runs[:0]), len(runs))
            earlier[: len(runs)] += runs
            self._runs[block] = earlier

    def leave_loop(self, op: Op, outer: Lanes, inner: Lanes, trips: Array) -> None:
        assert outer.parent is not None
        summary = np.minimum(trips, _FEW_TRIPS)
        if inner.size:
            path, lasts = mixed(inner.path), np.cumsum(trips)
            ends = mixed(path.take(lasts - trips, mode="clip")) + path[lasts - 1]
            summary = summary + np.where(trips > 0, ends, 0)
            is_first = changes(inner.origin)
            pairs = mixed(np.where(is_first, 0, np.roll(path, 1))) + path
            took = self._sample.took(inner.cell)
            self.note_facts(pairs, inner.cell, took & (is_first | np.roll(took, 1)))
            if self._sample.by_iteration and not outer.depth:
                self.finish(inner, op)
                after_gap = np.flatnonzero(took)[1:]
                self.is_spliced |= bool(((path[after_gap - 1] != path[took][:-1]) & ~is_first[after_gap]).any())
        outer.parent.path[outer.origin] += mixed(summary * self.weight(op))
        self.note_extremes(op, trips, outer, np.ones(1, bool))

    def finish(self, lanes: Lanes, key: Hashable) -> None:
        """The lanes have each been through all that their thread does in their cell."""
        self._whole = _padded(self._whole, int(lanes.cell.max()) + 1)
        np.add.at(self._whole, lanes.cell, mixed(lanes.path * self.weight(key)))

    def uncovered(self) -> Array:
        """Few cells that, with the sample, have every fact."""
        cells = np.flatnonzero(self._whole)
        self.note_facts(self._whole[cells], cells, self._sample.took(cells))
        extreme = [cell for _, seen, cell in self._extremes.values() if not seen]
        chosen = np.array([*extreme, *self._spanning(cells)], np.int64)
        facts, cells = (np.concatenate(column) for column in zip(*self._unseen))
        programs = self._sample.programs(cells)
        covered = np.r_[list(self._seen), facts[np.isin(programs, self._sample.programs(chosen))]].astype(np.int64)
        for _ in range(_GREEDY_ROUNDS):
            left = ~np.isin(facts, covered)
            facts, cells, programs = facts[left], cells[left], programs[left]
            if not len(facts):
                break
            best = programs == np.bincount(programs).argmax()
            chosen, covered = np.r_[chosen, cells[best]], facts[best]
        return np.concatenate([chosen, cells[np.unique(facts, return_index=True)[1]]])

    def _spanning(self, cells: Array) -> list[int]:
        """Cells whose counts are no linear combination of the sample's and each other's."""
        columns = [_padded(runs, len(self._whole))[cells] for runs in self._runs.values()]
        columns = list({column.tobytes(): column for column in columns if np.ptp(column)}.values())
        if not columns:
            return []
        hashes = sum(self.weight(place) * column for place, column in enumerate(columns))
        took = self._sample.took(cells)
        # One cell for each distinct set of counts: of the sample if possible, and these first.
        order = np.argsort(~took, kind="stable")
        order = order[np.sort(np.unique(np.asarray(hashes)[order], return_index=True)[1])]
        rest = np.column_stack([np.ones(len(order)), *(column[order] for column in columns)])
        chosen = []
        while len(outside := np.flatnonzero(np.abs(rest).max(axis=1) > _ROUNDING)):
            order, rest = order[outside], rest[outside]
            if not took[order[0]]:
                chosen.append(int(cells[order[0]]))
            pivot = np.abs(rest[0]).argmax()
            rest = rest - np.outer(rest[:, pivot] / rest[0, pivot], rest[0])
        return chosen


def _padded(numbers: Array, size: int) -> Array:
    return np.pad(numbers, (0, size - len(numbers))) if len(numbers) < size else numbers

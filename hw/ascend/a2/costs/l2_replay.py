"""L2 for a sampled launch. What an access finds there depends on all programs before it, timed or not.

So the accesses of the whole launch are first replayed through a cache of their own, wave by wave and without time.
Those of the sample then hit, miss and cause write-backs as they did in the replay. Every byte that has to come from
HBM is thereby counted, whether the cache starts cold or warm, and whether a table fits in it, or only a part.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tiletick.hw.ascend.a2.costs.l2 import SECTOR, L2Cache
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.recorder import Numbering
from tiletick.sim.ir.layout import MemoryId, Pattern
from tiletick.sim.sampling.work import Work

_PLACE = 64
"""Accesses are recognised by their address in these units, since the scalar unit asks for whole lines."""
_LONGEST_RUN = 1 / 16
"""Neighbouring accesses are replayed as one, up to this fraction of a generation of the cache."""

Key = tuple[MemoryId, bool, int]
Outcome = tuple[float, float, float]
"""The share that missed or was allocated, the bytes fetched and the bytes written back."""


class _Accesses(NamedTuple):
    """Columns, in the order of the replay."""

    wave: Array
    transfer: Array
    address: Array
    pattern: Array
    program: Array


@dataclass
class Memo:
    """A launch's replay, which all the samples of that launch may share."""

    replayed: tuple[list[tuple[MemoryId, bool]], _Accesses, Array] | None = None
    """The memory of each transfer and whether it writes, the accesses, and their outcomes."""


class ReplayedL2(L2Cache):
    """For an access that the replay did not have, it answers as any `L2Cache` does."""

    def __init__(self, capacity: int, *, warm: bool, reads_bypass: bool) -> None:
        super().__init__(capacity, warm=warm, reads_bypass=reads_bypass)
        self._new_cache = partial(L2Cache, capacity, warm=warm, reads_bypass=reads_bypass)
        self._script: dict[Key, list[Outcome]] = {}
        self._seen: dict[Key, int] = defaultdict(int)
        self._put_off: list[tuple[Callable[..., object], MemoryId, int, Pattern]] = []
        """Accesses that the replay answered. This cache sees them only if it has to answer a later one itself."""
        self.memo = Memo()

    def read(self, buffer: MemoryId, start: int, footprint: Pattern) -> tuple[float, int, int]:
        if outcome := self._next((buffer, False, start // _PLACE)):
            self._put_off.append((L2Cache.read, buffer, start, footprint))
            return outcome[0], int(outcome[1]), int(outcome[2])
        self._catch_up()
        return super().read(buffer, start, footprint)

    def write(self, buffer: MemoryId, start: int, footprint: Pattern) -> tuple[bool, int]:
        if outcome := self._next((buffer, True, start // _PLACE)):
            self._put_off.append((L2Cache.write, buffer, start, footprint))
            return outcome[0] > 0, int(outcome[2])
        self._catch_up()
        return super().write(buffer, start, footprint)

    def _catch_up(self) -> None:
        for access, *arguments in self._put_off:
            access(self, *arguments)
        self._put_off.clear()

    def _next(self, key: Key) -> Outcome | None:
        number, outcomes = self._seen[key], self._script.get(key, ())
        self._seen[key] = number + 1
        return outcomes[number] if number < len(outcomes) else None

    def replay(self, work: Work, width: int) -> Array:
        if not work.transfers:
            return np.zeros(len(work.present))
        if self.memo.replayed is None:
            self.memo.replayed = [transfer[:2] for transfer in work.transfers], *self._replay(work, width)
        _, accesses, outcomes = self.memo.replayed
        return np.bincount(accesses.program, outcomes[:, 1] + outcomes[:, 2], len(work.present))

    def _replay(self, work: Work, width: int) -> tuple[_Accesses, Array]:
        accesses, patterns = _in_order(work, width)
        size = np.array([pattern.run * (pattern.runs == 1) for pattern in patterns])[accesses.pattern]
        same_op = (np.diff(accesses.wave) == 0) & (np.diff(accesses.transfer) == 0)
        steps, same_shape = np.diff(accesses.address), np.diff(accesses.pattern) == 0
        # Of a wave's reads of one tile only the first can miss, and tiles that lie end to end make one long tile.
        fresh = np.r_[True, ~(same_op & same_shape & (steps == 0))]
        joins = np.r_[False, same_op & same_shape & (steps == size[1:]) & (size[1:] >= SECTOR)]
        pieces = np.cumsum(size * fresh) // max(int(_LONGEST_RUN * self._generation_size * SECTOR), 1)
        begins = fresh & ~(joins & (np.diff(pieces, prepend=0) == 0))
        run = np.cumsum(begins) - 1
        tiles = np.bincount(run, fresh).astype(int)
        firsts = _Accesses(*(column[begins] for column in accesses))
        by_run: Array = np.fromiter(self._outcomes(work, firsts, tiles, patterns), np.dtype((float, 3)), len(tiles))
        by_run[:, 1:] /= tiles[:, None]
        return accesses, by_run[run] * fresh[:, None]

    def _outcomes(self, work: Work, firsts: _Accesses, tiles: Array, patterns: list[Pattern]) -> Iterator[Outcome]:
        cache, kinds = self._new_cache(), [transfer[:2] for transfer in work.transfers]
        for transfer, address, shape, count in zip(*(column.tolist() for column in (*firsts[1:4], tiles))):
            memory, write = kinds[transfer]
            pattern = patterns[shape] if count == 1 else Pattern(count * patterns[shape].run)
            if write:
                allocated, written_back = cache.write(memory, address, pattern)
                yield allocated, 0, written_back
            else:
                yield cache.read(memory, address, pattern)

    def follow(self, timed: Array) -> None:
        if self.memo.replayed is None:
            return
        kinds, accesses, outcomes = self.memo.replayed
        kept = timed[accesses.program]
        places = (accesses.address[kept] // _PLACE).tolist()
        for transfer, place, outcome in zip(accesses.transfer[kept].tolist(), places, outcomes[kept].tolist()):
            memory, write = kinds[transfer]
            self._script.setdefault((memory, write, place), []).append(outcome)


def _in_order(work: Work, width: int) -> tuple[_Accesses, list[Pattern]]:
    """By wave, then in program order, then by address."""
    patterns: Numbering[Pattern] = Numbering()
    program = np.concatenate([each.programs for each in work.transfers])
    address = np.concatenate([each.addresses for each in work.transfers])
    transfer = np.repeat(np.arange(len(work.transfers)), [len(each.programs) for each in work.transfers])
    pattern = np.concatenate(
        [np.array([patterns[form.pattern] for form in each.layouts], int)[each.which] for each in work.transfers]
    )
    wave = work.timetable(width)[program]
    order = np.lexsort((address, wave * len(work.transfers) + transfer))
    return _Accesses(*(column[order] for column in (wave, transfer, address, pattern, program))), list(patterns)

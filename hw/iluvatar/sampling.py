"""How a GPU samples a large launch: a few SMs stand for all, with their share of the blocks, of L2 and of HBM.

That is sound only if those SMs get the launch's mixture of work, and if what blocks gain from each other in the caches
is known. A census gives the work of every block. A trial runs the start of some blocks, without time or values, to see
what they read. Where a few SMs will not do, all of them run a sample of the waves, or else the whole launch.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from tiletick.hw.iluvatar.census import LaneCensus
from tiletick.hw.iluvatar.chip import SME, Chip
from tiletick.hw.iluvatar.kernel import BlockKernel
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, Allocation, MemoryId
from tiletick.sim.machine.instruction import Access, Instruction
from tiletick.sim.sampling.balance import balanced_runs, misfit_of, spaced_runs
from tiletick.sim.sampling.error_control import WORTHWHILE
from tiletick.sim.sampling.plan import LEAST_WAVES, Sampling, is_uneven
from tiletick.sim.sampling.work import Work, work_of_blocks
from tiletick.sim.sizes import ceil_div

_LEAST_BLOCKS_AN_SM = 32
_TRIAL_BLOCK, _TRIAL_WAVE = 20_000, 4_000
"""Instructions."""
_PART_OF_BUDGET = 4
_SMALL_IN_L2 = 16
"""Other traffic does not push out a buffer that takes only this fraction of L2."""
_FAR_BEYOND_L2 = 8
"""In a buffer so many times its size, the stretches of a sample seldom find each other's lines in L2."""
_REREAD = 1.5
"""A buffer is read again if the launch reads this many times its size."""
_MOST_MISFIT = 0.01
"""How far the work of a few SMs may be from their share."""
_UNEVEN_WAVES = 8
"""With fewer waves, the SM that happens to get the longest blocks decides the time."""


class Part(NamedTuple):
    """Of the machine and of the grid."""

    sms: int
    blocks: Sequence[int]
    fetched: Mapping[MemoryId, float]
    """By memory: of the lines that these SMs miss in L2, the share that no other SM would have brought first."""


class Planner:
    """Decides how much of one launch to time."""

    def __init__(
        self, chip: Chip, launch: Launch, resident: int, trial: Callable[[int], Iterator[Instruction]]
    ) -> None:
        """An SM holds `resident` blocks at a time. `trial` gives the instructions of a block."""
        assert isinstance(launch.kernel, BlockKernel)
        self._chip, self._launch, self._kernel, self._blocks = chip, launch, launch.kernel, launch.blocks
        self._resident, self._wave, self._trial = resident, resident * chip.sm_count, trial

    def plan(self, budget: int, effort: int) -> Part | Sampling | None:
        """A part of the machine, or else a sample of waves. None if the whole launch must be timed."""
        alone = len(self._kernel.streams) == 1
        if alone and (part := self._part(budget, effort)):
            return part
        if self._blocks < WORTHWHILE * LEAST_WAVES * self._wave or (alone and self._rereads_across_waves()):
            return None
        work = self._work  # before any block has changed memory
        return Sampling(effort, census=lambda: work)

    @cached_property
    def _work(self) -> Work:
        return work_of_blocks(self._launch, LaneCensus)

    @cached_property
    def _totals(self) -> Array:
        return self._work.totals()[:, :2]

    @cached_property
    def _busiest(self) -> int:
        return int(np.argmax((self._totals / np.maximum(self._totals.max(axis=0), 1)).sum(axis=1)))

    @cached_property
    def _typical(self) -> list[Instruction]:
        """What the busiest block issues."""
        return list(islice(self._trial(self._busiest), _TRIAL_BLOCK))

    @cached_property
    def _like_busiest(self) -> Array:
        """How many such blocks would make up the launch's ops, and how many its bytes."""
        return np.asarray(self._totals.sum(axis=0) / np.maximum(self._totals[self._busiest], 1))

    def _rereads_across_waves(self) -> bool:
        """Whether blocks read what earlier waves may have left in L2. No sample shows how much of it is still there."""
        wave, l2_bytes = self._wave, self._chip.l2_bytes
        for buffer, accesses in _reads(self._typical, by_sme=False).items():
            size, read = buffer.size or 0, _bytes(accesses)
            soon_held = max(wave * read, min(LEAST_WAVES * wave * read, l2_bytes / _SMALL_IN_L2))
            if soon_held < size < min(_FAR_BEYOND_L2 * l2_bytes, self._like_busiest[1] * read / _REREAD):
                return True
        return False

    def _part(self, budget: int, effort: int) -> Part | None:
        chip, kernel, blocks = self._chip, self._kernel, self._blocks
        if kernel.contending or blocks < _LEAST_BLOCKS_AN_SM * chip.sm_count:
            return None
        instructions = int(self._like_busiest[0] * len(self._typical))
        if instructions <= budget or (kernel.uneven and not self._work.complete):
            return None
        loaded, copied = _reads(self._typical, by_sme=False), _reads(self._typical, by_sme=True)
        for buffer, accesses in loaded.items():
            if chip.l1_bytes < (buffer.size or 0) < self._like_busiest[1] * _bytes(accesses) / _REREAD:
                return None  # which SM reads it, and when, decides the hits in L1 and L2
        if copied and (kernel.needs_values or kernel.uneven):
            return None
        sms = max(chip.sm_count * budget // (_PART_OF_BUDGET * instructions), 1) * effort
        if 2 * sms > chip.sm_count or (timed := self._blocks_of(sms, together=bool(copied))) is None:
            return None
        wave = range(min(self._wave, blocks) if copied else 0)
        starts = [_reads(islice(self._trial(n), max(_TRIAL_WAVE // len(wave), 32)), by_sme=True) for n in wave]
        fetched = _fetched(starts, sms * self._resident)
        if sum(buffer.size or chip.l2_bytes for buffer in copied) <= chip.l2_bytes / 2:
            for buffer, accesses in copied.items():  # they stay in L2, so the whole launch brings each line once
                once = max((buffer.size or 0) / (blocks * max(_bytes(accesses), 1)), len(timed) / blocks)
                fetched[buffer.memory] = min(fetched.get(buffer.memory, 1), once)
        return Part(sms, timed, fetched)

    def _blocks_of(self, sms: int, *, together: bool) -> Sequence[int] | None:
        """Blocks with those SMs' share of the work, if there are such. Neighbours that share lines stay `together`."""
        count = ceil_div(self._blocks, self._chip.sm_count) * sms  # as many as the busiest SMs get
        spaced = spaced_runs(self._blocks, count, sms * self._resident)
        if not is_uneven(self._totals[:-1]):
            return spaced
        together = together or self._shares_lines()
        if together and misfit_of(self._totals, spaced, count) <= _MOST_MISFIT and not self._kernel.uneven:
            return spaced
        if not together and self._blocks < _UNEVEN_WAVES * self._wave:
            return None
        length = self._resident if together else 1
        runs = count // length
        table = np.column_stack([self._totals, self._work.details()])
        starts = balanced_runs(table, self._blocks * np.arange(runs + 1) // runs, length)
        timed = (starts[:, None] + np.arange(length)).ravel().tolist()
        fits = misfit_of(self._totals, timed, count) <= _MOST_MISFIT and self._blocks >= _UNEVEN_WAVES * self._wave
        return timed if fits else None

    def _shares_lines(self) -> bool:
        """Whether much of what the busiest block moves is in pieces of lines, or is moved by its neighbour too."""
        neighbour = self._busiest + 1 if self._busiest + 1 < self._blocks else self._busiest - 1
        theirs = set(_global_accesses(islice(self._trial(neighbour), _TRIAL_BLOCK)))
        own, line = set(_global_accesses(self._typical)), self._chip.l1_line
        large = (access for access in own & theirs if (access.allocation.size or 0) > self._chip.l1_bytes)
        shared = {*large, *(access for access in own if access.pattern.run < line)}
        return bool(_bytes(shared) > _MOST_MISFIT * self._totals[self._busiest, 1])


def _global_accesses(instructions: Iterable[Instruction]) -> Iterator[Access]:
    return (access for each in instructions for access in each.accesses if access.allocation.space == GLOBAL)


def _bytes(accesses: Iterable[Access]) -> int:
    return sum(access.pattern.nbytes for access in accesses)


def _reads(instructions: Iterable[Instruction], *, by_sme: bool) -> dict[Allocation, set[Access]]:
    reads = defaultdict(set)
    for instruction in instructions:
        for access in instruction.accesses if (instruction.pipe == SME) == by_sme else ():
            if access.mode is Mode.READ and access.allocation.space == GLOBAL:
                reads[access.allocation].add(access)
    return reads


def _fetched(wave: Sequence[Mapping[Allocation, set[Access]]], together: int) -> dict[MemoryId, float]:
    """The distinct tiles of a wave, against those of its runs of `together` blocks, added up."""
    tiles: dict[MemoryId, set[Access]] = defaultdict(set)
    in_runs: dict[MemoryId, set[tuple[int, Access]]] = defaultdict(set)
    for number, reads in enumerate(wave):
        for buffer, accesses in reads.items():
            tiles[buffer.memory] |= accesses
            in_runs[buffer.memory] |= {(number // together, access) for access in accesses}
    return {memory: len(tiles[memory]) / len(in_runs[memory]) for memory in tiles}

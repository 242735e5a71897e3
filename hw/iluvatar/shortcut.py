"""The shortcut for large launches: a few SMs stand for all, with their share of the blocks, of L2 and of HBM.

That is sound only if blocks are alike, and if what they gain from each other in the caches is known. A survey runs
the start of some blocks, without time or values, to see what they read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from tiletick.hw.iluvatar.chip import SME, Chip
from tiletick.hw.iluvatar.lowering import BlockKernel
from tiletick.sim.instruction import Access, Instruction, Mode
from tiletick.sim.layout import GLOBAL, Allocation
from tiletick.sim.sampling import LEAST_WAVES
from tiletick.sim.sizes import ceil_div

_LEAST_BLOCKS_AN_SM = 32
_SURVEYED_BLOCK, _SURVEYED_WAVE = 20_000, 4_000
"""Instructions."""
_PART_OF_BUDGET = 4
_SMALL_IN_L2 = 16
"""Other traffic does not push out a buffer that takes only this fraction of L2."""
_REREAD = 1.5
"""A buffer is read again if the launch reads this many times its size."""


class Part(NamedTuple):
    """Of the machine and of the grid."""

    sms: int
    blocks: Sequence[int]
    fetched: Mapping[str, float]
    """By memory: of the lines that these SMs miss in L2, the share that no other SM would have brought first."""


def rereads_across_waves(
    chip: Chip, kernel: BlockKernel, blocks: int, resident: int, survey: Callable[[int], Iterator[Instruction]]
) -> bool:
    """Whether blocks read what earlier waves may have left in L2. No sample shows how much of it is still there."""
    wave = resident * chip.sm_count
    if kernel.uneven or len(kernel.streams) > 1 or blocks <= LEAST_WAVES * wave:
        return False
    for buffer, accesses in _reads(islice(survey(0), _SURVEYED_BLOCK), by_sme=False).items():
        size, read = buffer.size or 0, _bytes(accesses)
        soon_held = max(wave * read, min(LEAST_WAVES * wave * read, chip.l2_bytes / _SMALL_IN_L2))
        if soon_held < size < min(chip.l2_bytes, blocks * read / _REREAD):
            return True
    return False


def part_to_time(
    chip: Chip,
    kernel: BlockKernel,
    blocks: int,
    resident: int,
    budget: int,
    survey: Callable[[int], Iterator[Instruction]],
) -> Part | None:
    """None if all SMs must be timed. `survey` gives the instructions of a block."""
    if kernel.uneven or kernel.contending or len(kernel.streams) > 1 or blocks < _LEAST_BLOCKS_AN_SM * chip.sm_count:
        return None
    first = list(islice(survey(0), _SURVEYED_BLOCK))
    if blocks * len(first) <= budget:
        return None
    loaded, copied = _reads(first, by_sme=False), _reads(first, by_sme=True)
    for buffer, accesses in loaded.items():
        if chip.l1_bytes < (buffer.size or 0) < blocks * _bytes(accesses) / _REREAD:
            return None  # which SM reads it, and when, decides the hits in L1 and L2
    if copied and kernel.needs_values:
        return None
    sms = max(chip.sm_count * budget // (_PART_OF_BUDGET * blocks * len(first)), 1)
    timed = _share_of_blocks(blocks, sms, chip.sm_count, resident)
    wave = range(min(resident * chip.sm_count, blocks) if copied else 0)
    starts = [_reads(islice(survey(n), max(_SURVEYED_WAVE // len(wave), 32)), by_sme=True) for n in wave]
    fetched = _fetched(starts, sms * resident)
    if sum(buffer.size or chip.l2_bytes for buffer in copied) <= chip.l2_bytes / 2:
        for buffer, accesses in copied.items():  # they stay in L2, so the whole launch brings each line once
            once = max((buffer.size or 0) / (blocks * max(_bytes(accesses), 1)), len(timed) / blocks)
            fetched[buffer.memory] = min(fetched.get(buffer.memory, 1), once)
    return Part(sms, timed, fetched)


def _bytes(accesses: Iterable[Access]) -> int:
    return sum(access.pattern.nbytes for access in accesses)


def _reads(instructions: Iterable[Instruction], *, by_sme: bool) -> dict[Allocation, set[Access]]:
    reads = defaultdict(set)
    for instruction in instructions:
        for access in instruction.accesses if (instruction.pipe == SME) == by_sme else ():
            if access.mode is Mode.READ and access.allocation.space == GLOBAL:
                reads[access.allocation].add(access)
    return reads


def _fetched(wave: Sequence[Mapping[Allocation, set[Access]]], together: int) -> dict[str, float]:
    """The distinct tiles of a wave, against those of its runs of `together` blocks, added up."""
    tiles: dict[str, set[Access]] = defaultdict(set)
    in_runs: dict[str, set[tuple[int, Access]]] = defaultdict(set)
    for number, reads in enumerate(wave):
        for buffer, accesses in reads.items():
            tiles[buffer.memory] |= accesses
            in_runs[buffer.memory] |= {(number // together, access) for access in accesses}
    return {memory: len(tiles[memory]) / len(in_runs[memory]) for memory in tiles}


def _share_of_blocks(blocks: int, sms: int, of: int, resident: int) -> Sequence[int]:
    """As many as the busiest SMs get: runs of neighbours from all over the grid, with its first and its last block."""
    count, length = ceil_div(blocks, of) * sms, sms * resident
    length = min(length, ceil_div(count, 2))
    last_run = max((count - 1) // length, 1)
    return [place + (blocks - count) * (place // length) // last_run for place in range(count)]

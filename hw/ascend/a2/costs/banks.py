"""UB bank conflicts, from the addresses that each repeat of a vector instruction touches.

UB is groups of banks: consecutive 32-byte blocks fall in consecutive groups, and each bank of a group holds one
stretch of the address space. A group serves one read and one write a cycle, but not both from the same bank.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

BLOCK = 32
BLOCKS_PER_REPEAT = 8
REPEAT = BLOCK * BLOCKS_PER_REPEAT


class Walk(NamedTuple):
    """How an instruction steps through one operand, all in blocks."""

    first: int
    block_stride: int = 1
    repeat_stride: int = BLOCKS_PER_REPEAT
    blocks: int = BLOCKS_PER_REPEAT

    def at(self, repeat: int) -> set[int]:
        start = self.first + repeat * self.repeat_stride
        return {start + block * self.block_stride for block in range(self.blocks)}


@dataclass(frozen=True)
class Banks:
    groups: int
    blocks_per_stretch: int
    read_write_stall: float

    def cycles_per_repeat(self, reads: Sequence[Walk], write: Walk, repeats: int) -> float:
        """The mean cycles that UB needs to serve a repeat: 1 with no conflict."""
        in_step = len({walk.repeat_stride % self.groups for walk in (*reads, write)}) == 1
        sampled = 1 if in_step else min(repeats, self.groups)
        return sum(self._cycles(reads, write, repeat) for repeat in range(sampled)) / sampled

    def _cycles(self, reads: Sequence[Walk], write: Walk, repeat: int) -> float:
        read = set().union(*(walk.at(repeat) for walk in reads))
        written = write.at(repeat)
        if (deepest := max(self._deepest_group(read), self._deepest_group(written))) > 1:
            return deepest
        # A write trails its reads by a number of repeats that we do not know: charge only if it collides either way.
        read_banks = self._banks(read)
        if read_banks & self._banks(written) and read_banks & self._banks(write.at(repeat + 1)):
            return 1 + self.read_write_stall
        return 1

    def _deepest_group(self, blocks: set[int]) -> int:
        return max(Counter(block % self.groups for block in blocks).values(), default=1)

    def _banks(self, blocks: set[int]) -> set[tuple[int, int]]:
        return {(block % self.groups, block // self.blocks_per_stretch) for block in blocks}

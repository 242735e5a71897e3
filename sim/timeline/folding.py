"""Folded grids: a launch with more programs than blocks, in which each block loops over its share of the programs.

Block `b` of `n` runs the programs `b`, `b + n`, `b + 2n` and so on. Those that the blocks run in the same iteration
are a *wave*. The loop is a `for` at the top of each stream, over the programs' numbers, marked `over_programs`.

On an array of cores the mapping decides which programs a block runs, so they are listed in a table.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple


class Folding(NamedTuple):
    grid: tuple[int, int, int]
    """Programs are numbered with x varying fastest."""
    scratch: Sequence[str] = ()
    """The names of the global buffers that a block's programs use one after the other, such as workspaces."""
    keeps_on_chip: bool = False
    """Whether the compiler has moved work out of the loop, so that programs rightly read what they did not write."""
    batch: int = 1
    """How many of its programs a block takes in one iteration. If several, the loop counts such batches instead."""
    blocks: int = 1
    """Needed only to number batches."""
    table: Sequence[Sequence[int]] = ()
    """For each block, the program of each wave. Empty if the programs are dealt out in turn."""

    @property
    def programs(self) -> int:
        """How many iterations all the blocks make together."""
        whole_waves, rest = divmod(prod(self.grid), self.batch * self.blocks)
        return whole_waves * self.blocks + min(rest, self.blocks)

    def program_of(self, block: int, wave: int, blocks: int) -> int:
        """The number of the program that one of so many blocks runs in a wave."""
        return self.table[block][wave] if self.table else wave * blocks + block

    def program_name(self, number: int) -> str:
        """Such as "program 7", or "program (3, 1)" on a grid with two axes."""
        if self.batch > 1:
            wave, block = divmod(number, self.blocks)
            return f"the batch from {Folding(self.grid).program_name(wave * self.blocks * self.batch + block)}"
        width, height, depth = self.grid
        if height == depth == 1:
            return f"program {number}"
        x, y, z = number % width, number // width % height, number // (width * height)
        return f"program ({x}, {y})" if depth == 1 else f"program ({x}, {y}, {z})"

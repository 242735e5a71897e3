"""What Triton-Ascend's launcher does for a kernel: how many blocks it starts, and the lock buffer that it passes.

Since release 3.6 most kernels are folded: each block loops over the programs `block, block + cores, ...`, and the
launcher starts at most one block for each core. The facts here are from that release's `launcher_src/`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiletick.frontends.hivm.kernels import KernelSource, parameters_of
from tiletick.frontends.hivm.placement import VECTOR
from tiletick.frontends.hivm.syntax.definitions import HIVM
from tiletick.frontends.hivm.syntax.tree import Operation, Value
from tiletick.sim.dtypes import Array

_WORD = 8
_WORDS_IN_A_LINE = 8


class Fold(NamedTuple):
    loop: Operation
    cores: int
    """How many blocks the loop was compiled for. With fewer it would skip programs, and with more repeat them."""


def find_fold(source: KernelSource) -> Fold | None:
    """The loop over programs, if the kernel has one."""
    for entry in source.entries:
        for loop in (operation for operation in entry.walk() if operation.name == "scf.for"):
            if _runs_over_programs(loop, parameters_of(entry)[-3:]) and (cores := _compiled_cores(source, loop)):
                return Fold(loop, cores)
    return None


def _runs_over_programs(loop: Operation, grid: list[Value]) -> bool:
    """Pipelining drops the attribute `autoblockify.subloop`, so the loop is known by its bounds.

    It goes from the bare block index to the size of the grid. A loop that the author wrote starts from a program id,
    which is computed from the grid's extents.
    """
    lower, upper = (set(_inputs(loop.operands[bound][0])) for bound in ("lowerBound", "upperBound"))
    from_block = any(value.owner and value.owner.name == HIVM + "get_block_idx" for value in lower)
    return from_block and lower.isdisjoint(grid) and len(grid) == 3 and upper.issuperset(grid)


def _inputs(value: Value) -> Iterator[Value]:
    """The value, and all that it is computed from."""
    work, seen = [value], {value}
    while work:
        value = work.pop()
        yield value
        operands = {each for values in value.owner.operands.values() for each in values} if value.owner else set()
        work += operands - seen
        seen |= operands


def _compiled_cores(source: KernelSource, loop: Operation) -> int | None:
    maker = loop.operands["step"][0].owner
    step = maker.attributes.get("value") if maker and maker.name == "arith.constant" else None
    if not isinstance(step, int) or step < 1:
        return None
    only_vector = all(source.cores(entry) == [VECTOR] for entry in source.entries)
    module = source.module.context or source.module
    declared = module.device_figures.get("VECTOR_CORE_COUNT" if only_vector else "CUBE_CORE_COUNT")
    if isinstance(declared, int) and declared > 0 and step % declared == 0:
        return declared
    # A dump of the function alone names no chip. A pipelined loop takes several of a block's programs in one step.
    unrolled = "cv_unrolled_loop" in loop.attributes
    factors = (inner.attributes.get("multibuffer_unroll_factor") for inner in loop.children() if unrolled)
    return step // next((factor for factor in factors if isinstance(factor, int) and 0 < factor <= step), 1)


class Locks(NamedTuple):
    """The layout of the `sync_block_lock` argument."""

    ordered: int
    unordered: int
    participants: int

    @classmethod
    def of(cls, source: KernelSource, blocks: int) -> Locks | None:
        """None if the module does not say."""
        declared = source.host_constant("sync_block_lock_num")
        if declared is None:
            return None
        unordered, ordered = divmod(declared, 1 << 32)
        return cls(ordered, unordered, blocks * (source.vector_cores if len(source.entries) == 2 else 1))

    @property
    def nbytes(self) -> int:
        """A cache line for each ordered lock. Releases 1.x count words instead, so theirs have room to spare."""
        return (self.ordered * _WORDS_IN_A_LINE + self.unordered * self._unordered_words) * _WORD

    @property
    def _unordered_words(self) -> int:
        """A line that holds the number of participants, and two lines for each of them."""
        return (1 + 2 * self.participants) * _WORDS_IN_A_LINE

    def contents(self, nbytes: int) -> Array:
        """The bytes that a buffer of that size starts with."""
        words = np.zeros(nbytes // _WORD + 1, np.int64)
        first = self.ordered * _WORDS_IN_A_LINE
        words[first : self.nbytes // _WORD : self._unordered_words] = self.participants
        return words.view(np.uint8)[:nbytes]

"""What Triton-Ascend's launcher does for a kernel: how many blocks it starts, and the lock buffer that it passes.

Since release 3.6 most kernels are folded: each block loops over the programs `block, block + cores, ...`, and the
launcher starts at most one block for each core. The facts here are from that release's `launcher_src/`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiletick.frontends.hivm.dialect import HIVM
from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.hivm.placement import VECTOR
from tiletick.frontends.mlir.modules import parameters_of
from tiletick.frontends.mlir.syntax.tree import Operation, Value
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import Site
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.timeline.findings import Finding, Label

_WORD = 8
_WORDS_IN_A_LINE = 8


class Fold(NamedTuple):
    loops: list[Operation]
    """The loop over programs, in each entry that has one."""
    cores: int
    """How many blocks the loop was compiled for. With fewer it would skip programs, and with more repeat them."""
    batch: int
    """How many of its programs a block takes in one iteration. Cube/vector pipelining makes it several."""
    is_plain: bool
    """Whether each entry has one such loop at its top level, all with one step, and no lock joins the programs."""

    def misfit(self, launch: Launch, hardware: Hardware, site: Site) -> Finding | None:
        """A note, if the chip that is simulated runs fewer or more blocks at once than the loop was compiled for."""
        room = min(hardware.core_counts.get(stream.core, 0) // stream.copies for stream in launch.kernel.streams)
        if launch.blocks <= room and not launch.blocks == self.cores < room:
            return None
        outcome = f"{launch.blocks - room} wait for a core" if launch.blocks > room else "some cores stay idle"
        message = (
            f"this loop over programs was compiled for {self.cores} blocks at once, but {hardware.target} runs "
            f"{room}, so {outcome}"
        )
        fix = f"compile the kernel for {hardware.target} to see its time there"
        return Finding("compiler", "note", message, [Label(site)], fix=fix)


def find_fold(source: KernelSource) -> Fold | None:
    """None if each block runs one program."""
    loops = [
        loop
        for entry in source.entries
        for loop in entry.walk()
        if loop.name == "scf.for" and _runs_over_programs(loop, parameters_of(entry)[-3:])
    ]
    cores = _compiled_cores(source, loops[0]) if loops else None
    if cores is None:
        return None
    one_each = all(sum(child in loops for child in entry.children()) == 1 for entry in source.entries)
    batch = (_step(loops[0]) or cores) // cores
    in_step = len(loops) == len(source.entries) and all(_step(loop) == batch * cores for loop in loops)
    locks = any(operation.name == HIVM + "sync_block_lock" for operation in source.operations)
    return Fold(loops, cores, batch, one_each and in_step and not locks)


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
        operands = set(value.owner.all_operands()) if value.owner else set()
        work += operands - seen
        seen |= operands


def _step(loop: Operation) -> int | None:
    step = loop.operands["step"][0].constant
    return step if step is not None and step > 0 else None


def _compiled_cores(source: KernelSource, loop: Operation) -> int | None:
    step = _step(loop)
    if step is None:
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

"""A lowered kernel, with what the simulation and the sampling need to know of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiletick.hw.iluvatar.occupancy import Occupancy
from tiletick.sim.engine.launch import Kernel
from tiletick.sim.ir.layout import MemoryId
from tiletick.sim.ir.program import Region


@dataclass(eq=False, kw_only=True)
class BlockKernel(Kernel):
    tiles: Region
    """The tile program that its streams were selected from."""
    read_only: set[MemoryId]
    """The global memories that it never writes."""
    warps: Sequence[int]
    """For each stream."""
    grid: Sequence[int]
    occupancy: Occupancy
    shared_bytes: int
    """The shared memory that its buffers take. `occupancy` also counts the scratch space of its ops."""
    needs_values: bool
    listens: bool
    """Whether it reads what an atomic or a volatile load finds, so that atomics may order its threads."""
    coupled: bool
    """Whether it may wait for work that a sample leaves out: another block, or a phase of a pipe with no workers."""
    contending: bool
    """Whether it has global atomics, at which blocks may take turns."""
    uneven: bool
    """Whether a loop's bounds or a branch depend on the block's position or on memory."""

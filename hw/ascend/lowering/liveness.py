"""When each on-chip buffer holds something that is still needed."""

from dataclasses import dataclass, field

from tiletick.hw.ascend.lowering.points_to import MemoryObject, PointsTo
from tiletick.hw.ascend.ops import Alloc, AscendOp
from tiletick.sim.ir.control import LoopOp
from tiletick.sim.machine.hardware import Hardware


@dataclass(eq=False)
class LiveRange:
    memory: MemoryObject
    alloc: Alloc
    loop: LoopOp | None
    """The innermost loop round the `alloc`."""
    first: int
    last: int
    """Positions in program order."""
    writers: set[str] = field(default_factory=set)
    readers: set[str] = field(default_factory=set)
    """Pipes."""

    @property
    def pipes(self) -> set[str]:
        return self.writers | self.readers


def live_ranges(points_to: PointsTo, hardware: Hardware) -> dict[MemoryObject, LiveRange]:
    """A buffer lives from its first use to its last, and throughout a loop that uses it but did not make it."""
    lives: dict[MemoryObject, LiveRange] = {}
    nesting = points_to.nesting
    for op, block in nesting.block.items():
        if not isinstance(op, AscendOp):
            continue
        for memory, pipe, writes in points_to.accesses(op, hardware):
            if memory.alloc is None or memory.home is None:
                continue
            own = nesting.loops(memory.home)
            span = next((loop for loop in nesting.loops(block) if loop not in own), op)
            if memory not in lives:
                lives[memory] = LiveRange(memory, memory.alloc, own[-1] if own else None, nesting.start[span], 0)
            life = lives[memory]
            life.last = max(life.last, nesting.end[span])
            (life.writers if writes else life.readers).add(pipe)
    return lives

"""When each on-chip buffer holds something that is still needed."""

from dataclasses import dataclass, field

from tiletick.hw.ascend.lowering.storage import Memories, Storage
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.ssa import Nesting


@dataclass(eq=False)
class Life:
    storage: Storage
    alloc: Op
    loop: Op | None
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


def find_lives(nesting: Nesting, memories: Memories) -> dict[Storage, Life]:
    """A buffer lives from its first use to its last, and throughout a loop that uses it but did not make it."""
    lives: dict[Storage, Life] = {}
    for op, block in nesting.block.items():
        for storage, pipe, writes in memories.touches(op):
            if storage.alloc is None or storage.home is None:
                continue
            own = nesting.loops(storage.home)
            span = next((loop for loop in nesting.loops(block) if loop not in own), op)
            if storage not in lives:
                lives[storage] = Life(storage, storage.alloc, own[-1] if own else None, nesting.start[span], 0)
            life = lives[storage]
            life.last = max(life.last, nesting.end[span])
            (life.writers if writes else life.readers).add(pipe)
    return lives

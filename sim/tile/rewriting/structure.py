"""Questions about a tile program: what its loops hold, and which memory its accesses touch."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.control import ForOp, LoopOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.ir.program import Op, OpT, Region
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import Access, Atomic, Load, Store
from tiletick.sim.tile.value_ops import Broadcast


def address_of(access: Access) -> list[Value]:
    return [access.pointer, access.offsets] if access.offsets else [access.pointer]


def shape_of(access: Access) -> tuple[int, ...]:
    return access.offsets.shape if access.offsets else ()


def element_bytes(access: Access) -> int:
    return access.pointer.dtype.numpy.itemsize


class Structure:
    def __init__(self, body: Region, arguments: Sequence[Any]) -> None:
        self.body = body
        self.arguments = dict(zip(body.entry.arguments, arguments))
        self._analyse()

    def _analyse(self) -> None:
        """The tables are made at once, so that they describe the program as it is now even if it is then edited."""
        def_use = DefUse(self.body)
        self.ops = list(self.body.walk())
        self.nesting = Nesting(self.body.entry)
        self.makers, self.users, self.maker = def_use.makers, def_use.users, def_use.maker
        self._owners, self._sources = def_use.owners, def_use.sources
        for loop in self.find(ForOp):
            self._sources[loop.index] += [loop.lower, loop.step]

    def find(self, *kinds: type[OpT]) -> list[OpT]:
        return [op for op in self.ops if isinstance(op, kinds)]

    @cached_property
    def accesses(self) -> list[Access]:
        """Of global memory."""
        return [op for op in self.find(Access) if op.pointer.space == GLOBAL]

    @property
    def loads(self) -> list[Load]:
        """Of global memory."""
        return [op for op in self.accesses if isinstance(op, Load)]

    def accesses_in(self, loop: Op) -> list[Access]:
        return [op for op in self.accesses if loop in self.around(op)]

    def around(self, op: Op) -> Sequence[Op]:
        """The ops that hold it, innermost first."""
        return self.nesting.around[self.nesting.block[op]][::-1]

    def loops_around(self, op: Op) -> list[LoopOp]:
        """Innermost first."""
        return self.nesting.loops(self.nesting.block[op])[::-1]

    def share_a_block(self, op: Op, other: Op) -> bool:
        return self.nesting.block[op] is self.nesting.block[other]

    def number(self, value: Value) -> Any:
        """The constant in all of its lanes, or None."""
        op = self.makers.get(value)
        if isinstance(op, Broadcast):
            return self.number(op.source)
        return op.value if isinstance(op, Constant) else None

    def sources(self, values: Iterable[Value]) -> set[Value]:
        """The values, and all that they are computed from. A loaded value comes from its address."""
        return reachable(values, self._sources)

    def feeding(self, values: Iterable[Value], *kinds: type[OpT]) -> list[OpT]:
        """The ops of these kinds that the values are computed from."""
        reached = self.sources(values)
        return [op for op in self.find(*kinds) if not reached.isdisjoint(op.results)]

    def varies(self, values: Iterable[Value], loop: Op) -> bool:
        """Whether one of the values is computed from something that the loop changes."""
        return any(self._owners.get(source) is loop for source in self.sources(values))

    def memory(self, access: Access) -> MemoryId | None:
        """The global memory that it touches, or None if that is not known."""
        pointers = reachable([access.pointer], self._sources, lambda value: value.space)
        given = [self.arguments.get(x) for x in pointers if not any(y.space for y in self._sources.get(x, ()))]
        roots = {each.allocation.memory if isinstance(each, View) else None for each in given}
        return roots.pop() if len(roots) == 1 else None

    @cached_property
    def written(self) -> set[MemoryId | None]:
        return {self.memory(op) for op in self.accesses if not isinstance(op, Load)}

    @cached_property
    def read(self) -> set[MemoryId | None]:
        return {self.memory(op) for op in self.accesses if not isinstance(op, Store)}

    def may_change(self, load: Load, others: Iterable[Op]) -> bool:
        """Whether one of the other ops may write the memory that a load reads."""
        memory = self.memory(load)
        writers = (op for op in others if isinstance(op, Store | Atomic) and op.pointer.space == GLOBAL)
        return load.volatile or any(memory is None or self.memory(op) in (memory, None) for op in writers)

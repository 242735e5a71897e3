"""The points-to analysis: which memory each view may point into, and so what each instruction may read and write."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiletick.hw.ascend.ops import Alloc, AscendOp
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import Select
from tiletick.sim.ir.def_use import DefUse, reachable, reversed_edges
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Op, Touch
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Allocate, Resolve
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.tile import memory_ops

_ANYWHERE = 1 << 40


@dataclass(eq=False)
class MemoryObject:
    """One of the launch's buffers, or one allocation on chip with all its slots."""

    space: str
    size: int = _ANYWHERE
    """Bytes of one slot."""
    address: int = 0
    alloc: Alloc | None = None
    """For a buffer that the planner places."""
    home: Block | None = None
    """The block of the `alloc`. Each run of it takes the next slot."""
    slots: int = 1
    host: "MemoryObject | None" = None
    """The buffer whose bytes it takes over in place."""
    arguments: int = 0
    """How many of the kernel's arguments point into it."""

    @property
    def end(self) -> int:
        return self.address + self.size * self.slots

    @property
    def extent(self) -> Hashable:
        """Equal for those that cover the same bytes."""
        return self if self.space == GLOBAL else (self.space, self.address, self.end)

    def overlaps(self, other: "MemoryObject") -> bool:
        if self.space == GLOBAL or other.space != self.space:
            return self is other
        return self.address < other.end and other.address < self.end


class PipeAccess(NamedTuple):
    memory: MemoryObject
    pipe: str
    writes: bool


class Place(NamedTuple):
    """What a launch passes for a buffer argument. Global ones with equal `memory` may alias."""

    memory: Hashable
    address: int = 0
    size: int = _ANYWHERE


class PointsTo:
    def __init__(self, body: Block, places: Sequence[Place | None]) -> None:
        """A buffer argument with no place is left out: something else orders the accesses to it."""
        self.nesting, self.def_use = Nesting(body), DefUse(body)
        self._unnamed = MemoryObject(GLOBAL)
        """The global memory that no argument points into."""
        self.objects = [self._unnamed]
        self._touches: dict[Op, Sequence[Touch]] = {}
        roots = self._arguments(body, places)
        every_global = [memory for memory in self.objects if memory.space == GLOBAL]
        for op, block in self.nesting.block.items():
            if isinstance(op, (Alloc, Allocate, memory_ops.Alloc)):
                roots[op.results[0]] = self._allocated(op, block)
                self.objects += roots[op.results[0]]
            elif isinstance(op, Resolve):
                roots[op.results[0]] = every_global
        views = reversed_edges({view: sources for view, sources in self.def_use.sources.items() if view.space})
        self._of: dict[Value, dict[MemoryObject, None]] = defaultdict(dict)
        for root in reversed(roots):
            for view in reachable([root], views):
                self._of[view].update(dict.fromkeys(roots[root]))

    def of(self, value: Value) -> list[MemoryObject]:
        return list(self._of.get(value, ()))

    def is_resolved(self, value: Value) -> bool:
        """Whether it may have been made from an address, and so may point into any global buffer."""
        return self._unnamed in self._of.get(value, ())

    def accesses(self, op: AscendOp, hardware: Hardware, role: str = "") -> list[PipeAccess]:
        """Through all of an instruction's operands, or through those of one role."""
        if op.is_fence:  # it runs alone while the scalar pipe waits, so its own pipes do not matter
            return [
                PipeAccess(memory, hardware.pipes[0].name, True) for view in op.operands for memory in self.of(view)
            ]
        if op not in self._touches:
            self._touches[op] = op.touches()
        return [
            PipeAccess(memory.host or memory, op.pipe_for(touch.role, hardware), touch.mode is not Mode.READ)
            for touch in self._touches[op]
            if not role or touch.role == role
            for memory in self._of.get(touch.buffer, ())
        ]

    def _arguments(self, body: Block, places: Sequence[Place | None]) -> dict[Value, list[MemoryObject]]:
        by_place: dict[Place, MemoryObject] = {}
        roots = {}
        for argument, place in zip(body.arguments, places):
            if argument.space and place:
                memory = by_place.setdefault(place, MemoryObject(argument.space, place.size, place.address))
                memory.arguments += 1
                roots[argument] = [memory]
        self.objects += by_place.values()
        return roots

    def _allocated(self, op: Op, block: Block) -> list[MemoryObject]:
        [result] = op.results
        kind = result.type
        assert isinstance(kind, BufferType)
        if isinstance(op, Alloc):
            if None in kind.shape:
                raise InputError(f"the size of {result.name or 'a buffer'} must be known to plan its memory", op.site)
            return [MemoryObject(kind.space, kind.nbytes, alloc=op, home=block)]
        if not isinstance(op, Allocate):  # a tile program's buffer
            return [MemoryObject(kind.space)]
        size = _ANYWHERE if None in kind.shape or op.strided else kind.nbytes
        return [
            MemoryObject(kind.space) if address is None else MemoryObject(kind.space, size, address)
            for address in self._addresses(op.address)
        ]

    def _addresses(self, value: Value) -> list[int | None]:
        """Those that it may be. None stands for one that is known only at run time."""
        if choice := self.def_use.maker(value, Select):
            return self._addresses(choice.if_true) + self._addresses(choice.if_false)
        return [self.def_use.constant(value)]

"""Gives each `alloc` an address.

Bytes that two buffers share make one pipe wait for another, so they are shared only as far as the space demands.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from tiletick.hw.ascend.a2.isa.elementwise import ElementwiseOp
from tiletick.hw.ascend.chip import VECTOR
from tiletick.hw.ascend.lowering.counters import turn
from tiletick.hw.ascend.lowering.liveness import LiveRange, live_ranges
from tiletick.hw.ascend.lowering.multibuffer import Slots, fallbacks, note_lost_slots, wanted_slots
from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.pipes import PipeRoles
from tiletick.hw.ascend.lowering.planning_banks import BankPlan
from tiletick.hw.ascend.lowering.points_to import MemoryObject, PointsTo
from tiletick.hw.ascend.ops import Alloc, AscendOp
from tiletick.sim.dtypes import I32
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block
from tiletick.sim.ir.ssa import all_blocks
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Allocate, Collapse, Expand, Retype
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.hardware import Hardware, SpaceSpec
from tiletick.sim.sizes import Occupancy, first_fit, round_up
from tiletick.sim.timeline.findings import Finding


class Reuse(IntEnum):
    NONE = 0
    ONE_PIPE = 1
    """Between buffers that only the vector unit uses."""
    OUTSIDE_LOOPS = 2
    """A buffer that a loop transfers keeps its bytes throughout that loop."""
    ALL = 3


@dataclass(eq=False)
class _Group:
    """Buffers at one address: each takes over from the one before, in place."""

    lives: list[LiveRange]
    size: int
    slots: int
    first: int
    last: int
    pipes: set[str]
    address: int = 0

    @property
    def end(self) -> int:
        return self.address + self.nbytes

    @property
    def nbytes(self) -> int:
        return self.size * self.slots

    def take_over(self, other: "_Group") -> None:
        self.lives += other.lives
        self.slots, self.last = max(self.slots, other.slots), other.last
        self.pipes = self.pipes | other.pipes


@dataclass
class MemoryPlan:
    notes: list[Finding]
    fits: bool = True


def plan_memory(body: Block, points_to: PointsTo, figures: Figures, hardware: Hardware, options: Options) -> MemoryPlan:
    """A plan that cannot fit is made all the same, as tightly as it can be, for the checker to explain."""
    plan, pipes = MemoryPlan([]), PipeRoles.of(hardware)
    on_chip = {space.name: space for space in hardware.spaces if space.capacity is not None}
    by_space: dict[str, list[LiveRange]] = defaultdict(list)
    for life in live_ranges(points_to, hardware).values():
        by_space[life.memory.space].append(life)
    for space, lives in by_space.items():
        if space not in on_chip:
            raise InputError(f"there is no on-chip memory {space} to put a buffer in", lives[0].alloc.site)
        planner = _Planner(on_chip[space], lives, points_to, figures, pipes)
        wanted = {life: wanted_slots(life, pipes, options) for life in lives}
        slots, groups = planner.best(wanted)
        if planner.fits(groups):
            plan.notes += note_lost_slots(space, planner.capacity, wanted, slots) if space != "L0C" else []
        else:
            plan.fits = False
        for group in groups:
            host = group.lives[0].memory
            for life in group.lives:
                life.memory.host = host
            host.address, host.size, host.slots = group.address, group.size, group.slots
    _place(body, points_to)
    after_pass("plan-memory", body)
    return plan


class _Planner:
    def __init__(
        self, space: SpaceSpec, lives: list[LiveRange], points_to: PointsTo, figures: Figures, pipes: PipeRoles
    ) -> None:
        self.capacity, self._alignment = space.capacity or 0, space.alignment
        self._nesting, self._pipes = points_to.nesting, pipes
        fixed = [memory for memory in points_to.objects if memory.space == space.name and not memory.alloc]
        self._floor = round_up(max((memory.end for memory in fixed), default=0), self._alignment)
        if self._floor > self.capacity:
            raise InputError(f"buffers with addresses of their own leave no room in {space.name}", lives[0].alloc.site)
        lanewise = [op for op in self._nesting.block if isinstance(op, AscendOp) and op.in_place and space.name == "UB"]
        self._handovers = list(_handovers(lanewise, {life.memory: life for life in lives}, points_to))
        self._banks = BankPlan(lanewise, points_to, figures) if lanewise else None

    def best(self, wanted: Slots) -> tuple[Slots, list[_Group]]:
        for reuse, banks in ((Reuse.NONE, self._banks), (Reuse.ONE_PIPE, self._banks), (Reuse.ONE_PIPE, None)):
            groups = self._groups(wanted, reuse)
            private = [group for group in groups if reuse == Reuse.NONE or group.pipes != {self._pipes.vector}]
            if sum(group.nbytes for group in private) <= self.capacity and self._pack(groups, banks):
                return wanted, groups
        for slots in fallbacks(wanted, self._pipes):
            for reuse in (Reuse.OUTSIDE_LOOPS, Reuse.ALL):
                if self._pack(groups := self._groups(slots, reuse), None):
                    return slots, groups
        # Placing the largest first can leave holes that placing them in program order does not.
        if self._pack(other := self._groups(slots, Reuse.ALL), None, by_size=False):
            return slots, other
        self._pack(groups, None, may_overflow=True)
        return slots, groups

    def fits(self, groups: Sequence[_Group]) -> bool:
        return all(group.end <= self.capacity for group in groups)

    def _groups(self, slots: Slots, reuse: Reuse) -> list[_Group]:
        group_of = {
            life: _Group([life], round_up(life.memory.size, self._alignment), count, life.first, life.last, life.pipes)
            for life, count in slots.items()
        }
        for source, target in self._handovers:
            group, taker = group_of[source], group_of[target]
            if group.lives[-1] is source and len(taker.lives) == 1 and _may_join(group, taker, reuse, self._pipes):
                group.take_over(taker)
                group_of[target] = group
        groups = list(dict.fromkeys(group_of.values()))
        for group in groups:
            loop = group.lives[0].loop
            if reuse == Reuse.NONE or (reuse == Reuse.ONE_PIPE and group.pipes != {self._pipes.vector}):
                group.first, group.last = 0, 2 * len(self._nesting.start)
            elif loop and (group.slots > 1 or (reuse == Reuse.OUTSIDE_LOOPS and group.pipes != {self._pipes.vector})):
                group.first, group.last = self._nesting.start[loop], self._nesting.end[loop]
        return groups

    def _pack(
        self, groups: list[_Group], banks: BankPlan | None, *, by_size: bool = True, may_overflow: bool = False
    ) -> bool:
        placed = Occupancy()
        addresses: dict[MemoryObject, int] = {}
        order = sorted(groups, key=lambda x: (-x.nbytes, x.first - x.last) if by_size else (x.first,))
        for group in order:
            taken = placed.during(group.first, group.last)
            size, objects = group.nbytes, [life.memory for life in group.lives]
            group.address = first_fit(taken, size, self._alignment, self._floor)
            if banks and banks.matters(objects):
                choices = [first_fit(taken, size, banks.period, start) for start in banks.starts(self._floor)]
                choices = [group.address, *(address for address in choices if address + size <= self.capacity)]
                group.address = min(choices, key=lambda address: banks.conflicts(objects, address, addresses))
            if group.end > self.capacity and not may_overflow:
                return False
            placed.take(group.first, group.last, group.address, group.end)
            addresses.update(dict.fromkeys(objects, group.address))
        return self.fits(groups)


def _may_join(group: _Group, taker: _Group, reuse: Reuse, roles: PipeRoles) -> bool:
    same_home = all(life.memory.home is taker.lives[0].memory.home for life in group.lives)
    if taker.size > group.size or (not same_home and max(group.slots, taker.slots) > 1):
        return False
    if taker.slots > group.slots and taker.size < group.size:
        return False
    pipes = group.pipes | taker.pipes
    if reuse == Reuse.OUTSIDE_LOOPS:
        return not {roles.load, roles.store[VECTOR]} <= pipes
    return reuse == Reuse.ALL or (reuse == Reuse.ONE_PIPE and pipes == {roles.vector})


def _handovers(
    lanewise: Sequence[AscendOp], lives: dict[MemoryObject, LiveRange], points_to: PointsTo
) -> Iterator[tuple[LiveRange, LiveRange]]:
    """Each source that an op uses last, and the result that it makes first and that could overwrite the source."""
    nesting, makers = points_to.nesting, points_to.def_use.makers

    def whole(view: Value) -> LiveRange | None:
        """That of the buffer, if the view is all of it."""
        while isinstance(maker := makers.get(view), (Collapse, Expand, Retype)):
            view = maker.source
        return lives.get(points_to.of(view)[0]) if isinstance(maker, Alloc) else None

    for op in lanewise:
        result = op.group("dst")[0]
        target = whole(result)
        if not target or target.first != nesting.start[op]:
            continue
        if isinstance(op, ElementwiseOp) and op.transpose:
            continue
        for operand in op.group("src"):
            source = whole(operand)
            if not source or source is target or source.last != nesting.end[op]:
                continue
            alone = all(other is operand or source.memory not in points_to.of(other) for other in op.operands)
            if alone and operand.sizes == result.sizes and 8 <= result.dtype.bits <= operand.dtype.bits:
                yield source, target


def _place(body: Block, points_to: PointsTo) -> None:
    for block in all_blocks(body):
        original, block.ops = block.ops, []
        for op in original:
            if not isinstance(op, Alloc):
                block.ops.append(op)
                continue
            [buffer], code = op.results, OpBuilder(op.site, block.ops)
            [memory] = points_to.of(buffer)
            memory = memory.host or memory
            address = code.constant(memory.address, I32)
            if memory.slots > 1:
                shift = code.binary(arith.MulI, turn(code, memory.slots), memory.size)
                address = code.binary(arith.AddI, shift, address)
            code.create(Allocate, [address, *(code.constant(size, I32) for size in buffer.sizes)], [buffer])

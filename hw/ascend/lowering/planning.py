"""Gives each `alloc` an address.

Bytes that two buffers share make one pipe wait for another, so they are shared only as far as the space demands.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from tiletick.hw.ascend.lowering.counters import Counters
from tiletick.hw.ascend.lowering.liveness import Life, find_lives
from tiletick.hw.ascend.lowering.multibuffer import Slots, fallbacks, note_lost_slots, wanted_slots
from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.planning_banks import BankPlan
from tiletick.hw.ascend.lowering.storage import Memories, Storage
from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import Nesting, all_blocks
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import declared
from tiletick.sim.machine.figures import Figures
from tiletick.sim.sizes import first_fit, round_up
from tiletick.sim.timeline.findings import Finding

# Each lane of the result depends only on the same lane of the sources.
_LANEWISE = {
    *("vadd", "vsub", "vmul", "vdiv", "vmax", "vmin", "vand", "vor", "vnot", "vshl", "vshr", "vsel"),
    *("vabs", "vexp", "vln", "vrec", "vrelu", "vsqrt", "vrsqrt", "vcast", "copy"),
}


class Reuse(IntEnum):
    NONE = 0
    ONE_PIPE = 1
    """Between buffers that only the vector unit uses."""
    OUTSIDE_LOOPS = 2
    """A buffer that a loop transfers keeps its bytes throughout that loop."""
    ALL = 3


@dataclass(eq=False)
class _Lot:
    """Buffers at one address: each takes over from the one before, in place."""

    lives: list[Life]
    size: int
    slots: int
    first: int
    last: int
    pipes: set[str]
    address: int = 0

    @property
    def end(self) -> int:
        return self.address + self.size * self.slots


@dataclass
class Plan:
    notes: list[Finding]
    fits: bool = True


def plan_memory(body: Block, memories: Memories, counters: Counters, figures: Figures, options: Options) -> Plan:
    """A plan that cannot fit is made all the same, as tightly as it can be, for the checker to explain."""
    nesting, plan = Nesting(body), Plan([])
    by_space: dict[str, list[Life]] = defaultdict(list)
    for life in find_lives(nesting, memories).values():
        by_space[life.storage.space].append(life)
    for space, lives in by_space.items():
        if space not in ("UB", "L1", "L0A", "L0B", "L0C"):
            raise InputError(f"there is no on-chip memory {space} to put a buffer in", lives[0].alloc.site)
        planner = _Planner(space, lives, nesting, memories, figures)
        wanted = {life: wanted_slots(life, options) for life in lives}
        slots, lots = planner.best(wanted)
        if planner.fits(lots):
            plan.notes += note_lost_slots(space, planner.capacity, wanted, slots) if space != "L0C" else []
        else:
            plan.fits = False
        for lot in lots:
            host = lot.lives[0].storage
            for life in lot.lives:
                life.storage.host = host
            host.address, host.size, host.slots = lot.address, lot.size, lot.slots
    _place(body, memories, counters)
    return plan


class _Planner:
    def __init__(self, space: str, lives: list[Life], nesting: Nesting, memories: Memories, figures: Figures) -> None:
        self.capacity, self._alignment = int(figures[f"capacity.{space}"]), int(figures[f"alignment.{space}"])
        self._nesting = nesting
        fixed = [storage for storage in memories.storages if storage.space == space and not storage.alloc]
        self._floor = round_up(max((storage.end for storage in fixed), default=0), self._alignment)
        if self._floor > self.capacity:
            raise InputError(f"buffers with addresses of their own leave no room in {space}", lives[0].alloc.site)
        lanewise = [op for op in nesting.block if op.name in _LANEWISE and space == "UB"]
        self._handovers = list(_handovers(lanewise, {life.storage: life for life in lives}, nesting, memories))
        self._banks = BankPlan(lanewise, memories, figures) if lanewise else None

    def best(self, wanted: Slots) -> tuple[Slots, list[_Lot]]:
        for reuse, banks in ((Reuse.NONE, self._banks), (Reuse.ONE_PIPE, self._banks), (Reuse.ONE_PIPE, None)):
            lots = self._lots(wanted, reuse)
            private = [lot for lot in lots if reuse == Reuse.NONE or lot.pipes != {"V"}]
            if sum(lot.size * lot.slots for lot in private) <= self.capacity and self._pack(lots, reuse, banks):
                return wanted, lots
        for slots in fallbacks(wanted):
            for reuse in (Reuse.OUTSIDE_LOOPS, Reuse.ALL):
                if self._pack(lots := self._lots(slots, reuse), reuse, None):
                    return slots, lots
        # Largest first can leave holes that the order of birth does not.
        other = self._lots(slots, Reuse.ALL)
        return slots, other if self._pack(other, Reuse.ALL, None, by_size=False) else lots

    def fits(self, lots: Sequence[_Lot]) -> bool:
        return all(lot.end <= self.capacity for lot in lots)

    def _lots(self, slots: Slots, reuse: Reuse) -> list[_Lot]:
        lot_of = {
            life: _Lot([life], round_up(life.storage.size, self._alignment), count, life.first, life.last, life.pipes)
            for life, count in slots.items()
        }
        for source, target in self._handovers:
            lot, taker = lot_of[source], lot_of[target]
            if lot.lives[-1] is source and len(taker.lives) == 1 and _may_join(lot, taker, reuse):
                lot.lives.append(target)
                lot.slots, lot.last, lot.pipes = max(lot.slots, taker.slots), taker.last, lot.pipes | taker.pipes
                lot_of[target] = lot
        lots = list(dict.fromkeys(lot_of.values()))
        for lot in lots:
            loop = lot.lives[0].loop
            if reuse == Reuse.NONE or (reuse == Reuse.ONE_PIPE and lot.pipes != {"V"}):
                lot.first, lot.last = 0, 2 * len(self._nesting.start)
            elif loop and (lot.slots > 1 or (reuse == Reuse.OUTSIDE_LOOPS and lot.pipes != {"V"})):
                lot.first, lot.last = self._nesting.start[loop], self._nesting.end[loop]
        return lots

    def _pack(self, lots: list[_Lot], reuse: Reuse, banks: BankPlan | None, by_size: bool = True) -> bool:
        placed: list[_Lot] = []
        addresses: dict[Storage, int] = {}
        for lot in sorted(
            lots, key=lambda lot: (-lot.size * lot.slots * by_size, lot.first - lot.last if by_size else lot.first)
        ):
            taken = [(x.address, x.end) for x in placed if x.first <= lot.last and lot.first <= x.last]
            size, storages = lot.size * lot.slots, [life.storage for life in lot.lives]
            lot.address = first_fit(taken, size, self._alignment, self._floor)
            if banks and banks.matters(storages):
                choices = [first_fit(taken, size, banks.period, start) for start in banks.starts(self._floor)]
                choices = [lot.address, *(address for address in choices if address + size <= self.capacity)]
                lot.address = min(choices, key=lambda address: banks.conflicts(storages, address, addresses))
            if lot.end > self.capacity and reuse < Reuse.ALL:
                return False
            placed.append(lot)
            addresses.update(dict.fromkeys(storages, lot.address))
        return self.fits(lots)


def _may_join(lot: _Lot, taker: _Lot, reuse: Reuse) -> bool:
    same_home = all(life.storage.home is taker.lives[0].storage.home for life in lot.lives)
    if taker.size > lot.size or (not same_home and max(lot.slots, taker.slots) > 1):
        return False
    if taker.slots > lot.slots and taker.size < lot.size:
        return False
    pipes = lot.pipes | taker.pipes
    if reuse == Reuse.OUTSIDE_LOOPS:
        return not {"MTE2", "MTE3"} <= pipes
    return reuse == Reuse.ALL or (reuse == Reuse.ONE_PIPE and pipes == {"V"})


def _handovers(
    lanewise: Sequence[Op], lives: dict[Storage, Life], nesting: Nesting, memories: Memories
) -> Iterator[tuple[Life, Life]]:
    """A source that dies in an op, and the result that is born there and could overwrite it lane by lane."""

    def whole(value: Value) -> Life | None:
        while (maker := memories.maker(value)) and maker.name in ("collapse", "expand", "retype"):
            value = maker.operands[0]
        return lives.get(memories.of(value)[0]) if maker and maker.name == "alloc" else None

    for op in lanewise:
        result = op.group("dst")[0]
        target = whole(result)
        if not target or target.first != nesting.start[op] or op.attributes.get("transpose"):
            continue
        for operand in op.group("src"):
            source = whole(operand)
            if not source or source is target or source.last != nesting.end[op]:
                continue
            alone = all(other is operand or source.storage not in memories.of(other) for other in op.operands)
            if alone and operand.sizes == result.sizes and 8 <= result.dtype.bits <= operand.dtype.bits:
                yield source, target


def _place(body: Block, memories: Memories, counters: Counters) -> None:
    for block in all_blocks(body):
        ops: list[Op] = []
        for op in block.ops:
            if op.name == "alloc":
                (storage,) = memories.of(op.results[0])
                storage, writer = storage.host or storage, Writer(op.site, ops)
                address = writer.constant(storage.address)
                if storage.slots > 1:
                    shift = writer.binary("muli", counters.turn(block, storage.slots), storage.size)
                    address = writer.binary("addi", shift, address)
                op.become(declared("allocate"))
                op.attributes = {}
                op.operands = [address, *map(writer.constant, op.results[0].sizes)]
            ops.append(op)
        block.ops = ops

"""Which memory each view may point into, and which pipe of each op reads or writes it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiletick.sim.io.source import InputError
from tiletick.sim.ir.def_use import flows
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import blocks_of
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import is_target_op

PRODUCTS = ("mmadL1", "batchMmadL1")
_WRITTEN = ("dst", "temp_buffer", "c", "outputs", "temp_buffers")
_TRANSFERS = ("load", "store", "copy", "nd2nz", "nz2nd", "fixpipe", "gather", "scatter")
_ANYWHERE = 1 << 40


@dataclass(eq=False)
class Storage:
    space: str
    size: int = _ANYWHERE
    """Bytes of one slot."""
    address: int = 0
    alloc: Op | None = None
    """For a buffer that the planner places."""
    home: Block | None = None
    """The block of the `alloc`. Each run of it takes the next slot."""
    slots: int = 1
    host: "Storage | None" = None
    """The buffer whose bytes it takes over in place."""
    arguments: int = 0
    """How many of the kernel's arguments point into it."""

    @property
    def end(self) -> int:
        return self.address + self.size * self.slots

    def overlaps(self, other: "Storage") -> bool:
        if self.space == GLOBAL or other.space != self.space:
            return self is other
        return self.address < other.end and other.address < self.end


class Touch(NamedTuple):
    storage: Storage
    pipe: str
    writes: bool


class Place(NamedTuple):
    """What a launch passes for a buffer argument. Global ones with equal `memory` may alias."""

    memory: Hashable
    address: int = 0
    size: int = _ANYWHERE


class Memories:
    def __init__(self, body: Block, places: Sequence[Place | None]) -> None:
        """A buffer argument with no place is left out: something else orders the accesses to it."""
        self.storages: list[Storage] = []
        self._of: dict[Value, dict[Storage, None]] = defaultdict(dict)
        self._takers: dict[Value, list[Value]] = defaultdict(list)
        self._makers: dict[Value, Op] = {}
        shared: dict[Hashable, Storage] = {None: self._new(Storage(GLOBAL))}
        for argument, place in zip(body.arguments, places):
            if argument.space and place:
                if place not in shared:
                    shared[place] = self._new(Storage(argument.space, place.size, place.address))
                self._of[argument][shared[place]] = None
                shared[place].arguments += 1
        self._global = dict.fromkeys(storage for storage in self.storages if storage.space == GLOBAL)
        self._visit(body)
        work = list(self._of)
        while work:
            value = work.pop()
            for taker in self._takers.get(value, ()):
                if not self._of[value].keys() <= self._of[taker].keys():
                    self._of[taker].update(self._of[value])
                    work.append(taker)

    def of(self, value: Value) -> list[Storage]:
        return list(self._of.get(value, ()))

    def is_resolved(self, value: Value) -> bool:
        """Whether it may have been made from an address, and so may point into any global buffer."""
        return self.storages[0] in self._of.get(value, ())

    def maker(self, value: Value) -> Op | None:
        return self._makers.get(value)

    def touches(self, op: Op, roles: Sequence[str] = ()) -> list[Touch]:
        """Of all the op's operands, or of those with the given roles."""
        if op.name == "alloc" or not is_target_op(op):
            return []
        return [
            Touch(storage.host or storage, _pipe(op, role), role in _WRITTEN or op.name == "scalar_store")
            for value, role in zip(op.operands, op.roles or [""] * len(op.operands))
            if value.space and (not roles or role in roles)
            for storage in self.of(value)
        ]

    def _new(self, storage: Storage) -> Storage:
        self.storages.append(storage)
        return storage

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            for inner in blocks_of(op):
                self._visit(inner)
            if op.regions:
                for source, target in flows(op):
                    self._takers[source].append(target)
            elif op.results:
                self._define(op, op.results[0], block)

    def _define(self, op: Op, result: Value, block: Block) -> None:
        self._makers[result] = op
        if not isinstance(kind := result.type, BufferType):
            return
        if op.name == "alloc":
            if None in kind.shape:
                raise InputError(f"the size of {result.name or 'a buffer'} must be known to plan its memory", op.site)
            self._of[result][self._new(Storage(kind.space, kind.nbytes, alloc=op, home=block))] = None
        elif op.name == "allocate":
            size = _ANYWHERE if None in kind.shape or op.attributes.get("strided") else kind.nbytes
            for address in self._addresses(op.operands[0]):
                fixed = Storage(kind.space) if address is None else Storage(kind.space, size, address)
                self._of[result][self._new(fixed)] = None
        elif op.name == "resolve":
            self._of[result].update(self._global)
        else:
            for operand in op.operands:
                if operand.space:
                    self._takers[operand].append(result)

    def _addresses(self, value: Value) -> list[int | None]:
        op = self._makers.get(value)
        if op and op.name == "select":
            return [address for choice in op.operands[1:] for address in self._addresses(choice)]
        return [op.attributes["value"] if op and op.name == "constant" else None]


def is_fence(op: Op) -> bool:
    """Whether the op must run alone: it orders this block against others, or uses pipes that are not known here."""
    if op.name == "set_atomic" or op.name == "alloc" or not is_target_op(op):
        return False
    known = op.name in (*_TRANSFERS, *PRODUCTS, "scalar_load", "scalar_store") or op.name.startswith("v")
    return "fence" in op.attributes or (not known and any(value.space for value in op.operands))


def _pipe(op: Op, role: str) -> str:
    if op.name in PRODUCTS:
        return "M" if role == "c" else "MTE1"
    if op.name in _TRANSFERS:
        source, target = (op.group(end)[0].space for end in ("src", "dst"))
        if source == target == "UB":
            return "V"
        return "MTE2" if source == GLOBAL else "FIX" if source == "L0C" else "MTE3"
    if op.name.startswith("v"):
        return "MTE2" if op.group("dst")[0].space == "L1" else "V"
    return "S"

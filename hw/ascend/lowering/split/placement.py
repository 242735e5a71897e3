"""Decides what the cube core does: the dots, and the loads and stores next to them that its own pipes can do.

Scalars and control flow belong to neither kind of core. Each computes those that it needs.
"""

from collections import Counter
from collections.abc import Sequence

from tiletick.hw.ascend.a2.isa.chip import CUBE, SPACES, VECTOR
from tiletick.hw.ascend.lowering.selection import on_cube
from tiletick.hw.ascend.lowering.split.accumulators import keep_in_l0c
from tiletick.hw.ascend.lowering.split.channels import Channels
from tiletick.hw.ascend.lowering.split.slicing import Slice
from tiletick.hw.ascend.lowering.split.uses import Uses
from tiletick.hw.ascend.lowering.storage import Memories, Place, Storage
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import CONTROL_OPS, PURE, legacy_op
from tiletick.sim.tile.program import TileProgram

_LOADS = ("load", "block_load")
_STORES = ("store", "block_store", "atomic", "block_atomic")
_SILENT = PURE | CONTROL_OPS | {*_LOADS, "read", "alloc", "hint", "stash", "unstash"}


class Placement:
    def __init__(self, program: TileProgram, places: Sequence[Place | None], channels: Channels) -> None:
        """Rewrites the program so that no tile is made on one kind of core and used on the other."""
        self._body = program.body.entry
        self.on_cube = keep_in_l0c(self._body)
        """The tiles that only the cube core has."""
        self._uses, self._memories = Uses(self._body), Memories(self._body, places)
        ops = list(self._uses.nesting.block)
        self._accesses = [op for op in ops if op.name in _LOADS + _STORES]
        self._written = {memory for op in self._accesses if op.name in _STORES for memory in self._reached(op)}
        self._written -= self._tables()
        self._by_hand = any(op.name in ("core_set", "core_wait") for op in ops)
        fits = on_cube(program)
        self._cube_accesses = {op for op in self._accesses if self._suits_cube(op) and fits(op)}
        self._keep_each_memory_on_one_side()
        self.independent = self._has_independent_effects(ops)
        """Whether the vector cores' effects can happen in any order."""
        self._connect(ops, channels)
        for op in filter(self._stays, ops):
            op.attributes = {**op.attributes, "placed": CUBE}

    def cores_of(self, op: Op) -> Sequence[str]:
        """The cores that must run the op even if nothing uses its results."""
        if op.name in ("barrier", "core_barrier"):
            return CUBE, VECTOR
        if op.name in ("core_set", "send", "core_wait", "receive"):
            return [op.attributes["sender" if op.name in ("core_set", "send") else "receiver"]]
        if op.name in _SILENT and not op.attributes.get("volatile"):
            return []
        return [op.attributes.get("placed", VECTOR)]

    def makes_vector_scalar(self, op: Op) -> bool:
        """Whether the op gives a scalar that the cube core could not work out for itself."""
        if op.regions or not op.results or op.results[0].shape or op.name == "alloc":
            return False
        if op.name == "load":
            changes = not self._written.isdisjoint(self._reached(op)) and not self._by_hand
            return changes or op.operands[0].space != GLOBAL or bool(op.attributes.get("volatile"))
        return op.name not in PURE or any(operand.shape for operand in op.operands)

    def scalars_to_cube(self) -> list[Value]:
        ops = list(Uses(self._body).nesting.block)
        foreign = {value: Value(value.type) for op in ops if self.makes_vector_scalar(op) for value in op.results}
        if not foreign:
            return []
        needed = Slice(self._body, [op for op in ops if CUBE in self.cores_of(op)], foreign).wanted
        return [value for value, stand_in in foreign.items() if stand_in in needed]

    def _reached(self, access: Op) -> list[Storage]:
        return self._memories.of(access.operands[0])

    def _tables(self) -> set[Storage]:
        """The arguments that only scalar loads name. A pointer made from an address is taken not to lead into one."""
        named = [op for op in self._accesses if not self._memories.is_resolved(op.operands[0])]
        looked_up = {memory for op in named if op.name == "load" for memory in self._reached(op)}
        return looked_up - {memory for op in named if op.name != "load" for memory in self._reached(op)}

    def _stays(self, op: Op) -> bool:
        return op in self._cube_accesses or (op.name == "write" and op.operands[0].space in SPACES[CUBE])

    def _suits_cube(self, op: Op) -> bool:
        if op.attributes.get("core") == VECTOR or op.operands[0].space != GLOBAL:
            return False
        if op.name == "block_load":
            return any(self._feeds_cube(op.results[0])) and not op.attributes.get("volatile")
        if op.name == "block_store" or (op.name == "block_atomic" and not any(map(self._uses.of.get, op.results))):
            return self._epilogue(op.group("value")[0]) is not None
        return False

    def _feeds_cube(self, value: Value) -> list[bool]:
        """For each use, seen through transposes: whether it is as a matrix in L1."""
        feeds = []
        for op, position in self._uses.of[value]:
            if _swaps_last_axes(op):
                feeds += self._feeds_cube(op.results[0])
            elif op.name != "hint":
                feeds.append((op.name == "dot" and position < 2) or (op.name == "write" and self._stays(op)))
        return feeds

    def _epilogue(self, value: Value) -> list[Op] | None:
        """The ReLU and narrowing that make the value from a sum in L0C, if `fixpipe` can do all of it."""
        chain = []
        for names in (("truncf",), ("maxnumf", "maximumf", "maxsi")):
            op = self._uses.made_by(value, *names)
            if op and len(self._uses.of[value]) == 1 and op.attributes.get("core") != VECTOR:
                if op.name == "truncf":
                    fits = value.dtype.bits == 16 and "rounding" not in op.attributes
                else:
                    fits = self._uses.is_zero(op.operands[1]) and op.operands[0].shape == value.shape
                if not fits:
                    return None
                value = op.operands[0]
                chain.append(op)
        return chain if value in self.on_cube else None

    def _keep_each_memory_on_one_side(self) -> None:
        """Nothing orders one kind of core's stores against the other's accesses, unless the author's flags do."""
        while not self._by_hand:
            shared = {
                memory
                for op in self._accesses
                if op not in self._cube_accesses or (op.name in _LOADS and not all(self._feeds_cube(op.results[0])))
                for memory in self._reached(op)
                if memory in self._written
            }
            moved = {op for op in self._cube_accesses if not shared.isdisjoint(self._reached(op))}
            if not moved:
                return
            self._cube_accesses -= moved

    def _has_independent_effects(self, ops: Sequence[Op]) -> bool:
        counts = Counter(memory for op in self._accesses for memory in self._reached(op))
        plain = all(
            op.name in _STORES and not any(map(self._uses.of.get, op.results)) for op in ops if self.cores_of(op)
        )
        return plain and all(op.name != "alloc" for op in ops) and all(counts[memory] == 1 for memory in self._written)

    def _connect(self, ops: Sequence[Op], channels: Channels) -> None:
        sums, cube_ops = set(self.on_cube), {op for op in ops if op.name == "dot" or self._stays(op)}
        for op in ops:
            if op.name in _STORES and op in self._cube_accesses:
                chain = self._epilogue(op.group("value")[0]) or []
                cube_ops.update(chain)
                self.on_cube.update(link.results[0] for link in chain)
            elif op.name == "dot" or (op.name == "write" and self._stays(op)):
                for position in (0, 1) if op.name == "dot" else (1,):
                    self._bring_to_l1(op, position, channels)
        for value in [value for value in self._uses.home if value in sums]:
            for op, position in self._uses.of[value]:
                if op.operands[position] is value and op not in cube_ops and not self._passes_sum(op, position):
                    _replace(op, position, channels.add(value, CUBE, self._uses))

    def _passes_sum(self, op: Op, position: int) -> bool:
        if op.name == "for":
            return op.results[position - 3] in self.on_cube
        around = self._uses.nesting.around[self._uses.nesting.block[op]]
        if op.name == "yield" and around[-1].name != "while":
            return around[-1].results[position] in self.on_cube
        return op.name == "hint"

    def _bring_to_l1(self, op: Op, position: int, channels: Channels) -> None:
        value = source = op.operands[position]
        maker = self._uses.maker.get(value)
        if maker and _swaps_last_axes(maker):
            source = maker.operands[0]
        origin = self._uses.maker.get(source)
        if origin in self._cube_accesses or (
            origin and origin.name == "read" and origin.operands[0].space in SPACES[CUBE]
        ):
            return
        if source in self.on_cube:
            source = channels.add(source, CUBE, self._uses)
        received = channels.add(source, VECTOR, self._uses)
        self.on_cube.add(received)
        if maker and maker is not origin:  # the cube core transposes for free, on the way into L0
            ops, swapped = self._uses.nesting.block[op].ops, Value(value.type, value.name)
            ops.insert(ops.index(op), legacy_op("transpose", maker.site, [received], [swapped], maker.attributes))
            received = swapped
            self.on_cube.add(received)
        _replace(op, position, received)


def _swaps_last_axes(op: Op) -> bool:
    return op.name == "transpose" and tuple(op.attributes["permutation"]) in ((1, 0), (0, 2, 1))


def _replace(op: Op, position: int, value: Value) -> None:
    op.operands = [*op.operands[:position], value, *op.operands[position + 1 :]]

"""Tidying a tile program: constants are folded, repeated arithmetic is shared, and dead arithmetic goes.

Nothing moves, and only a load whose result is unused is dropped among the ops that touch memory.
"""

from collections import ChainMap
from collections.abc import Hashable, MutableMapping
from typing import Any

from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import blocks_of
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.legacy import (
    PURE,
    SCALAR_OPS,
    control_operands,
    fold,
    legacy_op,
    sources_of,
)
from tiletick.sim.tile.value_ops import Broadcast

# The right operand that leaves the left one as it is.
_NEUTRAL = {
    **dict.fromkeys(("addi", "subi", "ori", "xori", "shli", "shrsi", "shrui", "advance"), 0),
    **dict.fromkeys(("muli", "divsi", "divui", "mulf", "divf"), 1),
}
_COMMUTATIVE = ("addi", "muli", "andi", "ori", "xori", "mulf")

Seen = MutableMapping[Hashable, Op]


def tidy(body: Region) -> Region:
    """Changes the region in place, and returns it."""
    for block in body.blocks:
        _Simplifier().block(block, ChainMap())
    _sweep(body, _live(body))
    return body


class _Simplifier:
    def __init__(self) -> None:
        self.same: dict[Value, Value] = {}
        self.makers: dict[Value, Op] = {}
        self.uniform: dict[Value, Any] = {}
        """The number in every lane of a constant scalar or tile."""

    def block(self, block: Block, seen: ChainMap[Hashable, Op]) -> None:
        original, block.ops = block.ops, []
        for op in original:
            op.operands = [self.same.get(value, value) for value in op.operands]
            if op.name in PURE:
                self._pure(op, block.ops, seen)
                continue
            if op.name == "for":
                self._forward_invariants(op)
            elif op.name in ("load", "store", "atomic"):
                self._drop_full_mask(op)
            for region in op.regions:
                for inner in region.blocks:
                    # What another partition or core computes cannot be used in place of one's own.
                    self.block(inner, ChainMap() if op.name in ("partitions", "scope") else seen.new_child())
            if op.name == "if" and len(op.regions) == 2:
                for result, a, b in zip(op.results, *map(yielded, blocks_of(op))):
                    if a is b:
                        self.same[result] = a
            block.ops.append(op)

    def _forward_invariants(self, loop: Op) -> None:
        body = loop.regions[0].entry
        for first, argument, last, result in zip(loop.operands[3:], body.arguments[1:], yielded(body), loop.results):
            if last is argument or last is first:
                self.same[argument] = self.same[result] = first

    def _drop_full_mask(self, op: Op) -> None:
        if any(self.uniform.get(mask) == 1 for mask in op.group("mask")):
            kept = [position for position, role in enumerate(op.roles) if role not in ("mask", "other")]
            op.operands, op.roles = [op.operands[i] for i in kept], [op.roles[i] for i in kept]

    def _pure(self, op: Op, ops: list[Op], seen: Seen) -> Value:
        """Appends the op, or something simpler, and gives the value that stands for its first result."""
        result = op.results[0]
        simpler = self._simpler(op, ops, seen)
        if simpler is not None and simpler.type != result.type:
            op.become(Broadcast)
            op.operands, op.attributes, simpler = [self._narrow(simpler)], {}, None
        if simpler is not None:
            return self._replace(result, simpler)
        attributes = repr([item for item in op.attributes.items() if item[0] != "from"])
        first = seen.setdefault((op.name, *op.operands, result.type, attributes), op)
        if first is not op:
            for old, new in zip(op.results, first.results):
                self._replace(old, new)
            return first.results[0]
        ops.append(op)
        self.makers[result] = op
        if op.name == "constant":
            self.uniform[result] = op.attributes["value"]
        elif op.name == "broadcast" and op.operands[0] in self.uniform:
            self.uniform[result] = self.uniform[op.operands[0]]
        return result

    def _replace(self, old: Value, new: Value) -> Value:
        new.name = new.name or old.name
        self.same[old] = new
        return new

    def _narrow(self, value: Value) -> Value:
        """The value before it was broadcast."""
        maker = self.makers.get(value)
        return maker.operands[0] if maker and maker.name == "broadcast" else value

    def _simpler(self, op: Op, ops: list[Op], seen: Seen) -> Value | None:
        """A value that equals the op's result once broadcast. The op's operands may be simplified instead."""
        result = op.results[0]
        if op.name in ("reshape", "transpose", "flip", "extract_slice", "extract_element"):
            if not (source := self._narrow(op.operands[0])).shape:
                return source
            maker = self.makers.get(op.operands[0])
            if op.name == "reshape" and maker and maker.name == "reshape":
                op.operands = maker.operands
            return op.operands[0] if op.name == "reshape" and op.operands[0].type == result.type else None
        if op.name == "broadcast":
            op.operands = [self._narrow(op.operands[0])]
        if op.name == "advance":
            return self._identity(op)
        if op.name not in SCALAR_OPS:
            return None
        op.operands = [self._narrow(value) for value in op.operands]
        if all(value in self.uniform for value in op.operands):
            number = fold(op, [self.uniform[value] for value in op.operands])
            if number is not None:
                return self._pure(
                    legacy_op("constant", op.site, (), [Value(result.dtype)], {"value": number}), ops, seen
                )
        if (same := self._identity(op)) is not None:
            return same
        shape = tuple(map(max, zip(*(value.shape for value in op.operands if value.shape))))
        if shape == result.shape:
            return None
        smaller = Value(TileType(result.dtype, shape) if shape else result.dtype)
        return self._pure(legacy_op(op.name, op.site, op.operands, [smaller], op.attributes), ops, seen)

    def _identity(self, op: Op) -> Value | None:
        if op.name == "select":
            condition, a, b = op.operands
            return (a if self.uniform[condition] else b) if condition in self.uniform else a if a is b else None
        if len(op.operands) != 2:
            return None
        for kept, other in (op.operands, op.operands[::-1])[: 1 + (op.name in _COMMUTATIVE)]:
            number = self.uniform.get(other)
            if number is None:
                continue
            if number == _NEUTRAL.get(op.name) or (op.name == "andi" and other.dtype.bits == 1 and number):
                return kept
            if op.name in ("muli", "andi") and number == 0:
                return other
        return None


def _removable(op: Op) -> bool:
    if op.name == "load":
        return not op.attributes.get("volatile")
    if op.name in ("for", "if"):
        return all(inner.name == "yield" or _removable(inner) for region in op.regions for inner in region.entry.ops)
    return op.name in PURE or op.name in ("read", "alloc")


def _live(body: Region) -> set[Value]:
    """The values that some effect needs. Each value that a loop or a branch passes on is judged by itself."""
    needed: list[Value] = []
    passing: set[Op] = set()
    for op in body.walk():
        if op.name in ("for", "if"):
            passing.update(block.ops[-1] for block in blocks_of(op) if yielded(block))
        if op not in passing and not _removable(op):
            needed += control_operands(op) if op.name in ("for", "if") else op.operands
    return reachable(needed, sources_of(body, steered=True))


def _sweep(region: Region, live: set[Value]) -> None:
    for block in region.blocks:
        for op in block.ops:
            if op.name in ("for", "if") and op.results:
                _drop_passed(op, live)
        block.ops = [op for op in block.ops if not (live.isdisjoint(op.results) and _removable(op))]
        for op in block.ops:
            for inner in op.regions:
                _sweep(inner, live)


def _drop_passed(op: Op, live: set[Value]) -> None:
    entry = op.regions[0].entry
    kept = [i for i, value in enumerate(entry.arguments[1:] if op.name == "for" else op.results) if value in live]
    op.results = [op.results[i] for i in kept]
    for region in op.regions:
        last = region.entry.ops[-1]
        last.operands = [last.operands[i] for i in kept]
    if op.name == "for":
        op.operands = [*op.operands[:3], *(op.operands[3 + i] for i in kept)]
        entry.arguments = [entry.arguments[0], *(entry.arguments[1 + i] for i in kept)]

"""Tidying a tile program: constants are folded, repeated arithmetic is shared, and dead arithmetic goes.

Nothing moves, and only a load whose result is unused is dropped among the ops that touch memory.
"""

from dataclasses import replace
from typing import Any

from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Binary, Constant, Select
from tiletick.sim.ir.control import ForOp, IfOp, RegionOp, YieldOp, yielded
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile.memory_ops import Access, Advance, Alloc, Load, Read
from tiletick.sim.tile.value_ops import Broadcast, ExtractElement, ExtractSlice, Flip, Reshape, Transpose

_SAME_ON_UNIFORM = (Reshape, Transpose, Flip, ExtractSlice, ExtractElement)
"""Of a tile whose lanes are all equal, these make another."""

Seen = dict[object, Op]


def tidy(body: Region) -> Region:
    """Changes the region in place, and returns it."""
    for block in body.blocks:
        _Simplifier().block(block, {})
    _sweep(body, _live(body))
    return body


class _Simplifier:
    def __init__(self) -> None:
        self.same: dict[Value, Value] = {}
        self.makers: dict[Value, Op] = {}
        self.uniform: dict[Value, Any] = {}
        """The number in every lane of a constant scalar or tile."""

    def block(self, block: Block, seen: Seen) -> None:
        original, block.ops, outer = block.ops, [], len(seen)
        for op in original:
            op.operands = [self.same.get(value, value) for value in op.operands]
            if op.pure:
                self._pure(op, block.ops, seen)
                continue
            if isinstance(op, ForOp):
                self._forward_invariants(op)
            elif isinstance(op, Access) and op.mask and self.uniform.get(op.mask) == 1:
                op.mask = None
                op.set_group(Load.other.role, ())
            for region in op.regions:
                for inner in region.blocks:
                    self.block(inner, {} if isinstance(op, RegionOp) and op.is_isolated else seen)
            if isinstance(op, IfOp) and op.else_block:
                for result, a, b in zip(op.results, yielded(op.then_block), yielded(op.else_block)):
                    if a is b:
                        self.same[result] = a
            block.ops.append(op)
        while len(seen) > outer:  # what this block computes is not visible after it
            seen.popitem()

    def _forward_invariants(self, loop: ForOp) -> None:
        for carried in loop.carried:
            if carried.next in (carried.argument, carried.initial):
                self.same[carried.argument] = self.same[carried.result] = carried.initial

    def _pure(self, op: Op, ops: list[Op], seen: Seen) -> Value:
        """Appends the op, or something simpler, and gives the value that stands for its first result."""
        result = op.results[0]
        simpler = self._simpler(op, ops, seen)
        if simpler is not None and simpler.type != result.type:
            op.become(Broadcast)
            op.operands, op.attributes, simpler = [self._narrow(simpler)], {}, None
        if simpler is not None:
            return self._replace(result, simpler)
        attributes = repr([item for item in op.attributes.items() if item[0] != Op.source_call.key])
        first = seen.setdefault((type(op), *op.operands, result.type, attributes), op)
        if first is not op:
            for old, new in zip(op.results, first.results):
                self._replace(old, new)
            return first.results[0]
        ops.append(op)
        self.makers[result] = op
        if isinstance(op, Constant):
            self.uniform[result] = op.value
        elif isinstance(op, Broadcast) and op.source in self.uniform:
            self.uniform[result] = self.uniform[op.source]
        return result

    def _replace(self, old: Value, new: Value) -> Value:
        new.name = new.name or old.name
        self.same[old] = new
        return new

    def _narrow(self, value: Value) -> Value:
        """The value before it was broadcast."""
        maker = self.makers.get(value)
        return maker.source if isinstance(maker, Broadcast) else value

    def _simpler(self, op: Op, ops: list[Op], seen: Seen) -> Value | None:
        """A value that equals the op's result once broadcast. The op's operands may be simplified instead."""
        if isinstance(op, _SAME_ON_UNIFORM) and not (source := self._narrow(op.source)).shape:
            return source
        if isinstance(op, Reshape):
            if isinstance(maker := self.makers.get(op.source), Reshape):
                op.source = maker.source
            return op.source if op.source.type == op.result.type else None
        if isinstance(op, Broadcast):
            op.operands = [self._narrow(op.source)]
        if isinstance(op, Advance):
            return op.pointer if self.uniform.get(op.offset) == 0 else None
        return self._simpler_arithmetic(op, ops, seen) if isinstance(op, ArithOp) else None

    def _simpler_arithmetic(self, op: ArithOp, ops: list[Op], seen: Seen) -> Value | None:
        result = op.result
        op.operands = [self._narrow(value) for value in op.operands]
        if all(value in self.uniform for value in op.operands):
            number = op.fold([self.uniform[value] for value in op.operands])
            if number is not None:
                return self._pure(Constant.build(op.site, (), [Value(result.dtype)], value=number), ops, seen)
        if (same := self._identity(op)) is not None:
            return same
        if (shape := op.natural_shape) == result.shape:
            return None
        smaller = Value(TileType(result.dtype, shape) if shape else result.dtype)
        return self._pure(replace(op, results=[smaller]), ops, seen)

    def _identity(self, op: ArithOp) -> Value | None:
        if isinstance(op, Select):
            if op.condition in self.uniform:
                return op.if_true if self.uniform[op.condition] else op.if_false
            return op.if_true if op.if_true is op.if_false else None
        if not isinstance(op, Binary):
            return None
        lhs, rhs = op.operands
        for kept, other in [(lhs, rhs), (rhs, lhs)] if op.commutative else [(lhs, rhs)]:
            number = self.uniform.get(other)
            if number is None:
                continue
            if number == op.neutral or (isinstance(op, arith.AndI) and other.dtype.bits == 1 and number):
                return kept
            if number == op.absorbing == 0:
                return other
        return None


def _removable(op: Op) -> bool:
    """Whether it can go if nothing uses its results."""
    if op.pure:
        return True
    if isinstance(op, (ForOp, IfOp)):
        return all(isinstance(inner, YieldOp) or _removable(inner) for block in op.blocks for inner in block.ops)
    return isinstance(op, (Read, Alloc)) or (isinstance(op, Load) and not op.volatile)


def _live(body: Region) -> set[Value]:
    """The values that some effect needs. Each value that a loop or a branch passes on is judged by itself."""
    needed: list[Value] = []
    passing: set[Op] = set()
    for op in body.walk():
        if isinstance(op, (ForOp, IfOp)):
            passing.update(block.ops[-1] for block in op.blocks if yielded(block))
            needed += () if _removable(op) else op.control_operands
        elif op not in passing and not _removable(op):
            needed += op.operands
    return reachable(needed, DefUse(body).sources_and_controls)


def _sweep(region: Region, live: set[Value]) -> None:
    for block in region.blocks:
        for op in block.ops:
            if isinstance(op, ForOp) and op.results:
                op.carried = [carried for carried in op.carried if carried.argument in live]
            elif isinstance(op, IfOp) and op.results:
                op.keep_results([position for position, result in enumerate(op.results) if result in live])
        block.ops = [op for op in block.ops if not (live.isdisjoint(op.results) and _removable(op))]
        for op in block.ops:
            for inner in op.regions:
                _sweep(inner, live)

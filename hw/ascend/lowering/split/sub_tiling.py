"""Shares a mixed kernel's vector work between the two vector cores of a block.

Each stores half of the rows, and computes only the halves that those depend on. What cannot be halved, such as a
reduction over rows, both compute whole.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod

from tiletick.hw.ascend.lowering.split.ops import StashOp
from tiletick.sim.dtypes import I1, I32, I64
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, CmpI
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.control import IfOp, RegionOp
from tiletick.sim.ir.def_use import DefUse, reachable, reversed_edges
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.positions import SubIndex
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile import value_ops
from tiletick.sim.tile.addresses import BlockAccess, BlockAtomic, BlockLoad, BlockOp, BlockStore
from tiletick.sim.tile.memory_ops import Atomic, Load, Store
from tiletick.sim.tile.program_ops import CoreBarrier, Print

Part = int | None
"""The axis along which a tile is halved, or None for all of it."""

_STORES = (Store, BlockStore, Atomic, BlockAtomic)


def halved(value: Value, part: Part) -> Value:
    return Value(value.type if part is None else TileType(value.dtype, _half(value.shape, part)), value.name)


def _half(shape: Sequence[int], axis: int) -> tuple[int, ...]:
    return (*shape[:axis], shape[axis] // 2, *shape[axis + 1 :])


class Halves:
    def __init__(self) -> None:
        self._core = Value(I32, "sub_index")

    def prologue(self, site: Site) -> list[Op]:
        return [SubIndex.build(site, (), [self._core])]

    def of_effect(self, op: Op) -> Part:
        if not isinstance(op, BlockOp) or op.step_count:
            return None
        return next((axis for axis, size in enumerate(op.shape) if size % 2 == 0), None)

    def of_operands(self, op: Op, axis: int) -> Sequence[Part] | None:
        """The part of each operand that half of the result needs, or None if that takes all of the result."""
        alike = [axis if axis < len(value.shape) and value.shape[axis] > 1 else None for value in op.operands]
        match op:
            case ArithOp() | value_ops.Broadcast() | value_ops.Arange() | StashOp():
                return alike
            case BlockOp():
                return None if op.step_count else alike
            case value_ops.Scan() | value_ops.Flip() | value_ops.Concat() | value_ops.Sort() | value_ops.Gather():
                shape = op.result.shape
                across = op.axis % len(shape) != axis
                return alike if across and all(x.shape[axis] == shape[axis] for x in op.operands) else None
            case value_ops.Transpose():
                return [op.permutation[axis]]
            case value_ops.Reduce():
                return [axis if axis < op.axis else axis + 1]
            case value_ops.Reshape():
                source, outer = op.source.shape, prod(op.result.shape[:axis])
                return [i for i, size in enumerate(source) if prod(source[:i]) == outer and size % 2 == 0] or None
        return None

    def write(self, op: Op, axis: int, code: OpBuilder) -> None:
        """The op has its halved operands and results already."""
        if isinstance(op, BlockOp):
            op = self._access(op.access, axis, code).op(type(op), op.site, op.results, **op.attributes)
        elif isinstance(op, StashOp):
            op.halved_axis = axis
        elif isinstance(op, value_ops.Arange):
            lanes = code.emit(value_ops.Arange, (), op.result.type, **op.attributes)
            op = arith.AddI.build(op.site, [lanes, self._start(lanes.shape[0], code)], op.results)
        code.ops.append(op)

    def take(self, whole: Value, axis: int, code: OpBuilder) -> Value:
        kind = TileType(whole.dtype, _half(whole.shape, axis))
        offsets = [self._start(size, code) if i == axis else code.constant(0, I32) for i, size in enumerate(kind.shape)]
        return code.emit(value_ops.ExtractSlice, [whole, *offsets], kind, steps=(1,) * len(offsets))

    def _start(self, size: int, code: OpBuilder) -> Value:
        return code.binary(arith.MulI, self._core, size)

    def _access(self, access: BlockAccess, axis: int, code: OpBuilder) -> BlockAccess:
        def wide(index: Index) -> Value:
            value = code.value(index)
            return value if value.dtype is I64 else code.emit(arith.ExtSI, [value], I64)

        def bounds(limits: tuple[Index, ...], unbounded: int, instead: int) -> tuple[Index, ...]:
            limit: Index = instead
            if limits[axis] != unbounded:
                moved = code.binary(arith.SubI, wide(limits[axis]), start)
                limit = code.binary(arith.MinSI, code.binary(arith.MaxSI, moved, 0), size)
            return (*limits[:axis], limit, *limits[axis + 1 :])

        size = access.shape[axis] // 2
        start = wide(self._start(size, code))
        base = code.binary(arith.AddI, wide(access.base), code.binary(arith.MulI, start, wide(access.strides[axis])))
        lower, upper = bounds(access.lower, 0, 0), bounds(access.upper, 2 * size, size)
        return replace(access, shape=_half(access.shape, axis), base=base, lower=lower, upper=upper)


def leave_to_first_core(body: Block, flag: int) -> None:
    """An effect that does not depend on `sub_index` would happen twice, so only the first vector core has it.

    If the cores also load from its buffer, they meet before it and after it, on `flag`.
    """
    def_use, ops = DefUse(body), list(body.walk())
    users = def_use.users
    own_numbers = [result for op in ops if isinstance(op, SubIndex) for result in op.results]
    differs = reachable(own_numbers, reversed_edges(def_use.sources_and_controls))

    def buffers(pointers: Iterable[Value]) -> set[Value]:
        return reachable(pointers, def_use.sources, lambda value: value.space)

    def is_repeated(op: Op) -> bool:
        if isinstance(op, Print):
            return differs.isdisjoint(op.values)
        if not isinstance(op, _STORES) or op.pointer.space != GLOBAL:
            return False
        address = [value for role, values in op.groups().items() if role != Store.value.role for value in values]
        return differs.isdisjoint(address) and not any(users[result] for result in op.results)

    def visit(block: Block) -> None:
        original, block.ops = block.ops, []
        for op in original:
            if isinstance(op, RegionOp) and differs.isdisjoint(op.control_operands):
                for inner in op.blocks:
                    visit(inner)
            if is_repeated(op):
                meets = isinstance(op, _STORES) and loaded & buffers([op.pointer])
                _on_first_core(op, OpBuilder(op.site, block.ops), flag if meets else None)
            else:
                block.ops.append(op)

    loaded = buffers(op.pointer for op in ops if isinstance(op, (Load, BlockLoad)))
    visit(body)
    after_pass("guard-repeated-stores", body)


def _on_first_core(op: Op, code: OpBuilder, flag: int | None) -> None:
    """With a flag, the cores meet on it before the op and after it."""
    if flag is not None:
        code.create(CoreBarrier, mode="all_sub_vector", id=flag)
    is_first = code.emit(CmpI, [code.emit(SubIndex, (), I32), code.constant(0, I32)], I1, predicate="eq")
    code.ops.append(IfOp.of(op.site, is_first, Block(ops=[op])))
    if flag is not None:
        code.create(CoreBarrier, mode="all_sub_vector", id=flag)

"""Shares a mixed kernel's vector work between the two vector cores of a block.

Each stores half of the rows, and computes only the halves that those depend on. What cannot be halved, such as a
reduction over rows, both compute whole.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod

from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.io.source import Site
from tiletick.sim.ir.def_use import flows, reachable
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Nesting, all_blocks
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.legacy import SCALAR_OPS, control_operands, declared, legacy_op, sources_of
from tiletick.sim.tile.addresses import BLOCK_OPS, BlockAccess, Index

Part = int | None
"""The axis along which a tile is halved, or None for all of it."""

_EFFECTS = ("store", "block_store", "atomic", "block_atomic", "print")


def halved(value: Value, part: Part) -> Value:
    return Value(value.type if part is None else TileType(value.dtype, _half(value.shape, part)), value.name)


def _half(shape: Sequence[int], axis: int) -> tuple[int, ...]:
    return (*shape[:axis], shape[axis] // 2, *shape[axis + 1 :])


class Halves:
    def __init__(self) -> None:
        self._core = Value(I32, "sub_index")

    def prologue(self, site: Site) -> list[Op]:
        return [legacy_op("sub_index", site, (), [self._core])]

    def of_effect(self, op: Op) -> Part:
        if op.name not in BLOCK_OPS or op.attributes["steps"]:
            return None
        return next((axis for axis, size in enumerate(op.attributes["shape"]) if size % 2 == 0), None)

    def of_operands(self, op: Op, axis: int) -> Sequence[Part] | None:
        """The part of each operand that half of the result needs, or None if that takes all of the result."""
        alike = [axis if axis < len(value.shape) and value.shape[axis] > 1 else None for value in op.operands]
        if op.name in SCALAR_OPS or op.name in ("broadcast", "arange", "stash", "unstash"):
            return alike
        if op.name in BLOCK_OPS:
            return None if op.attributes["steps"] else alike
        if op.name in ("scan", "flip", "concat", "sort", "gather"):
            shape = op.results[0].shape
            across = op.attributes.get("axis", len(shape) - 1) != axis
            return alike if across and all(value.shape[axis] == shape[axis] for value in op.operands) else None
        if op.name == "transpose":
            return [op.attributes["permutation"][axis]]
        if op.name == "reduce":
            return [axis + (axis >= op.attributes["axis"])]
        if op.name == "reshape":
            source, outer = op.operands[0].shape, prod(op.results[0].shape[:axis])
            return [i for i, size in enumerate(source) if prod(source[:i]) == outer and size % 2 == 0] or None
        return None

    def write(self, op: Op, axis: int, writer: Writer) -> None:
        """The op has its halved operands and results already."""
        if op.name in BLOCK_OPS:
            op = self._access(BlockAccess.of(op), axis, writer).op(op.name, op.site, op.results, **op.attributes)
        elif op.name in ("stash", "unstash"):
            op.attributes = {"stash": (op.attributes["stash"], axis), "slots": op.attributes["slots"]}
        elif op.name == "arange":
            lanes = writer.value("arange", (), op.results[0].type, **op.attributes)
            op.become(declared("addi"))
            op.operands, op.attributes = [lanes, self._start(lanes.shape[0], writer)], {}
        writer.ops.append(op)

    def take(self, whole: Value, axis: int, writer: Writer) -> Value:
        kind = TileType(whole.dtype, _half(whole.shape, axis))
        offsets = [self._start(size, writer) if i == axis else writer.constant(0) for i, size in enumerate(kind.shape)]
        return writer.value("extract_slice", [whole, *offsets], kind, steps=(1,) * len(offsets))

    def _start(self, size: int, writer: Writer) -> Value:
        return writer.binary("muli", self._core, size)

    def _access(self, access: BlockAccess, axis: int, writer: Writer) -> BlockAccess:
        def wide(index: Index) -> Value:
            if not isinstance(index, Value):
                return writer.constant(index, I64)
            return index if index.dtype is I64 else writer.value("extsi", [index], I64)

        def bounds(limits: tuple[Index, ...], unbounded: int, instead: int) -> tuple[Index, ...]:
            limit: Index = instead
            if limits[axis] != unbounded:
                moved = writer.binary("subi", wide(limits[axis]), start)
                limit = writer.binary("minsi", writer.binary("maxsi", moved, 0), size)
            return (*limits[:axis], limit, *limits[axis + 1 :])

        size = access.shape[axis] // 2
        start = wide(self._start(size, writer))
        base = writer.binary("addi", wide(access.base), writer.binary("muli", start, wide(access.strides[axis])))
        lower, upper = bounds(access.lower, 0, 0), bounds(access.upper, 2 * size, size)
        return replace(access, shape=_half(access.shape, axis), base=base, lower=lower, upper=upper)


def leave_to_first_core(body: Block, flag: int) -> None:
    """An effect that does not depend on `sub_index` would happen twice, so only the first vector core has it.

    If the cores also load from its buffer, they meet before it and after it, on `flag`.
    """
    nesting, sources = Nesting(body), sources_of(Region([body]))

    def buffers(ops: Iterable[Op]) -> set[Value]:
        return reachable((pointer for op in ops for pointer in op.group("pointer")), sources, lambda value: value.space)

    loaded = buffers(op for op in nesting.block if op.name in ("load", "block_load"))
    differs = {op.results[0] for op in nesting.block if op.name == "sub_index"}
    used = {value for op in nesting.block for value in op.operands}
    count = -1
    while count < len(differs):
        count = len(differs)
        for op in nesting.block:
            if not differs.isdisjoint(control_operands(op) if op.regions else op.operands):
                differs.update(op.results, *(region.entry.arguments for region in op.regions))
            differs.update(target for source, target in (flows(op) if op.regions else ()) if source in differs)
    for block in all_blocks(body):
        if any(not differs.isdisjoint(control_operands(op)) for op in nesting.around[block]):
            continue
        original, block.ops = block.ops, []
        for op in original:
            writer = Writer(op.site, block.ops)
            shared = op.name in _EFFECTS and all(pointer.space == "GM" for pointer in op.group("pointer"))
            addressed = [
                value for value, role in zip(op.operands, op.roles or [""] * len(op.operands)) if role != "value"
            ]
            if not (shared and differs.isdisjoint(addressed) and used.isdisjoint(op.results)):
                block.ops.append(op)
                continue
            meets = not loaded.isdisjoint(buffers([op]))
            if meets:
                writer.do("core_barrier", mode="all_sub_vector", id=flag)
            writer.when_zero(writer.value("sub_index", (), I32)).ops.append(op)
            if meets:
                writer.do("core_barrier", mode="all_sub_vector", id=flag)

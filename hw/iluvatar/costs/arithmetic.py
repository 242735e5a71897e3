"""The instructions that each op on tiles becomes, counted for one warp. No table of them is public, so these are
what the same algorithms take on other SIMT machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tiletick.hw.iluvatar.chip import MATRIX_EDGE, WORD, Chip
from tiletick.hw.iluvatar.costs.warps import LANE, REGISTER, WARP, Warps, bits
from tiletick.hw.iluvatar.tile_ops import DotOperand
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Binary, Bitcast
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile import value_ops


@dataclass
class Work:
    vector: float = 0
    special: float = 0
    matrix: float = 0
    shuffles: float = 0
    shared: float = 0
    """Accesses to the shared memory that the op borrows."""
    trips: int = 0
    """Shuffles and shared accesses that each need the one before."""
    barriers: int = 0
    operations: float = 0
    """Of the whole tile, for the roofline."""
    scratch: int = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(*(a + b for a, b in zip(vars(self).values(), vars(other).values())))

    @property
    def instructions(self) -> float:
        return self.vector + self.special + self.matrix + self.shuffles + self.shared


class Surroundings(NamedTuple):
    """What an op's cost depends on, besides the op itself."""

    warps: Warps
    chip: Chip
    users: Mapping[Value, Sequence[Op]]
    known: Mapping[Value, Any]
    """The values that follow from constants alone."""


_DIVISION = 16, 1
# Vector and special-function instructions for one element. Any op that is not here takes one vector instruction.
_LANEWISE: dict[type[Op], tuple[int, int]] = {
    **dict.fromkeys((Bitcast, arith.NegF, arith.AbsF, arith.IndexCast, arith.IndexCastUI), (0, 0)),
    **dict.fromkeys((arith.Exp2, arith.Log2, arith.Sqrt, arith.Rsqrt), (0, 1)),
    **dict.fromkeys((arith.Exp, arith.Log, arith.Log10), (1, 1)),
    arith.DivF: (2, 1),
    **dict.fromkeys((arith.Sin, arith.Cos, arith.Sinh, arith.Cosh, arith.Tanh), (8, 1)),
    **dict.fromkeys((arith.Expm1, arith.Log1p, arith.Cbrt, arith.RemF), (8, 1)),
    **dict.fromkeys((arith.Tan, arith.Asin, arith.Acos, arith.Atan, arith.Atan2), (16, 1)),
    **dict.fromkeys((arith.Erf, arith.Erfc, arith.Asinh, arith.Acosh, arith.Atanh), (16, 1)),
    **dict.fromkeys((arith.PowF, arith.FPowI, arith.IPowI), (12, 2)),
}


def work_of(op: Op, around: Surroundings) -> Work:
    if op.source_call != "bitonic_merge":
        return _work(op, around)
    if not isinstance(op, value_ops.Concat):  # the merge arrives as slices, and each `concat` ends a stage
        return Work()
    return _stage(_size(op.result), bits(op.tiles[0].shape[-1]), op.result, around.warps, around.chip.vector_exchange)


@singledispatch
def _work(op: Op, around: Surroundings) -> Work:
    """An op that has no cost of its own below only renames lanes."""
    return Work()


def _words(value: Value) -> int:
    return ceil_div(value.dtype.bits, 8 * WORD)


def _size(value: Value) -> int:
    return prod(value.shape)


def _bytes(value: Value) -> int:
    return _size(value) * value.dtype.numpy.itemsize


@_work.register
def _lanewise(op: ArithOp, around: Surroundings) -> Work:
    result, warps = op.result, around.warps
    vector, special = _DIVISION if op.divides else _LANEWISE.get(type(op), (1, 0))
    users = around.users[result]
    if isinstance(op, Binary) and op.divides and op.rhs in around.known:
        divisor = around.known[op.rhs].astype(np.int64)
        vector, special = 4 if (divisor & (divisor - 1)).any() else 1, 0
    elif isinstance(op, arith.MulF) and len(users) == 1 and isinstance(total := users[0], arith.AddF | arith.SubF):
        # It becomes part of a fused multiply-add. Of two products that are added, only the left one can.
        vector = int(total.rhs is result and len(around.users[total.lhs]) == 1)
    count = warps.share(_size(result)) * max(map(_words, (*op.operands, result)))
    return Work(vector * count, special * count, operations=_size(result) * (result.dtype.kind == "float"))


def _through_shared(written: Value, read: Value, warps: Warps) -> Work:
    count = sum(warps.share(_size(value)) * _words(value) for value in (written, read))
    return Work(vector=count, shared=count, trips=1, barriers=2, scratch=_bytes(written))


def _axis_owners(op: value_ops.Reduce | value_ops.Scan, warps: Warps) -> list[int]:
    shape, axis = op.source.shape, op.axis
    inner = bits(prod(shape[axis + 1 :]))
    return warps.owners(prod(shape))[inner : inner + bits(shape[axis])]


@_work.register
def _reduce(op: value_ops.Reduce, around: Surroundings) -> Work:
    """Within each thread, then by shuffles within each warp, then between warps through shared memory."""
    source, warps, owners = op.source, around.warps, _axis_owners(op, around.warps)
    share, words = warps.share(_size(source)), sum(map(_words, op.results))
    kept, lanes, across = max(share >> owners.count(REGISTER), 1), owners.count(LANE), owners.count(WARP)
    combine = 1 if len(op.results) == 1 else 5
    work = Work(combine * (share - kept + kept * lanes), shuffles=kept * lanes * words, trips=lanes)
    work.operations = _size(source)
    if across:
        scratch = _size(op.results[0]) * words * WORD << across
        shared = (2 * kept + 2) * words
        work += Work(combine * across, 0, 0, across * words, shared, trips=across + 2, barriers=2, scratch=scratch)
    return work


@_work.register
def _scan(op: value_ops.Scan, around: Surroundings) -> Work:
    source, warps, owners = op.source, around.warps, _axis_owners(op, around.warps)
    share, lanes, across = warps.share(_size(source)), owners.count(LANE), owners.count(WARP)
    runs = max(share >> owners[:2].count(REGISTER), 1) * _words(source)
    # A reversed scan turns the lanes round before and after, with a shuffle for each bit.
    steps = lanes * (3 if op.reverse else 1)
    work = Work(2 * share + 2 * runs * lanes, shuffles=runs * steps, trips=steps, operations=_size(source))
    if across:
        reads = runs << across
        work += Work(reads, shared=runs + reads, trips=1, barriers=1, scratch=reads * WORD)
    return work


def _stage(elements: int, bit: int, value: Value, warps: Warps, each: float) -> Work:
    """One step of a sorting network, between the elements whose positions differ in one bit.

    `each` is the vector instructions for an element.
    """
    count, owner = warps.share(elements) * _words(value), warps.owners(elements)[bit]
    if owner == REGISTER:
        return Work(each * count)
    if owner == LANE:
        return Work(each * count, shuffles=count, trips=1)
    scratch = elements * _words(value) * WORD
    return Work(each * count, shared=2 * count, trips=1, barriers=2, scratch=scratch)


@_work.register
def _sort(op: value_ops.Sort, around: Surroundings) -> Work:
    """A bitonic network. Top-k sorts runs of k, and then halves the tile and merges until one run is left."""
    source, result, warps, chip = op.source, op.result, around.warps, around.chip
    total, kept = bits(source.shape[-1]), bits(result.shape[-1])
    elements = prod(source.shape[:-1]) << total
    stages = [(elements, bit) for run in range(kept) for bit in range(run + 1)]
    for _ in range(total - kept):
        stages.append((elements, kept))
        elements //= 2
        stages += [(elements, bit) for bit in range(kept)]
    return sum((_stage(size, bit, source, warps, chip.vector_exchange) for size, bit in stages), Work())


@_work.register
def _dot(op: value_ops.Dot, around: Surroundings) -> Work:
    a, result, warps, chip = op.a, op.result, around.warps, around.chip
    operations = 2 * _size(result) * a.shape[-1]
    if a.dtype.bits > 32 or (a.dtype.kind != "float" and a.dtype.bits > 8):
        return Work(warps.share(operations // 2) * _words(a), operations=operations)
    *batch, rows, columns = result.shape
    tiles = prod(batch) * ceil_div(rows, MATRIX_EDGE) * ceil_div(columns, MATRIX_EDGE)
    steps = ceil_div(a.shape[-1], MATRIX_EDGE if a.dtype.kind == "float" else 2 * MATRIX_EDGE)
    passes = chip.matrix_fp32_passes if a.dtype.bits == 32 else 1
    return Work(matrix=ceil_div(tiles, warps.count) * steps * passes, operations=operations)


@_work.register
def _operand(op: DotOperand, around: Surroundings) -> Work:
    """Each warp reads the rows or columns for its part of the result, so several warps read the same ones."""
    source, warps, (*_, rows, columns) = op.source, around.warps, op.product_shape
    down = across = 1
    for _ in range(bits(warps.count)):
        if rows // down < columns // across:
            across *= 2
        else:
            down *= 2
    once = warps.share(_bytes(source) // WORD)
    reads = once * (across if op.is_left else down)
    decoding = 4 * warps.share(_size(source)) * (source.dtype.kind == "float" and source.dtype.bits == 8)
    if op.staged:
        return Work(decoding, shared=once + reads, trips=1, barriers=1, scratch=2 * _bytes(source))
    return Work(decoding, shared=reads - once)


@_work.register
def _slice(op: value_ops.ExtractSlice | value_ops.InsertSlice | value_ops.ExtractElement, around: Surroundings) -> Work:
    """It stays in registers if every thread keeps its own elements, which takes an offset known when compiling."""
    part, warps, known = op.part if isinstance(op, value_ops.InsertSlice) else op.result, around.warps, around.known
    if not isinstance(op, value_ops.ExtractElement) and all(
        offset in known and int(known[offset]) % size == 0 for offset, size in zip(op.offsets, part.shape)
    ):
        return Work(warps.share(_size(part)))
    return _through_shared(part, part, warps) + Work(2 * warps.share(_size(op.source)))


@_work.register
def _transpose(op: value_ops.Transpose, around: Surroundings) -> Work:
    if all(isinstance(user, DotOperand) for user in around.users[op.result]):
        return Work()
    return _through_shared(op.source, op.result, around.warps)


@_work.register
def _histogram(op: value_ops.Histogram, around: Surroundings) -> Work:
    """Each warp counts by ballots on the bits of its values, and adds its counts to the block's."""
    bins = _size(op.result)
    own = ceil_div(bins, around.warps.lanes)
    vector = around.warps.share(_size(op.source)) * (2 + own) * (bits(bins) + 1)
    return Work(vector, shared=4 * own, trips=2, barriers=2, scratch=bins * WORD)


@_work.register
def _flip(op: value_ops.Flip, around: Surroundings) -> Work:
    source, warps = op.source, around.warps
    owners = warps.owners(_size(source))
    inner = bits(prod(source.shape[op.axis + 1 :]))
    turned = range(inner, min(inner + bits(source.shape[op.axis]), len(owners)))
    return sum((_stage(_size(source), bit, source, warps, 2) for bit in turned if owners[bit] != REGISTER), Work())


@_work.register
def _gather(op: value_ops.Gather, around: Surroundings) -> Work:
    """Only the write of its source to shared memory. The read is costed when it runs, from the real indices."""
    count = around.warps.share(_size(op.source)) * _words(op.source)
    return Work(count, shared=count, barriers=2, scratch=_bytes(op.source))


@_work.register
def _fill(op: value_ops.Arange | value_ops.Concat, around: Surroundings) -> Work:
    return Work(around.warps.share(_size(op.result)))

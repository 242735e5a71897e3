"""The instructions that each op on tiles becomes, counted for one warp. No table of them is public, so these are
what the same algorithms take on other SIMT machines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tiletick.hw.iluvatar.chip import MATRIX_EDGE, WORD, Chip
from tiletick.hw.iluvatar.costs.warps import LANE, REGISTER, WARP, Warps, bits
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import SCALAR_OPS
from tiletick.sim.sizes import ceil_div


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
    users: Mapping[Value, Sequence[Op]]
    known: Mapping[Value, Any]
    """The values that follow from constants alone."""


_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui", "mod")
# Vector and special-function instructions for one element. Any op that is not here takes one vector instruction.
_LANEWISE = {
    **dict.fromkeys(("bitcast", "negf", "absf", "index_cast", "index_castui"), (0, 0)),
    **dict.fromkeys(("exp2", "log2", "sqrt", "rsqrt"), (0, 1)),
    **dict.fromkeys(("exp", "log", "log10"), (1, 1)),
    "divf": (2, 1),
    **dict.fromkeys(("sin", "cos", "tanh", "expm1", "log1p", "sinh", "cosh", "cbrt", "remf"), (8, 1)),
    **dict.fromkeys(("erf", "erfc", "tan", "asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh"), (16, 1)),
    **dict.fromkeys(("powf", "fpowi", "ipowi"), (12, 2)),
    **dict.fromkeys(_DIVISIONS, (16, 1)),
}


def _words(value: Value) -> int:
    return ceil_div(value.dtype.bits, 8 * WORD)


def _size(value: Value) -> int:
    return prod(value.shape)


def _bytes(value: Value) -> int:
    return _size(value) * value.dtype.numpy.itemsize


def _lanewise(op: Op, warps: Warps, around: Surroundings) -> Work:
    (result,) = op.results
    vector, special = _LANEWISE.get(op.name, (1, 0))
    users = around.users.get(result, ())
    if op.name in _DIVISIONS and op.operands[1] in around.known:
        divisor = around.known[op.operands[1]].astype(np.int64)
        vector, special = 4 if (divisor & (divisor - 1)).any() else 1, 0
    elif op.name == "mulf" and len(users) == 1 and users[0].name in ("addf", "subf"):
        other = users[0].operands[users[0].operands[0] is result]
        # It becomes part of a fused multiply-add. Of two products that are added, only one can.
        vector = int(users[0].operands[1] is result and len(around.users[other]) == 1)
    count = warps.share(_size(result)) * max(map(_words, (*op.operands, result)))
    return Work(vector * count, special * count, operations=_size(result) * (result.dtype.kind == "float"))


def _through_shared(written: Value, read: Value, warps: Warps) -> Work:
    count = sum(warps.share(_size(value)) * _words(value) for value in (written, read))
    return Work(vector=count, shared=count, trips=1, barriers=2, scratch=_bytes(written))


def _axis_owners(op: Op, warps: Warps) -> list[int]:
    shape, axis = op.operands[0].shape, op.attributes["axis"]
    inner = bits(prod(shape[axis + 1 :]))
    return warps.owners(prod(shape))[inner : inner + bits(shape[axis])]


def _reduce(op: Op, warps: Warps) -> Work:
    """Within each thread, then by shuffles within each warp, then between warps through shared memory."""
    source, owners = op.operands[0], _axis_owners(op, warps)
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


def _scan(op: Op, warps: Warps) -> Work:
    source, owners = op.operands[0], _axis_owners(op, warps)
    share, lanes, across = warps.share(_size(source)), owners.count(LANE), owners.count(WARP)
    runs = max(share >> owners[:2].count(REGISTER), 1) * _words(source)
    # A reversed scan turns the lanes round before and after, with a shuffle for each bit.
    steps = lanes * (3 if op.attributes.get("reverse") else 1)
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


def _sort(op: Op, warps: Warps, chip: Chip) -> Work:
    """A bitonic network. Top-k sorts runs of k, and then halves the tile and merges until one run is left."""
    (source,), (result,) = op.operands, op.results
    total, kept = bits(source.shape[-1]), bits(result.shape[-1])
    elements = prod(source.shape[:-1]) << total
    stages = [(elements, bit) for run in range(kept) for bit in range(run + 1)]
    for _ in range(total - kept):
        stages.append((elements, kept))
        elements //= 2
        stages += [(elements, bit) for bit in range(kept)]
    return sum((_stage(size, bit, source, warps, chip.vector_exchange) for size, bit in stages), Work())


def _dot(op: Op, warps: Warps, chip: Chip) -> Work:
    a, (result,) = op.operands[0], op.results
    operations = 2 * _size(result) * a.shape[-1]
    if a.dtype.bits > 32 or (a.dtype.kind != "float" and a.dtype.bits > 8):
        return Work(warps.share(operations // 2) * _words(a), operations=operations)
    *batch, rows, columns = result.shape
    tiles = prod(batch) * ceil_div(rows, MATRIX_EDGE) * ceil_div(columns, MATRIX_EDGE)
    steps = ceil_div(a.shape[-1], MATRIX_EDGE if a.dtype.kind == "float" else 2 * MATRIX_EDGE)
    passes = chip.matrix_fp32_passes if a.dtype.bits == 32 else 1
    return Work(matrix=ceil_div(tiles, warps.count) * steps * passes, operations=operations)


def _operand(op: Op, warps: Warps) -> Work:
    """Each warp reads the rows or columns for its part of the result, so several warps read the same ones."""
    (source,), (*_, rows, columns) = op.operands, op.attributes["result"]
    across = [1, 1]
    for _ in range(bits(warps.count)):
        across[rows // across[0] < columns // across[1]] *= 2
    once = warps.share(_bytes(source) // WORD)
    reads = once * across[1 - op.attributes["side"]]
    decoding = 4 * warps.share(_size(source)) * (source.dtype.kind == "float" and source.dtype.bits == 8)
    if op.attributes["staged"]:
        return Work(decoding, shared=once + reads, trips=1, barriers=1, scratch=2 * _bytes(source))
    return Work(decoding, shared=reads - once)


def _slice(op: Op, warps: Warps, around: Surroundings) -> Work:
    """It stays in registers if every thread keeps its own elements, which takes an offset known when compiling."""
    inserting = op.name == "insert_slice"
    whole, part = op.operands[0], op.operands[1] if inserting else op.results[0]
    offsets = op.operands[1 + inserting :]
    static = all(offset in around.known for offset in offsets)
    sizes = part.shape or [1] * len(offsets)
    if static and part.shape and all(int(around.known[at]) % size == 0 for at, size in zip(offsets, sizes)):
        return Work(warps.share(_size(part)))
    return _through_shared(part, part, warps) + Work(2 * warps.share(_size(whole)))


def _transpose(op: Op, warps: Warps, around: Surroundings) -> Work:
    if all(user.name == "operand" for user in around.users.get(op.results[0], ())):
        return Work()
    return _through_shared(op.operands[0], op.results[0], warps)


def _histogram(op: Op, warps: Warps) -> Work:
    """Each warp counts by ballots on the bits of its values, and adds its counts to the block's."""
    bins = _size(op.results[0])
    own = ceil_div(bins, warps.lanes)
    vector = warps.share(_size(op.operands[0])) * (2 + own) * (bits(bins) + 1)
    return Work(vector, shared=4 * own, trips=2, barriers=2, scratch=bins * WORD)


def _flip(op: Op, warps: Warps) -> Work:
    source = op.operands[0]
    owners = warps.owners(_size(source))
    inner = bits(prod(source.shape[op.attributes["axis"] + 1 :]))
    turned = range(inner, min(inner + bits(source.shape[op.attributes["axis"]]), len(owners)))
    return sum((_stage(_size(source), bit, source, warps, 2) for bit in turned if owners[bit] != REGISTER), Work())


_ACROSS_LANES: dict[str, Callable[[Op, Warps], Work]] = {
    "reduce": _reduce,
    "scan": _scan,
    "operand": _operand,
    "histogram": _histogram,
    "flip": _flip,
    "arange": lambda op, warps: Work(warps.share(_size(op.results[0]))),
    "concat": lambda op, warps: Work(warps.share(_size(op.results[0]))),
}


def work_of(op: Op, warps: Warps, chip: Chip, around: Surroundings) -> Work:
    if op.attributes.get("from") == "bitonic_merge":  # it arrives as slices, and each `concat` ends a stage
        (result,) = op.results
        if op.name != "concat":
            return Work()
        return _stage(_size(result), bits(op.operands[0].shape[-1]), result, warps, chip.vector_exchange)
    if op.name == "sort":
        return _sort(op, warps, chip)
    if op.name in SCALAR_OPS:
        return _lanewise(op, warps, around)
    if op.name == "dot":
        return _dot(op, warps, chip)
    if op.name == "gather":  # its read is costed when it runs, from the real indices
        count = warps.share(_size(op.operands[0])) * _words(op.operands[0])
        return Work(count, shared=count, barriers=2, scratch=_bytes(op.operands[0]))
    if op.name in ("extract_slice", "insert_slice", "extract_element"):
        return _slice(op, warps, around)
    if op.name == "transpose":
        return _transpose(op, warps, around)
    return _ACROSS_LANES[op.name](op, warps) if op.name in _ACROSS_LANES else Work()

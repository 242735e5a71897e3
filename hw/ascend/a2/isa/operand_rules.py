"""Where the operands of a vector op may lie: a result on top of a source, and masks."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

import numpy as np

from tiletick.hw.ascend.a2.costs.banks import REPEAT
from tiletick.hw.ascend.a2.costs.tiles import Tile, flatten
from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.ops import AscendOp
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import View
from tiletick.sim.timeline.findings import Finding, Label

_MOST_ELEMENTS = 1 << 22
"""An operand of more overflows UB, which is reported first. Listing its bytes could exhaust the host's memory."""


class MaskUse(Enum):
    """What an op's template does with an `i1` operand that is misaligned."""

    CONDITION = auto()
    """The library of release 2.1.0 has a scalar loop for it. Earlier ones do not look."""
    LOGIC = auto()
    """Its scalar loop takes each bit for a byte."""


def partial_overlaps(
    op: AscendOp, sources: Sequence[View], results: Sequence[View], *, lanewise: bool
) -> Iterator[Finding]:
    """A source and a result must share all of their bytes or none. In a `lanewise` op, element i makes element i."""
    for result in results:
        for source in sources:
            if not _ranges_meet(source, result) or _is_in_place(source, result, lanewise):
                continue
            if max(source.layout.size, result.layout.size) > _MOST_ELEMENTS:
                continue
            # A column that is broadcast along the last axis is copied before anything is written.
            if lanewise and source.shape[-1:] == (1,) != result.shape[-1:]:
                continue
            if finding := _partial_overlap(op, source, result, lanewise and len(source.shape) == len(result.shape)):
                yield finding


def _is_in_place(source: View, result: View, lanewise: bool) -> bool:
    """The usual cases, which need no look at single elements."""
    same_order = (source.shape, source.strides) == (result.shape, result.strides)
    return source.address == result.address and (
        not lanewise or (same_order and result.dtype.bits <= source.dtype.bits)
    )


def _ranges_meet(first: View, second: View) -> bool:
    (start, pattern), (other_start, other) = first.footprint(), second.footprint()
    return max(start, other_start) < min(start + pattern.extent, other_start + other.extent)


def _bytes_of(tile: Tile) -> Array:
    """The address of each byte of each element, with one row for each element in order."""
    offsets = sum(index * stride for index, stride in zip(np.indices(tile.shape, sparse=True), tile.strides))
    first = tile.address + np.ravel(offsets) * tile.bits // 8
    addresses: Array = first[:, None] + np.arange(max(tile.bits // 8, 1))
    return addresses


def _partial_overlap(op: AscendOp, source: View, result: View, lanewise: bool) -> Finding | None:
    written, read = Tile.of(result), Tile.of(source)
    if lanewise:
        written, read = flatten([written, read.broadcast_to(written.shape)])
    written_bytes, read_bytes = _bytes_of(written), _bytes_of(read)
    shared, last_read, first_write = np.intersect1d(read_bytes[::-1], written_bytes, return_indices=True)
    if not len(shared):
        return None
    destroys = False
    if lanewise:
        reader = written.size - 1 - last_read // read_bytes.shape[1]
        writer = first_write // written_bytes.shape[1]
        destroys = bool((_repeat_of(reader, written, read) > _repeat_of(writer, written, read)).any())
    # The compiler itself narrows in place, and shifts data towards the start of a buffer.
    is_compiled = lanewise and op.storage_aligned
    if not destroys and (is_compiled or source.address == result.address):
        return None
    distance = result.address - source.address
    place = f"{abs(distance)} bytes {'after' if distance > 0 else 'before'}" if distance else "at the same byte as"
    finding = Finding(
        "overlap",
        "error" if destroys else "warning",
        f"the result of `{op.name}` on line {op.site.line} partly overlaps a source (UB bytes {shared[0]}..{shared[-1]}"
        f"): {result.allocation.name} is written from {place} the start of what is read of {source.allocation.name}",
        [Label(op.site, "overwrites elements that it has yet to read" if destroys else "writes into its own source")],
        fix="write the result exactly over the source, or to bytes that the source does not use",
        details={"fault": "partial overlap", "space": "UB", "bytes": [int(shared[0]), int(shared[-1]) + 1]},
    )
    if destroys:
        finding.notes.append(f"the vector unit works {REPEAT} bytes at a time, so later repeats read earlier results")
    else:
        finding.notes.append("Ascend C forbids this; it is not confirmed that HIVM's templates go wrong on it")
    return finding


def _repeat_of(elements: Array, *tiles: Tile) -> Array:
    """In which step each element is read and written. A misaligned op goes element by element."""
    lanes = min(tile.per_repeat for tile in tiles) if all(tile.aligned for tile in tiles) else 1
    rows, columns = np.divmod(elements, tiles[0].shape[-1])
    repeats: Array = rows * tiles[0].shape[-1] + columns // lanes
    return repeats


def misaligned_masks(op: AscendOp, views: Sequence[View], use: MaskUse) -> Iterator[Finding]:
    """Each row of an `i1` operand must start on a block, even where `hivm.storage_aligned` excuses other operands."""
    # Without that attribute, the check of every access's alignment reports it.
    if not (op.final and op.storage_aligned):
        return
    for view in views:
        if view.dtype.bits != 1 or view.layout.size <= 1:
            continue
        [mask] = flatten([Tile.of(view)])
        bit = (view.base * 8 + view.offset) % (BLOCK * 8)
        if bit or not mask.aligned:
            yield _misaligned_mask(op, view, bit, use)


def _misaligned_mask(op: AscendOp, view: View, bit: int, use: MaskUse) -> Finding:
    if not bit:
        fault = f"whose rows are not a multiple of {BLOCK * 8} bits apart"
    else:
        fault = f"that starts at {f'bit {bit}' if bit % 8 else f'byte {bit // 8}'} of a {BLOCK}-byte block of UB"
    name = view.allocation.name
    finding = Finding(
        "alignment",
        "error",
        f"`{op.name}` on line {op.site.line} uses a mask in {name} {fault}",
        [Label(op.site, f"needs each row of a mask at a multiple of {BLOCK} bytes")],
        fix=f"slice masks only at multiples of {BLOCK * 8} elements, or slice the compared values and compare again",
        details={"fault": "misaligned mask", "buffer": name, "address": view.address, "alignment": BLOCK},
    )
    if use is MaskUse.LOGIC:
        finding.notes.append("the library's scalar fallback takes each bit for a byte, and writes past the mask")
    elif op.release == 2:
        finding.severity = "note"
        finding.notes.append("this release falls back to a scalar loop. With a 1.x library the core faults")
    else:
        finding.notes.append("the libraries of releases 1.x pass that address to the vector unit, and the core faults")
    return finding

"""Templates for the ops that move data inside UB: copies, broadcasts, transposes and gathers."""

from collections.abc import Sequence
from math import prod

from tiletick.hw.ascend.a2.costs.banks import BLOCK, BLOCKS_PER_REPEAT
from tiletick.hw.ascend.a2.costs.elementwise import repeats, spread_bytes, spread_over_blocks
from tiletick.hw.ascend.a2.costs.tiles import Tile, flatten
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.sim.dtypes import I16
from tiletick.sim.sizes import ceil_div, round_up

TRANSPOSED_ROWS = 16
WIDE_TRANSPOSE_SCRATCH = 4096


def copy(routine: Routine, call: Call) -> None:
    target = call.target
    source = call.source if call.source.shape == target.shape else target._replace(address=call.source.address)
    _copy(routine, source, target)


def _copy(routine: Routine, source: Tile, target: Tile) -> None:
    source, target = flatten([source, target])
    packs = len(target.shape) > 1 and target.strides[-2:] == (target.shape[-1], 1) and source.strides[-2] > 0
    if source.aligned and target.aligned and not (packs and len(target.shape) == 2 and target.bits in (16, 32)):
        width = target.shape[-1] if source.strides[-1] == target.strides[-1] == 1 else 1
        routine.issue("vcopy", target.bits, target.size // width * ceil_div(width, target.per_repeat))
    elif source.aligned and target.address % BLOCK == 0 and target.bits in (16, 32):
        _pack(routine, target if source.strides[-1] == 1 else target._replace(shape=(target.size, 1)))
    elif rest := routine.scalar_heads([target, source]):
        _copy(routine, rest[1], rest[0])


def _pack(routine: Routine, rows: Tile) -> None:
    """Rows that each start on a block are put end to end."""
    routine.chain(rows.bits, rows.size // rows.shape[-1] * _row_repeats(rows), "vreducev2")


def _row_repeats(tile: Tile) -> int:
    return ceil_div(tile.shape[-1], tile.per_repeat)


def _fill(routine: Routine, target: Tile) -> None:
    [target] = flatten([target])
    if target.bits == 1:
        target = target._replace(dtype=I16).dense(ceil_div(target.size, 16))
    if not target.aligned:
        routine.scalar_loop(target.size, loads=0)
    elif target.bits == 64:  # written as two halves
        routine.issue("vdup", 32, target.size // target.shape[-1] * _row_repeats(target), times=2)
    else:
        routine.sweep("vdup", target)


def broadcast(routine: Routine, call: Call) -> None:
    if not call.tiles:
        return _fill(routine, call.target)
    target, source = flatten([call.target, call.source.broadcast_to(call.target.shape)])
    rows = target.size // target.shape[-1]
    if not any(source.strides):
        routine.on_scalar_unit(routine.figures["scalar.ub_load"])
        return _fill(routine, target)
    if not source.strides[-1] and source.strides[-2] > 1 and target.aligned:
        # Values that lie apart are read by the scalar unit.
        routine.on_scalar_unit(rows * routine.figures["scalar.ub_load"])
        return routine.issue("vdup", target.bits, _row_repeats(target), times=rows)
    routine.use_scratch(_broadcast_scratch(call.source, call.target))
    if not source.strides[-1]:
        source = spread_over_blocks(routine, source)
    if source.strides[-1] or target.shape[-1] > target.per_block:
        routine.sweep("vcopy", target if target.aligned else target.dense(*target.shape), source)
    return None if target.aligned else _pack(routine, target)


def _broadcast_scratch(source: Tile, target: Tile) -> int:
    if len(target.shape) < 2 or target.bits not in (16, 32) or target.rows == 1:
        return 0
    if source.address % BLOCK or target.address % BLOCK or source.strides[-1] != 1 or target.strides[-1] != 1:
        return 0
    width = target.shape[-1]
    is_column = source.shape[-1] == 1 < width and source.rows > 1 and source.strides[-2] == 1
    if target.strides[-2] != width or width == 1:
        return 0
    if target.aligned:
        writes_result = width == target.per_block and target.rows % BLOCKS_PER_REPEAT == 0
        return spread_bytes(source) if is_column and not writes_result else 0
    # The rows are built on block boundaries, and then packed.
    if is_column:
        return round_up(target.rows, BLOCKS_PER_REPEAT) * target.row_bytes
    return target.rows * target.row_bytes if source.shape == (1, width) else 0


def transpose(routine: Routine, call: Call, permutation: Sequence[int]) -> None:
    source, target = call.source, call.target
    order = list(permutation or reversed(range(len(source.shape))))
    if order[-1] == len(order) - 1:
        strides = tuple(source.strides[axis] for axis in order)
        return _copy(routine, source._replace(shape=target.shape, strides=strides), target)
    if not (source.aligned and target.aligned):
        return routine.scalar_loop(source.size)
    if source.bits == 64:
        # Each square of four by four elements is copied to the temp buffer, and turned there as 16-bit pieces.
        with routine.repeated(ceil_div(source.size, 16)):
            routine.chain(16, 4, "vcopy", "vtranspose")
            routine.chain(16, 16, "vcopy")
            routine.chain(16, 4, "vtranspose", "vcopy")
        return routine.use_scratch(WIDE_TRANSPOSE_SCRATCH)
    # One repeat turns sixteen rows of one block each; an instruction runs along the longer side.
    rows, columns = source.shape[order[-1]], source.shape[-1]
    down, across = ceil_div(rows, TRANSPOSED_ROWS), ceil_div(columns, source.per_block)
    times = source.size // (rows * columns) * min(down, across) * (2 if source.bits == 8 else 1)
    ports = max(_rows_in_one_group(routine, tile, axis) for tile, axis in ((source, order[-1]), (target, -2)))
    return routine.issue("vtranspose", source.bits, max(down, across), times=times, ports=ports)


def _rows_in_one_group(routine: Routine, tile: Tile, axis: int) -> int:
    groups = max(1, int(routine.figures["ub.bank_groups"]))
    pitch = tile.strides[axis] // tile.per_block
    return ceil_div(TRANSPOSED_ROWS, len({row * pitch % groups for row in range(TRANSPOSED_ROWS)}))


def arange(routine: Routine, call: Call) -> None:
    if call.target.bits == 64 or call.target.size > max(call.target.shape):
        routine.scalar_loop(call.target.size, loads=0)
    else:
        count_up(routine, call.target)


def count_up(routine: Routine, target: Tile) -> None:
    """The scalar unit writes one block, and additions double what there is."""
    routine.on_scalar_unit(min(target.size, target.per_block) * routine.figures["scalar.ub_store"])
    done = target.per_block
    while done < target.size:
        routine.chain(target.bits, ceil_div(min(done, target.size - done), target.per_repeat), "vadd")
        done *= 2


def gather(routine: Routine, call: Call) -> None:
    """Row by row, the indices are turned into addresses and then gathered."""
    target = call.target
    if target.bits not in (16, 32) or not target.aligned:
        routine.scalar_loop(target.size, loads=2)
        return
    rows = prod(target.shape[:-1])
    with routine.repeated(rows):
        routine.chain(32, ceil_div(target.shape[-1], 64), "vmul", "vadd")
    routine.barrier()
    routine.issue("vgather", target.bits, _row_repeats(target), times=rows)
    if all(tile.aligned for tile in call.tiles):
        routine.use_scratch(4 * target.shape[-1])


def gather_mask(routine: Routine, call: Call) -> None:
    routine.issue("vreducev2", call.source.bits, repeats(call.source))
    routine.on_scalar_unit(routine.figures["scalar.ub_store"])


def interleave(routine: Routine, call: Call) -> None:
    """Each element is spread over a block and packed as a pair. A select then takes every other one from each input."""
    [target] = flatten([call.target])
    if target.bits == 64 or not target.aligned:
        routine.scalar_loop(target.size)
        return
    for source in call.tiles:
        routine.chain(target.bits, ceil_div(source.size, BLOCKS_PER_REPEAT), "vbrcb")
        routine.chain(target.bits, source.size, "vreducev2")
    routine.chain(16, 1, "vdup")
    routine.on_scalar_unit(routine.figures["scalar.ub_store"])
    routine.chain(target.bits, repeats(target), "vsel")
    if target.bits in (16, 32) and all(source.aligned and source.strides[-1] == 1 for source in call.tiles):
        routine.use_scratch(round_up(call.source.shape[-1], BLOCKS_PER_REPEAT) * BLOCK + call.target.row_bytes)


def deinterleave(routine: Routine, call: Call) -> None:
    [source] = flatten([call.source])
    # A view of one channel starts within the first group of interleaved elements.
    step = source.strides[-1]
    if source.bits == 64 or source.address % BLOCK >= max(step * source.bits // 8, 1):
        return routine.scalar_loop(sum(output.size for output in call.outputs))
    # Elements that lie whole blocks apart take a repeat each.
    count = source.size if step >= source.per_block else ceil_div(source.size * step, source.per_repeat)
    return routine.issue("vreducev2", source.bits, count, times=len(call.outputs))


def scatter(routine: Routine, call: Call) -> None:
    routine.scalar_loop(call.target.size, 2)


def pad(routine: Routine, call: Call, before: Sequence[int]) -> None:
    _fill(routine, call.target)
    routine.barrier()
    inside = call.target._replace(shape=call.source.shape)
    for axis, low in enumerate(before):
        inside = inside.part(axis, max(low, 0), inside.shape[axis])
    _copy(routine, call.source, inside)


def concatenate(routine: Routine, call: Call, axis: int) -> None:
    start = 0
    for source in call.tiles:
        _copy(routine, source, call.target.part(axis, start, source.shape[axis]))
        start += source.shape[axis]

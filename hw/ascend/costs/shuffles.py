"""Templates for the ops that move data inside UB: copies, broadcasts, transposes and gathers."""

from math import prod

from tiletick.hw.ascend.costs.banks import BLOCK
from tiletick.hw.ascend.costs.elementwise import Call, Template, repeats, spread_over_blocks
from tiletick.hw.ascend.costs.tiles import Tile, flatten
from tiletick.hw.ascend.costs.vector_unit import Routine
from tiletick.sim.dtypes import I16
from tiletick.sim.sizes import ceil_div

TRANSPOSED_ROWS = 16


def copy(routine: Routine, call: Call) -> None:
    target = call.target
    source = call.source if call.source.shape == target.shape else target._replace(address=call.source.address)
    _copy(routine, source, target)


def _copy(routine: Routine, source: Tile, target: Tile) -> None:
    source, target = flatten([source, target])
    if source.aligned and target.aligned:
        width = target.shape[-1] if source.strides[-1] == target.strides[-1] == 1 else 1
        routine.issue("vcopy", target.bits, target.size // width * ceil_div(width, target.per_repeat))
    elif source.aligned and target.address % BLOCK == 0 and target.bits in (16, 32):
        # Padded rows are packed together.
        routine.issue("vreduce", target.bits, target.size // target.shape[-1] * _row_repeats(target))
    else:
        routine.scalar_loop(target.size)


def _row_repeats(tile: Tile) -> int:
    return ceil_div(tile.shape[-1], tile.per_repeat)


def _fill(routine: Routine, target: Tile) -> None:
    [target] = flatten([target])
    if target.bits == 1:
        target = target._replace(dtype=I16).dense(ceil_div(target.size, 16))
    if target.aligned:
        routine.sweep("vdup", target)
    else:
        # The elements before each row's first block boundary are left to the scalar unit.
        routine.scalar_loop(target.size // target.shape[-1] * min(target.shape[-1], target.per_block // 2), loads=0)
        routine.sweep("vdup", target.dense(*target.shape))


def broadcast(routine: Routine, call: Call) -> None:
    if not call.tiles:
        return _fill(routine, call.target)
    target, source = flatten([call.target, call.source.broadcast_to(call.target.shape)])
    if not any(source.strides):
        routine.on_scalar_unit(routine.figures["scalar.ub_load"])
        return _fill(routine, target)
    if not source.strides[-1]:
        source = spread_over_blocks(routine, source)
        if target.shape[-1] == target.per_block:
            return None
    routine.sweep("vcopy", target if target.aligned else target.dense(*target.shape), source)
    if not target.aligned:
        routine.chain(target.bits, target.size // target.shape[-1] * _row_repeats(target), "vreduce")
    return None


def transpose(routine: Routine, call: Call) -> None:
    source, target = call.source, call.target
    order = list(call.attributes.get("permutation") or reversed(range(len(source.shape))))
    if order[-1] == len(order) - 1:
        strides = tuple(source.strides[axis] for axis in order)
        return _copy(routine, source._replace(shape=target.shape, strides=strides), target)
    if not (source.aligned and target.aligned):
        return routine.scalar_loop(source.size)
    # One repeat turns sixteen rows of one block each; an instruction runs along the longer side.
    rows, columns = source.shape[order[-1]], source.shape[-1]
    down, across = ceil_div(rows, TRANSPOSED_ROWS), ceil_div(columns, source.per_block)
    times = source.size // (rows * columns) * min(down, across)
    ports = max(_rows_in_one_group(routine, tile, axis) for tile, axis in ((source, order[-1]), (target, -2)))
    return routine.issue("vtranspose", source.bits, max(down, across), times=times, ports=ports)


def _rows_in_one_group(routine: Routine, tile: Tile, axis: int) -> int:
    groups = max(1, int(routine.figures["ub.bank_groups"]))
    pitch = tile.strides[axis] // tile.per_block
    return ceil_div(TRANSPOSED_ROWS, len({row * pitch % groups for row in range(TRANSPOSED_ROWS)}))


def arange(routine: Routine, call: Call) -> None:
    """The scalar unit writes one block, and additions double what there is."""
    target = call.target
    routine.on_scalar_unit(min(target.size, target.per_block) * routine.figures["scalar.ub_store"])
    if target.bits == 64:
        routine.scalar_loop(target.size, loads=0)
        return
    done = target.per_block
    while done < target.size:
        routine.chain(target.bits, ceil_div(min(done, target.size - done), target.per_repeat), "vadd")
        done *= 2


def gather(routine: Routine, call: Call) -> None:
    """Row by row, the indices are scaled to byte offsets and then gathered."""
    target = call.target
    if target.bits not in (16, 32) or not target.aligned:
        routine.scalar_loop(target.size, loads=2)
        return
    with routine.repeated(prod(target.shape[:-1])):
        routine.chain(32, ceil_div(target.shape[-1], 64), "vmul")
        routine.chain(target.bits, _row_repeats(target), "vgather")


def gather_mask(routine: Routine, call: Call) -> None:
    routine.issue("vreducev2", call.source.bits, repeats(call.source))
    routine.on_scalar_unit(routine.figures["scalar.ub_store"])


def interleave(routine: Routine, call: Call) -> None:
    """Each input is spread to a block an element, and the wanted lanes are packed again."""
    [target] = flatten([call.target])
    if target.bits == 64 or not target.aligned:
        return routine.scalar_loop(target.size)
    return routine.chain(target.bits, ceil_div(call.source.size, 8), "vbrcb", "vbrcb", "vreduce")


def deinterleave(routine: Routine, call: Call) -> None:
    source = call.source
    # A view of one channel starts within the first group of interleaved elements.
    group = flatten([source])[0].strides[-1] * source.bits // 8
    if source.bits == 64 or source.address % BLOCK >= max(group, 1):
        return routine.scalar_loop(sum(output.size for output in call.outputs))
    return routine.issue("vreduce", source.bits, repeats(source), times=len(call.outputs))


def flip(routine: Routine, call: Call) -> None:
    routine.scalar_loop(call.target.size)


def pad(routine: Routine, call: Call) -> None:
    _fill(routine, call.target)
    routine.barrier()
    inside = call.target._replace(shape=call.source.shape)
    for axis, low in enumerate(call.attributes.get("static_low") or ()):
        inside = inside.part(axis, max(low, 0), inside.shape[axis])
    _copy(routine, call.source, inside)


def concatenate(routine: Routine, call: Call) -> None:
    [axis], start = call.axes("dim", 0), 0
    for source in call.tiles:
        if source.size:
            _copy(routine, source, call.target.part(axis, start, source.shape[axis]))
        start += source.shape[axis]


TEMPLATES: dict[str, Template] = {
    "copy": copy,
    "vbrc": broadcast,
    "vtranspose": transpose,
    "varange": arange,
    "vgather": gather,
    "vgathermask": gather_mask,
    "vinterleave": interleave,
    "vdeinterleave": deinterleave,
    "vflip": flip,
    "vpad": pad,
    "vconcat": concatenate,
}

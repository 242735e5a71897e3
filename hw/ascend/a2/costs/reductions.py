"""Templates for reductions, scans and sorting."""

from tiletick.hw.ascend.a2.costs.banks import BLOCK, BLOCKS_PER_REPEAT
from tiletick.hw.ascend.a2.costs.reduction_scratch import floor_power_of_two, folds_planes_together, reduction_scratch
from tiletick.hw.ascend.a2.costs.routines import run_steps
from tiletick.hw.ascend.a2.costs.shuffles import count_up
from tiletick.hw.ascend.a2.costs.tiles import Tile, around, flatten
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.sim.dtypes import I32
from tiletick.sim.sizes import ceil_div, round_up

COMBINE = {"sum": "vadd", "prod": "vmul", "max": "vmax", "min": "vmax"}
ACROSS_LANES = {"sum": "vcadd", "max": "vcmax", "min": "vcmax"}
SORTED_RUN = 32
MERGED_RUNS = 4


def reduce(routine: Routine, call: Call, kind: str, axes: list[int], *, skips_nan: bool, saves_ub: bool) -> None:
    source = call.source
    for axis in sorted(axes, reverse=True):
        routine.barrier()
        before, length, after = around(source, axis)
        if "with_index" in kind:
            _reduce_with_index(routine, kind, source, axis)
            if skips_nan:
                _look_for_nan(routine, kind, source, axis)
        elif source.bits == 64 and kind in (*COMBINE, "xori"):
            routine.scalar_loop(source.size, stores=0)
        elif source.address % BLOCK:
            _reduce_misaligned(routine, kind, source, axis)
        elif after > 1:
            _reduce_columns(routine, kind, source.dense(before, length, after))
        elif before > 1 and _rows_are_packed(source, axis):
            _reduce_packed_rows(routine, kind, source.dense(before, length))
        else:
            apart = len(axes) == 1 and flatten([call.target])[0].strides[-1] > 1
            _reduce_rows(routine, kind, source.dense(before, length), results_apart=apart)
        source = source.part(axis, 0, 1)
    # The compiler splits a reduction along several axes before it picks templates.
    if len(axes) == 1:
        routine.use_scratch(*reduction_scratch(kind, call.source, call.target, axes[0], saves_ub=saves_ub))


def _rows_are_packed(source: Tile, axis: int) -> bool:
    """Whether rows follow each other with no padding, and so start inside blocks."""
    length = source.shape[axis]
    return length > 1 and length % source.per_block != 0 and flatten([source])[0].strides == (1,)


def _reduce_misaligned(routine: Routine, kind: str, source: Tile, axis: int) -> None:
    """The scalar unit does it. Of a lone row, it takes just the head if the order does not matter."""
    head = -source.address % BLOCK * 8 // source.bits
    if kind in ("sum", "prod") or source.size != source.shape[axis] or source.size <= head:
        routine.scalar_loop(source.size, stores=0)
        return
    _reduce_rows(routine, kind, source.dense(1, source.size - head, address=round_up(source.address, BLOCK)))
    routine.scalar_loop(head, loads=2)


def _reduce_packed_rows(routine: Routine, kind: str, source: Tile) -> None:
    width = source.shape[1]
    if not (source.is_float and kind == "sum" and width < source.per_block and width.bit_count() == 1):
        routine.scalar_loop(source.size, stores=0)
        return
    # `vcpadd` adds neighbours. It has no figures of its own.
    for step in range(width.bit_length() - 1):
        routine.chain(source.bits, ceil_div(source.size >> step, source.per_repeat), "vadd")


def _reduce_rows(routine: Routine, kind: str, source: Tile, *, results_apart: bool = False) -> None:
    """Rows are folded down to one repeat, which a single instruction then reduces across its lanes."""
    rows, width = source.shape
    if not (source.is_float and kind in ACROSS_LANES):
        _reduce_rows_without_instruction(routine, kind, source)
    elif kind == "sum" and width == source.per_block and rows > 1 and not results_apart:
        routine.issue("vcgadd", source.bits, ceil_div(source.size, source.per_repeat))
    elif rows == 1 and kind != "sum":
        if width > source.per_repeat:
            _accumulate(routine, kind, source)
        # A lone maximum comes back in a register, from which the scalar unit stores it.
        routine.issue(ACROSS_LANES[kind], source.bits, 1)
        routine.on_scalar_unit(routine.figures["scalar.ub_store"])
    else:
        _fold(routine, kind, source, 1, source.per_repeat)
        _across_lanes(routine, ACROSS_LANES[kind], source.bits, rows, results_apart)


def _across_lanes(routine: Routine, instruction: str, bits: int, rows: int, results_apart: bool) -> None:
    """One instruction writes neighbouring results, so those that lie apart need one each."""
    with routine.repeated(rows if results_apart else 1):
        routine.issue(instruction, bits, 1 if results_apart else rows)


def _reduce_rows_without_instruction(routine: Routine, kind: str, source: Tile) -> None:
    """Rows are folded down to a block. Inside it, the scalar unit moves the upper half over before each step."""
    rows, width = source.shape
    if width > source.per_repeat:
        _accumulate(routine, kind, source)
    elif width <= source.per_block:
        routine.chain(source.bits, ceil_div(rows, BLOCKS_PER_REPEAT), "vdup")
        routine.barrier()
        _combine(routine, kind, source, source)
    _fold(routine, kind, source.dense(rows, min(width, source.per_repeat)), 1, source.per_block)
    # Bitwise ops work on 16 bits at a time.
    lanes = source.per_block if kind in COMBINE else 16
    for step in range(1, min(source.per_block, 16).bit_length()):
        routine.scalar_loop(rows * (lanes >> step))
        _combine(routine, kind, *[source.dense(rows * source.per_block)] * 2)
    routine.scalar_loop(rows)


def _accumulate(routine: Routine, kind: str, source: Tile) -> None:
    """One repeat of each row after another is combined into the temp buffer."""
    rows, width = source.shape
    steps = ceil_div(width, source.per_repeat)
    together = rows if rows > steps or kind == "xori" else 1
    routine.chain(source.bits, rows, "vdup")
    if together == 1 and kind != "xori" and not routine.serial_steps:
        with routine.repeated(rows):
            routine.chain(source.bits, steps, COMBINE.get(kind, "vlogic"))
    else:
        with routine.repeated(steps * rows // together):
            _combine(routine, kind, *[source.dense(together * source.per_repeat)] * 2)
    routine.barrier()


def _reduce_columns(routine: Routine, kind: str, source: Tile) -> None:
    planes, length, _ = source.shape
    if length == 1:
        routine.sweep("vcopy", source)
    at_once = planes if folds_planes_together(planes, length) else 1
    with routine.repeated(planes // at_once):
        _fold(routine, kind, source.part(0, 0, at_once), 1, 1)


def _combine(routine: Routine, kind: str, target: Tile, other: Tile) -> None:
    for _ in range(4 if kind == "xori" else 1):
        routine.sweep(COMBINE.get(kind, "vlogic"), target, target, other)
        routine.barrier()


def _fold(routine: Routine, kind: str, tile: Tile, axis: int, until: int) -> None:
    """Halves the longest power of two in an axis again and again. The rest is added in after the first round."""
    size = tile.shape[axis]
    if size <= until:
        return
    main = floor_power_of_two(size)
    kept = max(main // 2, until)
    if kept < main:
        _combine(routine, kind, tile.part(axis, 0, kept), tile.part(axis, kept, kept))
    elif main > 1:
        routine.sweep("vcopy", tile.part(axis, 0, kept))
        routine.barrier()
    step = 1 if len(tile.shape) == 3 and tile.shape[0] > 1 else kept  # several planes take one row at a time
    for start in range(main, size, step):
        count = min(step, size - start)
        _combine(routine, kind, tile.part(axis, 0, count), tile.part(axis, start, count))
    _fold(routine, kind, tile.dense(*tile.part(axis, 0, kept).shape), axis, until)


def _reduce_with_index(routine: Routine, kind: str, source: Tile, axis: int) -> None:
    before, length, after = around(source, axis)
    short_rows = after == 1 and before > 1 and length <= source.per_repeat
    if not source.is_float or (before > 1 and after > 1) or (after == 1 and kind.endswith("right") and not short_rows):
        routine.scalar_loop(source.size, stores=0)
    elif short_rows:
        routine.issue("vcmax", source.bits, before, times=2)  # for the values, and for the indices
    elif after == 1:
        with routine.repeated(before):
            routine.issue("vcmax", source.bits, ceil_div(length, source.per_repeat))
            routine.on_scalar_unit(2 * routine.figures["scalar.ub_store"])
    else:
        routine.on_scalar_unit(routine.figures["scalar.ub_store"])
        with routine.repeated(max(1, length - 1)):
            routine.chain(source.bits, ceil_div(after, source.per_repeat), "vcmp", "vmax", "vsel")


def _look_for_nan(routine: Routine, kind: str, source: Tile, axis: int) -> None:
    """The compiler follows a search in floats with one for NaN, and chooses between the two answers."""
    run_steps(routine, source.dense(source.size), ("vcmp", "vnot", "vdup", "vsel"))
    _reduce_with_index(routine, kind, source, axis)
    choice = ("vdup", "vlogic", "vadd", "vmax", "vmax", "vmul", "vadd", "vconv", "vcmp", "vnot", "vsel")
    run_steps(routine, source.dense(source.size // source.shape[axis]), choice)


def scan(routine: Routine, call: Call, axis: int, instruction: str) -> None:
    """Each row is the one before it combined with the input, so a scan along the last axis has nothing to vectorise."""
    source = call.source
    before, length, after = around(source, axis)
    if after == 1 or source.bits == 64:
        routine.scalar_loop(source.size, 2, "float" if source.is_float else "alu")
        return
    repeats = before * ceil_div(after, source.per_repeat)
    routine.issue("vcopy", source.bits, repeats)
    with routine.repeated(length - 1):
        routine.issue(instruction, source.bits, repeats)


def sort(routine: Routine, call: Call, axis: int, *, descending: bool) -> None:
    """Runs of 32 (value, index) pairs are sorted, merged four at a time, and split into values and indices again."""
    source = call.source
    before, length, after = around(source, axis)
    runs = ceil_div(length, SORTED_RUN)
    # The hardware sorts downwards, so an ascending sort negates the values before and after.
    negate = () if descending else ("vmul",)
    repeats = ceil_div(length, source.per_repeat)
    with routine.repeated(before * after):
        count_up(routine, source._replace(dtype=I32).dense(length))
        routine.chain(source.bits, repeats, *negate)
        routine.chain(source.bits, runs, "vbitsort")
        left = runs
        while left > 1:
            routine.chain(source.bits, ceil_div(length, 64), "vmrgsort")
            left = ceil_div(left, MERGED_RUNS)
        routine.chain(source.bits, runs, *("vreducev2",) * len(call.outputs))
        routine.chain(source.bits, repeats, *negate)
    if source.is_float and source.aligned and length > 1 and after == 1:
        # Two lists of 8-byte pairs, the indices unless they have an output, and the negated values.
        each = 16 + (4 if len(call.outputs) == 1 else 0) + (source.bits // 8 if negate else 0)
        routine.use_scratch(runs * SORTED_RUN * each)

"""Templates for reductions, scans and sorting."""

from tiletick.hw.ascend.costs.banks import BLOCK
from tiletick.hw.ascend.costs.elementwise import Call, Template
from tiletick.hw.ascend.costs.routines import run_steps
from tiletick.hw.ascend.costs.tiles import Tile, around
from tiletick.hw.ascend.costs.vector_unit import Routine
from tiletick.sim.sizes import ceil_div

COMBINE = {"sum": "vadd", "prod": "vmul", "max": "vmax", "min": "vmax"}
ACROSS_LANES = {"sum": "vcadd", "max": "vcmax", "min": "vcmax"}
SORTED_RUN = 32
MERGED_RUNS = 4


def reduce(routine: Routine, call: Call) -> None:
    kind = str(call.attributes.get("arith", "sum"))
    source = call.source
    for axis in sorted(call.axes("reduce_dims"), reverse=True):
        routine.barrier()
        if "with_index" in kind:
            _reduce_with_index(routine, kind, source, axis)
            if call.attributes.get("skips_nan"):
                _look_for_nan(routine, kind, source, axis)
        elif (source.bits == 64 and kind in (*COMBINE, "xori")) or source.address % BLOCK:
            routine.scalar_loop(source.size, stores=0)
        elif around(source, axis)[2] == 1:
            _reduce_rows(routine, kind, source.dense(*around(source, axis)[:2]))
        else:
            _reduce_columns(routine, kind, source.dense(*around(source, axis)))
        source = source.part(axis, 0, 1)


def _reduce_rows(routine: Routine, kind: str, source: Tile) -> None:
    """Rows are folded in halves down to one repeat, which a single instruction then reduces across its lanes."""
    rows, width = source.shape
    if not (source.is_float and kind in ACROSS_LANES):
        _fold(routine, kind, source, 1, source.per_block)
        return routine.scalar_loop(rows * min(width, source.per_block), stores=0)
    if kind == "sum" and width == source.per_block and rows > 1:
        return routine.issue("vcgadd", source.bits, ceil_div(source.size, source.per_repeat))
    _fold(routine, kind, source, 1, source.per_repeat)
    routine.issue(ACROSS_LANES[kind], source.bits, rows)
    if rows == 1 and kind != "sum":
        # A lone maximum comes back in a register, from which the scalar unit stores it.
        routine.on_scalar_unit(routine.figures["scalar.ub_store"])
    return None


def _reduce_columns(routine: Routine, kind: str, source: Tile) -> None:
    if source.shape[1] == 1:
        routine.sweep("vcopy", source)
    _fold(routine, kind, source, 1, 1)


def _fold(routine: Routine, kind: str, tile: Tile, axis: int, until: int) -> None:
    """Combines the two halves of an axis again and again, with a barrier after every round."""
    while (size := tile.shape[axis]) > until:
        kept = until << (ceil_div(size, until) - 1).bit_length() - 1
        low, high = tile.part(axis, 0, size - kept), tile.part(axis, kept, size - kept)
        for _ in range(4 if kind == "xori" else 1):
            routine.sweep(COMBINE.get(kind, "vlogic"), low, low, high)
            routine.barrier()
        tile = tile.dense(*tile.part(axis, 0, kept).shape)


def _reduce_with_index(routine: Routine, kind: str, source: Tile, axis: int) -> None:
    before, length, after = around(source, axis)
    if not source.is_float or (before > 1 and after > 1) or (after == 1 and kind.endswith("right")):
        routine.scalar_loop(source.size, stores=0)
    elif after == 1:
        with routine.repeated(before):
            routine.issue("vcmax", source.bits, ceil_div(length, source.per_repeat))
            routine.on_scalar_unit(2 * routine.figures["scalar.ub_store"])
    else:
        with routine.repeated(max(1, length - 1)):
            routine.chain(source.bits, ceil_div(after, source.per_repeat), "vcmp", "vmax", "vsel")


def _look_for_nan(routine: Routine, kind: str, source: Tile, axis: int) -> None:
    """The compiler follows a search in floats with one for NaN, and chooses between the two answers."""
    run_steps(routine, source.dense(source.size), ("vcmp", "vnot", "vdup", "vsel"))
    _reduce_with_index(routine, kind, source, axis)
    choice = ("vdup", "vlogic", "vadd", "vmax", "vmax", "vmul", "vadd", "vconv", "vcmp", "vnot", "vsel")
    run_steps(routine, source.dense(source.size // source.shape[axis]), choice)


def scan(routine: Routine, call: Call) -> None:
    """Each row is the one before it combined with the input, so a scan along the last axis has nothing to vectorise."""
    source = call.source
    before, length, after = around(source, call.axes("cum_dims")[0])
    if after == 1 or source.bits == 64:
        routine.scalar_loop(source.size, 2, "float" if source.is_float else "alu")
        return
    repeats = before * ceil_div(after, source.per_repeat)
    routine.issue("vcopy", source.bits, repeats)
    with routine.repeated(length - 1):
        routine.issue("vmul" if call.name == "vcumprod" else "vadd", source.bits, repeats)


def sort(routine: Routine, call: Call) -> None:
    """Runs of 32 (value, index) pairs are sorted, merged four at a time, and split into values and indices again."""
    source = call.source
    before, length, after = around(source, call.axes("sort_axis")[0])
    runs = ceil_div(length, SORTED_RUN)
    repeats = ceil_div(length, source.per_repeat)
    with routine.repeated(before * after):
        routine.chain(source.bits, repeats, "vmul", "vadd")
        routine.chain(source.bits, runs, "vbitsort")
        left = runs
        while left > 1:
            routine.chain(source.bits, ceil_div(length, 64), "vmrgsort")
            left = ceil_div(left, MERGED_RUNS)
        routine.chain(source.bits, runs, *("vreduce",) * len(call.outputs))


TEMPLATES: dict[str, Template] = {"vreduce": reduce, "vcumsum": scan, "vcumprod": scan, "vsort": sort}

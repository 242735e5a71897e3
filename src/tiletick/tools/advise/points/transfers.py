"""Points 2 and 4: accesses that no transfer can move in bulk."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil, prod
from typing import Any

import numpy as np

from tiletick.sim.dtypes import I32
from tiletick.sim.io.source import Site
from tiletick.sim.io.text import counted
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.machine.instruction import Cost, Instruction
from tiletick.sim.tile.addresses import BlockAccess, recognise
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.advice import Advice
from tiletick.tools.advise.evidence import Traffic
from tiletick.tools.advise.points.constants import integer_arguments
from tiletick.tools.advise.points.sizes import Search
from tiletick.tools.advise.rewriting.draft import Draft, with_constant_arguments
from tiletick.tools.advise.rewriting.structure import Structure, address_of, operand, shape_of
from tiletick.tools.advise.study import Study
from tiletick.tools.advise.wording import lines, named

_BLOCK_BYTES = 32
_SHORT_BURST = 64
_TALL = 4
_COLUMN_STRIDE = 8
_DOMINANT = 1.5
"""Where ideal transfers gain this much, the kernel is worth tiling anew, which changes the rest of it too."""


def in_bulk(study: Study) -> Callable[[Instruction], Cost]:
    """Prices a transfer as one burst at a core's best rate, and what repacks its elements as free."""
    paths = study.timeline.hardware.paths

    def price(instruction: Instruction) -> Cost:
        for access in instruction.accesses:
            if access.allocation.space == GLOBAL and instruction.pipe != "S":
                rate = paths["GM->UB" if access.mode == Mode.READ else "UB->GM"]
                return Cost(ceil(access.pattern.nbytes / rate), instruction.cost.latency)
        return Cost(scalar=0)

    return price


def _described(study: Study) -> dict[Site, BlockAccess]:
    """Each access of a tile, with the strides that it had in this launch."""
    if not study.is_tiled:
        return {}
    known = with_constant_arguments(study.tiled, integer_arguments(study))
    return {op.site: access for op, access in recognise(known.program).items()}


def _last_stride(access: BlockAccess) -> Any:
    return next((stride for size, stride in zip(access.shape[::-1], access.strides[::-1]) if size > 1), 1)


def strided_axis(study: Study) -> Iterator[Advice]:
    transfers = [t for t in study.evidence.traffic if t.near == "UB" and t.form.name in ("load", "store")]
    if tall := _tall_tiles(study, transfers):
        yield tall
        return
    suspects = [traffic for traffic in transfers if traffic.form.note]
    described = _described(study) if suspects else {}

    def is_strided(traffic: Traffic) -> bool:
        if traffic.site in described and _last_stride(described[traffic.site]) not in (0, 1):
            return True
        by_element = traffic.form.note == "scalar loop" and not study.is_tiled
        return by_element or (traffic.burst < _BLOCK_BYTES and bool(traffic.size.max() > traffic.burst))

    strided = list(filter(is_strided, suspects))
    if not strided:
        return
    sites = [traffic.site for traffic in strided]
    strides = {_last_stride(described[site]) for site in sites if site in described} - {1}
    apart = f" are {min(strides)} apart" if len(strides) == 1 and isinstance(min(strides), int) else " lie apart"
    evidence = (
        f"Along the tile's last axis, the elements of {named(t.buffer for t in strided)}{apart} in memory, so they "
        f"move one short burst at a time: {study.evidence.cost_of(sites)}."
    )
    turned = {site for site in sites if site in described and 1 in described[site].strides[:-1]}
    if turned == set(sites):
        whole, each = _transposed_kernel(study.tiled), _transposed_accesses(study.tiled, turned)
        if trial := study.best(whole, each):
            change = "Swap the axes of the tiles, so that the contiguous one is last."
            if trial.launch is each:
                change = f"On {lines(sites)}, put the contiguous axis last, and turn the tile on chip with `tl.trans`."
            yield Advice(2, sites, evidence, change, trial.speedup)
            return
    walks_columns = any(not isinstance(stride, int) or abs(stride) >= _COLUMN_STRIDE for stride in strides)
    change = "Make the contiguous axis the tile's last: take whole rows, and split or reduce them on chip."
    if (speedup := study.bound(sites, in_bulk(study))) >= _DOMINANT and walks_columns:
        # Tiled anew, the loops around the transfers change with them. With no such loop, the programs do.
        loops = sorted({traffic.loops[0] for traffic in strided if traffic.loops})
        rows = study.evidence.rows_within(loops) if loops else study.evidence.rows_outside_loops
        what = f"the loop on {lines(loops)}" if loops else "the code outside all loops"
        speedup = max(speedup, study.bound_at_peak(rows))
        sites, basis = [*sites, *loops], f"{what}, tiled anew, doing its work at the peak rate"
    else:
        basis = "these transfers at their best rate"
    yield Advice(2, sites, evidence, f"{change} The bound is that of {basis}.", speedup, bound=True)


def _tall_tiles(study: Study, transfers: Sequence[Traffic]) -> Advice | None:
    """Tiles whose contiguous axis is last, but is their short one."""
    shapes = {op.site: shape_of(op) for op in study.structure.accesses} if study.is_tiled else {}
    tall = [
        each
        for each in transfers
        if len(shape := shapes.get(each.site, ())) > 1 and shape[-2] >= _TALL * shape[-1]
        if each.burst <= _SHORT_BURST and each.size.max() == each.burst * prod(shape[:-1])
    ]
    if not tall or not (best := Search.of(study).best_exchange()):
        return None
    evidence = (
        f"The tiles of {named(each.buffer for each in tall)} are long along a strided axis, and only "
        f"{max(each.burst for each in tall)} bytes wide along the contiguous one, so they move in short bursts."
    )
    return Advice(2, [each.site for each in tall], evidence, f"Set {best[1]}.", best[0].speedup)


def _transposed_kernel(launch: TileLaunch) -> TileLaunch | None:
    draft = Draft(launch)
    if draft.named("dot", "extract_slice", "insert_slice", "extract_element", "sort", "alloc"):
        return None
    for op in draft.ops:
        if "axis" in op.attributes and op.operands and len(op.operands[0].shape) == 2:
            op.attributes = {**op.attributes, "axis": 1 - op.attributes["axis"]}
    draft.retype(lambda tile: tile._replace(shape=tile.shape[::-1]) if len(tile.shape) == 2 else tile)
    return draft.finish()


def _transposed_accesses(launch: TileLaunch, sites: set[Site]) -> TileLaunch:
    draft = Draft(launch)
    for op in (op for op in draft.accesses if op.site in sites and len(shape_of(op)) > 1):
        rank = len(shape_of(op))
        order = [*range(rank - 2), rank - 1, rank - 2]
        with draft.before(op) as b:
            op.operands = [b.transpose(draft.expr(x), order).value if x.shape else x for x in op.operands]
        for result in op.results:
            op.results = [Value(TileType(result.dtype, shape_of(op)), result.name)]
            with draft.before(op, 1) as b:
                draft.substitute({result: b.transpose(draft.expr(op.results[0]), order).value})
    return draft.finish()


def discrete_access(study: Study) -> Iterator[Advice]:
    evidence = study.evidence
    lookups = [t for t in evidence.traffic if t.form.name in ("gather", "scatter") and t.form.note]
    if not study.is_tiled:
        lookups += [t for t in evidence.traffic if not t.near and t.loops and _is_erratic(t)]
        loads = []
    else:
        structure, described = study.structure, _described(study) if lookups else {}
        lookups = [t for t in lookups if t.site in described and described[t.site].lookups]
        loads = [op for op in structure.accesses if op.name == "load" and op.site in {t.site for t in lookups}]
        lookups += evidence.traffic_at({op.site for op in _scalar_lookups(structure)})
    if loads and (reaches := _reaches(study, loads)) and (trial := study.best(_from_tables(study.tiled, reaches))):
        cured = evidence.traffic_at({op.site for op in reaches})
        size = counted(max(reach for reach, _ in reaches.values()), "element")
        change = f"Load the {size} that it picks from into UB with one `tl.load`, and pick with `tl.gather`."
        yield Advice(4, _with_indices(study, cured), _one_by_one(study, cured), change, trial.speedup)
        lookups = [traffic for traffic in lookups if traffic not in cured]
    # A lookup of whole rows is already a transfer for each, and a larger table has no better place.
    if lookups := [traffic for traffic in lookups if traffic.form.note != "row by row"]:
        change = "Move adjacent elements in bulk, in pieces that fit in UB, and rearrange them there with `tl.gather`."
        sites = _with_indices(study, lookups)
        around = {traffic.loops[-1] for traffic in lookups if traffic.loops and not traffic.near}
        # A loop goes with its lookups only if it handles nothing but single elements.
        if loops := sorted(filter(evidence.is_elementwise, around)):
            share = evidence.share(evidence.rows_within(loops))
            speedup, basis = study.bound_without(loops), f"the loop on {lines(loops)} ({share:.0%}) taking no time"
        else:
            speedup, basis = study.bound((each.site for each in lookups), in_bulk(study)), "bulk transfers"
        change += f" The bound is that of {basis}."
        yield Advice(4, [*sites, *loops], _one_by_one(study, lookups), change, speedup, bound=True)


def _is_erratic(traffic: Traffic) -> bool:
    jumps = np.diff(traffic.address[traffic.program == traffic.program[0]])
    return len(np.unique(jumps)) > max(len(jumps) // 2, 4)


def _scalar_lookups(structure: Structure) -> Iterator[Op]:
    """Single elements of data, whose address a loop loads afresh each time."""
    addressing = structure.sources(value for op in structure.accesses for value in address_of(op))
    for op in structure.accesses:
        loops = structure.loops_around(op)
        if op.name == "atomic" or prod(shape_of(op)) > 1 or not loops or not addressing.isdisjoint(op.results):
            continue
        if any(structure.varies(index.results, loops[0]) for index in structure.feeding(address_of(op), "load")):
            yield op


def _with_indices(study: Study, traffic: Sequence[Traffic]) -> list[Site]:
    """The accesses, and then the loads of their indices."""
    sites = [each.site for each in traffic]
    addresses = (
        [x for op in study.structure.accesses if op.site in sites for x in address_of(op)] if study.is_tiled else []
    )
    return sites + ([op.site for op in study.structure.feeding(addresses, "load")] if addresses else [])


def _one_by_one(study: Study, traffic: Sequence[Traffic]) -> str:
    return (
        f"The addresses in {named(each.buffer for each in traffic)} follow no stride, so the scalar unit works "
        f"through them one by one: {study.evidence.cost_of(each.site for each in traffic)}."
    )


def _peeled(structure: Structure, offsets: Value) -> tuple[Value, list[Value]]:
    """A tile of offsets, as a tile and the scalars that are added to it."""
    op = structure.makers.get(offsets)
    if op and op.name == "addi" and not all(value.shape for value in op.operands):
        scalar, tile = sorted(op.operands, key=lambda value: len(value.shape))
        tile, scalars = _peeled(structure, tile)
        return tile, [scalar, *scalars]
    return offsets, []


def _reaches(study: Study, loads: Sequence[Op]) -> dict[Op, tuple[int, bool]]:
    """For the loads whose table fits in UB: its length, and whether lanes that are masked off point outside it."""
    structure = study.structure
    scalars = {op: _peeled(structure, op.group("offsets")[0]) for op in loads}
    adders = {op for op in structure.named("addi") if any(tile in op.operands for tile, _ in scalars.values())}
    latest: dict[Value, Any] = {}
    spans: dict[Op, list[tuple[int, int, int, int]]] = {op: [] for op in loads}

    def watch(op: Op, operands: Sequence[Any]) -> None:
        if op in adders or op in spans:
            latest.update(zip(op.operands, operands))
        if op in spans:
            lanes = latest[scalars[op][0]]
            used = lanes[latest[mask]] if (mask := operand(op, "mask")) else lanes
            spans[op] += [(used.min(), used.max(), lanes.min(), lanes.max())] if used.size else []

    study.reference.observe(watch)
    found = {}
    for op, seen in spans.items():
        if seen:
            (low, _, lowest, _), (_, high, _, highest) = np.min(seen, 0), np.max(seen, 0)
            if low >= 0 and (high + 1) * op.results[0].dtype.numpy.itemsize < study.evidence.capacity("UB"):
                found[op] = int(high) + 1, bool(lowest < 0 or highest > high)
    return found


def _from_tables(launch: TileLaunch, reaches: dict[Op, tuple[int, bool]]) -> TileLaunch:
    draft = Draft(launch)
    for original, (reach, strays) in reaches.items():
        load = draft.twins[original]
        lanes, scalars = _peeled(draft, load.group("offsets")[0])
        mask, other, shape = operand(load, "mask"), operand(load, "other"), shape_of(load)
        with draft.before(load) as b:
            pointer, indices = draft.expr(load.operands[0]), draft.expr(lanes).to(I32)
            for scalar in scalars:
                pointer = b.advance(pointer, draft.expr(scalar))
            table = b.load(pointer, b.arange(reach))
            indices = b.where(draft.expr(mask), indices, 0) if mask and strays else indices
            picked = b.op(
                "gather", [table, b.reshape(indices, [prod(shape)])], TileType(table.dtype, (prod(shape),)), axis=0
            )
            picked = b.reshape(picked, shape)
            picked = b.where(draft.expr(mask), picked, draft.expr(other)) if mask and other else picked
        draft.supersede(load, picked)
        draft.refresh()
        draft.hoist(draft.makers[table.value])
    return draft.finish()

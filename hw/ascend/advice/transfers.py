"""Point 2: tiles whose last axis is not the contiguous one, so that they move in short bursts."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil, prod
from typing import Any

from tiletick.hw.ascend.a2.costs.vector_unit import SCALAR_LOOP
from tiletick.hw.ascend.advice.bounds import bound_at_peak
from tiletick.hw.ascend.advice.constants import integer_arguments
from tiletick.hw.ascend.advice.on_chip import BLOCK_BYTES, is_plain_transfer
from tiletick.sim.advice.evidence import Traffic
from tiletick.sim.advice.size_search import SizeSearch
from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines, named
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.machine.instruction import Cost, Instruction
from tiletick.sim.tile.addresses import BlockAccess, recognise
from tiletick.sim.tile.memory_ops import Alloc
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Draft, with_constant_arguments
from tiletick.sim.tile.rewriting.structure import shape_of
from tiletick.sim.tile.value_ops import (
    Concat,
    Dot,
    ExtractElement,
    ExtractSlice,
    Flip,
    Gather,
    InsertSlice,
    Reduce,
    Scan,
    Sort,
)
from tiletick.sim.timeline.advice import Advice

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


def described_accesses(study: Study) -> dict[Site, BlockAccess]:
    """Each access of a tile, with the strides that it had in this launch."""
    if not study.is_tiled:
        return {}
    known = with_constant_arguments(study.tiled, integer_arguments(study))
    return {op.site: access for op, access in recognise(known.program).items()}


def _last_stride(access: BlockAccess) -> Any:
    return next((stride for size, stride in zip(access.shape[::-1], access.strides[::-1]) if size > 1), 1)


def strided_axis(study: Study) -> Iterator[Advice]:
    transfers = list(filter(is_plain_transfer, study.evidence.traffic))
    if tall := _tall_tiles(study, transfers):
        yield tall
        return
    suspects = [traffic for traffic in transfers if traffic.form.note]
    described = described_accesses(study) if suspects else {}

    def is_strided(traffic: Traffic) -> bool:
        if traffic.site in described and _last_stride(described[traffic.site]) not in (0, 1):
            return True
        by_element = traffic.form.note == SCALAR_LOOP and not study.is_tiled
        return by_element or (traffic.burst < BLOCK_BYTES and bool(traffic.size.max() > traffic.burst))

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
        speedup = max(speedup, bound_at_peak(study, rows))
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
    if not tall or not (best := study.shared(SizeSearch).best_exchange()):
        return None
    evidence = (
        f"The tiles of {named(each.buffer for each in tall)} are long along a strided axis, and only "
        f"{max(each.burst for each in tall)} bytes wide along the contiguous one, so they move in short bursts."
    )
    return Advice(2, [each.site for each in tall], evidence, f"Set {best[1]}.", best[0].speedup)


def _transposed_kernel(launch: TileLaunch) -> TileLaunch | None:
    draft = Draft(launch)
    if draft.find(Dot, ExtractSlice, InsertSlice, ExtractElement, Sort, Alloc):
        return None
    for op in draft.ops:
        if isinstance(op, Concat | Flip | Gather | Reduce | Scan) and all(len(x.shape) == 2 for x in op.operands):
            op.axis = 1 - op.axis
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
            with draft.after(op) as b:
                draft.substitute({result: b.transpose(draft.expr(op.results[0]), order).value})
    return draft.finish()

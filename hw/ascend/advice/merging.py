"""Point 8: loops whose short transfers follow one another in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod

import numpy as np

from tiletick.hw.ascend.advice.bounds import bound_at_peak
from tiletick.hw.ascend.advice.on_chip import is_plain_transfer
from tiletick.sim.advice.evidence import ELEMENT_BYTES, Traffic
from tiletick.sim.advice.size_search import SizeSearch
from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines, named
from tiletick.sim.io.source import Site
from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.ssa import inside
from tiletick.sim.tile.memory_ops import Atomic, Store
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Unsupported
from tiletick.sim.tile.rewriting.flattening import Nest, flattened
from tiletick.sim.tile.rewriting.structure import element_bytes, shape_of
from tiletick.sim.tile.rewriting.widening import widened
from tiletick.sim.tile.value_ops import Reduce, Scan
from tiletick.sim.timeline.advice import Advice

ROWS = "several rows in a tile"
_LEAST_TRIPS = 3
_SHORT_BYTES = 4096
MERGED_BYTES = 16384


def adjacent_depth(traffic: Sequence[Traffic]) -> int:
    """How many of their innermost loops take all of these accesses through one stretch each."""
    depth = 0
    while depth < len(traffic[0].loops) and all(each.stretches(depth + 1) for each in traffic):
        depth += 1
    return depth


def _mergeable_depth(study: Study, walking: Sequence[Traffic]) -> int:
    """An outer loop with other accesses, such as a load of each channel's scale or a second pass, has to stay."""
    depth, loops = adjacent_depth(walking), walking[0].loops
    for level in range(1, depth):
        if any(loops[-level - 1] in each.loops and loops[-level] not in each.loops for each in study.evidence.traffic):
            return level
    return depth


def nest_of(study: Study, traffic: Sequence[Traffic], depth: int) -> Nest:
    accesses = {op.site: op for op in study.structure.accesses}
    if any(each.site not in accesses for each in traffic):
        raise Unsupported("an access that the lowering made")
    widths = {each: element_bytes(accesses[each.site]) for each in traffic}
    lengths = {size // width for each, width in widths.items() for size in each.stretches(depth)}
    if len(lengths) != 1:
        raise Unsupported("the stretches differ in length")
    around = study.structure.loops_around(accesses[traffic[0].site])[:depth]
    loops = [loop for loop in around if isinstance(loop, ForOp)]
    if loops != around:
        raise Unsupported("a `while` cannot be flattened")
    return Nest(loops, lengths.pop())


def _is_tile_transfer(traffic: Traffic) -> bool:
    return is_plain_transfer(traffic) and bool(traffic.size.max() > ELEMENT_BYTES)


def short_adjacent_transfers(study: Study) -> Iterator[Advice]:
    evidence = study.evidence
    by_loop: dict[Site, list[Traffic]] = {}
    for each in evidence.traffic:
        if each.loops and _is_tile_transfer(each):
            by_loop.setdefault(each.loops[-1], []).append(each)
    nests: list[tuple[list[Traffic], int]] = []
    for traffic in by_loop.values():
        walking = [each for each in traffic if each.stretches(1)]
        depth = _mergeable_depth(study, walking) if walking else 0
        trips = [evidence.trips[loop] for loop in traffic[0].loops[::-1][:depth]]
        is_short = prod(trips) >= _LEAST_TRIPS and max(each.size.max() for each in walking) <= _SHORT_BYTES
        is_nested = any(count > 1 for count in trips[1:])
        if is_short and (is_nested or (study.is_tiled and not study.shared(SizeSearch).lengthens(walking[0].site))):
            nests.append((walking, depth))
    if nests:
        yield from _advice(study, nests)


def _advice(study: Study, nests: Sequence[tuple[list[Traffic], int]]) -> Iterator[Advice]:
    traffic = [each for walking, _ in nests for each in walking]
    loops = [loop for walking, depth in nests for loop in walking[0].loops[-depth:]]
    sites, size = [*loops, *(each.site for each in traffic)], max(int(each.size.max()) for each in traffic)
    stretch = max(max(walking[0].stretches(depth)) for walking, depth in nests)
    evidence = (
        f"The iterations on {lines(loops)} move {named(each.buffer for each in traffic)} {size:,} bytes at a time, "
        f"though they follow each other through {stretch:,} adjacent bytes."
    )
    if not study.is_tiled:
        change = "Merge the loops into one, with larger tiles. The bound is that of their work at its peak rate."
        yield Advice(8, sites, evidence, change, bound_at_peak(study, study.evidence.rows_within(loops)), bound=True)
        return
    accesses = [op for op in study.structure.accesses if op.site in {each.site for each in traffic}]
    lanes = min(stretch, MERGED_BYTES) // max(map(element_bytes, accesses))
    for width in (lanes, lanes // 4):
        if trial := study.best(_flattened(study, nests, width)):
            change = f"Treat them as one flat axis, in tiles of {width:,} elements."
            yield Advice(8, sites, evidence, change, trial.speedup)
            return
    merged = [op for op in study.structure.find(ForOp) if op.site in loops]
    outermost = [op for op in merged if not set(merged) & set(study.structure.around(op))]
    trips = max((study.evidence.trips[loop.site] for loop in outermost), default=0)
    rows = min(trips, lanes // max(prod(shape_of(op)) for op in accesses))
    for count in (count for count in (rows, rows // 4) if count > 1):
        if trial := study.best(widened(study.tiled, outermost, count)):
            change = f"Take {count} iterations of {lines(op.site for op in outermost)} at once, as rows of one tile."
            # Rows that are reduced one by one are an axis that cannot be flattened away.
            stored = (op.value for op in study.structure.accesses if isinstance(op, Store | Atomic))
            by_row = study.structure.feeding(stored, Reduce, Scan)
            point = None if any(op in by_row for loop in outermost for op in inside(loop)) else 8
            yield Advice(point, sites, evidence, change, trial.speedup, topic=ROWS)
            return


def _flattened(study: Study, nests: Sequence[tuple[list[Traffic], int]], width: int) -> TileLaunch | None:
    with suppress(Unsupported):
        launch = flattened(study.tiled, [nest_of(study, *nest) for nest in nests], width).finish()
        return launch if study.agrees(launch) else None
    return None


def unrolled_transfers(study: Study) -> Iterator[Advice]:
    """A loop that the compiler has written out: one line with many short transfers, each after the last."""
    found = []
    for each in filter(_is_tile_transfer, study.evidence.traffic) if study.is_tiled else ():
        own = each.program == each.program[0]
        address, size = each.address[own], each.size[own]
        copies = sum(op.site == each.site for op in study.structure.accesses)
        is_short = copies >= _LEAST_TRIPS and size.max() <= _SHORT_BYTES and each.burst == each.size.max()
        if is_short and len(address) >= copies and (np.diff(address) == size[:-1])[: copies - 1].all():
            found.append(each)
    if found:
        sites = [each.site for each in found]
        evidence = (
            f"An unrolled loop moves {named(each.buffer for each in found)} {max(int(t.size.max()) for t in found):,} "
            f"bytes at a time on {lines(sites)}, though the pieces follow each other in memory."
        )
        copies_of = Counter(op.site for op in study.structure.ops)
        unrolled = {site for site, count in copies_of.items() if count >= _LEAST_TRIPS}
        rows = np.array([form.site in unrolled for form in study.timeline.forms], bool)[study.timeline.rows.form]
        change = "Treat them as one flat axis. The bound is that of the loop's work at its peak rate."
        yield Advice(8, sites, evidence, change, bound_at_peak(study, rows), bound=True)

"""Point 5: work that is done a scalar at a time, while the vector unit idles."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod

from tiletick.hw.ascend.advice.bounds import bound_without
from tiletick.sim.advice.evidence import ELEMENT_BYTES
from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines
from tiletick.sim.io.source import Site
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.control import LoopOp
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.ssa import inside
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile.rewriting.grids import looped
from tiletick.sim.tile.rewriting.structure import address_of, shape_of
from tiletick.sim.tile.rewriting.widening import widened
from tiletick.sim.tile.value_ops import ExtractElement
from tiletick.sim.timeline.advice import Advice

_LEAST_TRIPS = 4
_MOST_LANES = 1024


def _elementwise_loops(study: Study) -> Iterator[tuple[Op, list[Op]]]:
    """Innermost loops that walk through data element by element, each with the ops that do so."""
    structure = study.structure
    for loop in structure.find(LoopOp):
        accesses = structure.accesses_in(loop)
        nested = any(isinstance(op, LoopOp) and study.evidence.trips[op.site] >= _LEAST_TRIPS for op in inside(loop))
        if nested or study.evidence.trips[loop.site] < _LEAST_TRIPS or any(prod(shape_of(op)) > 1 for op in accesses):
            continue
        walking: list[Op] = [op for op in accesses if structure.varies(address_of(op), loop)]
        walking += [op for op in inside(loop) if isinstance(op, ExtractElement) and structure.varies(op.operands, loop)]
        if walking:
            yield loop, walking


def scalar_loops(study: Study) -> Iterator[Advice]:
    evidence = study.evidence
    if not study.is_tiled:
        found = [t for t in evidence.traffic if not t.near and t.loops and evidence.trips[t.loops[-1]] >= _LEAST_TRIPS]
        bulk = {
            loop
            for traffic in evidence.traffic
            if traffic.near and traffic.size.max() > ELEMENT_BYTES
            for loop in traffic.loops
        }
        if found := [traffic for traffic in found if traffic.loops[-1] not in bulk]:
            yield _bounded(study, [t.loops[-1] for t in found], [t.site for t in found])
        return
    loops = dict(_elementwise_loops(study))
    if not loops:
        yield from _scalar_programs(study)
        yield from _unrolled(study)
        return
    inner = [
        op.site for loop, walking in loops.items() for op in (*walking, *inside(loop)) if not isinstance(op, Constant)
    ]
    width = min(max(evidence.trips[loop.site] for loop in loops), _MOST_LANES)
    trial = study.best(widened(study.tiled, list(loops), width))
    bounded = _bounded(study, [loop.site for loop in loops], inner)
    if trial:
        change = f"Take {width} elements at a time: tiles for the scalars, `tl.where` for branches, and one reduction."
        yield bounded._replace(change=change, speedup=trial.speedup, bound=False)
    else:
        yield bounded


def _bounded(study: Study, loops: Sequence[Site], others: Sequence[Site]) -> Advice:
    rows = study.evidence.rows_within(set(loops))
    share = study.evidence.share(rows)
    trips = max(study.evidence.trips[loop] for loop in loops)
    return Advice(
        5,
        [*loops, *others],
        f"The loop on {lines(loops)} handles one element in each of its {trips:,} iterations: {share:.0%} of the "
        "critical path.",
        "Work on tiles, with `tl.where` for branches and a reduction or a scan for what the loop carries. "
        "The bound is that of the loop taking no time.",
        bound_without(study, rows),
        bound=True,
    )


def _scalar_programs(study: Study) -> Iterator[Advice]:
    """A program for each element."""
    structure, blocks, cores = study.structure, study.evidence.blocks, study.evidence.concurrent_blocks
    if (
        blocks < _LEAST_TRIPS * cores
        or not structure.accesses
        or any(prod(shape_of(x)) > 1 for x in structure.accesses)
    ):
        return
    merged, width = looped(study.tiled, cores, adjacent=True), min(ceil_div(blocks, cores), _MOST_LANES)
    if trial := study.best(widened(merged, merged.program.body.entry.ops[-1:], width)):
        evidence = f"Each of {blocks:,} programs handles single elements, so the vector unit idles."
        change = f"Give each of {cores} programs a tile of {width} elements."
        yield Advice(5, [op.site for op in structure.accesses], evidence, change, trial.speedup)


def _unrolled(study: Study) -> Iterator[Advice]:
    """A loop over elements that the compiler has written out: one line with many accesses."""
    counts = Counter(op.site for op in study.structure.accesses if prod(shape_of(op)) == 1)
    if not counts or any(prod(shape_of(op)) > 1 for op in study.structure.accesses):
        return
    if sites := [site for site, count in counts.items() if count >= _LEAST_TRIPS]:
        evidence = f"An unrolled loop makes {max(counts.values())} accesses of one element on {lines(sites)}."
        change = "Load and store them as one tile. The bound is that of their taking no time."
        yield Advice(5, sites, evidence, change, bound_without(study, study.evidence.rows_at(sites)), bound=True)

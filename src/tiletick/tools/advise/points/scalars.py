"""Point 5: work that is done a scalar at a time, while the vector unit idles."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod

from tiletick.sim.io.source import Site
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.ssa import inside
from tiletick.sim.legacy import LOOPS
from tiletick.sim.sizes import ceil_div
from tiletick.sim.timeline.advice import Advice
from tiletick.tools.advise.evidence import ELEMENT_BYTES
from tiletick.tools.advise.rewriting.grids import looped
from tiletick.tools.advise.rewriting.structure import address_of, shape_of
from tiletick.tools.advise.rewriting.widening import widened
from tiletick.tools.advise.study import Study
from tiletick.tools.advise.wording import lines

_LEAST_TRIPS = 4
_MOST_LANES = 1024


def _elementwise_loops(study: Study) -> Iterator[tuple[Op, list[Op]]]:
    """Innermost loops that walk through data element by element, each with the ops that do so."""
    structure = study.structure
    for loop in structure.named(*LOOPS):
        accesses = structure.accesses_in(loop)
        nested = any(op.name in LOOPS and study.evidence.trips[op.site] >= _LEAST_TRIPS for op in inside(loop))
        if nested or study.evidence.trips[loop.site] < _LEAST_TRIPS or any(prod(shape_of(op)) > 1 for op in accesses):
            continue
        walking = [op for op in accesses if structure.varies(address_of(op), loop)]
        walking += [op for op in inside(loop) if op.name == "extract_element" and structure.varies(op.operands, loop)]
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
    inner = [op.site for loop, walking in loops.items() for op in (*walking, *inside(loop)) if op.name != "constant"]
    width = min(max(evidence.trips[loop.site] for loop in loops), _MOST_LANES)
    trial = study.best(widened(study.tiled, list(loops), width))
    bounded = _bounded(study, [loop.site for loop in loops], inner)
    if trial:
        change = f"Take {width} elements at a time: tiles for the scalars, `tl.where` for branches, and one reduction."
        yield bounded._replace(change=change, speedup=trial.speedup, bound=False)
    else:
        yield bounded


def _bounded(study: Study, loops: Sequence[Site], others: Sequence[Site]) -> Advice:
    share = study.evidence.share(study.evidence.rows_within(set(loops)))
    trips = max(study.evidence.trips[loop] for loop in loops)
    return Advice(
        5,
        [*loops, *others],
        f"The loop on {lines(loops)} handles one element in each of its {trips:,} iterations: {share:.0%} of the "
        "critical path.",
        "Work on tiles, with `tl.where` for branches and a reduction or a scan for what the loop carries. "
        "The bound is that of the loop taking no time.",
        study.bound_without(loops),
        bound=True,
    )


def _scalar_programs(study: Study) -> Iterator[Advice]:
    """A program for each element."""
    structure, blocks, seats = study.structure, study.evidence.blocks, study.evidence.seats
    if (
        blocks < _LEAST_TRIPS * seats
        or not structure.accesses
        or any(prod(shape_of(x)) > 1 for x in structure.accesses)
    ):
        return
    merged, width = looped(study.tiled, seats, adjacent=True), min(ceil_div(blocks, seats), _MOST_LANES)
    if trial := study.best(widened(merged, merged.program.body.entry.ops[-1:], width)):
        evidence = f"Each of {blocks:,} programs handles single elements, so the vector unit idles."
        change = f"Give each of {seats} programs a tile of {width} elements."
        yield Advice(5, [op.site for op in structure.accesses], evidence, change, trial.speedup)


def _unrolled(study: Study) -> Iterator[Advice]:
    """A loop over elements that the compiler has written out: one line with many accesses."""
    counts = Counter(op.site for op in study.structure.accesses if prod(shape_of(op)) == 1)
    if not counts or any(prod(shape_of(op)) > 1 for op in study.structure.accesses):
        return
    if sites := [site for site, count in counts.items() if count >= _LEAST_TRIPS]:
        share = study.evidence.share(study.evidence.rows_at(sites))
        evidence = f"An unrolled loop makes {max(counts.values())} accesses of one element on {lines(sites)}."
        change = "Load and store them as one tile. The bound is that of their taking no time."
        yield Advice(5, sites, evidence, change, study.speedup_at(study.timeline.total_cycles * (1 - share)), True)

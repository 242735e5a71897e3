"""Point 7: several passes over the same bytes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from tiletick.hw.ascend.advice.bounds import bound_if_gone
from tiletick.hw.ascend.advice.merging import adjacent_depth, nest_of
from tiletick.hw.ascend.advice.on_chip import UB, has_room_for, is_vector_load
from tiletick.sim.advice.evidence import ELEMENT_BYTES, Traffic
from tiletick.sim.advice.size_search import SizeSearch
from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines, named
from tiletick.sim.io.text import listed
from tiletick.sim.ir.control import ForOp
from tiletick.sim.tile.memory_ops import Load
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Draft, Unsupported
from tiletick.sim.tile.rewriting.flattening import flattened, share_loads
from tiletick.sim.timeline.advice import Advice


def _shared_loops(passes: Sequence[Traffic]) -> int:
    return sum(len(set(loops)) == 1 for loops in zip(*(each.loops for each in passes)))


def _passes(study: Study) -> Iterator[list[Traffic]]:
    """Loads that read the very same bytes within one program, with no store to them in between."""
    traffic = study.evidence.traffic
    groups: dict[tuple[int, int, bytes], list[Traffic]] = {}
    program = study.evidence.program[len(study.timeline) // 2]
    for position, each in enumerate(traffic):
        covered = each.covered(each.program == program) if is_vector_load(each) else None
        if covered is not None:
            stores = sum(not other.reads and other.memory == each.memory for other in traffic[:position])
            groups.setdefault((each.memory, stores, np.concatenate(covered).tobytes()), []).append(each)
    return (
        group
        for group in groups.values()
        if len(group) > 1 and group[0].size.sum() > ELEMENT_BYTES * len(group[0].size)
    )


def repeated_passes(study: Study) -> Iterator[Advice]:
    groups = list(_passes(study))
    if not groups:
        return
    traffic, outer = [each for group in groups for each in group], _shared_loops(groups[0])
    sites = [each.site for group in groups for each in (*group[1:], group[0])]
    sites += [loop for each in traffic for loop in each.loops[outer:]]
    row = sum(_row_bytes(group[0], outer) for group in groups)
    evidence = (
        f"A program reads the same {row:,} bytes of {named(each.buffer for each in traffic)} "
        f"{max(map(len, groups))} times, on {lines(each.site for each in traffic)}."
    )
    fits = has_room_for(study.evidence, row)
    if study.is_tiled and (held := next(filter(study.agrees, _held_in_ub(study, traffic, outer)), None)):
        trial = study.attempt(held)
        if trial and study.is_sound(trial):
            yield Advice(7, sites, evidence, "Load them once, as one tile, and keep it in UB.", trial.speedup)
            return
        fits = False
    merged = {each.loops[outer] for group in groups for each in group[1:] if _can_merge(study, group, each)}
    changes, gone = [], []
    if merged:
        changes.append(
            f"Merge the pass on {lines(merged)} into the first: gather the statistics together, as sums of x and "
            "x*x or with a running maximum."
        )
        gone.append("that pass")
    if fits:
        changes.append("Load the bytes once, and keep them in UB.")
        gone.append("the later loads")
    if changes:
        speedup = bound_if_gone(study, [each.site for group in groups for each in group[1:] if fits], merged)
        change = f"{' '.join(changes)} The bound is that of {listed(gone)} taking no time."
        yield Advice(7, sites, evidence, change, speedup, bound=True)


def _row_bytes(traffic: Traffic, outer: int) -> int:
    return int(np.bincount(traffic.visits(len(traffic.loops) - outer), traffic.size).max())


def _can_merge(study: Study, group: Sequence[Traffic], later: Traffic) -> bool:
    """A pass that stores needs the earlier ones finished, unless it uses none of their results."""
    outer = _shared_loops(group)
    if len(later.loops) <= outer:
        return False
    stores = [each for each in study.evidence.traffic if not each.reads and later.loops[outer] in each.loops]
    if not stores or not study.is_tiled:
        return not stores
    structure = study.structure
    stored = [x for op in structure.accesses if op.site in {each.site for each in stores} for x in op.operands]
    return all(op.site != group[0].site for op in structure.feeding(stored, Load))


def _held_in_ub(study: Study, traffic: Sequence[Traffic], outer: int) -> Iterator[TileLaunch]:
    """Ways to make each pass a single tile, and to load that once: by flattening, or by a larger tile size."""
    loops = {each.loops[-1]: each for each in traffic if len(each.loops) > outer}
    if max(_row_bytes(each, outer) for each in traffic) >= study.evidence.capacity(UB):
        return
    with suppress(Unsupported):
        depths = {each: min(adjacent_depth([each]), len(each.loops) - outer) or 1 for each in loops.values()}
        nests = [nest_of(study, [each], depth) for each, depth in depths.items()]
        draft = flattened(study.tiled, nests, max(nest.length for nest in nests)) if nests else Draft(study.tiled)
        if share_loads(draft):
            yield draft.finish()
    search = study.shared(SizeSearch)
    for knob in search.knobs if loops else ():
        if launch := search.launch({knob: knob.value * max(study.evidence.trips[loop] for loop in loops)}):
            draft = Draft(launch)
            for loop in (op for op in draft.find(ForOp) if op.site in loops):
                draft.run_once(loop)
            if share_loads(draft):
                yield draft.finish()

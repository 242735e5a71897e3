"""Points 7, 10 and 11: loads that fetch what the core has had before, or that could start sooner."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

from tiletick.advice.evidence import Traffic, length
from tiletick.advice.points.merging import adjacent_depth, nest_of
from tiletick.advice.points.sizes import Search
from tiletick.advice.rewriting.draft import Draft, Unsupported
from tiletick.advice.rewriting.flattening import flattened, share_loads
from tiletick.advice.rewriting.structure import inside
from tiletick.advice.study import Study
from tiletick.advice.wording import lines, named
from tiletick.sim.advice import Advice
from tiletick.sim.source import Site
from tiletick.sim.tiles.program import TileLaunch

_ROOM = 4
"""What is to stay in UB may take this part of it, since the tiles made from it need room too."""


def _shared_loops(passes: Sequence[Traffic]) -> int:
    return sum(len(set(loops)) == 1 for loops in zip(*(each.loops for each in passes)))


def _passes(study: Study) -> Iterator[list[Traffic]]:
    """Loads that read the very same bytes within one program, with no store to them in between."""
    traffic = study.evidence.traffic
    groups: dict[tuple[int, bytes], list[Traffic]] = {}
    thread = int(np.median(study.timeline.rows.thread))
    for position, each in enumerate(traffic):
        covered = each.covered(each.thread == thread) if each.reads and each.near in ("UB", "") else None
        if covered is not None:
            stores = sum(not other.reads and other.memory == each.memory for other in traffic[:position])
            groups.setdefault((each.memory, bytes([stores % 256]) + covered.tobytes()), []).append(each)
    return (group for group in groups.values() if len(group) > 1 and group[0].size.sum() > 8 * len(group[0].size))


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
    fits = row * _ROOM <= study.evidence.capacity("UB")
    if study.is_tiled and (held := next(filter(study.reference.agrees, _held_in_ub(study, traffic, outer)), None)):
        trial = study.attempt(held)
        if trial and study.is_sound(trial):
            yield Advice(7, sites, evidence, "Load them once, as one tile, and keep it in UB.", trial.speedup)
            return
        fits = False
    if fits:
        change = "Load them once, and keep them in UB. The bound is that of the later loads taking no time."
        yield Advice(7, sites, evidence, change, study.bound(each.site for g in groups for each in g[1:]), bound=True)
    elif merged := {each.loops[outer] for group in groups for each in group[1:] if _can_merge(study, group, each)}:
        change = (
            f"Merge the pass on {lines(merged)} into the first: gather the statistics together, as sums of x and "
            "x*x or with a running maximum. The bound is that of that pass taking no time."
        )
        yield Advice(7, sites, evidence, change, _without_loops(study, merged), bound=True)


def _without_loops(study: Study, loops: set[Site]) -> float:
    if not study.is_tiled:
        return study.bound_without(loops)
    draft = Draft(study.tiled)
    for loop in draft.named("for"):
        if loop.site in loops:
            draft.run_once(loop)  # one iteration keeps its results alive, and the merged pass does more than that
    trial = study.attempt(draft.finish())
    return trial.speedup if trial else 1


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
    return all(op.site != group[0].site for op in structure.feeding(stored, "load"))


def _held_in_ub(study: Study, traffic: Sequence[Traffic], outer: int) -> Iterator[TileLaunch]:
    """Ways to make each pass a single tile, and to load that once: by flattening, or by a larger tile size."""
    loops = {each.loops[-1]: each for each in traffic if len(each.loops) > outer}
    if max(_row_bytes(each, outer) for each in traffic) >= study.evidence.capacity("UB"):
        return
    with suppress(Unsupported):
        depths = {each: min(adjacent_depth([each]), len(each.loops) - outer) or 1 for each in loops.values()}
        nests = [nest_of(study, [each], depth) for each, depth in depths.items()]
        draft = flattened(study.tiled, nests, max(nest.length for nest in nests)) if nests else Draft(study.tiled)
        if share_loads(draft):
            yield draft.finish()
    search = Search.of(study)
    for knob in search.knobs if loops else ():
        if launch := search.launch({knob: knob.value * max(study.evidence.trips[loop] for loop in loops)}):
            draft = Draft(launch)
            for loop in (op for op in draft.named("for") if op.site in loops):
                draft.run_once(loop)
            if share_loads(draft):
                yield draft.finish()


def invariant_loads(study: Study) -> Iterator[Advice]:
    repeats = {}
    for each in study.evidence.traffic:
        if each.reads and each.near in ("UB", "") and each.loops and each.memory not in study.evidence.written:
            own = each.thread == each.thread[0]
            distinct = len(set(zip(each.address[own].tolist(), each.pattern[own].tolist())))
            if own.sum() >= 2 * distinct and length(each.covered(own)) * _ROOM <= study.evidence.capacity("UB"):
                repeats[each] = int(own.sum()) // distinct
    hoisted: dict[Site, Site] = {}
    if study.is_tiled:
        draft = Draft(study.tiled)
        for load in [op for op in draft.accesses if op.name == "load"]:
            is_repeated = any(study.evidence.trips[loop.site] > 1 for loop in draft.loops_around(load))
            if is_repeated and (loop := draft.hoist(load)):
                hoisted[load.site] = loop.site
        if (traffic := study.evidence.traffic_at(hoisted)) and (trial := study.best(draft.finish())):
            yield Advice(
                10,
                list(hoisted),
                f"The loop on {lines(hoisted.values())} loads the same bytes of {named(t.buffer for t in traffic)} in "
                f"each of up to {max(study.evidence.trips[loop] for loop in hoisted.values()):,} iterations.",
                "Load them once, before the loop.",
                trial.speedup,
            )
    if traffic := [each for each in repeats if each.site not in hoisted]:
        yield Advice(
            10,
            [each.site for each in traffic],
            f"A program loads the same bytes of {named(each.buffer for each in traffic)} up to "
            f"{max(repeats[each] for each in traffic):,} times.",
            "Keep them in UB, or nest the loops so that the one in which they do not change is innermost. "
            "The bound is that of these loads taking no time.",
            study.bound(each.site for each in traffic),
            bound=True,
        )


def load_order(study: Study) -> Iterator[Advice]:
    pairs = _moved_loads(study) if study.is_tiled else (_queued_loads(study), None)
    behind, launch = pairs
    if not behind:
        return
    free, blocked = (study.evidence.traffic_at(set(sites)) for sites in (behind, behind.values()))
    if not free or not blocked:
        return
    evidence = (
        f"The load of {named(each.buffer for each in blocked)} on {lines(behind.values())} waits for a store to that "
        f"buffer. Loads run in order, so that of {named(each.buffer for each in free)} waits too, though it need not."
    )
    sites, change = [*behind, *behind.values()], f"Move {lines(behind)} above line {min(behind.values()).line}."
    if launch is None:
        change += " The bound is that of the moved load taking no time."
        yield Advice(11, sites, evidence, change, study.bound(behind), bound=True)
    elif trial := study.best(launch):
        yield Advice(11, sites, evidence, change, trial.speedup)


def _moved_loads(study: Study) -> tuple[dict[Site, Site], TileLaunch]:
    """Each load that could go ahead, with the one that it is behind; and the launch in which they have."""
    draft, behind = Draft(study.tiled), {}
    loads = [op for op in draft.accesses if op.name == "load"]
    for position, blocked in enumerate(loads):
        loops = draft.loops_around(blocked)
        earlier = [*draft.ops[: draft.ops.index(blocked)], *(inside(loops[-1]) if loops else ())]
        if not draft.may_change(blocked, earlier):
            continue
        for load in loads[position + 1 :]:
            is_free = load.site not in behind and not draft.may_change(load, draft.ops)
            if is_free and draft.blocks[load] is draft.blocks[blocked] and draft.move_before(load, blocked):
                behind[load.site] = blocked.site
    return behind, draft.finish()


def _queued_loads(study: Study) -> dict[Site, Site]:
    behind, written = {}, study.evidence.written
    loads = [each for each in study.evidence.traffic if each.reads and each.near == "UB" and each.loops]
    for _, group in groupby(loads, key=lambda each: each.loops):
        blocked = None
        for each in group:
            if each.memory in written:
                blocked = blocked or (each if _waits_for_store(study, each) else None)
            elif blocked:
                behind[each.site] = blocked.site
    return behind


def _waits_for_store(study: Study, load: Traffic) -> bool:
    """Whether the last thing that its pipe did before it was to stall for the store pipe."""
    timeline, row = study.timeline, int(load.row[-1])
    for earlier in range(row - 1, max(row - 16, -1), -1):
        if timeline.rows.pipe[earlier] == timeline.rows.pipe[row]:
            flag = timeline.form(earlier).flag
            if flag is None or flag.source == "MTE3":
                return flag is not None and bool(timeline.rows.end[earlier] > timeline.rows.start[earlier])
    return False

"""Point 11: a load that is free to start, behind one that waits for a store."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from tiletick.hw.ascend.advice.on_chip import UB
from tiletick.sim.advice.evidence import Traffic
from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines, named
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.ssa import inside
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Draft
from tiletick.sim.timeline.advice import Advice


def load_order(study: Study) -> Iterator[Advice]:
    if not study.is_tiled:
        if behind := _queued_loads(study):
            advice = _advice(study, behind, behind.values(), study.bound(behind))
            yield advice._replace(change=f"{advice.change} The bound is that of its taking no time.", bound=True)
        return
    moves = [move for past_store in (False, True) if (move := _moved_loads(study, past_store)).behind]
    if trial := study.best(*(move.launch for move in moves)):
        move = next(move for move in moves if move.launch is trial.launch)
        yield _advice(study, move.behind, move.passed, trial.speedup)


def _advice(study: Study, behind: dict[Site, Site], passed: Iterable[Site], speedup: float) -> Advice:
    free, blocked = ([t.buffer for t in study.evidence.traffic_at(set(sites))] for sites in (behind, behind.values()))
    evidence = (
        f"The load of {named(blocked)} on {lines(behind.values())} waits for a store to that buffer. "
        f"Loads run in order, so that of {named(free)} waits too, though it need not."
    )
    change = f"Move {lines(behind)} above line {min(passed).line}."
    return Advice(11, [*behind, *behind.values()], evidence, change, speedup)


class _Reordering(NamedTuple):
    behind: dict[Site, Site]
    """Each load that could go ahead, with the one that it is behind."""
    passed: list[Site]
    launch: TileLaunch


def _moved_loads(study: Study, past_store: bool) -> _Reordering:
    """Free loads go ahead of the load that waits, or even of the store that it waits for."""
    draft, behind, passed = Draft(study.tiled), {}, []
    ran = {traffic.site for traffic in study.evidence.traffic}
    loads = [op for op in draft.loads if op.site in ran]
    for position, blocked in enumerate(loads):
        loops, block = draft.loops_around(blocked), draft.nesting.block[blocked]
        earlier = [*draft.ops[: draft.ops.index(blocked)], *(inside(loops[-1]) if loops else ())]
        stores = [op for op in block.ops[: block.ops.index(blocked)] if draft.may_change(blocked, [op])]
        if not draft.may_change(blocked, earlier) or (past_store and not stores):
            continue
        first = stores[-1] if past_store else blocked
        for load in loads[position + 1 :]:
            is_free = load.site not in behind and not draft.may_change(load, draft.ops)
            if is_free and draft.share_a_block(load, blocked) and draft.move_before(load, first):
                behind[load.site] = blocked.site
                passed.append(first.site)
    return _Reordering(behind, passed, draft.finish())


def _queued_loads(study: Study) -> dict[Site, Site]:
    behind, written = {}, study.evidence.written
    loads = [each for each in study.evidence.traffic if each.reads and each.near == UB and each.loops]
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
            if flag is None or flag.source == timeline.hardware.routes[UB, GLOBAL]:
                return flag is not None and bool(timeline.rows.end[earlier] > timeline.rows.start[earlier])
    return False

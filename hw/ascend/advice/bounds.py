"""Upper bounds on a gain, for when no rewrite applies."""

from collections.abc import Collection

from tiletick.sim.advice.study import Study
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import Site
from tiletick.sim.ir.control import ForOp
from tiletick.sim.tile.memory_ops import Load
from tiletick.sim.tile.rewriting.draft import Draft


def bound_without(study: Study, rows: Array) -> float:
    """The speedup if these rows took no time. The rest of the critical path would remain."""
    return study.speedup_at(_other_cycles(study, rows))


def bound_at_peak(study: Study, rows: Array) -> float:
    """The speedup if these rows took only the time of their arithmetic at its peak rate."""
    return study.speedup_at(_other_cycles(study, rows) + study.evidence.cycles_at_peak(rows))


def _other_cycles(study: Study, rows: Array) -> float:
    return study.timeline.total_cycles * (1 - study.evidence.share(rows))


def bound_if_gone(study: Study, loads: Collection[Site], loops: Collection[Site] = ()) -> float:
    """The speedup without these ops: made free, or left out with their buffers and flags, whichever gains more."""
    freed = study.bound([*loads, *study.evidence.sites_of(study.evidence.rows_within(loops))])
    if not study.is_tiled:
        return freed
    draft = Draft(study.tiled)
    with draft.at_start() as b:
        gone = [op for op in draft.find(Load) if op.site in loads]
        stand_ins = {op: b.full(tile.shape, 1, tile.dtype) for op in gone for tile in op.results}
    for load, stand_in in stand_ins.items():
        draft.supersede(load, stand_in)
    for loop in draft.find(ForOp):
        if loop.site in loops:
            draft.supersede(loop, *map(draft.expr, loop.initial))
    trial = study.attempt(draft.finish())
    return max(freed, min(trial.speedup, study.speedup_at(0)) if trial else 1)

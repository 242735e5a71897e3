"""Deals a kernel's work out to another number of programs."""

from dataclasses import replace
from math import prod

from tiletick.sim.dtypes import I32
from tiletick.sim.ir.control import ForOp, LoopOp
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.program_ops import NumPrograms, ProgramId
from tiletick.sim.tile.rewriting.draft import Draft
from tiletick.sim.tile.rewriting.structure import Structure

_LAST_AXIS = 2


def grid_queries(structure: Structure) -> list[ProgramId | NumPrograms]:
    return [op for op in structure.ops if isinstance(op, ProgramId | NumPrograms)]


def looped(launch: TileLaunch, programs: int, *, adjacent: bool = False) -> TileLaunch:
    """Each of so many programs loops over the old ones: every `programs`-th, or a run of `adjacent` ones.

    The loop is the new program's last op.
    """
    draft, total = Draft(launch), prod(launch.grid)
    entry, b, queries = draft.body.entry, draft.builder, grid_queries(draft)
    old, entry.ops = [op for op in entry.ops if not op.is_terminator], []
    b.site = (queries or old)[0].site._replace(column=0)
    with b.inside(entry):
        share, first = ceil_div(total, programs), b.program_id()
        bounds = (first * share, b.binary("min", first * share + share, total), 1) if adjacent else None
        with b.loop(*(bounds or (first, total, programs))) as loop:
            ids, rest = {}, loop.index
            outermost, *faster = [axis for axis in range(3) if launch.grid[axis] > 1] or [0]
            for axis in reversed(faster):
                ids[axis], rest = rest % launch.grid[axis], rest // launch.grid[axis]
            ids[outermost] = rest
            values = {}
            for query in queries:
                axis = query.axis
                known = ids.get(axis) if isinstance(query, ProgramId) else b.constant(launch.grid[axis], I32)
                values[query.results[0]] = (b.constant(0, I32) if known is None else known).value
            for op in old:
                b.append(op)
    draft.substitute(values)
    # The old programs could run in any order, so no iteration depends on another.
    options = launch.options if draft.find(LoopOp) else {**launch.options, "inter_no_alias": True}
    return replace(draft.finish(), grid=(programs, 1, 1), options=options)


def dealt_out(launch: TileLaunch, loop: ForOp, ways: int) -> TileLaunch:
    """A loop's iterations are shared among `ways` programs, along the grid's last axis, which must be unused."""
    draft = Draft(launch)
    loop = draft.copy_of(loop)
    with draft.at_start() as b:
        zero, one = b.constant(0, I32), b.constant(1, I32)
    for query in grid_queries(draft):
        if query.axis == _LAST_AXIS:
            draft.supersede(query, zero if isinstance(query, ProgramId) else one)
    lower, step = draft.expr(loop.lower), draft.expr(loop.step)
    with draft.before(loop) as b:
        loop.lower = (lower + b.program_id(_LAST_AXIS).to(step.dtype) * step).value
        loop.step = (step * ways).value
    return replace(draft.finish(), grid=(*launch.grid[:2], ways))

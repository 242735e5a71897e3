"""Deals a kernel's work out to another number of programs."""

from dataclasses import replace
from math import prod

from tiletick.sim.dtypes import I32
from tiletick.sim.ir.program import Op
from tiletick.sim.legacy import LOOPS
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile.program import TileLaunch
from tiletick.tools.advise.rewriting.draft import Draft


def looped(launch: TileLaunch, programs: int, *, adjacent: bool = False) -> TileLaunch:
    """Each of so many programs loops over the old ones: every `programs`-th, or a run of `adjacent` ones.

    The loop is the new program's last op.
    """
    draft, total = Draft(launch), prod(launch.grid)
    entry, b, positions = draft.body.entry, draft.builder, draft.named("program_id", "num_programs")
    old, entry.ops = [op for op in entry.ops if op.name != "yield"], []
    b.site = (positions or old)[0].site._replace(column=0)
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
            for op in positions:
                axis = op.attributes["axis"]
                known = ids.get(axis) if op.name == "program_id" else b.constant(launch.grid[axis], I32)
                values[op.results[0]] = (b.constant(0, I32) if known is None else known).value
            for op in old:
                b.append(op)
    draft.substitute(values)
    # The old programs could run in any order, so no iteration depends on another.
    has_loops = any(op.name in LOOPS for op in draft.ops)
    options = launch.options if has_loops else {**launch.options, "inter_no_alias": True}
    return replace(draft.finish(), grid=(programs, 1, 1), options=options)


def dealt_out(launch: TileLaunch, loop: Op, ways: int) -> TileLaunch:
    """A loop's iterations are shared among `ways` programs, along the grid's last axis, which must be unused."""
    draft = Draft(launch)
    loop = draft.twins[loop]
    with draft.before(draft.body.entry.ops[0]) as b:
        zero, one = b.constant(0, I32), b.constant(1, I32)
    for op in draft.named("program_id", "num_programs"):
        if op.attributes["axis"] == 2:
            draft.supersede(op, zero if op.name == "program_id" else one)
    lower, upper, step = map(draft.expr, loop.operands[:3])
    with draft.before(loop) as b:
        bounds = lower + b.program_id(2).to(step.dtype) * step, upper, step * ways
    loop.operands = [*(bound.value for bound in bounds), *loop.operands[3:]]
    return replace(draft.finish(), grid=(*launch.grid[:2], ways))

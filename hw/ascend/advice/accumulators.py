"""Point 5: a tile that is reduced in each iteration, only to update a scalar."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from tiletick.sim.advice.study import Study
from tiletick.sim.dtypes import F32
from tiletick.sim.io.text import counted
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import Binary
from tiletick.sim.ir.control import Carried, ForOp
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.rewriting.draft import Draft
from tiletick.sim.tile.rewriting.widening import COMBINERS, REDUCTIONS, neutral
from tiletick.sim.tile.value_ops import Broadcast, Reduce, Reshape
from tiletick.sim.timeline.advice import Advice


class _RunningReduction(NamedTuple):
    """The ops of `carried += reduce(tile) * scale`."""

    reduce: Reduce
    scalings: list[Binary]
    update: Binary


def scalar_accumulators(study: Study) -> Iterator[Advice]:
    if not study.is_tiled:
        return
    draft, sites, rounds = Draft(study.tiled), [], 0
    for loop in reversed(draft.find(ForOp)):
        trips = prod(study.evidence.trips[each.site] for each in (loop, *draft.loops_around(loop)))
        for position in range(len(loop.carried)):  # each rewrite changes `carried`
            if trips > 1 and (running := _running_reduction(draft, loop, loop.carried[position])):
                sites += [op.site for op in (running.reduce, *running.scalings, running.update, loop)]
                rounds = max(rounds, trips)
                _reduce_afterwards(draft, loop, loop.carried[position], running)
    if sites and (trial := study.best(draft.finish())):
        yield Advice(
            5,
            sites,
            f"In each of {counted(rounds, 'iteration')} a tile is reduced, only to be added to a running value: "
            f"{study.evidence.cost_of(sites)}.",
            "Keep an accumulator of the tile's shape, and reduce it once, after the loop.",
            trial.speedup,
        )


def _running_reduction(draft: Draft, loop: ForOp, carried: Carried) -> _RunningReduction | None:
    """None if the loop does anything else with the carried value."""
    total, update = carried.argument, draft.maker(carried.next, Binary)
    if not update or draft.users[total] != [update] or len(draft.users[carried.next]) > 1:
        return None
    if type(update) not in REDUCTIONS or (type(update) in (arith.SubF, arith.SubI) and update.lhs is not total):
        return None
    scalings: list[Binary] = []
    part = update.rhs if update.lhs is total else update.lhs
    while (op := draft.makers.get(part)) and len(draft.users[part]) == 1:
        if isinstance(op, Reduce):
            fits = op.kind == REDUCTIONS[type(update)] and prod(part.shape) == prod(total.shape)
            return _RunningReduction(op, scalings, update) if fits and draft.share_a_block(op, update) else None
        if isinstance(op, (arith.MulF, arith.DivF)) and type(update) in (arith.AddF, arith.SubF):
            if op.commutative and not draft.varies([op.lhs], loop):
                op.lhs, op.rhs = op.rhs, op.lhs
            if op.rhs.shape or draft.varies([op.rhs], loop):
                break
            scalings.insert(0, op)
            part = op.lhs
        elif isinstance(op, (arith.ExtF, Reshape, Broadcast)):
            part = op.source
        else:
            break
    return None


def _reduce_afterwards(draft: Draft, loop: ForOp, carried: Carried, running: _RunningReduction) -> None:
    """The loop carries a tile in place of the scalar."""
    reduce, scalings, update = running
    if not all(draft.define_before(op.rhs, loop) for op in scalings):
        return
    tile, first = draft.expr(reduce.source), draft.expr(carried.initial)
    is_narrow_sum = reduce.kind == "sum" and first.dtype.kind == "float" and first.dtype.bits < 32
    dtype = F32 if is_narrow_sum else first.dtype
    with draft.before(loop) as b:
        start = b.full(tile.shape, neutral(reduce.kind, dtype), dtype).value
    lanes = Value(start.type, carried.result.name)
    carried.argument.type = lanes.type
    loop.carried = [each._replace(initial=start, result=lanes) if each == carried else each for each in loop.carried]
    with draft.before(update) as b:
        updated = b.lanewise(type(update), draft.expr(carried.argument), tile.to(dtype))
    draft.supersede(update, updated)
    with draft.after(loop) as b:
        total = b.reshape(b.reduce(draft.expr(lanes), reduce.kind, reduce.axis), first.shape).to(first.dtype)
        for op in scalings:
            total = b.lanewise(type(op), total, draft.expr(op.rhs).to(total.dtype))
        draft.substitute({carried.result: b.binary(COMBINERS[reduce.kind], first, total).value})
    draft.refresh()

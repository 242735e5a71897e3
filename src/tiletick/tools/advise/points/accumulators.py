"""Point 5: a tile that is reduced in each iteration, only to update a scalar."""

from collections.abc import Iterator, Sequence
from math import prod

from tiletick.sim.dtypes import F32
from tiletick.sim.io.text import counted
from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.timeline.advice import Advice
from tiletick.tools.advise.rewriting.draft import Draft
from tiletick.tools.advise.rewriting.widening import COMBINERS, REDUCTIONS, neutral
from tiletick.tools.advise.study import Study


def scalar_accumulators(study: Study) -> Iterator[Advice]:
    if not study.is_tiled:
        return
    draft, sites, rounds = Draft(study.tiled), [], 0
    for loop in reversed(draft.named("for")):
        trips = prod(study.evidence.trips[each.site] for each in (loop, *draft.loops_around(loop)))
        for position in range(len(loop.results)):
            if trips > 1 and (chain := _running_reduction(draft, loop, position)):
                sites += [*(op.site for op in chain), loop.site]
                rounds = max(rounds, trips)
                _reduce_afterwards(draft, loop, position, chain)
    if sites and (trial := study.best(draft.finish())):
        yield Advice(
            5,
            sites,
            f"In each of {counted(rounds, 'iteration')} a tile is reduced, only to be added to a running value: "
            f"{study.evidence.cost_of(sites)}.",
            "Keep an accumulator of the tile's shape, and reduce it once, after the loop.",
            trial.speedup,
        )


def _running_reduction(draft: Draft, loop: Op, position: int) -> list[Op] | None:
    """The `reduce`, any scaling and the update, where all that a loop does with a value is `+= reduce(tile)`."""
    carried, following = loop.regions[0].entry.arguments[1 + position], yielded(loop.regions[0].entry)[position]
    update = draft.makers.get(following)
    if not update or draft.users[carried] != [update] or len(draft.users[following]) > 1:
        return None
    if update.name not in REDUCTIONS or len(update.operands) != 2:
        return None
    if update.name.startswith("sub") and update.operands[0] is not carried:
        return None
    chain, part = [update], update.operands[update.operands[0] is carried]
    while (op := draft.makers.get(part)) and len(draft.users[part]) == 1:
        if op.name == "reduce":
            fits = op.attributes["kind"] == REDUCTIONS[update.name] and prod(part.shape) == prod(carried.shape)
            return [op, *chain] if fits and draft.blocks[op] is draft.blocks[update] else None
        if op.name in ("mulf", "divf") and update.name in ("addf", "subf"):
            if op.name == "mulf" and not draft.varies(op.operands[:1], loop):
                op.operands = op.operands[::-1]
            if op.operands[1].shape or draft.varies(op.operands[1:], loop):
                break
            chain.insert(0, op)
        elif op.name not in ("extf", "reshape", "broadcast"):
            break
        part = op.operands[0]
    return None


def _reduce_afterwards(draft: Draft, loop: Op, position: int, chain: Sequence[Op]) -> None:
    reduce, *scalings, update = chain
    for maker in (draft.makers.get(op.operands[1]) for op in scalings):
        if maker and loop in draft.around(maker) and not draft.move_before(maker, loop):
            return
    kind, tile = reduce.attributes["kind"], draft.expr(reduce.operands[0])
    carried, result = loop.regions[0].entry.arguments[1 + position], loop.results[position]
    first, shape = draft.expr(loop.operands[3 + position]), carried.shape
    dtype = carried.dtype if kind != "sum" or carried.dtype.kind != "float" or carried.dtype.bits >= 32 else F32
    with draft.before(loop) as b:
        start = b.full(tile.shape, neutral(kind, dtype), dtype)
    lanes = Value(start.value.type, result.name)
    carried.type = lanes.type
    loop.operands = [start.value if n == 3 + position else value for n, value in enumerate(loop.operands)]
    loop.results = [lanes if value is result else value for value in loop.results]
    with draft.before(update) as b:
        updated = b.lanewise(update.name, draft.expr(carried), tile.to(dtype))
    draft.supersede(update, updated)
    with draft.before(loop, 1) as b:
        total = b.reshape(b.reduce(draft.expr(lanes), kind, reduce.attributes["axis"]), shape).to(first.dtype)
        for op in scalings:
            total = b.lanewise(op.name, total, draft.expr(op.operands[1]).to(total.dtype))
        draft.substitute({result: b.binary(COMBINERS[kind], first, total).value})
    draft.refresh()

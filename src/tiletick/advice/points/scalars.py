"""Point 5: work that is done a scalar at a time, while the vector unit idles."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod

from tiletick.advice.rewriting.draft import Draft, Unsupported
from tiletick.advice.rewriting.grids import looped
from tiletick.advice.rewriting.structure import LOOPS, Structure, address_of, inside, shape_of, yielded
from tiletick.advice.rewriting.widening import COMBINERS, REDUCTIONS, neutral, widen
from tiletick.advice.study import Study
from tiletick.advice.wording import counted, lines
from tiletick.sim.advice import Advice
from tiletick.sim.dtypes import F32
from tiletick.sim.program import Op, Value
from tiletick.sim.source import Site
from tiletick.sim.tiles.program import TileLaunch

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
            loop for traffic in evidence.traffic if traffic.near and traffic.size.max() > 8 for loop in traffic.loops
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
    trial = study.best(_widened(study.tiled, list(loops), width))
    bounded = _bounded(study, [loop.site for loop in loops], inner)
    if trial:
        change = f"Take {width} elements at a time: tiles for the scalars, `tl.where` for branches, and one reduction."
        yield bounded._replace(change=change, speedup=trial.speedup, bound=False)
    else:
        yield bounded


def _widened(launch: TileLaunch, loops: Sequence[Op], width: int) -> TileLaunch | None:
    draft = Draft(launch)
    with suppress(Unsupported):
        for loop in loops:
            if loop.name != "for":
                return None
            widen(draft, draft.twins[loop], width)
            draft.refresh()
        return draft.finish()
    return None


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
    merged, width = looped(study.tiled, seats, adjacent=True), min(-(-blocks // seats), _MOST_LANES)
    if trial := study.best(_widened(merged, merged.program.body.entry.ops[-1:], width)):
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


def scalar_accumulators(study: Study) -> Iterator[Advice]:
    if not study.is_tiled:
        return
    draft, sites, rounds = Draft(study.tiled), [], 0
    for loop in reversed(draft.named("for")):
        for position in range(len(loop.results)):
            if study.evidence.trips[loop.site] > 1 and (chain := _running_reduction(draft, loop, position)):
                sites += [*(op.site for op in chain), loop.site]
                rounds = max(rounds, study.evidence.trips[loop.site])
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


def _running_reduction(structure: Structure, loop: Op, position: int) -> list[Op] | None:
    """The `reduce`, any scaling and the update, where all that a loop does with a value is `+= reduce(tile)`."""
    carried, following = loop.regions[0].entry.arguments[1 + position], yielded(loop)[position]
    update = structure.makers.get(following)
    if not update or structure.users[carried] != [update] or len(structure.users[following]) > 1:
        return None
    if update.name not in REDUCTIONS or update.name.startswith("sub") or len(update.operands) != 2:
        return None
    chain, part = [update], update.operands[update.operands[0] is carried]
    while (op := structure.makers.get(part)) and len(structure.users[part]) == 1:
        if op.name == "reduce":
            fits = op.attributes["kind"] == REDUCTIONS[update.name] and prod(part.shape) == prod(carried.shape)
            return [op, *chain] if fits and structure.blocks[op] is structure.blocks[update] else None
        if op.name in ("mulf", "divf") and not op.operands[1].shape and update.name == "addf":
            if structure.varies(op.operands[1:], loop):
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

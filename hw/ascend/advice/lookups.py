"""Point 4: addresses that follow no stride."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tiletick.hw.ascend.a2.isa import indexed
from tiletick.hw.ascend.advice.bounds import bound_without
from tiletick.hw.ascend.advice.on_chip import BLOCK_BYTES, UB
from tiletick.hw.ascend.advice.transfers import described_accesses, in_bulk
from tiletick.sim.advice.evidence import Traffic
from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines, named
from tiletick.sim.dtypes import I32
from tiletick.sim.io.source import Site
from tiletick.sim.io.text import counted
from tiletick.sim.ir import arith
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile.memory_ops import Atomic, Load
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Draft
from tiletick.sim.tile.rewriting.structure import Structure, address_of, element_bytes, shape_of
from tiletick.sim.tile.value_ops import Gather
from tiletick.sim.timeline.advice import Advice


def discrete_access(study: Study) -> Iterator[Advice]:
    evidence = study.evidence
    lookups = [
        t for t in evidence.traffic if t.form.name in (indexed.Gather.name, indexed.Scatter.name) and t.form.note
    ]
    if not study.is_tiled:
        lookups += [t for t in evidence.traffic if not t.near and t.loops and _is_erratic(t)]
        loads = []
    else:
        structure, described = study.structure, described_accesses(study) if lookups else {}
        lookups = [t for t in lookups if t.site in described and described[t.site].lookups]
        loads = [op for op in structure.loads if op.site in {t.site for t in lookups}]
        lookups += evidence.traffic_at({op.site for op in _scalar_lookups(structure)})
    if loads and (tables := _tables(study, loads)) and (trial := study.best(_from_tables(study.tiled, tables))):
        cured = evidence.traffic_at({op.site for op in tables})
        size = counted(max(table.length for table in tables.values()), "element")
        change = f"Load the {size} that it picks from into UB with one `tl.load`, and pick with `tl.gather`."
        yield Advice(4, _with_indices(study, cured), _one_by_one(study, cured), change, trial.speedup)
        lookups = [traffic for traffic in lookups if traffic not in cured]
    # A lookup of whole rows is already a transfer for each, and a larger table has no better place.
    if lookups := [traffic for traffic in lookups if traffic.form.note != "row by row"]:
        change = "Move adjacent elements in bulk, in pieces that fit in UB, and rearrange them there with `tl.gather`."
        sites = _with_indices(study, lookups)
        around = {traffic.loops[-1] for traffic in lookups if traffic.loops and not traffic.near}
        # A loop goes with its lookups only if it handles nothing but single elements.
        if loops := sorted(loop for loop in around if evidence.largest_access(loop) <= BLOCK_BYTES):
            rows = evidence.rows_within(loops)
            speedup = bound_without(study, rows)
            basis = f"the loop on {lines(loops)} ({evidence.share(rows):.0%}) taking no time"
        else:
            speedup, basis = study.bound((each.site for each in lookups), in_bulk(study)), "bulk transfers"
        change += f" The bound is that of {basis}."
        yield Advice(4, [*sites, *loops], _one_by_one(study, lookups), change, speedup, bound=True)


def _is_erratic(traffic: Traffic) -> bool:
    jumps = np.diff(traffic.address[traffic.program == traffic.program[0]])
    return len(np.unique(jumps)) > max(len(jumps) // 2, 4)


def _scalar_lookups(structure: Structure) -> Iterator[Op]:
    """Single elements of data, whose address a loop loads afresh each time."""
    addressing = structure.sources(value for op in structure.accesses for value in address_of(op))
    for op in structure.accesses:
        loops = structure.loops_around(op)
        if isinstance(op, Atomic) or prod(shape_of(op)) > 1 or not loops or not addressing.isdisjoint(op.results):
            continue
        if any(structure.varies(index.results, loops[0]) for index in structure.feeding(address_of(op), Load)):
            yield op


def _with_indices(study: Study, traffic: Sequence[Traffic]) -> list[Site]:
    """The accesses, and then the loads of their indices."""
    sites = [each.site for each in traffic]
    addresses = (
        [x for op in study.structure.accesses if op.site in sites for x in address_of(op)] if study.is_tiled else []
    )
    return sites + ([op.site for op in study.structure.feeding(addresses, Load)] if addresses else [])


def _one_by_one(study: Study, traffic: Sequence[Traffic]) -> str:
    return (
        f"The addresses in {named(each.buffer for each in traffic)} follow no stride, so the scalar unit works "
        f"through them one by one: {study.evidence.cost_of(each.site for each in traffic)}."
    )


def _peeled(structure: Structure, offsets: Value | None) -> tuple[Value, list[Value]]:
    """A tile of offsets, as a tile and the scalars that are added to it."""
    assert offsets
    op = structure.maker(offsets, arith.AddI)
    if op and not (op.lhs.shape and op.rhs.shape):
        scalar, tile = (op.rhs, op.lhs) if op.lhs.shape else (op.lhs, op.rhs)
        tile, scalars = _peeled(structure, tile)
        return tile, [scalar, *scalars]
    return offsets, []


class _LookupTable(NamedTuple):
    """The elements that a load picks from."""

    length: int
    has_strays: bool
    """Lanes that are masked off point outside it."""


def _tables(study: Study, loads: Sequence[Load]) -> dict[Load, _LookupTable]:
    """For the loads whose table fits in UB. The interpreter shows which elements they pick."""
    structure = study.structure
    indices = {op: _peeled(structure, op.offsets)[0] for op in loads}
    adders = {op for op in structure.find(arith.AddI) if any(tile in op.operands for tile in indices.values())}
    latest: dict[Value, Any] = {}
    spans: dict[Load, list[tuple[int, int, int, int]]] = {op: [] for op in loads}

    def watch(op: Op, operands: Sequence[Any]) -> None:
        if op in adders or op in spans:
            latest.update(zip(op.operands, operands))
        if op in spans and isinstance(op, Load):
            lanes = latest[indices[op]]
            used = lanes[latest[op.mask]] if op.mask else lanes
            if used.size:
                spans[op].append((used.min(), used.max(), lanes.min(), lanes.max()))

    study.observe(watch)
    found = {}
    for op, seen in spans.items():
        if seen:
            (low, _, lowest, _), (_, high, _, highest) = np.min(seen, 0), np.max(seen, 0)
            if low >= 0 and (high + 1) * element_bytes(op) < study.evidence.capacity(UB):
                found[op] = _LookupTable(int(high) + 1, bool(lowest < 0 or highest > high))
    return found


def _from_tables(launch: TileLaunch, tables: dict[Load, _LookupTable]) -> TileLaunch:
    draft = Draft(launch)
    for original, (length, has_strays) in tables.items():
        load = draft.copy_of(original)
        lanes, scalars = _peeled(draft, load.offsets)
        mask, other, shape = load.mask, load.other, shape_of(load)
        with draft.before(load) as b:
            pointer, indices = draft.expr(load.pointer), draft.expr(lanes).to(I32)
            for scalar in scalars:
                pointer = b.advance(pointer, draft.expr(scalar))
            table = b.load(pointer, b.arange(length))
            indices = b.where(draft.expr(mask), indices, 0) if mask and has_strays else indices
            flat = b.reshape(indices, [prod(shape)])
            picked = b.reshape(b.op(Gather, [table, flat], TileType(table.dtype, flat.shape), axis=0), shape)
            picked = b.where(draft.expr(mask), picked, draft.expr(other)) if mask and other else picked
        draft.supersede(load, picked)
        draft.refresh()
        if table_load := draft.maker(table.value, Load):
            draft.hoist(table_load)
    return draft.finish()

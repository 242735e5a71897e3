"""Point 6: tile ops that the vector unit has no instruction for, and that run as a scalar loop."""

from collections.abc import Collection, Iterator

import numpy as np

from tiletick.hw.ascend.a2.costs.vector_unit import SCALAR_LOOP
from tiletick.hw.ascend.a2.isa.elementwise import VCmp, VMod
from tiletick.hw.ascend.a2.isa.reductions import VCumprod, VCumsum, VReduce
from tiletick.hw.ascend.advice.bounds import bound_without
from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines
from tiletick.sim.dtypes import F32, F64, I32, I64
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import Site
from tiletick.sim.io.text import listed
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import CmpI, Constant
from tiletick.sim.ir.control import YieldOp
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.builder import shaped
from tiletick.sim.tile.memory_ops import Access
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Draft
from tiletick.sim.tile.value_ops import ExtractElement, Reduce, Scan
from tiletick.sim.timeline.advice import Advice
from tiletick.sim.timeline.record import Timeline

_LEAST_TRIPS = 16
_NARROWER = {I64: I32, F64: F32}
_RESIZES = (arith.ExtSI, arith.TruncI, arith.ExtF, arith.TruncF, arith.ExtUI)
# What is slow, and what to write instead.
_WIDE = "64-bit arithmetic", "compute in 32 bits where the values allow it"
_COMPARISON = "an integer comparison", "compare as float32, which is exact up to 2**24"
_REMAINDER = "an integer remainder", "write `a % b` as `a - a // b * b`"
_SCAN = "a scan along the last axis", "lay the tile out so that the scan runs along another axis"
_LOCATION = "an argmax or argmin", "search a float32 tile of at most two axes"
_BY_TILE_OP: dict[type[Op], tuple[str, str]] = {
    CmpI: _COMPARISON,
    arith.RemSI: _REMAINDER,
    arith.RemUI: _REMAINDER,
    Scan: _SCAN,
}
_BY_INSTRUCTION = {VCmp.name: _COMPARISON, VMod.name: _REMAINDER, VCumsum.name: _SCAN, VCumprod.name: _SCAN}
"""A timeline has only the names of its instructions."""


def _on_scalar_unit(timeline: Timeline, launch: Launch | TileLaunch) -> dict[Site, str]:
    """The name of each such instruction. Transfers that fall back belong to other points."""
    vector = [pipe.name for pipe in timeline.hardware.pipes].index("V")
    forms = (timeline.forms[number] for number in np.unique(timeline.rows.form[timeline.rows.pipe == vector]))
    ops = launch.program.body.walk() if isinstance(launch, TileLaunch) else ()
    # The vector unit does reduce narrow integers, and leaves only the last few lanes to a scalar loop.
    folded = {op.site for op in ops if isinstance(op, Reduce) and len(op.results) == 1 and not _is_wide(op)}
    slow = (form for form in forms if form.note == SCALAR_LOOP)
    return {form.site: form.name for form in slow if form.name != VReduce.name or form.site not in folded}


def _is_wide(op: Op) -> bool:
    return any(value.shape and value.dtype in _NARROWER for value in (*op.operands, *op.results))


def _cause(study: Study, site: Site, instruction: str) -> tuple[str, str]:
    """What is slow at a site, and what to write instead."""
    everywhere = study.structure.ops if study.is_tiled else []
    ops = [op for op in everywhere if op.site == site and not isinstance(op, Constant)]
    if any(map(_is_wide, ops)):
        return _WIDE
    for op in ops:
        if isinstance(op, Reduce) and op.kind in ("argmax", "argmin"):
            return _LOCATION
        if type(op) in _BY_TILE_OP:
            return _BY_TILE_OP[type(op)]
    other = f"`{ops[-1].name if ops else instruction}` on these operands", "use another type, axis or alignment"
    return _BY_INSTRUCTION.get(instruction, other)


def scalar_fallbacks(study: Study) -> Iterator[Advice]:
    if not study.is_tiled:
        yield from _expanded_loops(study)
    slow = _on_scalar_unit(study.timeline, study.launch)
    if not slow:
        return
    causes = {site: _cause(study, site, instruction) for site, instruction in slow.items()}
    sites = sorted(slow)
    what = listed(dict.fromkeys(f"{causes[site][0]} (line {site.line})" for site in sites))
    evidence = (
        f"The vector unit has no instruction for {what}, so a scalar loop does it: {study.evidence.cost_of(sites)}."
    )
    change = "; ".join(dict.fromkeys(causes[site][1] for site in sites)) + "."
    change = change[0].upper() + change[1:]
    trial = study.attempt(_on_vector_unit(study.tiled, slow)) if study.is_tiled else None
    if trial and not _on_scalar_unit(trial.timeline, trial.launch) and study.is_sound(trial):
        yield Advice(6, sites, evidence, change, trial.speedup)
    else:
        yield Advice(6, sites, evidence, f"{change} The bound is that of its taking no time.", study.bound(sites), True)


def _expanded_loops(study: Study) -> Iterator[Advice]:
    """The vendor's compiler writes some fallbacks out, as a loop of scalar loads and stores in UB."""
    timeline, evidence = study.timeline, study.evidence
    rows = np.unique(timeline.accesses.row)
    rows = rows[timeline.rows.iteration[rows] >= 0]
    innermost, on_scalar_unit = timeline.iterations.loop[timeline.rows.iteration[rows]], timeline.rows.pipe[rows] == 0
    found = {timeline.loops[number] for number in np.setdiff1d(innermost[on_scalar_unit], innermost[~on_scalar_unit])}
    found -= {loop for traffic in evidence.traffic for loop in traffic.loops[-1:]}
    if timeline.folding:
        found.discard(timeline.loops[timeline.iterations.loop[0]])  # the loop over programs
    if loops := sorted(loop for loop in found if evidence.trips[loop] >= _LEAST_TRIPS):
        inside = evidence.rows_within(loops)
        yield Advice(
            6,
            [*loops, *evidence.sites_of(inside)],
            f"The loop on {lines(loops)} works through a tile in UB one element at a time: "
            f"{evidence.share(inside):.0%} of the critical path.",
            "Use a type or an axis that the vector unit has an instruction for. The bound is that of no loop at all.",
            bound_without(study, inside),
            bound=True,
        )


def _on_vector_unit(launch: TileLaunch, sites: Collection[Site]) -> TileLaunch:
    draft = Draft(launch)
    if any(op.site in sites and _is_wide(op) for op in draft.ops):
        _narrow(draft)
    for op in draft.find(CmpI, arith.RemSI):
        if op.site in sites and op.result.shape:
            x, y = draft.expr(op.lhs), draft.expr(op.rhs)
            with draft.before(op) as b:
                result = b.compare(op.ordering, x.to(F32), y.to(F32)) if isinstance(op, CmpI) else x - x // y * y
            draft.supersede(op, result)
    return draft.finish()


def _narrow(draft: Draft) -> None:
    """Tiles of 64 bits become tiles of 32. Memory and scalars keep their types."""
    wide = [op for op in draft.ops if _is_wide(op)]
    draft.retype(lambda tile: tile._replace(dtype=_NARROWER.get(tile.dtype, tile.dtype)))
    for op in wide:
        with draft.before(op):
            _convert_operands(draft, op)
            converted = draft.expr(op.source).to(op.result.dtype) if isinstance(op, _RESIZES) else None
        if converted is not None:
            draft.supersede(op, converted)
        elif op.results and not op.regions:
            _convert_result(draft, op)
    draft.refresh()


def _convert_operands(draft: Draft, op: Op) -> None:
    """A store still takes 64 bits. Arithmetic takes its scalars in the type of its tiles."""
    if isinstance(op, Access):
        for role, values in op.groups().items():
            if op.declared_operands[role].data:
                op.set_group(role, [draft.expr(x).to(op.pointer.dtype).value for x in values])
    elif not op.regions and not isinstance(op, YieldOp):
        op.operands = [x if x.space else draft.expr(x).to(_NARROWER.get(x.dtype, x.dtype)).value for x in op.operands]


def _convert_result(draft: Draft, op: Op) -> None:
    """A load still gives 64 bits, and the users of a scalar that comes from a tile still expect them."""
    result, *others = op.results
    given = result.dtype
    if isinstance(op, Access):
        given = op.pointer.dtype
    elif isinstance(op, Reduce | ExtractElement):
        given = op.source.dtype
    if given is not result.dtype:
        op.results = [Value(shaped(given, result.shape), result.name), *others]
        with draft.after(op):
            draft.substitute({result: draft.expr(op.results[0]).to(result.dtype).value})

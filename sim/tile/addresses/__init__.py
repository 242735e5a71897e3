"""Finds the structure in a tile program's addresses, for any target.

`block_accesses` turns each `load`, `store` and `atomic` of a tile into a `BlockAccess`: a base and strides, bounds for
the mask, and tiles only for the part that is neither. The index tiles that nothing needs any more are dropped.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.control import ForOp, IfOp, YieldOp
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import with_own_ops
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile.addresses.blocks import (
    BlockAccess,
    BlockAtomic,
    BlockLoad,
    BlockOp,
    BlockStore,
    Lookup,
    Step,
    data_of,
)
from tiletick.sim.tile.addresses.forms import Bound, Form, Forms, Lane
from tiletick.sim.tile.addresses.shifts import carry_shifts
from tiletick.sim.tile.memory_ops import Access, Advance, Atomic, Load, Store
from tiletick.sim.tile.program import TileProgram
from tiletick.sim.tile.tidy import tidy
from tiletick.sim.tile.value_ops import Reshape

__all__ = [
    "BlockAccess",
    "BlockAtomic",
    "BlockLoad",
    "BlockOp",
    "BlockStore",
    "Index",
    "Lookup",
    "OpBuilder",
    "Step",
    "block_accesses",
    "recognise",
]

_BLOCK_FORMS: dict[type[Op], type[BlockOp]] = {Load: BlockLoad, Store: BlockStore, Atomic: BlockAtomic}
_SHORTEST_RUN = 16
"""Addresses that jump more often than this are better looked up lane by lane."""


def block_accesses(program: TileProgram) -> TileProgram:
    """A new program. The given one is left as it is, and the two share their values."""
    body = tidy(_Rewriter(with_own_ops(program.body)).body)
    after_pass("addresses", body)
    return replace(program, body=body)


def recognise(program: TileProgram) -> dict[Op, BlockAccess]:
    """What each access of a tile would become. Only the indices that are known mean anything in `program`."""
    body = with_own_ops(program.body)
    originals = dict(zip(body.walk(), program.body.walk()))
    return {originals[op]: access for op, access in _Rewriter(body).accesses.items()}


class _Rewriter:
    def __init__(self, body: Region) -> None:
        self._code = OpBuilder()
        self._forms = Forms(self._code)
        self._advances: dict[Value, Advance] = {}
        self.accesses: dict[Op, BlockAccess] = {}
        self.body = body
        carry_shifts(self.body)
        self._region(self.body)

    def _region(self, region: Region) -> None:
        code, outer = self._code, self._code.ops
        for block in region.blocks:
            original, block.ops = block.ops, []
            code.ops = block.ops
            for op in original:
                self._op(op)
        code.ops = outer

    def _op(self, op: Op) -> None:
        code = self._code
        code.site = op.site
        if isinstance(op, Access) and op.offsets and op.offsets.shape:
            return self._access(op, op.offsets)
        if isinstance(op, BlockOp):
            self.accesses[op] = op.access
        elif isinstance(op, Constant):
            code.numbers[op.result] = op.value
        elif isinstance(op, Advance):
            self._advances[op.results[0]] = op
        elif isinstance(op, ForOp):
            self._forms.note_loop(op)
        if op.regions:
            self._forms.learn(code.ops)
        for region in op.regions:
            self._region(region)
        code.ops.append(op)
        return self._forms.note(op)

    def _access(self, op: Access, offsets: Value) -> None:
        code, kind = self._code, _BLOCK_FORMS[type(op)]
        access = self._describe(op, offsets)
        if isinstance(op, Load) and access.is_panelled:
            self.accesses[op] = access
            return code.ops.append(access.op(kind, op.site, op.results, **op.attributes))
        pieces = _without_steps(access, code)
        if access.steps and (isinstance(op, Atomic) or not access.is_regular or _jumps_often(access)):
            lookups = (Lookup(offsets, 1),)
            flat = (0,) * len(access.shape)
            access = replace(access, pointer=op.pointer, base=0, strides=flat, steps=(), lookups=lookups)
        self.accesses[op] = access
        if pieces is None:
            return code.ops.append(access.op(kind, op.site, op.results, **op.attributes))
        reshaped, partial = pieces
        if partial == 0:
            self.accesses[op] = reshaped
            return self._emit_reshaped(op, reshaped, op.results)
        # A bound on the flat index is no box in the new axes, so only whole tiles can take the short way.
        with code.region() as edge:
            results = [Value(value.type, value.name) for value in op.results]
            code.ops.append(access.op(kind, op.site, results, **op.attributes))
            code.create(YieldOp, results)
        with code.region() as whole:
            results = [Value(value.type, value.name) for value in op.results]
            self._emit_reshaped(op, reshaped, results)
            code.create(YieldOp, results)
        code.create(IfOp, [code.value(partial)], op.results, edge, whole)
        return None

    def _emit_reshaped(self, op: Op, access: BlockAccess, results: Sequence[Value]) -> None:
        code = self._code
        data = {
            role: code.emit(Reshape, [x], TileType(x.dtype, access.shape)) if x.shape else x
            for role, x in access.data.items()
        }
        inner = [Value(TileType(value.dtype, access.shape), value.name) for value in results]
        code.ops.append(replace(access, data=data).op(_BLOCK_FORMS[type(op)], op.site, inner, **op.attributes))
        code.ops += [Reshape(op.site, [old], [new]) for old, new in zip(inner, results)]

    def _describe(self, op: Access, offsets: Value) -> BlockAccess:
        code, forms = self._code, self._forms
        pointer, shape = op.pointer, offsets.shape
        form: Form = forms.form(offsets)
        base = form.base
        while advance := self._advances.get(pointer):
            pointer, base = advance.pointer, code.add(base, forms.index(advance.offset))
        strides: list[Index] = [0] * len(shape)
        steps, lookups = [], []
        for term, weight in form.terms.items():
            if not isinstance(term, Lane):
                lookups.append(Lookup(term, weight))
            elif term == Lane(term.axis):
                strides[term.axis] = weight
            else:
                steps.append(Step(*term, weight))
        clauses = list(dict.fromkeys(forms.clauses(op.mask))) if op.mask else []
        lower, upper = _box(clauses, shape, code)
        masks = tuple(clause for clause in clauses if isinstance(clause, Value) and clause.shape)
        data = data_of(op)
        return BlockAccess(pointer, shape, base, tuple(strides), lower, upper, (*steps,), (*lookups,), masks, data)


def _box(
    clauses: Sequence[Bound | Value], shape: tuple[int, ...], code: OpBuilder
) -> tuple[tuple[Index, ...], tuple[Index, ...]]:
    lower: list[Index] = [0] * len(shape)
    upper: list[Index] = list(shape)
    for clause in clauses:
        if isinstance(clause, Bound):
            side, tighten = (upper, code.least) if clause.is_upper else (lower, code.greatest)
            side[clause.axis] = tighten(side[clause.axis], clause.limit)
    for clause in clauses:
        if isinstance(clause, Value) and not clause.shape:
            upper[0] = code.choose(code.known(clause), upper[0], 0)
    for axis, size in enumerate(shape):
        lower[axis] = code.least(lower[axis], size)
        if upper[axis] != size:
            upper[axis] = code.greatest(upper[axis], lower[axis])
    return tuple(lower), tuple(upper)


def _jumps_often(access: BlockAccess) -> bool:
    return any(
        isinstance(step.divisor, int) and abs(step.divisor) < _SHORTEST_RUN and step.axis == len(access.shape) - 1
        for step in access.steps
    )


def _without_steps(access: BlockAccess, code: OpBuilder) -> tuple[BlockAccess, Index] | None:
    """The access with an axis for each digit, if its steps are that regular, and when a bound spoils that."""
    if not access.steps or not access.is_regular:
        return None
    axes: list[tuple[int, Index, Index, Index]] = []
    spoilt = []
    for axis, size in enumerate(access.shape):
        steps = [step for step in access.steps if step.axis == axis]
        if not steps:
            axes.append((size, access.strides[axis], access.lower[axis], access.upper[axis]))
            continue
        jumps = {s.divisor: s.jump for s in steps if s.start == 0 and isinstance(s.divisor, int) and s.divisor > 1}
        places = sorted({size, 1, *jumps}, reverse=True)
        if len(jumps) < len(steps) or places[0] != size or any(a % b for a, b in pairwise(places)):
            return None
        jumps[1] = access.strides[axis]
        for outer, place in pairwise(places):
            stride = code.weighted(0, [place // divisor for divisor in jumps], list(jumps.values()))
            axes.append((outer // place, stride, 0, outer // place))
        spoilt.append(code.compare("ne", code.subtract(access.upper[axis], access.lower[axis]), size))
    partial = code.any_of(spoilt)
    if partial == 1:
        return None
    shape, strides, lower, upper = zip(*axes)
    return replace(access, shape=shape, strides=strides, lower=lower, upper=upper, steps=()), partial

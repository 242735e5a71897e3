"""Runs several iterations of a loop at once: whatever differs between them gets a leading axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import I32, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, CmpF
from tiletick.sim.ir.control import Carried, ForOp, IfOp, YieldOp
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile.builder import Expr
from tiletick.sim.tile.memory_ops import Access, Advance, Atomic, Load, Store
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.program_ops import Hint
from tiletick.sim.tile.rewriting.draft import Draft, Unsupported
from tiletick.sim.tile.rewriting.structure import shape_of
from tiletick.sim.tile.value_ops import Broadcast, ExtractElement, Gather, Reduce, Reshape

REDUCTIONS: dict[type[Op], str] = {
    **dict.fromkeys((arith.AddF, arith.AddI, arith.SubF, arith.SubI, arith.Fma), "sum"),
    **dict.fromkeys((arith.MulF, arith.MulI), "prod"),
    **dict.fromkeys((arith.MaxNumF, arith.MaximumF, arith.MaxSI), "max"),
    **dict.fromkeys((arith.MinNumF, arith.MinimumF, arith.MinSI), "min"),
}
"""The kind of reduction that a loop makes by updating a value with each op."""
COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
"""The builder's operator that joins two partial results of each kind."""


def neutral(kind: str, dtype: DType) -> float:
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    low, high = (-np.inf, np.inf) if dtype.kind == "float" else (-(1 << dtype.bits - 1), (1 << dtype.bits - 1) - 1)
    return low if kind == "max" else high


class _Pointers(NamedTuple):
    """A pointer that differs between the iterations, as a common one and an offset for each."""

    pointer: Expr
    offsets: Expr | None


def widened(launch: TileLaunch, loops: Sequence[Op], width: int) -> TileLaunch | None:
    """None unless each is a `for` whose carried values all grow by a fixed step, or are reductions."""
    draft = Draft(launch)
    try:
        for loop in loops:
            if not isinstance(loop, ForOp):
                return None
            _Widening(draft, width).loop(draft.copy_of(loop))
            draft.refresh()
    except (InputError, Unsupported):
        return None
    return draft.finish()


class _Widening:
    def __init__(self, draft: Draft, width: int) -> None:
        self.draft, self.b, self.width = draft, draft.builder, width
        self.wide: dict[Value, Expr] = {}
        self.pointers: dict[Value, _Pointers] = {}

    def loop(self, loop: ForOp) -> None:
        draft, width = self.draft, self.width
        lower, upper, step = map(draft.expr, loop.bounds)
        strides = {each: stride for each in loop.carried if (stride := self._stride(loop, each)) is not None}
        kinds = {each: self._reduction_of(each.argument) for each in loop.carried if each not in strides}
        with draft.before(loop) as b:
            trips = b.binary("max", (upper - lower + step - 1) // step, 0).to(I32)
            starts = [self._neutral_lanes(each.argument, kind) for each, kind in kinds.items()]
            with b.loop(0, trips, width, starts) as wide:
                trip = wide.index + b.arange(width)
                self.wide[loop.index] = trip.to(loop.index.dtype) * step + lower
                self.wide.update(zip((each.argument for each in kinds), wide.carried))
                for each, stride in strides.items():
                    self._step_through(each, stride, trip)
                active = trip < trips
                self._block(loop.body, active)
                wide.carried = [self._choose(active, self._full(x.next), old) for x, old in zip(kinds, wide.carried)]
            results = {}
            for (each, kind), lanes in zip(kinds.items(), wide.carried):
                results[each] = b.binary(COMBINERS[kind], draft.expr(each.initial), b.reduce(lanes, kind, 0))
            for each, stride in strides.items():
                first, total = draft.expr(each.initial), trips.to(stride.dtype) * stride
                results[each] = b.advance(first, total) if each.argument.space else first + total
        draft.supersede(loop, *(results[each] for each in loop.carried))

    def _neutral_lanes(self, value: Value, kind: str) -> Expr:
        return self.b.full((self.width, *value.shape), neutral(kind, value.dtype), value.dtype)

    def _step_through(self, carried: Carried, stride: Expr, trip: Expr) -> None:
        """Computes a carried integer or pointer from the number of each iteration."""
        value, first = carried.argument, self.draft.expr(carried.initial)
        if value.space:
            self.pointers[value] = _Pointers(first, trip.to(stride.dtype) * stride)
        else:
            self.wide[value] = self._ranked(trip, len(value.shape)).to(value.dtype) * stride + first

    def _stride(self, loop: ForOp, carried: Carried) -> Expr | None:
        """What is added to a carried integer or pointer, if that is the same in every iteration."""
        op = self.draft.makers.get(carried.next)
        if isinstance(op, Advance) and op.pointer is carried.argument:
            stride = op.offset
        elif isinstance(op, arith.AddI) and carried.argument in op.operands:
            stride = op.rhs if op.lhs is carried.argument else op.lhs
        else:
            return None
        is_invariant = not self.draft.varies([stride], loop) and self.draft.define_before(stride, loop)
        return self.draft.expr(stride) if is_invariant else None

    def _reduction_of(self, value: Value) -> str:
        for user in self.draft.users[value]:
            if type(user) in REDUCTIONS:
                return REDUCTIONS[type(user)]
            if isinstance(user, ForOp) and value in user.initial:
                return self._reduction_of(next(each.argument for each in user.carried if each.initial is value))
            if isinstance(user, CmpF):  # as in `if x > best: best = x`
                return "max" if (user.ordering in ("gt", "ge")) == (user.rhs is value) else "min"
        raise Unsupported("the loop carries something that is no reduction")

    def _ranked(self, x: Expr, rank: int) -> Expr:
        """A wide value, with axes of size 1 after its first, as if the original had been of this rank."""
        return self.b.reshape(x, (self.width, *(1,) * (rank + 1 - len(x.shape)), *x.shape[1:]))

    def _lifted(self, value: Value, rank: int) -> Expr:
        return self._ranked(self.wide[value], rank) if value in self.wide else self.draft.expr(value)

    def _full(self, value: Value) -> Expr:
        """With the leading axis, even if it is the same in every iteration."""
        if value.space:
            raise Unsupported("a pointer is passed on")
        return self.b.broadcast(self._lifted(value, len(value.shape)), (self.width, *value.shape))

    def _pointers(self, pointer: Value) -> _Pointers:
        return self.pointers.get(pointer) or _Pointers(self.draft.expr(pointer), None)

    def _choose(self, condition: Expr, a: Expr, b: Expr) -> Expr:
        return self.b.where(self._ranked(condition, len(a.shape) - 1), a, b)

    def _block(self, block: Block, active: Expr) -> Sequence[Value]:
        """Widens its ops, for the iterations that are `active`. Returns what it yields."""
        for op in block.ops:
            self.b.site = op.site
            if isinstance(op, YieldOp):
                return op.passed
            varies = any(value in self.wide or value in self.pointers for value in op.operands)
            if not varies and (op.pure or isinstance(op, Load)):
                self.b.append(op)
            elif isinstance(op, Advance):
                pointer, offsets = self._pointers(op.pointer)
                more = self._full(op.offset).to(I32)
                self.pointers[op.results[0]] = _Pointers(pointer, more if offsets is None else offsets.to(I32) + more)
            elif not isinstance(op, Hint):
                self.wide.update(zip(op.results, self._op(op, active)))
        return ()

    def _op(self, op: Op, active: Expr) -> Sequence[Expr]:
        b, rank = self.b, len(op.results[0].shape) if op.results else 0
        shape = (self.width, *(op.results[0].shape if op.results else ()))
        if isinstance(op, ArithOp) and not op.result.space:
            operands = [self._lifted(value, rank) for value in op.operands]
            return [b.broadcast(b.lanewise(type(op), *operands, dtype=op.result.dtype, **op.attributes), shape)]
        if isinstance(op, Broadcast):
            return [b.broadcast(self._lifted(op.source, rank), shape)]
        if isinstance(op, Reshape) or (isinstance(op, ExtractElement) and set(op.source.shape) == {1}):
            return [b.reshape(self._full(op.source), shape)]
        if isinstance(op, ExtractElement) and len(op.indices) == 1 and op.source not in self.wide:
            at = self._choose(active, self._full(*op.indices).to(I32), b.constant(0, I32))
            return [b.op(Gather, [self.draft.expr(op.source), at], TileType(op.source.dtype, shape), axis=0)]
        if isinstance(op, Reduce) and len(op.results) == 1:
            return [b.reduce(self._full(op.source), op.kind, op.axis + 1)]
        if isinstance(op, Access):
            return self._access(op, active)
        if isinstance(op, IfOp):
            return self._branch(op, active)
        if isinstance(op, ForOp) and not any(bound in self.wide for bound in op.bounds):
            return self._inner_loop(op, active)
        raise Unsupported(f"`{op.name}` cannot be widened")

    def _inner_loop(self, op: ForOp, active: Expr) -> Sequence[Expr]:
        lower, upper, step = map(self.draft.expr, op.bounds)
        with self.b.loop(lower, upper, step, list(map(self._full, op.initial))) as loop:
            self.draft.substitute({op.index: loop.index.value}, inside(op))
            self.wide.update(zip(op.arguments, loop.carried))
            loop.carried = list(map(self._full, self._block(op.body, active)))
        return loop.carried

    def _branch(self, op: IfOp, active: Expr) -> Sequence[Expr]:
        """Both sides run, each under a mask."""
        condition, sides = self._full(op.condition), []
        for block, taken in ((op.then_block, condition), (op.else_block, condition ^ 1)):
            if block:
                sides.append(list(map(self._full, self._block(block, active & taken))))
        return [self._choose(condition, a, b) for a, b in zip(*sides)] if op.results else ()

    def _access(self, op: Access, active: Expr) -> Sequence[Expr]:
        b, rank = self.b, len(shape_of(op))
        lifted: dict[Value | None, Expr] = {value: self._lifted(value, rank) for value in op.operands}
        pointer, moved = self._pointers(op.pointer)
        offsets, mask = lifted.get(op.offsets, b.constant(0, I32)), lifted.get(op.mask)
        if moved is not None:
            offsets = offsets + self._ranked(moved, rank).to(offsets.dtype)
        mask = self._ranked(active, rank) if mask is None else mask & self._ranked(active, rank)
        offsets = b.broadcast(offsets, (self.width, *shape_of(op)))
        if isinstance(op, Load):
            return [b.load(pointer, offsets, mask, lifted.get(op.other, 0))]
        if isinstance(op, Atomic):
            return [b.atomic(op.kind, pointer, offsets, lifted[op.value], mask, lifted.get(op.compare))]
        assert isinstance(op, Store)
        b.store(pointer, offsets, lifted[op.value], mask)
        return ()

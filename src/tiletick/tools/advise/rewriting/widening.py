"""Runs several iterations of a loop at once: whatever differs between them gets a leading axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import I32, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import PURE, SCALAR_OPS
from tiletick.sim.tile.builder import Expr
from tiletick.sim.tile.program import TileLaunch
from tiletick.tools.advise.rewriting.draft import Draft, Unsupported
from tiletick.tools.advise.rewriting.structure import ACCESSES, shape_of

REDUCTIONS = {
    **dict.fromkeys(("addf", "addi", "subf", "subi", "fma"), "sum"),
    **dict.fromkeys(("mulf", "muli"), "prod"),
    **dict.fromkeys(("maxnumf", "maximumf", "maxsi"), "max"),
    **dict.fromkeys(("minnumf", "minimumf", "minsi"), "min"),
}
COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def neutral(kind: str, dtype: DType) -> float:
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    low, high = (-np.inf, np.inf) if dtype.kind == "float" else (-(1 << dtype.bits - 1), (1 << dtype.bits - 1) - 1)
    return low if kind == "max" else high


class _Pointers(NamedTuple):
    pointer: Expr
    offsets: Expr


def widened(launch: TileLaunch, loops: Sequence[Op], width: int) -> TileLaunch | None:
    """None unless each is a `for`, and what it carries steps or accumulates."""
    if any(loop.name != "for" for loop in loops):
        return None
    draft = Draft(launch)
    try:
        for loop in loops:
            _Widening(draft, width).loop(draft.twins[loop])
            draft.refresh()
    except (InputError, Unsupported):
        return None
    return draft.finish()


class _Widening:
    def __init__(self, draft: Draft, width: int) -> None:
        self.draft, self.b, self.width = draft, draft.builder, width
        self.wide: dict[Value, Expr] = {}
        self.pointers: dict[Value, _Pointers] = {}

    def loop(self, loop: Op) -> None:
        draft, width = self.draft, self.width
        lower, upper, step, *initial = map(draft.expr, loop.operands)
        index, *carried = loop.regions[0].entry.arguments
        steps = [self._step(loop, *pair) for pair in zip(carried, yielded(loop.regions[0].entry))]
        kinds = {n: self._kind(value) for n, value in enumerate(carried) if steps[n] is None}
        with draft.before(loop) as b:
            trips = b.binary("max", (upper - lower + step - 1) // step, 0).to(I32)
            starts = [b.full((width, *carried[n].shape), neutral(kind, initial[n].dtype), initial[n].dtype)
                      for n, kind in kinds.items()]  # fmt: skip
            with b.loop(0, trips, width, starts) as wide:
                trip = wide.index + b.arange(width)
                self.wide[index] = trip.to(index.dtype) * step + lower
                self.wide.update(zip((carried[n] for n in kinds), wide.carried))
                for value, first, stride in zip(carried, initial, steps):
                    if stride is not None and value.space:
                        self.pointers[value] = _Pointers(first, trip.to(stride.dtype) * stride)
                    elif stride is not None:
                        self.wide[value] = self._ranked(trip, len(value.shape)).to(value.dtype) * stride + first
                active = trip < trips
                passed = self._block(loop.regions[0].entry, active)
                wide.carried = [self._choose(active, self._full(passed[n]), old) for n, old in zip(kinds, wide.carried)]
            results = list(initial)
            for (n, kind), lanes in zip(kinds.items(), wide.carried):
                results[n] = b.binary(COMBINERS[kind], initial[n], b.reduce(lanes, kind, 0))
            for n, stride in enumerate(steps):
                if stride is not None:
                    total = trips.to(stride.dtype) * stride
                    results[n] = b.advance(initial[n], total) if carried[n].space else initial[n] + total
        draft.supersede(loop, *results)

    def _step(self, loop: Op, value: Value, following: Value) -> Expr | None:
        """What is added to a carried integer or pointer, if that is the same in every iteration."""
        op = self.draft.makers.get(following)
        if op and op.name in ("addi", "advance") and value in op.operands:
            stride = op.operands[op.operands[0] is value]
            maker = self.draft.makers.get(stride)
            if not self.draft.varies([stride], loop) and (
                not maker or loop not in self.draft.around(maker) or self.draft.move_before(maker, loop)
            ):
                return self.draft.expr(stride)
        return None

    def _kind(self, value: Value) -> str:
        for user in self.draft.users[value]:
            if user.name in REDUCTIONS:
                return REDUCTIONS[user.name]
            if user.name == "for" and value in user.operands[3:]:
                return self._kind(user.regions[0].entry.arguments[user.operands.index(value, 3) - 2])
            if user.name == "cmpf":  # as in `if x > best: best = x`
                return "max" if ("g" in user.attributes["predicate"]) == (user.operands[1] is value) else "min"
        raise Unsupported("the loop carries something that is no reduction")

    def _ranked(self, x: Expr, rank: int) -> Expr:
        """A wide value, as if it had been of this rank."""
        return self.b.reshape(x, (self.width, *(1,) * (rank + 1 - len(x.shape)), *x.shape[1:]))

    def _lifted(self, value: Value, rank: int) -> Expr:
        return self._ranked(self.wide[value], rank) if value in self.wide else self.draft.expr(value)

    def _full(self, value: Value) -> Expr:
        if value.space:
            raise Unsupported("a pointer is passed on")
        return self.b.broadcast(self._lifted(value, len(value.shape)), (self.width, *value.shape))

    def _choose(self, condition: Expr, a: Expr, b: Expr) -> Expr:
        return self.b.where(self._ranked(condition, len(a.shape) - 1), a, b)

    def _block(self, block: Block, active: Expr) -> Sequence[Value]:
        for op in block.ops:
            self.b.site = op.site
            if op.name == "yield":
                return op.operands
            varies = any(value in self.wide or value in self.pointers for value in op.operands)
            if not varies and (op.name in PURE or op.name == "load"):
                self.b.append(op)
            elif op.name == "advance":
                pointer, offsets = self.pointers.get(op.operands[0]) or (self.draft.expr(op.operands[0]), None)
                more = self._full(op.operands[1]).to(I32)
                self.pointers[op.results[0]] = _Pointers(pointer, more if offsets is None else offsets.to(I32) + more)
            elif op.name != "hint":
                self.wide.update(zip(op.results, self._op(op, active)))
        return ()

    def _op(self, op: Op, active: Expr) -> Sequence[Expr]:
        b, shape = self.b, (self.width, *(op.results[0].shape if op.results else ()))
        if op.name in SCALAR_OPS and not op.results[0].space:
            operands = [self._lifted(value, len(shape) - 1) for value in op.operands]
            return [b.broadcast(b.lanewise(op.name, *operands, dtype=op.results[0].dtype, **op.attributes), shape)]
        if op.name == "broadcast":
            return [b.broadcast(self._lifted(op.operands[0], len(shape) - 1), shape)]
        if op.name == "reshape" or (op.name == "extract_element" and set(op.operands[0].shape) == {1}):
            return [b.reshape(self._full(op.operands[0]), shape)]
        if op.name == "extract_element" and len(op.operands) == 2 and op.operands[0] not in self.wide:
            tile, at = self.draft.expr(op.operands[0]), self._full(op.operands[1]).to(I32)
            at = self._choose(active, at, b.constant(0, I32))
            return [b.op("gather", [tile, at], b.full(shape, 0, tile.dtype).value.type, axis=0)]
        if op.name == "reduce" and len(op.results) == 1:
            return [b.reduce(self._full(op.operands[0]), op.attributes["kind"], op.attributes["axis"] + 1)]
        if op.name in ACCESSES:
            return self._access(op, active)
        if op.name == "if":
            return self._branch(op, active)
        if op.name == "for" and not any(bound in self.wide for bound in op.operands[:3]):
            index, *carried = op.regions[0].entry.arguments
            lower, upper, step = map(self.draft.expr, op.operands[:3])
            with b.loop(lower, upper, step, list(map(self._full, op.operands[3:]))) as loop:
                self.draft.substitute({index: loop.index.value}, op.regions[0].walk())
                self.wide.update(zip(carried, loop.carried))
                loop.carried = list(map(self._full, self._block(op.regions[0].entry, active)))
            return loop.carried
        raise Unsupported(f"`{op.name}` cannot be widened")

    def _branch(self, op: Op, active: Expr) -> Sequence[Expr]:
        condition, sides = self._full(op.operands[0]), []
        for region, taken in zip(op.regions, (condition, condition ^ 1)):
            sides.append(list(map(self._full, self._block(region.entry, active & taken))))
        return [self._choose(condition, a, b) for a, b in zip(*sides)] if op.results else ()

    def _access(self, op: Op, active: Expr) -> Sequence[Expr]:
        b, rank = self.b, len(shape_of(op))
        given = {role: self._lifted(value, rank) for role, value in zip(op.roles[1:], op.operands[1:])}
        pointer, moved = self.pointers.get(op.operands[0]) or (self.draft.expr(op.operands[0]), None)
        offsets, mask = given.get("offsets", b.constant(0, I32)), given.get("mask")
        if moved is not None:
            offsets = offsets + self._ranked(moved, rank).to(offsets.dtype)
        mask = self._ranked(active, rank) if mask is None else mask & self._ranked(active, rank)
        offsets = b.broadcast(offsets, (self.width, *shape_of(op)))
        if op.name == "load":
            return [b.load(pointer, offsets, mask, given.get("other", 0))]
        if op.name == "store":
            b.store(pointer, offsets, given["value"], mask)
            return ()
        return [b.atomic(op.attributes["kind"], pointer, offsets, given["value"], mask, given.get("compare"))]

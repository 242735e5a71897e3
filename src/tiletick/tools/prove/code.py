"""A stream as a row of steps with jumps, without whatever has no bearing on its sync."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import lcm
from typing import NamedTuple, TypeAlias

from tiletick.sim.dtypes import I64
from tiletick.sim.ir import arith
from tiletick.sim.ir.control import ForOp, IfOp, LoopOp, RegionOp, ScopeOp, WhileOp, yielded
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.program import Block, Op, Region, StandardOp
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.tools.prove.cycles import LONGEST_PERIOD, Cycle, find_cycles, modulus_of
from tiletick.tools.prove.values import Induction


@dataclass(eq=False)
class Loop:
    op: LoopOp
    iterations: Value
    """A leaf that counts those that have been made. A `while` leaves it alone."""
    carried: Sequence[Value] = ()
    """The arguments that matter, and that are no inductions."""
    talks: bool = False
    """Whether it sets or waits for a flag between cores."""
    head: int = 0
    end: int = 0


class Issue(NamedTuple):
    op: Op


class Assign(NamedTuple):
    values: Sequence[Value]
    targets: Sequence[Value]
    loop: Loop | None = None
    """Given if they are carried into an iteration of it."""


@dataclass
class Jump:
    target: int = 0
    unless: Value | None = None


class Merge(NamedTuple):
    """Paths meet here."""

    loop: Loop | None = None
    """Given at its head."""


class Enter(NamedTuple):
    loop: Loop


class Test(NamedTuple):
    """Leaves a `for` that has made all its iterations."""

    loop: Loop


class Advance(NamedTuple):
    loop: Loop


Step: TypeAlias = Issue | Assign | Jump | Merge | Enter | Test | Advance


@dataclass
class Code:
    def_use: DefUse
    steps: list[Step] = field(default_factory=list)
    uses: list[Sequence[Value]] = field(default_factory=list)
    around: list[tuple[Loop, ...]] = field(default_factory=list)
    """For each step, the values that it reads and the loops that it is in."""
    defined_at: dict[Value, int] = field(default_factory=dict)
    """For each leaf but the arguments, the first step at which it has its value."""
    inductions: dict[Value, Induction] = field(default_factory=dict)
    cycles: dict[Value, Cycle] = field(default_factory=dict)
    needed: set[Value] = field(default_factory=set)
    period: int = 1
    """After so many iterations, the slots and ids that are chosen by remainders come round again."""

    def turn(self, place: int) -> int:
        """Orders the paths that wait at steps. One at a loop's head goes after all that are still in its body."""
        step = self.steps[place - 1] if place else None
        return 2 * step.loop.end - 1 if isinstance(step, Merge) and step.loop else 2 * place

    def last_uses(self, leaves: Callable[[Value], Sequence[Value]]) -> dict[Value, int]:
        """A leaf that is used in a loop lasts to the loop's end, unless it is defined anew in each iteration."""
        last: dict[Value, int] = {}
        for place, (values, loops) in enumerate(zip(self.uses, self.around)):
            for leaf in (leaf for value in values for leaf in leaves(value)):
                defined = self.defined_at.get(leaf, -1)
                until = next((loop.end for loop in loops if loop.head > defined), place)
                last[leaf] = max(last.get(leaf, 0), until)
        return last


_Wanted: TypeAlias = Callable[[Op], Sequence[Value]]


def flatten(body: Region, def_use: DefUse, wanted: _Wanted, talks: Callable[[Op], bool]) -> Code:
    """`wanted` gives the values that the proof needs at an instruction, and `talks` is as in `Loop`."""
    return _Flattener(body, def_use, wanted, talks).code


class _Flattener:
    def __init__(self, body: Region, def_use: DefUse, wanted: _Wanted, talks: Callable[[Op], bool]) -> None:
        self.code = code = Code(def_use)
        self._wanted, self._talks = cache(wanted), talks
        self._loops: tuple[Loop, ...] = ()
        self._issuing: set[Op] = set()
        """The instructions, and the ops that have one inside."""
        roots = self._roots(body.entry)
        code.needed = reachable(roots, code.def_use.sources_and_controls)
        code.cycles = find_cycles(body, code.def_use, code.needed, set(roots), talks)
        code.period = self._period()
        self._block(body.entry)

    def _roots(self, block: Block) -> list[Value]:
        roots: list[Value] = []
        for op in block.ops:
            if isinstance(op, RegionOp):
                roots += [value for inner in op.blocks for value in self._roots(inner)]
                if any(inner in self._issuing for each in op.blocks for inner in each.ops):
                    self._issuing.add(op)
                    roots += op.control_operands
            elif not isinstance(op, StandardOp):
                self._issuing.add(op)
                roots += self._wanted(op)
        return roots

    def _period(self) -> int:
        period, def_use = 1, self.code.def_use
        for value, op in def_use.makers.items():
            modulus = 2 if isinstance(op, arith.XOrI) else modulus_of(op, def_use)
            if value in self.code.needed and modulus and lcm(period, modulus) <= LONGEST_PERIOD:
                period = lcm(period, modulus)
        return period

    def _add(self, step: Step, uses: Sequence[Value] = ()) -> None:
        self.code.steps.append(step)
        self.code.uses.append(uses)
        self.code.around.append(self._loops)

    def _define(self, values: Sequence[Value]) -> None:
        self.code.defined_at.update(dict.fromkeys(values, len(self.code.steps)))

    def _assign(self, values: Sequence[Value], targets: Sequence[Value], loop: Loop | None = None) -> None:
        code = self.code
        pairs = [pair for pair in zip(values, targets) if pair[1] in code.needed and pair[1] not in code.inductions]
        if pairs:
            sources = [value for value, _ in pairs]
            self._add(Assign(sources, [target for _, target in pairs], loop), sources)

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if not isinstance(op, StandardOp):
                needs_all = not self.code.needed.isdisjoint(op.results)
                self._add(Issue(op), [*self._wanted(op), *op.operands] if needs_all else self._wanted(op))
                self._define(op.results)
                for loop in self._loops if self._talks(op) else ():
                    loop.talks = True
            elif op.regions and (op in self._issuing or not self.code.needed.isdisjoint(op.results)):
                self._nested(op)

    def _nested(self, op: Op) -> None:
        if isinstance(op, ScopeOp):
            self._assign(op.arguments, op.body.arguments)
            self._define(op.body.arguments)
            self._block(op.body)
            self._assign(yielded(op.body), op.results)
            self._define(op.results)
            return
        if isinstance(op, IfOp):
            self._if(op)
        elif isinstance(op, ForOp):
            self._for(op)
        elif isinstance(op, WhileOp):
            self._while(op)
        self._define(op.results)
        self._add(Merge())

    def _if(self, op: IfOp) -> None:
        to_else, to_end = Jump(unless=op.condition), Jump()
        self._add(to_else, [op.condition])
        self._block(op.then_block)
        self._assign(yielded(op.then_block), op.results)
        self._add(to_end)
        to_else.target = len(self.code.steps)
        if op.else_block:
            self._block(op.else_block)
            self._assign(yielded(op.else_block), op.results)
        to_end.target = len(self.code.steps)

    def _begin(self, loop: Loop) -> None:
        self._loops += (loop,)
        loop.head = len(self.code.steps)
        self._define([loop.iterations, *loop.carried])
        self._add(Merge(loop))

    def _end(self, loop: Loop) -> None:
        self._add(Jump(loop.head))
        self._loops = self._loops[:-1]
        loop.end = len(self.code.steps)

    def _for(self, op: ForOp) -> None:
        code, loop = self.code, Loop(op, Value(I64, "iterations"))
        code.inductions[op.index] = Induction(op.lower, loop.iterations, op.step)
        self._find_inductions(op, loop)
        loop.carried = [value for value in op.arguments if value in code.needed and value not in code.inductions]
        self._add(Enter(loop), op.bounds)
        self._assign(op.initial, op.arguments, loop)
        self._begin(loop)
        self._add(Test(loop), [*op.bounds, loop.iterations, *loop.carried])
        self._block(op.body)
        self._assign(yielded(op.body), op.arguments, loop)
        self._add(Advance(loop), [loop.iterations])
        self._end(loop)
        self._assign(op.arguments, op.results)

    def _find_inductions(self, op: ForOp, loop: Loop) -> None:
        def_use = self.code.def_use
        for carried in op.carried:
            addition = def_use.maker(carried.next, arith.AddI)
            if carried.argument in self.code.cycles or carried.argument.dtype.bits < 32:
                continue
            if addition and carried.argument in addition.operands:
                step = addition.rhs if addition.lhs is carried.argument else addition.lhs
                if def_use.constant(step) is not None or _is_invariant(step, op):
                    induction = Induction(carried.initial, loop.iterations, step)
                    self.code.inductions.update(dict.fromkeys((carried.argument, carried.result), induction))

    def _while(self, op: WhileOp) -> None:
        loop = Loop(op, Value(I64), [value for value in op.test.arguments if value in self.code.needed])
        (condition,), leave = op.control_operands, Jump()
        self._assign(op.initial, op.test.arguments, loop)
        self._begin(loop)
        self._block(op.test)
        leave.unless = condition
        self._add(leave, [condition])
        self._assign(yielded(op.test), op.body.arguments)
        self._define(op.body.arguments)
        self._block(op.body)
        self._assign(yielded(op.body), op.test.arguments, loop)
        self._end(loop)
        leave.target = loop.end
        self._assign(yielded(op.test), op.results)


def _is_invariant(value: Value, loop: ForOp) -> bool:
    return value not in loop.body.arguments and not any(value in op.results for op in inside(loop))

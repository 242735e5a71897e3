"""Cuts out of a tile program the ops that some of its effects need."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tiletick.hw.ascend.lowering.split.ops import Stash, StashOp, Unstash
from tiletick.hw.ascend.lowering.split.sub_tiling import Halves, Part, halved
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import ConditionOp, ForOp, IfOp, RegionOp, WhileOp, yielded
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.program_ops import Hint

Kept = Sequence[tuple[int, Part]]
"""Which of the values that a loop or a branch passes on are wanted, by position, and which part of each."""


class Whole:
    """A program, with the analyses that all its slices share."""

    def __init__(self, body: Block) -> None:
        self.body, self.nesting, self.def_use = body, Nesting(body), DefUse(body)


class Slice:
    """With `halves`, a tile is wanted whole, or as this vector core's half along an axis, or in several such parts."""

    def __init__(
        self, whole: Whole, roots: Sequence[Op], instead: Mapping[Value, Value], halves: Halves | None = None
    ) -> None:
        """`instead` gives stand-ins for values that this core cannot compute."""
        self.wanted: dict[Value, dict[Part, None]] = {}
        self._instead, self._halves = instead, halves
        self._body, self._nesting, self._def_use = whole.body, whole.nesting, whole.def_use
        self._parts: dict[Op, dict[Part, None]] = defaultdict(dict)
        self._new: dict[tuple[Value, Part], Value] = {}
        self._stashes = {op.origin: op for op in self._nesting.block if isinstance(op, Stash)}
        self._work: list[tuple[Value, Part]] = []
        for op in roots:
            self._keep(op, halves.of_effect(op) if halves else None)
        while self._work:
            self._want(*self._work.pop())

    # What is needed

    def _operand_parts(self, op: Op, part: Part) -> Sequence[Part] | None:
        return self._halves.of_operands(op, part) if self._halves and part is not None else [None] * len(op.operands)

    def _want(self, value: Value, part: Part) -> None:
        value = self._instead.get(value, value)
        if part in self.wanted.setdefault(value, {}):
            return
        self.wanted[value][part] = None
        if (op := self._def_use.makers.get(value) or self._def_use.owners.get(value)) is None:
            return
        if op.regions:
            self._work += [(source, part) for source in self._def_use.sources[value]]
            self._keep(op, None)
        elif self._operand_parts(op, part) is None:
            self._work.append((value, None))
        else:
            self._keep(op, part)

    def _keep(self, op: Op, part: Part) -> None:
        if part in self._parts[op]:
            return
        self._parts[op][part] = None
        if isinstance(op, RegionOp):
            self._work += [(value, None) for value in op.control_operands]
        else:
            self._work += zip(op.operands, self._operand_parts(op, part) or ())
        if isinstance(op, Unstash):
            self._keep(self._stashes[op.origin], part)
        if parent := self._nesting.parent(op):
            self._keep(parent, None)

    # The copy

    def build(self) -> Block:
        block = self._copy(self._body, Block([self._define(argument) for argument in self._body.arguments]), [])
        if self._halves:
            block.ops[:0] = self._halves.prologue(block.ops[0].site)
        after_pass("split-cores", block)
        return block

    def _define(self, value: Value, part: Part = None) -> Value:
        self._new[value, part] = halved(value, part)
        return self._new[value, part]

    def _get(self, value: Value, part: Part = None) -> Value:
        return self._new[self._instead.get(value, value), part]

    def _kept(self, *lists: Sequence[Value]) -> Kept:
        pairs = [(i, part) for values in lists for i, value in enumerate(values) for part in self.wanted.get(value, ())]
        return list(dict.fromkeys(pairs))

    def _define_kept(self, values: Sequence[Value], kept: Kept) -> list[Value]:
        return [self._define(values[position], part) for position, part in kept]

    def _get_kept(self, values: Sequence[Value], kept: Kept) -> list[Value]:
        return [self._get(values[position], part) for position, part in kept]

    def _copy(self, old: Block, new: Block, passed: Kept) -> Block:
        """Fills the new block, and returns it."""
        code = OpBuilder(ops=new.ops)
        *ops, last = old.ops
        for op in ops:
            code.site = op.site
            if isinstance(op, Hint):
                for part in self.wanted.get(op.subject, ()):
                    if (op.subject, part) in self._new:
                        code.create(Hint, [self._get(op.subject, part)], **op.attributes)
            elif op in self._parts and op.regions:
                new.ops.append(self._copy_control(op))
            elif op in self._parts:
                self._copy_plain(op, code)
        condition = [self._get(last.condition)] if isinstance(last, ConditionOp) else []
        new.ops.append(last.build(last.site, [*condition, *self._get_kept(yielded(old), passed)]))
        return new

    def _copy_plain(self, op: Op, code: OpBuilder) -> None:
        whole = None in self._parts[op] and not isinstance(op, StashOp)
        for part in [None] if whole else self._parts[op]:
            operands = list(map(self._get, op.operands, self._operand_parts(op, part) or ()))
            results = [self._define(result, part) for result in op.results]
            copy = type(op)(op.site, operands, results, op.attributes, op.roles)
            if self._halves and part is not None:
                self._halves.write(copy, part, code)
            else:
                code.ops.append(copy)
        if whole and self._halves:
            for result in op.results:
                for part in self.wanted.get(result, ()):
                    if part is not None:
                        self._new[result, part] = self._halves.take(self._new[result, None], part, code)

    def _copy_control(self, op: Op) -> Op:
        if isinstance(op, ForOp):
            kept = self._kept(op.arguments)
            body = ForOp.new_body(self._define(op.index), self._define_kept(op.arguments, kept))
            self._copy(op.body, body, kept)
            bounds, initial = list(map(self._get, op.bounds)), self._get_kept(op.initial, kept)
            return ForOp.of(op.site, bounds, body, initial, self._define_kept(op.results, kept), **op.attributes)
        if isinstance(op, WhileOp):
            entering, leaving = self._kept(op.test.arguments), self._kept(op.body.arguments, op.results)
            test = self._copy(op.test, Block(self._define_kept(op.test.arguments, entering)), leaving)
            body = self._copy(op.body, Block(self._define_kept(op.body.arguments, leaving)), entering)
            initial, results = self._get_kept(op.initial, entering), self._define_kept(op.results, leaving)
            return WhileOp.of(op.site, test, body, initial, results, **op.attributes)
        assert isinstance(op, IfOp)
        kept = self._kept(op.results)
        arms = [Region([self._copy(arm, Block(), kept)]) for arm in op.blocks]
        results = self._define_kept(op.results, kept)
        return IfOp.build(op.site, [self._get(op.condition)], results, arms, **op.attributes)

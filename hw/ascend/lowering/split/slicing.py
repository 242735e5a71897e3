"""Cuts out of a tile program the ops that some of its effects need."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tiletick.hw.ascend.lowering.split.sub_tiling import Halves, Part, halved
from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.ir.def_use import flows
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Nesting, blocks_of
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import control_operands, legacy_op


class Slice:
    """With `halves`, a tile is wanted whole, or as this vector core's half along an axis, or in several such parts."""

    def __init__(
        self, body: Block, roots: Sequence[Op], instead: Mapping[Value, Value], halves: Halves | None = None
    ) -> None:
        """`instead` gives stand-ins for values that this core cannot compute."""
        self.wanted: dict[Value, dict[Part, None]] = {}
        self._body, self._instead, self._halves, self._nesting = body, instead, halves, Nesting(body)
        self._parts: dict[Op, dict[Part, None]] = defaultdict(dict)
        self._new: dict[tuple[Value, Part], Value] = {}
        self._maker: dict[Value, Op] = {}
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        self._stashes = {op.attributes["stash"]: op for op in self._nesting.block if op.name == "stash"}
        for op in self._nesting.block:
            inner = [argument for block in blocks_of(op) for argument in block.arguments]
            self._maker.update(dict.fromkeys([*op.results, *inner], op))
            for source, target in flows(op) if op.regions else ():
                self._sources[target].append(source)
        self._work: list[tuple[Value, Part]] = []
        for op in roots:
            self._keep(op, halves.of_effect(op) if halves else None)
        while self._work:
            self._want(*self._work.pop())

    def _operand_parts(self, op: Op, part: Part) -> Sequence[Part] | None:
        return self._halves.of_operands(op, part) if self._halves and part is not None else [None] * len(op.operands)

    def _want(self, value: Value, part: Part) -> None:
        value = self._instead.get(value, value)
        if part in self.wanted.setdefault(value, {}):
            return
        self.wanted[value][part] = None
        if (op := self._maker.get(value)) is None:
            return
        if op.regions:
            self._work += [(source, part) for source in self._sources[value]]
            self._keep(op, None)
        elif self._operand_parts(op, part) is None:
            self._work.append((value, None))
        else:
            self._keep(op, part)

    def _keep(self, op: Op, part: Part) -> None:
        if part in self._parts[op]:
            return
        self._parts[op][part] = None
        if op.regions:
            self._work += [(value, None) for value in control_operands(op)]
        else:
            self._work += zip(op.operands, self._operand_parts(op, part) or ())
        if op.name == "unstash":
            self._keep(self._stashes[op.attributes["stash"]], part)
        for outer in self._nesting.around[self._nesting.block[op]][-1:]:
            self._keep(outer, None)

    def build(self) -> Block:
        block = Block(self._define([(argument, None) for argument in self._body.arguments]))
        self._fill(self._body, block, [])
        if self._halves:
            block.ops[:0] = self._halves.prologue(block.ops[0].site)
        return block

    def _define(self, parts: Sequence[tuple[Value, Part]]) -> list[Value]:
        self._new.update({(value, part): halved(value, part) for value, part in parts})
        return [self._new[key] for key in parts]

    def _get(self, value: Value, part: Part) -> Value:
        return self._new[self._instead.get(value, value), part]

    def _fill(self, old: Block, new: Block, passed: Sequence[tuple[int, Part]]) -> None:
        for op in old.ops[:-1]:
            writer = Writer(op.site, new.ops)
            if op.name == "hint":
                parts = [part for part in self.wanted.get(op.operands[0], ()) if (op.operands[0], part) in self._new]
                new.ops += [
                    legacy_op("hint", op.site, [self._get(op.operands[0], part)], (), op.attributes) for part in parts
                ]
            elif op.regions and self._parts[op]:
                new.ops.append(self._control(op))
            elif self._parts[op]:
                self._plain(op, writer)
        last = old.ops[-1]
        new.ops.append(legacy_op(last.name, last.site, [self._get(last.operands[i], part) for i, part in passed]))

    def _plain(self, op: Op, writer: Writer) -> None:
        whole = None in self._parts[op] and op.name not in ("stash", "unstash")
        for part in [None] if whole else self._parts[op]:
            operands = [self._get(*pair) for pair in zip(op.operands, self._operand_parts(op, part) or ())]
            copy = legacy_op(
                op.name, op.site, operands, self._define([(r, part) for r in op.results]), op.attributes, op.roles
            )
            if self._halves and part is not None:
                self._halves.write(copy, part, writer)
            else:
                writer.ops.append(copy)
        for result in op.results if whole and self._halves else ():
            for part in self.wanted.get(result, ()):
                if self._halves and part is not None:
                    self._new[result, part] = self._halves.take(self._new[result, None], part, writer)

    def _carried(self, *lists: Sequence[Value]) -> list[tuple[int, Part]]:
        """The positions that a control op still passes on, with the part wanted at each."""
        pairs = [(i, part) for values in lists for i, value in enumerate(values) for part in self.wanted.get(value, ())]
        return list(dict.fromkeys(pairs))

    def _control(self, op: Op) -> Op:
        old, fixed = blocks_of(op), 0 if op.name == "while" else len(control_operands(op))
        new = [Block() for _ in old]
        leaving = entering = self._carried(op.results) if op.name == "if" else []
        if op.name == "for":
            leaving = entering = self._carried(old[0].arguments[1:])
            index, *carried = old[0].arguments
            new[0].arguments = self._define([(index, None), *((carried[i], part) for i, part in entering)])
        elif op.name == "while":
            entering, leaving = self._carried(old[0].arguments), self._carried(old[1].arguments, op.results)
            for block, source, positions in zip(new, old, (entering, leaving)):
                block.arguments = self._define([(source.arguments[i], part) for i, part in positions])
        for source, block in zip(old, new):
            tests = source.ops[-1].name == "condition"
            self._fill(source, block, [(0, None), *((i + 1, part) for i, part in leaving)] if tests else entering)
        operands = [self._get(value, None) for value in op.operands[:fixed]]
        operands += [self._get(op.operands[fixed + i], part) for i, part in entering if op.name != "if"]
        results = self._define([(op.results[i], part) for i, part in leaving])
        return legacy_op(op.name, op.site, operands, results, op.attributes, (), [Region([block]) for block in new])

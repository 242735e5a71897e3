"""Finds the sums that can stay in L0C from one dot to the next. Any other is added up by the vector cores."""

from collections import defaultdict
from itertools import combinations

from tiletick.sim.ir import arith
from tiletick.sim.ir.control import ForOp, IfOp, WhileOp, YieldOp, yielded
from tiletick.sim.ir.def_use import DefUse, flows, reachable, reversed_edges
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Nesting, all_blocks
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.dots import fuse_additions, is_zero
from tiletick.sim.tile.value_ops import Dot


def keep_in_l0c(body: Block) -> set[Value]:
    """Rewrites the dots so that each accumulates only onto zero or onto one of the values returned."""
    fuse_additions(Region([body]), lambda maker: isinstance(maker, (Dot, ForOp, IfOp)))  # no other sum is in L0C
    resident = _Sums(body).resident()
    for block in all_blocks(body):
        original, block.ops = block.ops, []
        for op in original:
            if isinstance(op, Dot) and op.accumulator and op.result not in resident:
                product = Value(op.result.type, op.result.name)
                resident.add(product)
                block.ops.append(Dot.build(op.site, [op.a, op.b], [product], **op.attributes))
                add = arith.AddF if product.dtype.kind == "float" else arith.AddI
                op = add.build(op.site, [op.accumulator, product], op.results)
            block.ops.append(op)
    after_pass("keep-sums-in-l0c", body)
    return resident


class _Sums:
    def __init__(self, body: Block) -> None:
        self._nesting, self._def_use = Nesting(body), DefUse(body)

    def resident(self) -> set[Value]:
        """Starts from all that a dot's result could flow into, and drops values until the rest agree."""
        sources: dict[Value, list[Value]] = defaultdict(list)
        products = []
        for op in self._nesting.block:
            if isinstance(op, Dot):
                products.append(op.result)
                sources[op.result] = [op.accumulator] if op.accumulator else []
            elif isinstance(op, (ForOp, IfOp)):
                for source, target in flows(op):
                    sources[target].append(source)
        takers = reversed_edges(sources)
        resident = reachable(products, takers)

        def handed_on(value: Value) -> bool:
            return value in resident and resident.issuperset(takers[value]) and self._is_consumed(value)

        def stays(value: Value) -> bool:
            fed = all(self._is_zero(source) or handed_on(source) for source in sources[value])
            return fed and (value in self._def_use.makers or handed_on(value)) and self._has_one_home(value)

        while dropped := {value for value in resident if not stays(value)}:
            resident -= dropped
        return resident

    def _is_zero(self, value: Value) -> bool:
        return is_zero(value, self._def_use.makers)

    def _has_one_home(self, value: Value) -> bool:
        """L0C cannot be copied, so all paths through a loop or a branch must add to the same sum, or start afresh."""
        op = self._def_use.makers.get(value)
        if isinstance(op, ForOp):
            carried = op.carried[op.results.index(value)]
            return set(self._starts(carried.next, op.body)) <= {carried.argument}
        if isinstance(op, IfOp):
            starts = set(self._starts_in_arms(op, value))
            return len(starts) <= 1 and not any(self._nesting.home[start] in op.blocks for start in starts)
        return True

    def _starts(self, value: Value, block: Block) -> list[Value]:
        """The sums that the block adds to, to make the value. One that begins in an inner loop or branch is its own."""
        op, home = self._def_use.makers.get(value), self._nesting.home
        if self._is_zero(value):
            return []
        if home[value] is not block or not isinstance(op, (Dot, ForOp, IfOp)):
            return [value]
        if isinstance(op, Dot):
            return self._starts(op.accumulator, block) if op.accumulator else []
        taken = [op.initial[op.results.index(value)]] if isinstance(op, ForOp) else self._starts_in_arms(op, value)
        outer = [inner for inner in taken if home[inner] not in op.blocks]
        return [start for inner in outer for start in self._starts(inner, block)] or [value]

    def _starts_in_arms(self, branch: IfOp, result: Value) -> list[Value]:
        position = branch.results.index(result)
        return [start for arm in branch.blocks for start in self._starts(yielded(arm)[position], arm)]

    def _is_consumed(self, value: Value) -> bool:
        """Whether the value is only ever passed on or accumulated onto, and on any one path only once."""
        nesting, users = self._nesting, self._def_use.users[value]
        depth = len(nesting.loops(nesting.home[value]))
        for op in users:
            passes = isinstance(op, ForOp) or (isinstance(op, YieldOp) and not isinstance(nesting.parent(op), WhileOp))
            accumulates = isinstance(op, Dot) and value not in (op.a, op.b)
            if not (passes or accumulates) or len(nesting.loops(nesting.block[op])) > depth:
                return False
        return all(self._are_exclusive(one, other) for one, other in combinations(users, 2))

    def _are_exclusive(self, one: Op, other: Op) -> bool:
        """Whether they are in different arms of one branch."""
        nesting = self._nesting
        for a, b in zip(nesting.chain(one), nesting.chain(other)):
            if a is not b:
                return nesting.block[a] is not nesting.block[b] and isinstance(nesting.parent(a), IfOp)
        return False

"""Counts how often a block has run, to pick slots and flag ids that rotate.

A count is carried through every loop and branch around its block, so it holds for any bounds, and it runs on from
one pass of an outer loop to the next.
"""

from collections import defaultdict
from collections.abc import Sequence

from tiletick.sim.dtypes import I32
from tiletick.sim.ir import arith
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import Carried, ForOp, IfOp, WhileOp, set_yielded, yielded
from tiletick.sim.ir.fields import Attribute
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.ir.values import Value


class Turn(Op, name="turn"):
    """How often its block has run before, modulo the period. Only ops of that block use it."""

    period = Attribute[int]()


def turn(code: OpBuilder, period: int) -> Value:
    result = code.emit(Turn, (), I32, period=period)
    result.name = "slot"
    return result


def insert_counters(body: Block) -> None:
    """Replaces each `turn` by the remainder of a counter. A block has one counter, however many turns it has."""
    nesting, start = Nesting(body), OpBuilder(body.ops[-1].site)
    turns: dict[Block, list[Turn]] = defaultdict(list)
    for op, block in nesting.block.items():
        if isinstance(op, Turn):
            turns[block].append(op)
    for block, own in turns.items():
        _carry(start.constant(0, I32), nesting.around[block], own, nesting)
    body.ops[:0] = start.ops
    after_pass("insert-counters", body)


def _carry(count: Value, path: Sequence[Op], turns: Sequence[Turn], nesting: Nesting) -> Value:
    """Passes the count through the ops of `path` to the block of the turns. Returns the count on the way out."""
    if not path:
        return _count(count, nesting.block[turns[0]], turns)
    op, *deeper = path
    holder = nesting.block[(deeper or turns)[0]]

    def through(block: Block, entering: Value) -> Value:
        return _carry(entering, deeper, turns, nesting) if block is holder else entering

    result = Value(I32, "count")
    if isinstance(op, ForOp):
        argument = Value(I32, "count")
        following = through(op.body, argument)
        op.carried = [*op.carried, Carried(count, argument, following, result)]
        return result
    assert isinstance(op, (IfOp, WhileOp))
    if isinstance(op, IfOp):
        op.require_else()
    else:
        op.initial = [*op.initial, count]
    for block in op.blocks:
        if isinstance(op, WhileOp):
            count = Value(I32, "count")
            block.arguments = [*block.arguments, count]
        leaving = through(block, count)
        set_yielded(block, [*yielded(block), leaving], op.site)
    op.results = [*op.results, result]
    return result


def _count(count: Value, block: Block, turns: Sequence[Turn]) -> Value:
    """Computes the turns at the start of the block, and returns the count for its next run."""
    code = OpBuilder(block.ops[-1].site)
    by_period: dict[int, Value] = {}
    for period in dict.fromkeys(op.period for op in turns):
        by_period[period] = code.binary(arith.RemUI, count, period)
        by_period[period].name = "slot"
    following = code.binary(arith.AddI, count, 1)
    renaming = {result: by_period[op.period] for op in turns for result in op.results}
    for op in block.ops:
        if not renaming.keys().isdisjoint(op.operands):
            op.operands = [renaming.get(value, value) for value in op.operands]
    block.ops = [*code.ops, *(op for op in block.ops if not isinstance(op, Turn))]
    return following

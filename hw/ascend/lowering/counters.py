"""Counts how often a block has run, to pick slots and flag ids that rotate.

A count is carried through every loop and branch round its block, so it holds for any bounds, and it runs on from
one pass of an outer loop to the next.
"""

from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.dtypes import I32
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Nesting, blocks_of
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import legacy_op


class Counters:
    def __init__(self) -> None:
        self._turns: dict[Block, dict[int, Value]] = {}

    def turn(self, block: Block, period: int) -> Value:
        """How often the block ran before, modulo the period. It is defined once `insert` has been called."""
        return self._turns.setdefault(block, {}).setdefault(period, Value(I32, "slot"))

    def insert(self, body: Block) -> None:
        nesting = Nesting(body)
        start = Writer(body.ops[-1].site)
        for block in self._turns:
            path = nesting.around[block]
            inner = [nesting.block[op] for op in path[1:]] + [block]
            self._thread(block, list(zip(path, inner)), start.constant(0))
        body.ops[:0] = start.ops

    def _thread(self, counted: Block, path: list[tuple[Op, Block]], count: Value) -> Value:
        """From the count on the way in to the count on the way out."""
        if not path:
            writer = Writer(counted.ops[-1].site)
            for period, turn in self._turns[counted].items():
                writer.ops.append(legacy_op("remui", writer.site, [count, writer.constant(period)], [turn]))
            following = writer.binary("addi", count, 1)
            counted.ops[:0] = writer.ops
            return following
        op, inner = path[0]
        if op.name == "if":
            if len(op.regions) == 1:
                op.regions = [*op.regions, Region([Block(ops=[legacy_op("yield", op.site)])])]
        else:
            op.operands = [*op.operands, count]
        for block in blocks_of(op):
            if op.name != "if":
                block.arguments = [*block.arguments, count := Value(I32, "count")]
            leaving = self._thread(counted, path[1:], count) if block is inner else count
            block.ops[-1].operands = [*block.ops[-1].operands, leaving]
        op.results = [*op.results, Value(I32, "count")]
        return op.results[-1]

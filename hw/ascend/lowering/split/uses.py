"""Where each value of a tile program is made and used."""

from collections import defaultdict

from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.dots import is_zero


class Uses:
    def __init__(self, body: Block) -> None:
        self.nesting = Nesting(body)
        self.maker: dict[Value, Op] = {}
        self.home: dict[Value, Block] = {
            argument: block for block in self.nesting.around for argument in block.arguments
        }
        self.of: dict[Value, list[tuple[Op, int]]] = defaultdict(list)
        for op, block in self.nesting.block.items():
            self.maker.update(dict.fromkeys(op.results, op))
            self.home.update(dict.fromkeys(op.results, block))
            for position, operand in enumerate(op.operands):
                self.of[operand].append((op, position))

    def made_by(self, value: Value, *names: str) -> Op | None:
        op = self.maker.get(value)
        return op if op and op.name in names else None

    def is_zero(self, value: Value) -> bool:
        return is_zero(value, self.maker)

"""Sums of matrix products, which a matrix unit adds up as it goes."""

from collections.abc import Callable, Mapping

from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import all_blocks
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import declared, makers_of, users_of

ACCUMULATOR = 2
"""Its place among the operands of a `dot`."""


def is_zero(value: Value, makers: Mapping[Value, Op]) -> bool:
    op = makers.get(value)
    if op and op.name == "broadcast":
        return is_zero(op.operands[0], makers)
    return op is not None and op.name == "constant" and op.attributes["value"] == 0


def fuse_additions(body: Region, accepts: Callable[[Op], bool] = lambda maker: True) -> None:
    """`x + dot(a, b)` becomes `dot(a, b, x)`, as in Triton's compiler, unless `accepts` refuses the op that makes x."""
    makers, users = makers_of(body), users_of(body)
    for block in all_blocks(body.entry):
        for op in [op for op in block.ops if op.name in ("addf", "addi")]:
            for product, other in (op.operands[::-1], op.operands):
                dot = makers.get(product)
                if not (dot and dot.name == "dot" and dot in block.ops and len(users[product]) == 1):
                    continue
                fits = other.type == product.type and (other not in makers or accepts(makers[other]))
                if fits and all(is_zero(start, makers) for start in dot.operands[ACCUMULATOR:]):
                    op.become(declared("dot"))
                    op.operands, op.attributes = [*dot.operands[:ACCUMULATOR], other], dot.attributes
                    block.ops.remove(dot)
                    break

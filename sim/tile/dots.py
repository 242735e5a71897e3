"""Sums of matrix products, which a matrix unit adds up as it goes."""

from collections.abc import Callable, Mapping

from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import all_blocks
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.value_ops import Broadcast, Dot


def is_zero(value: Value, makers: Mapping[Value, Op]) -> bool:
    op = makers.get(value)
    if isinstance(op, Broadcast):
        return is_zero(op.source, makers)
    return isinstance(op, Constant) and op.value == 0


def fuse_additions(body: Region, accepts: Callable[[Op], bool] = lambda maker: True) -> None:
    """`x + dot(a, b)` becomes `dot(a, b, x)`, as in Triton's compiler, unless `accepts` refuses the op that makes x."""
    def_use = DefUse(body)
    makers, users = def_use.makers, def_use.users
    for block in all_blocks(body.entry):
        for addition in [op for op in block.ops if isinstance(op, (arith.AddF, arith.AddI))]:
            for product, other in ((addition.rhs, addition.lhs), (addition.lhs, addition.rhs)):
                dot = def_use.maker(product, Dot)
                if not (dot and dot in block.ops and len(users[product]) == 1):
                    continue
                fits = other.type == product.type and (other not in makers or accepts(makers[other]))
                if fits and (dot.accumulator is None or is_zero(dot.accumulator, makers)):
                    fused = addition.become(Dot)
                    fused.operands, fused.attributes = [dot.a, dot.b, other], dot.attributes
                    block.ops.remove(dot)
                    break

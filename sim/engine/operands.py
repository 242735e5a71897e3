"""Finds a handler's operands by role, without asking the op again for each instruction."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from tiletick.sim.ir.fields import Operand, OptionalOperand
from tiletick.sim.ir.program import Op


def picker(op: Op, *wanted: Operand | OptionalOperand) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """From the operands of a handler's call to two or more wanted ones. One that the op lacks comes as None."""
    absent = len(op.operands)
    pick = itemgetter(*(next(iter(op.positions(operand.role)), absent) for operand in wanted))
    return lambda operands: pick((*operands, None))

"""Whether a persistent kernel's one outer loop can be sampled, as the loop of a folded grid is.

Iterations are left out in whole periods of whatever rotates, so slots and flag ids come round as they would.
"""

from collections.abc import Callable, Sequence
from math import lcm
from typing import NamedTuple

from tiletick.sim.ir.arith import AndI, Mod, RemSI, RemUI
from tiletick.sim.ir.arithmetic import Select
from tiletick.sim.ir.control import ForOp, IfOp, LoopOp
from tiletick.sim.ir.dataflow import inductions
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Allocate, ByteView, Reinterpret, Subview, ViewOp

SyncChoices = Callable[[Op], Sequence[Value]]
"""The operands of an op that decide which flags are set and awaited. Only the machine knows them."""

WRAPPING = (RemSI, RemUI, Mod, AndI)
"""The ops whose result comes round again as their left operand grows."""


class SkippableLoop(NamedTuple):
    op: ForOp
    period: int
    inductions: dict[Value, Value]
    """The carried integers that grow by a fixed amount, with that amount. A gap leaves other values as they are."""


def long_loop(body: Region, sync_choices: SyncChoices) -> SkippableLoop | None:
    """None unless there is one outermost loop, with a known period, whose carried integers can be skipped ahead."""
    loops: list[Op] = [op for op in body.walk() if isinstance(op, LoopOp)]
    outer = set(loops).difference(*map(inside, loops))
    if len(outer) != 1 or not isinstance(loop := outer.pop(), ForOp) or any(op.successors for op in body.walk()):
        return None
    def_use, growing = DefUse(body), inductions(loop, body)
    for carried in loop.carried:
        value = carried.argument
        is_data = value.space != GLOBAL if value.space else value.dtype.kind == "float"
        if not is_data and value not in growing and loop.index in reachable([carried.next], def_use.sources):
            return None
    period = _period(loop, def_use, sync_choices)
    return SkippableLoop(loop, period, growing) if period else None


def _period(loop: ForOp, def_use: DefUse, sync_choices: SyncChoices) -> int | None:
    """After how many iterations the slots and the flags come round."""
    period = 2
    choices = (value for op in inside(loop) for value in (*_slot_choices(op), *sync_choices(op)))
    rotating = reachable(choices, def_use.sources)
    for op in inside(loop):
        if not isinstance(op, WRAPPING) or op.result not in rotating or op.result.dtype.bits == 1:
            continue
        if reachable(op.operands, def_use.sources).isdisjoint([loop.index, *loop.arguments]):
            continue
        if (by := def_use.constant(op.rhs)) is None:
            return None
        number = abs(int(by))
        period = lcm(period, 1 << number.bit_length() if isinstance(op, AndI) else max(number, 1))
    return period


def _slot_choices(op: Op) -> Sequence[Value]:
    """The operands that pick a buffer, or a place on chip."""
    if isinstance(op, (IfOp, Select)):
        return [op.condition] if any(value.space for value in op.results) else ()
    if not isinstance(op, ViewOp) or op.result.space == GLOBAL:
        return ()
    match op:
        case Allocate():
            return [op.address]
        case Subview():
            return op.offsets
        case Reinterpret():
            return [op.offset]
        case ByteView():
            return [op.shift]
    return ()

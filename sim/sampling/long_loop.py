"""Whether a persistent kernel's one outer loop can be sampled, as the loop of a folded grid is.

Iterations are left out in whole periods of whatever rotates, so slots and flag ids come round as they would.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import lcm
from typing import Any, NamedTuple

from tiletick.sim.engine.thread import Thread
from tiletick.sim.ir.arith import AndI, Mod, RemSI, RemUI
from tiletick.sim.ir.arithmetic import converter
from tiletick.sim.ir.control import ForOp, LoopOp
from tiletick.sim.ir.dataflow import inductions
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import is_target_op

WRAPPING = (RemSI, RemUI, Mod, AndI)
"""The ops whose result comes round again as their left operand grows."""


class SkippableLoop(NamedTuple):
    op: ForOp
    period: int
    inductions: dict[Value, Value]
    """The carried integers that grow by a fixed amount, with that amount. A gap leaves other values as they are."""


def long_loop(body: Region) -> SkippableLoop | None:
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
    period = _period(loop, def_use)
    return SkippableLoop(loop, period, growing) if period else None


def _period(loop: ForOp, def_use: DefUse) -> int | None:
    """After how many iterations the slots and the flags come round."""
    period = 2
    rotating = reachable((value for op in inside(loop) for value in _choices(op)), def_use.sources)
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


class LongLoop:  # for the executor, until it has its own hook
    def __init__(self, body: Region, registers: dict[Value, int]) -> None:
        self._loop, self._registers = long_loop(body), registers
        self.op = self._loop and self._loop.op

    def iterations(self, indices: range, registers: list[Any], thread: Thread) -> Iterator[tuple[int, int]]:
        run = thread.run
        if not (run.skips_iterations and run.waves and self._loop):
            yield from enumerate(indices)
            return
        following = 0
        for number in run.waves(thread, len(indices)):
            if gap := number - following:
                thread.loops.clear()
                for value, step in self._loop.inductions.items():
                    place = self._registers[value]
                    registers[place] = converter(value.dtype)(registers[place] + gap * registers[self._registers[step]])
            following = number + 1
            yield number, indices[number]


def _keeps_flags(region: Region) -> bool:
    """Whether a branch waits for every flag that it sets, so that later iterations do not depend on its being taken."""
    balance: Counter[str] = Counter()
    for op in (op for block in region.blocks for op in block.ops if is_target_op(op)):
        if op.name in ("set_flag", "wait_flag"):
            balance[repr(sorted(op.attributes.items()))] += 1 if op.name == "set_flag" else -1
        elif op.name != "pipe_barrier" and not any(value.space for value in op.operands):
            return False
    return not any(balance.values())


def _choices(op: Op) -> Sequence[Value]:
    """The operands that pick a branch, a slot on chip, a flag, or the mode of a unit flag."""
    if op.name == "if" and not any(value.space for value in op.results) and all(map(_keeps_flags, op.regions)):
        return ()
    if op.name in ("if", "allocate") or (op.name == "select" and op.results[0].space):
        return op.operands[:1]
    if op.name in ("subview", "reinterpret", "byte_view") and op.results[0].space != GLOBAL:
        return op.operands[1 : 1 + len(op.operands) // 3 if op.name == "subview" else 2]
    if is_target_op(op) and not any(value.space for value in op.operands):
        return op.operands
    return op.group("unit_flag_cond")

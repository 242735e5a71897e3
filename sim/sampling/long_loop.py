"""The shortcut for a persistent kernel: its one outer loop is sampled as a folded grid is, by `wave_sampling`.

Iterations are left out in whole periods of whatever rotates, so slots and flag ids come round as they would.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import lcm
from typing import Any, NamedTuple

from tiletick.sim.engine.thread import Thread
from tiletick.sim.ir.arithmetic import converter
from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.dataflow import inductions
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import LOOPS, is_target_op, makers_of, sources_of

_WRAPPING = ("remsi", "remui", "mod", "andi")


class Shape(NamedTuple):
    period: int
    inductions: dict[Value, Value]
    """The carried integers that grow by a fixed amount, with that amount. Other carried values wait out a gap."""


class LongLoop:
    def __init__(self, body: Region, registers: dict[Value, int]) -> None:
        self._body, self._registers = body, registers
        loops = [op for op in body.walk() if op.name in LOOPS]
        outer = set(loops).difference(*map(inside, loops))
        plain = not any(op.successors for op in body.walk())
        self.op = outer.pop() if len(outer) == 1 and plain else None

    @cached_property
    def shape(self) -> Shape | None:
        """None if it cannot be skipped ahead: a carried integer follows the index, or a period is unknown."""
        if self.op is None or self.op.name != "for":
            return None
        block, makers, sources = self.op.regions[0].entry, makers_of(self._body), sources_of(self._body)
        index, *carried = block.arguments
        growing = inductions(self.op, self._body)
        for value, following in zip(carried, yielded(block)):
            is_data = value.space not in (None, GLOBAL) or (not value.space and value.dtype.kind == "float")
            if not is_data and value not in growing and index in reachable([following], sources):
                return None
        period = 2
        rotating = reachable((value for op in inside(self.op) for value in _choices(op)), sources)
        for op in inside(self.op):
            if op.name in _WRAPPING and op.results[0] in rotating and op.results[0].dtype.bits > 1:
                if reachable(op.operands, sources).isdisjoint(block.arguments):
                    continue
                if (by := makers.get(op.operands[1])) is None or by.name != "constant":
                    return None
                number = abs(int(by.attributes["value"]))
                period = lcm(period, 1 << number.bit_length() if op.name == "andi" else max(number, 1))
        return Shape(period, growing)

    def iterations(self, indices: range, registers: list[Any], thread: Thread) -> Iterator[tuple[int, int]]:
        """The number and the index of each iteration to run."""
        run = thread.run
        if not (run.skips_iterations and run.waves and self.shape):
            yield from enumerate(indices)
            return
        following = 0
        for number in run.waves(thread, len(indices)):
            if gap := number - following:
                thread.loops.clear()  # this one's length no longer foretells the run's
                for value, step in self.shape.inductions.items():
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

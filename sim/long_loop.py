"""The shortcut for a persistent kernel: its one outer loop is sampled as the blocks of a large grid are.

Iterations are left out in whole periods of whatever rotates, so slots and flag ids come round as they would.
"""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import lcm
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dataflow import is_target_op
from tiletick.sim.dtypes import Array
from tiletick.sim.layout import GLOBAL
from tiletick.sim.program import Op, Region, Value
from tiletick.sim.recorder import ThreadLog
from tiletick.sim.sampling import Pick, covers, is_uneven, sample_launch
from tiletick.sim.scalars import converter
from tiletick.sim.thread import Thread
from tiletick.sim.tiles.ssa import LOOPS, inside, makers_of, sources_of, upstream, yielded
from tiletick.sim.timeline import Timeline
from tiletick.sim.work import Known, work_of_iterations

_WRAPPING = ("remsi", "remui", "mod", "andi")
_LEAST_TRIPS = 24
_MOST_CORRECTION = 0.25


class Shape(NamedTuple):
    period: int
    inductions: Sequence[tuple[Value, Value]]
    """The carried integers that grow by a fixed amount, with that amount. Other carried values wait out a gap."""


class LongLoop:
    def __init__(self, body: Region, registers: dict[Value, int]) -> None:
        self._body, self._registers = body, registers
        loops = [op for op in body.walk() if op.name in LOOPS]
        outer = set(loops).difference(*map(inside, loops))
        plain = not any(op.successors for op in body.walk())
        # Each of several loops would see a cache that the others' gaps had left too empty.
        self.op = outer.pop() if len(outer) == 1 and plain else None

    @cached_property
    def _shape(self) -> Shape | None:
        """None if it cannot be skipped ahead: a carried integer follows the index, or a period is unknown."""
        assert self.op
        block, makers, sources = self.op.regions[0].entry, makers_of(self._body), sources_of(self._body)
        index, *carried = block.arguments
        inductions = []
        for value, following in zip(carried, yielded(block)):
            if value.space or value.dtype.kind == "float":
                continue
            maker = makers.get(following)
            steps = [x for x in maker.operands if x is not value] if maker and maker.name == "addi" else []
            if len(steps) == 1 and upstream(steps, sources).isdisjoint(block.arguments):
                inductions.append((value, steps[0]))
            elif index in upstream([following], sources):
                return None
        period = 2
        rotating = upstream((value for op in inside(self.op) for value in _choices(op)), sources)
        for op in inside(self.op):
            if op.name in _WRAPPING and op.results[0] in rotating and op.results[0].dtype.bits > 1:
                if upstream(op.operands, sources).isdisjoint(block.arguments):
                    continue
                if (by := makers.get(op.operands[1])) is None or by.name != "constant":
                    return None
                number = abs(int(by.attributes["value"]))
                period = lcm(period, 1 << number.bit_length() if op.name == "andi" else max(number, 1))
        return Shape(period, inductions)

    def iterations(self, indices: range, registers: list[Any], thread: Thread) -> Iterator[tuple[int, int]]:
        """The number and the index of each iteration to run."""
        run, trips = thread.run, len(indices)
        if not run.skips_iterations or trips < _LEAST_TRIPS or not self._shape or trips < self._shape.period:
            yield from enumerate(indices)
            return
        log, (period, inductions) = run.recorder.threads[thread.index], self._shape
        before = len(log.issued)
        yield from enumerate(indices[:period])
        size = (len(log.issued) - before) * run.launch.blocks // period
        picks = sample_launch(trips, period, size, run.settings.sample_instructions)
        picks = picks and self._weighed(picks, indices, registers)
        if not picks:
            yield from enumerate(indices[period:], period)
            return
        thread.loops.clear()  # this one's length no longer foretells the run's
        for done, (number, weight) in enumerate(picks[period:], period):
            if gap := number - picks[done - 1].block - 1:
                # The dispatcher is some iterations ahead of the pipes, and the caches see only what those have done.
                finished = period + bisect(log.sampled, (run.recorder.rows_done / run.launch.blocks,))
                run.skips_iterations(picks[finished].block / finished)
                for value, step in inductions:
                    place = self._registers[value]
                    registers[place] = converter(value.dtype)(registers[place] + gap * registers[self._registers[step]])
            log.sampled.append((len(log.issued), weight))
            yield number, indices[number]

    @cached_property
    def _work(self) -> Callable[[Known, range], Array | None]:
        assert self.op
        return work_of_iterations(self.op)

    def _weighed(self, picks: Sequence[Pick], indices: range, registers: list[Any]) -> Sequence[Pick] | None:
        """The picks, standing for as much work as is left out. None if that is unlike their own."""
        work = self._work({value: registers[place] for value, place in self._registers.items()}, indices)
        if work is None or not is_uneven(picks, work):
            return picks
        numbers, weights = map(np.array, zip(*picks))
        scale = np.delete(work, numbers).sum() / max(work[numbers] @ (weights - 1), 1)
        if not covers(picks, work) or abs(scale - 1) > _MOST_CORRECTION:
            return None
        return [Pick(number, 1 + (weight - 1) * scale) for number, weight in picks]


def _choices(op: Op) -> Sequence[Value]:
    """The operands that pick a branch, a slot on chip, a flag, or the mode of a unit flag."""
    if op.name in ("if", "allocate") or (op.name == "select" and op.results[0].space):
        return op.operands[:1]
    if op.name in ("subview", "reinterpret", "byte_view") and op.results[0].space != GLOBAL:
        return op.operands[1 : 1 + len(op.operands) // 3 if op.name == "subview" else 2]
    if is_target_op(op) and not any(value.space for value in op.operands):
        return op.operands
    return op.group("unit_flag_cond")


def extrapolated_end(timeline: Timeline, logs: Sequence[ThreadLog]) -> float:
    """When the last thread would have ended. Luck on shared links evens out, so all go at one pace for each row."""
    rows, cycles = np.zeros((2, len(logs)))
    for number, log in enumerate(logs):
        if log.sampled:
            firsts, weights = map(np.array, zip(*log.sampled))
            done = timeline.rows.done[slice(*np.searchsorted(timeline.rows.thread, (number, number + 1)))]
            reached = np.maximum.accumulate(np.r_[0, done])[firsts]
            rows[number], cycles[number] = np.diff([firsts, reached]) @ (weights[:-1] - 1)
    return float(max(timeline.threads.end + rows * cycles.sum() / max(rows.sum(), 1)))

"""Evaluates only the scalars that control a thread's `while` loops and branches, to see whether they end.

An endless loop would otherwise be simulated, with all its instructions, until it passed the limit of iterations.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.evaluation.evaluator import Evaluator, Given, LaneValues
from tiletick.sim.evaluation.functions import in_every_lane
from tiletick.sim.evaluation.views import uniform
from tiletick.sim.io.limits import OPEN_LOOP
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.control import ControlOp, LoopOp, WhileOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Block, MachineOp, Op, Region
from tiletick.sim.ir.ssa import walk
from tiletick.sim.ir.values import Value

_ENDLESS = "this loop, which may never end,"
_UNCHANGING = "this loop, which never ends since nothing in its condition changes,"
_PATIENCE = 1_500_000
"""The ops that may be evaluated for all the threads of one stream together."""
_LEAP_AFTER, _LONGEST_LEAP = 64, 1 << 14
"""Iterations: after how many a loop is tried many at a time, and the most at once."""


class _TooLong(Exception):
    pass


class TerminationCheck(Evaluator[LaneValues]):
    """Of one stream. It has one lane, the thread that is being checked."""

    def __init__(self, body: Region) -> None:
        def_use = DefUse(body)
        controls = (op for op in body.walk() if isinstance(op, ControlOp))
        self._open = {op for op in controls if any(isinstance(each, WhileOp) or each.successors for each in walk(op))}
        """The loops without a trip count, the plain branches, and the ops around them."""
        self.polling = {op.site for op in self._open if isinstance(op, WhileOp) and _polls(op, def_use)}
        """The `while` loops that only memory can end."""
        roots = [value for op in self._open for value in op.control_operands]
        super().__init__(reachable(roots, def_use.sources_and_controls, _is_scalar) if roots else ())
        self._body, self._left, self._most_turns, self._block = body, _PATIENCE, OPEN_LOOP.value, 0

    def require_end(
        self, arguments: Sequence[View | int | float], block: int, blocks: int, copy: int, copies: int
    ) -> None:
        """Raises InputError for a loop that this thread is sure not to leave within the limit."""
        if self._open:
            self._block, lanes = block, LaneValues()
            lanes.start(self._body, arguments, [blocks], uniform(block), uniform(copy), copies)
            with suppress(_TooLong):
                self.run(self._body, lanes, np.ones(1, bool))

    def visits(self, op: Op) -> bool:
        return op in self._open or (isinstance(op, MachineOp) and op.results_are_known)

    def visit(self, op: Op, lanes: LaneValues, active: Array) -> None:
        operands = [lanes[value] for value in op.operands]
        known: Sequence[int] = ()
        if isinstance(op, MachineOp) and all(operand is not None for operand in operands):
            known = op.known_results(self._block, [operand.item() for operand in operands])
        lanes.bind(op.results, [*map(in_every_lane, known, op.results)])

    def block(self, block: Block, lanes: LaneValues, active: Array) -> None:
        self._left -= 1 + len(self.steps(block))
        if self._left < 0:
            raise _TooLong
        super().block(block, lanes, active)

    def may_go_back(self, branch: Op, turns: int) -> bool:
        if turns > self._most_turns:
            raise InputError(OPEN_LOOP.refusal(_ENDLESS), branch.site)
        return True

    def loop(self, op: LoopOp, lanes: LaneValues, active: Array) -> Given:
        before: Any = None

        def require_progress(number: int, carried: Given, running: Array) -> bool:
            nonlocal before
            state = [None if value is None else value.item() for value in carried]
            if state == before:
                raise InputError(OPEN_LOOP.refusal(_UNCHANGING), op.site)
            if number == self._most_turns or (number == _LEAP_AFTER and self._counts_on(op, before, carried, lanes)):
                raise InputError(OPEN_LOOP.refusal(_ENDLESS), op.site)
            before = state
            return True

        return self.in_turn(op, lanes, active, require_progress if isinstance(op, WhileOp) else lambda *_: True)

    def _counts_on(self, loop: LoopOp, before: Given, carried: Given, lanes: LaneValues) -> bool:
        """Whether the loop reaches the limit with each of its values going up in equal steps.

        The steps are a guess from the last iteration. It is checked on many iterations at once, one in each lane.
        """
        if any(op.regions or is_visited for block in loop.blocks for op, _, is_visited in self.steps(block)):
            return False
        known = {place: value for place, value in enumerate(carried) if value is not None}
        if any(before[place] is None for place in known) or any(
            value.dtype.kind not in "iu" for value in known.values()
        ):
            return False
        strides = {place: value - np.array(before[place], value.dtype) for place, value in known.items()}
        done, left = 0, self._most_turns - _LEAP_AFTER
        while done < left:
            count = min(max(done, _LEAP_AFTER), _LONGEST_LEAP, left - done)
            turns = np.arange(done, done + count + 1)
            guessed = {place: value + strides[place] * turns.astype(value.dtype) for place, value in known.items()}
            given = [guessed[place][:-1] if place in known else None for place in range(len(carried))]
            going, after, _ = self.iteration(loop, 0, given, lanes, np.ones(count, bool))
            if going is None or not going.all() or any(np.any(after[place] != guessed[place][1:]) for place in known):
                return False
            done += count
        return True


def _is_scalar(value: Value) -> bool:
    return not (value.space or value.shape)


def _polls(loop: WhileOp, def_use: DefUse) -> bool:
    """Whether its condition follows no counter of its own."""
    counters = [value for value in loop.test.arguments if value.dtype.bits > 1]
    return reachable(loop.control_operands, def_use.sources).isdisjoint(counters)

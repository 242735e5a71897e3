"""Evaluates only the scalars that control a thread's `while` loops and branches, to see whether they end.

An endless loop would otherwise be simulated, with all its instructions, until it passed the limit of iterations.
"""

from collections.abc import Sequence
from contextlib import suppress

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
        before = None

        def require_progress(number: int, carried: Given, running: Array) -> bool:
            nonlocal before
            state = [None if value is None else value.item() for value in carried]
            if state == before:
                raise InputError(OPEN_LOOP.refusal(_UNCHANGING), op.site)
            if number == self._most_turns:
                raise InputError(OPEN_LOOP.refusal(_ENDLESS), op.site)
            before = state
            return True

        return self.in_turn(op, lanes, active, require_progress if isinstance(op, WhileOp) else lambda *_: True)


def _is_scalar(value: Value) -> bool:
    return not (value.space or value.shape)


def _polls(loop: WhileOp, def_use: DefUse) -> bool:
    """Whether its condition follows no counter of its own."""
    counters = [value for value in loop.test.arguments if value.dtype.bits > 1]
    return reachable(loop.control_operands, def_use.sources).isdisjoint(counters)

"""Follows a program's control flow in many lanes at once. A mask says which lanes have reached an op."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import chain, count, repeat
from math import prod
from typing import Any, Generic, TypeVar

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.evaluation.functions import in_every_lane, lane_function, selected
from tiletick.sim.evaluation.views import ZERO, uniform, views_of
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import Function
from tiletick.sim.ir.control import CondBranchOp, ConditionOp, ControlOp, ForOp, IfOp, LoopOp, WhileOp, yielded
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.positions import BlockCount, BlockIndex, SubCount, SubIndex
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.program_ops import NumPrograms, ProgramId

Given = Sequence[Any]
"""The values that an op or a region passes on. Those past its end are unknown."""

MayIterate = Callable[[int, Given, Array], bool]
"""Asked before each iteration, with its number, what it carries and its lanes. If not, the loop's rest is unknown."""


class LaneValues(dict[Value, Any]):
    """Each value in every lane, as `functions` describes them. One that was never computed is unknown."""

    def __missing__(self, value: Value) -> Any:
        return None

    def bind(self, values: Sequence[Value], given: Given) -> None:
        self.update(zip(values, given if len(given) >= len(values) else chain(given, repeat(None))))

    def start(
        self,
        body: Region,
        arguments: Sequence[View | int | float],
        grid: Sequence[int],
        block: Array,
        copy: Array = ZERO,
        copies: int = 1,
    ) -> None:
        """Makes each lane a thread: that copy of the stream in that block. Blocks are numbered with x fastest."""
        for value, given in zip(body.entry.arguments, arguments):
            self[value] = views_of(given) if isinstance(given, View) else in_every_lane(given, value)
        positions: dict[type[Op], Array] = {BlockIndex: block, BlockCount: uniform(prod(grid))}
        positions |= {SubIndex: copy, SubCount: uniform(copies)}
        for op in body.walk():
            if isinstance(op, ProgramId):
                position = block // prod(grid[: op.axis]) % grid[op.axis]
            elif isinstance(op, NumPrograms):
                position = uniform(grid[op.axis])
            elif type(op) in positions:
                position = positions[type(op)]
            else:
                continue
            self.update({result: position.astype(result.dtype.numpy) for result in op.results})


L = TypeVar("L", bound=LaneValues)


class Evaluator(Generic[L]):
    """Computes only the `wanted` values. A subclass observes the ops that it `visits`, and says how far to follow
    loops and what to do where the path is unknown.
    """

    tolerated: tuple[type[Exception], ...] = (InputError, ArithmeticError, LookupError, ValueError)
    """An op that raises one of these has an unknown result. If a thread does reach it, the run reports the fault."""

    def __init__(self, wanted: Collection[Value]) -> None:
        self.wanted = wanted
        self.steps = cache(self._steps)
        self._order, self._yielded = cache(_in_order), cache(self._wanted_of_exit)

    def run(self, body: Region, lanes: L, active: Array) -> None:
        """The lanes have been started."""
        with np.errstate(all="ignore"):
            self.region(body, [lanes[value] for value in body.entry.arguments], lanes, active)

    # What subclasses decide

    def visits(self, op: Op) -> bool:
        """Whether to `visit` the op, or to enter its regions, even if none of its results is wanted."""
        return False

    def visit(self, op: Op, lanes: L, active: Array) -> None:
        """The active lanes have reached an op that is no control flow. This may give its results their values."""

    def runs_if_unknown(self, op: Op) -> int:
        """Which way the op goes is unknown. Returns how often to go through each of its ways all the same."""
        return 0

    def may_go_back(self, branch: Op, turns: int) -> bool:
        """Whether to follow a branch to an earlier block. It is the region's `turns`-th."""
        return False

    def loop(self, op: LoopOp, lanes: L, active: Array) -> Given:
        """Its results. `in_turn` is one way to get them."""
        raise NotImplementedError

    # Blocks and branches

    def _steps(self, block: Block) -> list[tuple[Op, Function | None, bool]]:
        """The ops that matter: each with its function if that is needed, and whether it is visited."""
        steps = []
        for op in block.ops:
            is_wanted, is_visited = any(value in self.wanted for value in op.results), self.visits(op)
            function = lane_function(op) if is_wanted else None
            if not op.is_terminator and (function or is_visited or (is_wanted and op.regions)):
                steps.append((op, function, is_visited))
        return steps

    def passed(self, values: Sequence[Value], lanes: L) -> Given:
        return [lanes[value] if value in self.wanted else None for value in values]

    def compute(self, op: Op, function: Function, lanes: L) -> None:
        operands, (result,) = [], op.results
        for value in op.operands:
            if (operand := lanes[value]) is None:
                lanes[result] = None
                return
            operands.append(operand)
        try:
            lanes[result] = function(*operands)
        except self.tolerated:
            lanes[result] = None

    def block(self, block: Block, lanes: L, active: Array) -> None:
        for op, function, is_visited in self.steps(block):
            if op.regions:
                lanes.bind(op.results, self.control(op, lanes, active))
                continue
            if function:
                self.compute(op, function, lanes)
            if is_visited:
                self.visit(op, lanes, active)

    def region(self, region: Region, arguments: Given, lanes: L, active: Array) -> Given:
        """What it yields. The test of a `while` gives its condition first."""
        entry = region.entry
        if len(region.blocks) == 1 and not (entry.ops and entry.ops[-1].successors):
            return self._enter_block(entry, arguments, lanes, active)
        order, turns = self._order(region), count(1)
        waiting = {entry: (active, arguments)}
        results: Given | None = None
        while waiting:
            block = min(waiting, key=order.__getitem__)
            active, arguments = waiting.pop(block)
            given, last = self._enter_block(block, arguments, lanes, active), block.terminator
            if not (isinstance(last, ControlOp) and last.successors):
                results = given if results is None else merged(active, given, results)
                continue
            for way, successor, (values, _) in zip(self._ways(last, lanes, active), last.successors, last.flows()):
                if not way.any() or (order[successor] <= order[block] and not self.may_go_back(last, next(turns))):
                    continue
                given = self.passed(values, lanes)
                if successor in waiting:
                    others, theirs = waiting[successor]
                    way, given = way | others, merged(way, given, theirs)
                waiting[successor] = way, given
        return results or ()

    def _enter_block(self, block: Block, arguments: Given, lanes: L, active: Array) -> Given:
        lanes.bind(block.arguments, arguments)
        self.block(block, lanes, active)
        return [value and lanes[value] for value in self._yielded(block)]

    def _wanted_of_exit(self, block: Block) -> list[Value | None]:
        last = block.terminator
        condition = [last.condition] if isinstance(last, ConditionOp) else []
        return [*condition, *(value if value in self.wanted else None for value in yielded(block))]

    def _ways(self, branch: Op, lanes: L, active: Array) -> Sequence[Array]:
        """The lanes that go to each successor."""
        if not isinstance(branch, CondBranchOp):
            return [active]
        if (condition := lanes[branch.condition]) is None:
            return [active, active] if self.runs_if_unknown(branch) else []
        return _sides(condition, active)

    def control(self, op: Op, lanes: L, active: Array) -> Given:
        """The results of an op with regions."""
        if isinstance(op, LoopOp):
            return self.loop(op, lanes, active)
        if not isinstance(op, IfOp):  # a scope, or partitions that all run
            arguments = self.passed(op.operands, lanes)
            first, *_ = [self.region(region, arguments, lanes, active) for region in op.regions]
            return first
        if (condition := lanes[op.condition]) is None:
            return self.unknown(op, lanes, active)
        taken, not_taken = _sides(condition, active)
        given = self.region(op.then_region, (), lanes, taken) if taken.any() else None
        if op.else_region and not_taken.any():
            others = self.region(op.else_region, (), lanes, not_taken)
            return others if given is None else merged(taken, given, others)
        return given or ()

    def unknown(self, op: Op, lanes: L, active: Array) -> Given:
        for _ in range(self.runs_if_unknown(op)):
            for region in op.regions:
                if region.blocks:
                    self.region(region, (), lanes, active)
        return ()

    # Loops

    def in_turn(self, op: LoopOp, lanes: L, active: Array, may_iterate: MayIterate) -> Given:
        """One iteration after another. `active` has an entry for each lane."""
        trips, running = None, active
        if isinstance(op, ForOp):
            if (trips := trips_of(op, lanes)) is None:
                return self.unknown(op, lanes, active)
            running = active & (trips > 0)
        carried = results = self.passed(op.initial, lanes)
        number, entered = 0, np.count_nonzero(active)
        while left := np.count_nonzero(running):
            if not may_iterate(number, carried, running):
                return self.unknown(op, lanes, running)
            going, carried, passed = self.iteration(op, number, carried, lanes, running)
            if going is None:
                return self.unknown(op, lanes, running)
            results = passed if left == entered else merged(running, passed, results)
            number += 1
            running = going if trips is None else going & (trips > number)
        return results

    def iteration(
        self, op: LoopOp, number: int | Array, carried: Given, lanes: L, active: Array
    ) -> tuple[Array | None, Given, Given]:
        """Returns the lanes that go on if that is known, what they carry on, and the results of those that stop."""
        if isinstance(op, ForOp):
            index = (lanes[op.lower] + number * lanes[op.step].astype(np.int64)).astype(op.index.dtype.numpy)
            lanes.bind([op.index, *op.arguments], [index, *carried])
            given = self.region(op.region, [lanes[value] for value in op.body.arguments], lanes, active)
            return active, given, given
        assert isinstance(op, WhileOp)
        condition, *passed = self.region(op.test_region, carried, lanes, active) or [None]
        if condition is None:
            return None, (), ()
        going = np.logical_and(active, condition)
        return going, self.region(op.region, passed, lanes, going) if np.count_nonzero(going) else (), passed


def trips_of(loop: ForOp, lanes: LaneValues) -> Array | None:
    lower, upper, step = (lanes[value] for value in loop.bounds)
    if lower is None or upper is None or step is None:
        return None
    return np.asarray(np.maximum(-((lower.astype(np.int64) - upper) // np.maximum(step, 1)), 0), np.int64)


def merged(mask: Array, these: Given, others: Given) -> Given:
    return [selected(mask, a, b) for a, b in zip(these, others)]


def _sides(condition: Array, active: Array) -> tuple[Array, Array]:
    return active & (condition != 0), active & (condition == 0)


def _in_order(region: Region) -> dict[Block, int]:
    """Each block's place: as they are listed, unless another order puts each after all that can branch to it."""
    listed = {block: place for place, block in enumerate(region.blocks)}
    successors = {block: last.successors if (last := block.terminator) else () for block in region.blocks}
    if all(listed[block] < listed[later] for block in listed for later in successors[block]):
        return listed
    try:
        return {block: -place for place, block in enumerate(TopologicalSorter(successors).static_order())}
    except CycleError:
        return listed

"""Evaluates a stream for all its threads and all their iterations at once, and shows an observer each op.

A loop's iterations become lanes of their own, so its body is evaluated once for all of them. That needs what the loop
carries into each iteration: a running sum if it only counts, and otherwise the ops that make the carried values are
first run one iteration at a time.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, Protocol

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Stream
from tiletick.sim.evaluation.evaluator import Evaluator, Given, trips_of
from tiletick.sim.evaluation.views import Views, combined
from tiletick.sim.ir.control import ForOp, LoopOp
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.values import Value
from tiletick.sim.sampling.coverage.dependence import Dependence
from tiletick.sim.sampling.coverage.lanes import EVERY, Lanes
from tiletick.sim.sampling.coverage.subject import Subject, Undecidable

_LANES = 1 << 17
"""About how many are evaluated together. More would fall out of the processor's caches."""
_MOST_TRIPS = 1 << 24
_MOST_TRIPS_IN_TURN = 1 << 17
_TRIPS_OF_A_WHILE = 16
"""A guess, which only decides how many lanes go through one together."""


class Observer(Protocol):
    def block(self, block: Block, lanes: Lanes, active: Array) -> None:
        """The active lanes enter a basic block."""

    def op(self, op: Op, lanes: Lanes, active: Array) -> None:
        """They reach an op that is no control flow."""

    def loop(self, op: Op, outer: Lanes, inner: Lanes, trips: Array) -> None:
        """Some lanes, a part of those around the loop, have been through it. `inner` are their iterations."""


def evaluate(
    subject: Subject, stream: Stream, dependence: Dependence, observer: Observer, *, by_iteration: bool
) -> Iterator[Lanes]:
    """Yields the threads, some at a time, as they finish.

    With `by_iteration`, each iteration of an outermost loop is a cell of its own.
    """
    evaluator, copies = _Observed(dependence, observer, subject.blocks if by_iteration else None), stream.copies
    for first in range(0, subject.blocks, _LANES):
        block, copy = np.divmod(np.arange(first * copies, min(first + _LANES, subject.blocks) * copies), copies)
        lanes = Lanes(dependence, block, block, np.zeros_like(block))
        lanes.start(stream.body, subject.arguments, subject.grid, block, copy, copies)
        evaluator.run(stream.body, lanes, EVERY)
        yield lanes


class _Exact(Evaluator[Lanes]):
    """It gives up where a path is unknown. Tiles are left to the lanes, which make them on demand."""

    tolerated = ()

    def __init__(self, dependence: Dependence, wanted: set[Value]) -> None:
        super().__init__({value for value in wanted if not value.shape})
        self._dependence = dependence
        self._only_counts = cache(dependence.only_counts)
        self._carrier = cache(lambda loop: _Exact(dependence, dependence.slice_of_loop(loop)))
        """For each loop, an evaluator of only what it carries."""

    def runs_if_unknown(self, op: Op) -> int:
        raise _depends_on_data(op)

    def may_go_back(self, branch: Op, turns: int) -> bool:
        raise Undecidable("its branches make a loop")

    def loop(self, op: LoopOp, lanes: Lanes, active: Array) -> Given:
        chosen = lanes.where(active)
        trips = _trips(op, lanes.part(chosen)) if isinstance(op, ForOp) else np.full(len(chosen), _TRIPS_OF_A_WHILE)
        pieces = np.split(chosen, np.flatnonzero(np.diff(np.cumsum(trips) // _LANES)) + 1)
        results = [self._iterate(op, lanes.part(piece)) for piece in pieces]

        def gathered(*parts: Array) -> Array:
            if all(len(part) == 1 and part == parts[0] for part in parts):
                return parts[0]
            whole = np.zeros(lanes.size, parts[0].dtype)
            for piece, part in zip(pieces, parts):
                whole[piece] = part
            return whole

        return [combined(gathered, *parts) for parts in zip(*results)]

    def _iterate(self, op: LoopOp, outer: Lanes) -> Given:
        """The results of a loop."""
        carrier = self._carrier(op)
        initial = carrier.passed(op.initial, outer)
        if isinstance(op, ForOp) and (self._only_counts(op) or all(value is None for value in initial)):
            trips = _trips(op, outer)
            inner, number = outer.iterations(trips)
            carried, results = carrier._by_sums(op, inner, number, trips, initial)
        else:
            trips, carried, results = carrier._one_by_one(op, outer)
            inner, number = outer.iterations(trips)
        self._spread(op, outer, inner, number, trips, carried)
        return results

    def _spread(self, op: LoopOp, outer: Lanes, inner: Lanes, number: Array, trips: Array, carried: Given) -> None:
        """`inner` has a lane for each iteration, with its `number` and what it carries."""

    def _by_sums(self, op: ForOp, inner: Lanes, number: Array, trips: Array, initial: Given) -> tuple[Given, Given]:
        """For a loop that only counts: what each iteration starts with, and the results."""
        starts = [inner.inherited(value) for value in initial]
        if not inner.size or all(value is None for value in initial):
            return starts, initial
        _, ends, _ = self.iteration(op, number, starts, inner, EVERY)
        lasts = np.cumsum(trips)
        carried: list[Any] = []
        results: list[Any] = []
        for first, start, end in zip(initial, starts, ends):
            if start is None or end is None:
                carried.append(None)
                results.append(None)
                continue
            added = np.broadcast_to(_count(end).astype(np.int64) - _count(start).astype(np.int64), inner.size)
            sums = np.r_[0, np.cumsum(added)]
            before = sums[lasts - trips]
            carried.append(_advanced(start, sums[:-1] - before[inner.origin]))
            results.append(_advanced(first, sums[lasts] - before))
        return carried, results

    def _one_by_one(self, op: LoopOp, outer: Lanes) -> tuple[Array, Given, Given]:
        """For any loop: each lane's trips, what each iteration starts with, and the results.

        The last test of a `while` counts as a trip.
        """
        trips, history = np.zeros(outer.size, np.int64), []

        def record(number: int, carried: Given, running: Array) -> bool:
            if number >= _MOST_TRIPS_IN_TURN:
                raise _too_long(op)
            trips[running] += 1
            history.append(carried)
            return True

        results = self.in_turn(op, outer.part(np.arange(outer.size)), np.ones(outer.size, bool), record)
        ran = np.arange(len(history)) < trips[:, None]
        return trips, [combined(partial(_by_lane, ran), *values) for values in zip(*history)], results


class _Observed(_Exact):
    def __init__(self, dependence: Dependence, observer: Observer, cells_in_a_wave: int | None) -> None:
        """`cells_in_a_wave` is given if the iterations of outermost loops are cells."""
        super().__init__(dependence, dependence.needed)
        self._observer, self._cells_in_a_wave = observer, cells_in_a_wave

    def visits(self, op: Op) -> bool:
        return True

    def visit(self, op: Op, lanes: Lanes, active: Array) -> None:
        self._observer.op(op, lanes, active)

    def block(self, block: Block, lanes: Lanes, active: Array) -> None:
        self._observer.block(block, lanes, active)
        super().block(block, lanes, active)

    def _spread(self, op: LoopOp, outer: Lanes, inner: Lanes, number: Array, trips: Array, carried: Given) -> None:
        if self._cells_in_a_wave and not outer.depth:
            inner.cell = (number + 1) * self._cells_in_a_wave + inner.block
        if inner.size:
            self.iteration(op, number, carried, inner, EVERY)
        self._observer.loop(op, outer, inner, trips)


def _depends_on_data(op: Op) -> Undecidable:
    return Undecidable(f"the path on line {op.site.line} depends on data")


def _too_long(loop: Op) -> Undecidable:
    return Undecidable(f"the loop on line {loop.site.line} is too long to follow")


def _trips(op: ForOp, lanes: Lanes) -> Array:
    if (trips := trips_of(op, lanes)) is None:
        raise _depends_on_data(op)
    if ((lanes[op.step] <= 0) & (trips > 0)).any() or trips.max() > _MOST_TRIPS:
        raise _too_long(op)
    return np.broadcast_to(trips, lanes.size)


def _by_lane(ran: Array, *history: Array) -> Array:
    """From a value in each iteration to its value in each iteration of each lane."""
    if all(len(value) == 1 and value == history[0] for value in history):
        return history[0]
    return np.asarray(np.stack([np.broadcast_to(value, len(ran)) for value in history], axis=1)[ran])


def _count(value: Any) -> Array:
    return np.asarray(value.offset if isinstance(value, Views) else value)


def _advanced(value: Any, amount: Array) -> Any:
    if isinstance(value, Views):
        return value._replace(offset=value.offset + amount)
    return (value.astype(np.int64) + amount).astype(value.dtype)

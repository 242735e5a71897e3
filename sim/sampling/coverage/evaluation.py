"""Evaluates a stream's control and address scalars for all its threads at once, and shows an observer each op.

Branches become masks. A loop's iterations become lanes of their own, so its body is evaluated once for all of them.
That needs what the loop carries into each iteration: a running sum if it only counts, and otherwise the ops that
make the carried values are first run one iteration at a time.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, Protocol

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Stream
from tiletick.sim.ir.arithmetic import converter
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import EXITS, LOOPS, control_operands
from tiletick.sim.sampling.coverage.dependence import Dependence, carried_by, passed_on
from tiletick.sim.sampling.coverage.lanes import EVERY, Functions, Lanes
from tiletick.sim.sampling.coverage.subject import Subject, Undecidable
from tiletick.sim.sampling.coverage.views import Views, combined, selected, uniform, views_of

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


class Evaluation:
    def __init__(self, subject: Subject, stream: Stream, dependence: Dependence, *, by_iteration: bool) -> None:
        """With `by_iteration`, each iteration of an outermost loop is a cell of its own."""
        self._subject, self._stream, self._dependence, self._by_iteration = subject, stream, dependence, by_iteration
        self._only_counts = cache(dependence.only_counts)
        self._carrying = cache(self._slice_of_loop)

    def run(self, observer: Observer) -> Iterator[Lanes]:
        """Yields the threads, some at a time, as they finish."""
        subject, body, copies = self._subject, self._stream.body, self._stream.copies
        functions = Functions(self._dependence.makers)
        arguments = [_given(value, given) for value, given in zip(body.entry.arguments, subject.arguments)]
        for first in range(0, subject.blocks, _LANES):
            block, copy = np.divmod(np.arange(first * copies, min(first + _LANES, subject.blocks) * copies), copies)
            lanes = Lanes(functions, block, block, np.zeros_like(block))
            for op in body.walk():
                if (position := self._position(op, block, copy)) is not None:
                    lanes.values[op.results[0]] = position.astype(op.results[0].dtype.numpy)
            with np.errstate(all="ignore"):
                self._region(body, arguments, lanes, EVERY, self._dependence.needed, observer)
            yield lanes

    def _position(self, op: Op, block: Array, copy: Array) -> Array | None:
        subject = self._subject
        if op.name == "program_id":
            return np.asarray(np.unravel_index(block, subject.grid[::-1])[2 - op.attributes["axis"]])
        if op.name == "num_programs":
            return uniform(subject.grid[op.attributes["axis"]])
        if op.name in ("block_count", "sub_count"):
            return uniform(subject.blocks if op.name == "block_count" else self._stream.copies)
        return {"block_index": block, "sub_index": copy}.get(op.name)

    def _region(
        self,
        region: Region,
        arguments: Sequence[Any],
        lanes: Lanes,
        active: Array,
        wanted: set[Value],
        observer: Observer | None,
    ) -> Sequence[Any]:
        """What it yields. Only the `wanted` values are computed."""
        entries: dict[Block, tuple[Array, Sequence[Any]]] = {region.entry: (active, arguments)}
        results: Sequence[Any] | None = None
        for block in _in_order(region):
            if block not in entries:
                continue
            active, arguments = entries[block]
            lanes.values.update(zip(block.arguments, arguments))
            if observer:
                observer.block(block, lanes, active)
            last = block.ops[-1] if block.ops and (block.ops[-1].successors or block.ops[-1].name in EXITS) else None
            for op in block.ops[:-1] if last else block.ops:
                self._op(op, lanes, active, wanted, observer)
            if last is None or not last.successors:
                given = _scalars(last.operands if last else (), lanes, wanted)
                results = given if results is None else _merged(active, given, results)
                continue
            ways = _ways(last, lanes, active) if last.name == "cond_branch" else [active]
            for way, successor, values in zip(ways, last.successors, passed_on(last)):
                given = _scalars(values, lanes, wanted)
                if successor in entries:
                    earlier, others = entries[successor]
                    entries[successor] = earlier | way, _merged(way, given, others)
                elif way.any():
                    entries[successor] = way, given
        return results or ()

    def _op(self, op: Op, lanes: Lanes, active: Array, wanted: set[Value], observer: Observer | None) -> None:
        is_wanted = not wanted.isdisjoint(op.results)
        if op.regions:
            if observer or is_wanted:
                control = self._loop if op.name in LOOPS else self._branches
                lanes.values.update(zip(op.results, control(op, lanes, active, wanted, observer)))
            return
        if is_wanted and not op.results[0].shape and (function := lanes.functions[op]):
            operands = [lanes[value] for value in op.operands]
            lanes.values[op.results[0]] = None if any(x is None for x in operands) else function(*operands)
        if observer:
            observer.op(op, lanes, active)

    def _branches(
        self, op: Op, lanes: Lanes, active: Array, wanted: set[Value], observer: Observer | None
    ) -> Sequence[Any]:
        regions = [region for region in op.regions if region.blocks]
        if op.name == "if":
            arguments, ways = [], _ways(op, lanes, active)
        else:  # a scope, or partitions that all run
            arguments, ways = _scalars(op.operands, lanes, wanted), [active] * len(regions)
        taken = [(region, way) for region, way in zip(regions, ways) if way.any()]
        given = [self._region(region, arguments, lanes, way, wanted, observer) for region, way in taken]
        if op.name == "if" and len(given) == 2:
            return _merged(ways[0], given[0], given[1])
        return given[0] if given else ()

    def _loop(self, op: Op, lanes: Lanes, active: Array, wanted: set[Value], observer: Observer | None) -> list[Any]:
        chosen = lanes.where(active)
        trips = _trips(op, lanes.part(chosen)) if op.name == "for" else np.full(len(chosen), _TRIPS_OF_A_WHILE)
        pieces = np.split(chosen, np.flatnonzero(np.diff(np.cumsum(trips) // _LANES)) + 1)
        results = [self._iterate(op, lanes.part(piece), wanted, observer) for piece in pieces]

        def gathered(*parts: Array) -> Array:
            if all(len(part) == 1 and part == parts[0] for part in parts):
                return parts[0]
            whole = np.zeros(lanes.size, parts[0].dtype)
            for piece, part in zip(pieces, parts):
                whole[piece] = part
            return whole

        return [combined(gathered, *parts) for parts in zip(*results)]

    def _iterate(self, op: Op, outer: Lanes, wanted: set[Value], observer: Observer | None) -> Sequence[Any]:
        """The results of a loop."""
        initial = _scalars(op.operands[3 * (op.name == "for") :], outer, self._dependence.needed)
        if op.name == "while" or not (self._only_counts(op) or all(value is None for value in initial)):
            trips, carried, results = self._in_turn(op, outer, initial)
            inner, number = outer.iterations(trips)
        else:
            trips = _trips(op, outer)
            inner, number = outer.iterations(trips)
            carried, results = self._by_sums(op, inner, number, trips, initial)
        if observer:
            if self._by_iteration and not outer.depth:
                inner.cell = (number + 1) * self._subject.blocks + inner.block
            if inner.size:
                self._body(op, inner, number, carried, EVERY, wanted, observer)
            observer.loop(op, outer, inner, trips)
        return results

    def _body(
        self,
        op: Op,
        lanes: Lanes,
        number: Array,
        carried: Sequence[Any],
        active: Array,
        wanted: set[Value],
        observer: Observer | None = None,
    ) -> tuple[Array, Sequence[Any], Sequence[Any]]:
        """One iteration: the lanes that go on, what they carry on, and what those that stop give as results."""
        if op.name == "for":
            lower, _, step = (lanes[value] for value in op.operands[:3])
            index = (lower + number * step).astype(op.regions[0].entry.arguments[0].dtype.numpy)
            given = self._region(op.regions[0], [index, *carried], lanes, active, wanted, observer)
            return active, given, given
        head, body = op.regions
        condition, *passed = self._region(head, carried, lanes, active, wanted, observer)
        going = active & (_known(condition, op) != 0)
        return going, self._region(body, passed, lanes, going, wanted, observer) if going.any() else carried, passed

    def _slice_of_loop(self, op: Op) -> set[Value]:
        values = [value for value in (*carried_by(op), *op.results) if value in self._dependence.needed]
        return self._dependence.slice([*values, *control_operands(op)])

    def _by_sums(
        self, op: Op, inner: Lanes, number: Array, trips: Array, initial: Sequence[Any]
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        """For a loop that only counts: what each iteration starts with, and the results."""
        starts = [inner.inherited(value) for value in initial]
        if not inner.size or all(value is None for value in initial):
            return starts, initial
        _, ends, _ = self._body(op, inner, number, starts, EVERY, self._carrying(op))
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

    def _in_turn(self, op: Op, outer: Lanes, carried: Sequence[Any]) -> tuple[Array, Sequence[Any], Sequence[Any]]:
        """For any loop: each lane's trips, what each iteration starts with, and the results.

        The last test of a `while` counts as a trip.
        """
        lanes, wanted = outer.part(np.arange(outer.size)), self._carrying(op)
        limit = _trips(op, outer) if op.name == "for" else np.full(outer.size, _MOST_TRIPS)
        active, trips = limit > 0, np.zeros(outer.size, np.int64)
        history, results = [carried], carried
        while active.any():
            if len(history) > _MOST_TRIPS_IN_TURN:
                raise Undecidable(f"the loop on line {op.site.line} is too long to follow")
            trips += active
            going, carried, passed = self._body(op, lanes, uniform(len(history) - 1), carried, active, wanted)
            results = passed if len(history) == 1 and op.name == "while" else _merged(active, passed, results)
            history.append(carried)
            active = going & (trips < limit)
        ran = np.arange(len(history)) < trips[:, None]
        return trips, [combined(partial(_by_lane, ran), *values) for values in zip(*history)], results


def _in_order(region: Region) -> Sequence[Block]:
    """Each block after all that can branch to it."""
    if len(region.blocks) == 1 and not (region.entry.ops and region.entry.ops[-1].successors):
        return region.blocks
    successors = {block: block.ops[-1].successors if block.ops else () for block in region.blocks}
    try:
        return [*TopologicalSorter(successors).static_order()][::-1]
    except CycleError:
        raise Undecidable("its branches make a loop") from None


def _given(value: Value, given: View | int | float) -> Any:
    if isinstance(given, View):
        return views_of(given)
    return np.array([converter(value.dtype)(given)], value.dtype.numpy)


def _scalars(values: Sequence[Value], lanes: Lanes, wanted: set[Value]) -> list[Any]:
    """Tiles are not passed from one block to another: there they are unknown."""
    return [lanes[value] if value in wanted and not value.shape else None for value in values]


def _known(value: Any, op: Op) -> Array:
    if value is None:
        raise Undecidable(f"the path on line {op.site.line} depends on data")
    return np.asarray(value)


def _ways(op: Op, lanes: Lanes, active: Array) -> list[Array]:
    condition = _known(lanes[op.operands[0]], op) != 0
    return [active & condition, active & ~condition]


def _merged(mask: Array, these: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    return [selected(mask, a, b) for a, b in zip(these, others)]


def _trips(op: Op, lanes: Lanes) -> Array:
    lower, upper, step = (_known(lanes[value], op).astype(np.int64) for value in op.operands[:3])
    trips = np.maximum(-((lower - upper) // np.maximum(step, 1)), 0)
    if ((step <= 0) & (trips > 0)).any() or trips.max() > _MOST_TRIPS:
        raise Undecidable(f"the loop on line {op.site.line} is too long to follow")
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

"""The vector clocks of threads, each taken alone.

Threads lie end to end here, and each pipe runs on through them all. What it carries from one thread into the next are
rows before that thread, which order nothing in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import InputError
from tiletick.sim.machine.instruction import Kind
from tiletick.traces.checks.chains import INCONSISTENT, Chains


class Sync(NamedTuple):
    """All that the order within a thread depends on, for each row."""

    pipe: Array
    kind: Array
    distance: Array
    """From a wait back to the set of its own thread that released it; 0 for none."""
    gate: Array
    """For a wait that another thread released, the entry of the clock that counts such waits; otherwise 0."""


def vector_clocks(sync: Sync, ordered: Sequence[bool], width: int) -> Array:
    """For each entry and each row, 1 + the last row of that entry that is done before the row starts, or 0."""
    holds = _Holds(sync, ordered)
    parents, children = map(np.concatenate, zip(*holds.edges()))
    useful = parents > 0
    chains = Chains(holds.pipe, parents[useful], holds.latest.take(children[useful]))
    learner, entry, done = map(np.concatenate, zip(*holds.facts()))
    clocks = np.zeros((width, len(sync.pipe)), np.int32)
    for number in np.flatnonzero(np.bincount(entry)).tolist():
        chosen = entry == number
        known = chains.spread(holds.latest.take(learner[chosen]), done[chosen]) + 1
        clocks[number] = np.maximum(known.take(holds.own), known.take(holds.dispatcher))
    return clocks


class _Holds:
    """The rows that hold up their pipe. Only they add to what it knows, so they are the nodes of the graph.

    They are numbered pipe by pipe, after a node 0 that knows nothing.
    """

    def __init__(self, sync: Sync, ordered: Sequence[bool]) -> None:
        self._sync = sync
        pipe, kind = sync.pipe, sync.kind
        self._closes = np.array(ordered).take(pipe) | (kind == Kind.BARRIER)
        self._holds = self._closes | (kind == Kind.WAIT) | (kind == Kind.DRAIN)
        self._waits = np.flatnonzero((kind == Kind.WAIT) & (sync.distance != 0))
        self._sets = self._waits - sync.distance.take(self._waits)
        self._drains = np.flatnonzero(kind == Kind.DRAIN)
        self._drained: list[tuple[Array, Array]] = []
        """For each pipe but the dispatcher: the drains that follow some row of it, and its last row before each."""
        self.latest = np.zeros(len(pipe), np.int32)
        """For each row, its pipe's last node up to it."""
        self.own = np.zeros(len(pipe), np.int32)
        """For each row, its pipe's last node before it."""
        pipes, count = [np.array([-1])], 1
        for number in np.flatnonzero(np.bincount(pipe)).tolist():
            rows = np.flatnonzero(pipe == number)
            so_far = np.cumsum(self._holds.take(rows), dtype=np.int32)
            self.latest[rows] = nodes = np.where(so_far > 0, so_far + (count - 1), 0)
            self.own[rows[1:]] = nodes[:-1]
            pipes.append(np.full(so_far[-1], number))
            count += int(so_far[-1])
            if number:
                drains = self._drains[self._drains > rows[0]]
                self._drained.append((drains, rows[np.searchsorted(rows, drains) - 1]))
        self.pipe = np.concatenate(pipes)
        """For each node."""
        self.dispatcher = np.zeros(len(pipe), np.int32)
        """For each row, the dispatcher's last node before it. What that knows reaches all that is issued later."""
        self.dispatcher[1:] = np.maximum.accumulate(self.latest * (pipe == 0))[:-1]

    def edges(self) -> Iterator[tuple[Array, Array]]:
        """Nodes, and for each a row that learns all that it knows."""
        issued = np.flatnonzero(self._holds & (self._sync.pipe > 0))
        yield self.dispatcher.take(issued), issued
        yield self.own.take(self._sets), self._waits
        yield self.dispatcher.take(self._sets), self._waits
        for drains, last in self._drained:
            yield self.latest[last], drains

    def facts(self) -> Iterator[tuple[Array, Array, Array]]:
        """Rows, and for each an entry of the clock, and a row of that entry which it learns to be done."""
        pipe, gate = self._sync.pipe, self._sync.gate
        closing, gates = np.flatnonzero(self._closes), np.flatnonzero(gate)
        yield self._waits, pipe[self._sets], self._sets
        yield closing, pipe[closing], closing
        yield gates, gate[gates], gates
        yield self._drains, np.zeros(len(self._drains), np.uint8), self._drains
        for drains, last in self._drained:
            yield drains, pipe[last], last


def causal_rank(sync: Sync) -> Array:
    """Each row's place in one thread's program order, if every row is put off until all that it follows is placed."""
    pipe, kind, distance, _ = sync
    places = np.arange(len(pipe))
    if (distance >= 0).all():
        return places
    source = np.where(distance != 0, places - distance, -1)
    follows: dict[int, Iterable[int]] = {}
    last_of_pipe: dict[int, int] = {}
    for row, (lane, drains, setter) in enumerate(zip(pipe.tolist(), (kind == Kind.DRAIN).tolist(), source.tolist())):
        others = last_of_pipe.values() if drains else (last_of_pipe.get(lane, -1), last_of_pipe.get(0, -1))
        follows[row] = [other for other in (*others, setter) if other >= 0]
        last_of_pipe[lane] = row
    sorter = TopologicalSorter(follows)
    try:
        sorter.prepare()
    except CycleError:
        raise InputError(INCONSISTENT) from None
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for row in sorter.get_ready():
            heappush(ready, row)
        order.append(heappop(ready))
        sorter.done(order[-1])
    return np.argsort(order)

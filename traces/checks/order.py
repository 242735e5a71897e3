"""Happens-before: which instructions are done before another starts, whatever the timing.

Every sync op orders a whole prefix of a pipe, so a vector clock with one entry for each of the thread's pipes is
exact: see `clocks`. Order between threads is a second, much smaller graph, in `crossings`.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes, first_alike
from tiletick.sim.dtypes import Array
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.checks.clocks import Sync, causal_rank, vector_clocks
from tiletick.traces.checks.critical_sections import Sections, find_sections
from tiletick.traces.checks.crossings import Crossings, Nodes, Questions

_NOTHING = 255
"""The kind of a sync op that is being left out."""


class SyncGraph(NamedTuple):
    """What order depends on: each row's thread, pipe and kind, and which set released which wait."""

    thread: Array
    pipe: Array
    kind: Array
    waits: Array
    sets: Array
    ordered: Sequence[bool]
    """For each pipe, whether it orders its own instructions. Pipe 0 is the dispatcher."""
    posted: bool
    """Whether the dispatcher's own accesses need a flag, like any other pipe's."""
    block: Array
    """For each thread."""

    @classmethod
    def of(cls, timeline: Timeline) -> "SyncGraph":
        rows, pipes = timeline.rows, timeline.hardware.pipes
        lane = np.array([0 if pipe.inline else number for number, pipe in enumerate(pipes)], np.uint8)[rows.pipe]
        ordered = [pipe.ordered for pipe in pipes]
        graph = cls(rows.thread, lane, rows.kind, *timeline.releases, ordered, pipes[0].posted, timeline.threads.block)
        mutexes = find_sections(timeline)
        return graph._without_chance_handovers(mutexes) if mutexes else graph

    def _without_chance_handovers(self, mutexes: Sequence[Sections]) -> "SyncGraph":
        """A mutex orders two critical sections only if other sync makes the one begin before the other."""
        began = np.full(len(self.sets), -1)
        for sections in mutexes:
            handover = np.flatnonzero(np.isin(self.waits, sections.acquire))
            began[handover] = sections.acquire[sections.around(self.sets[handover])]
        kept = began < 0
        others = self._replace(waits=self.waits[kept], sets=self.sets[kept])
        if (self.thread[others.waits] == self.thread[others.sets]).all():
            return others
        handovers = np.flatnonzero(~kept)
        kept[handovers] = HappensBefore(others).before(began[handovers], self.waits[handovers])
        return self._replace(waits=self.waits[kept], sets=self.sets[kept])

    def without(self, removed: Array) -> "SyncGraph":
        kept = ~(removed[self.waits] | removed[self.sets])
        kind = np.where(removed, _NOTHING, self.kind).astype(np.uint8)
        return self._replace(kind=kind, waits=self.waits[kept], sets=self.sets[kept])

    def subset(self, chosen: Array) -> tuple["SyncGraph", Array]:
        """The graph of the chosen rows alone, and each old row's number in it."""
        number = np.cumsum(chosen) - 1
        kept = chosen[self.waits] & chosen[self.sets]
        thread, pipe, kind = (column[chosen] for column in (self.thread, self.pipe, self.kind))
        waits, sets = number[self.waits[kept]], number[self.sets[kept]]
        return self._replace(thread=thread, pipe=pipe, kind=kind, waits=waits, sets=sets), number


class HappensBefore:
    def __init__(self, graph: SyncGraph) -> None:
        self._graph = graph
        count = len(graph.thread)
        self._crossing = graph.thread.take(graph.waits) != graph.thread.take(graph.sets)
        outside, inside = graph.waits[self._crossing], graph.waits[~self._crossing]
        # An extra entry for each pipe that waits on other threads holds the latest such wait that has passed.
        gated = np.flatnonzero(np.bincount(graph.pipe[outside]))
        self._width = len(graph.ordered) + len(gated)
        sync = Sync(graph.pipe, graph.kind, np.zeros(count, np.int32), np.zeros(count, np.uint8))
        sync.gate[outside] = len(graph.ordered) + np.searchsorted(gated, graph.pipe[outside])
        sync.distance[inside] = inside - graph.sets[~self._crossing]
        self._entry = np.maximum(sync.gate, graph.pipe)

        # Most threads of a launch synchronise alike. The first of each sort stands for the others.
        bounds = np.r_[np.flatnonzero(changes(graph.thread)), count]
        sizes, first = np.diff(bounds), first_alike((bounds, sync))
        is_example = first == np.arange(len(first))
        offsets = (np.cumsum(sizes * is_example) - sizes)[first]
        self._spans, self._offsets = list(pairwise(bounds.tolist())), offsets.tolist()
        chosen = np.repeat(is_example, sizes)
        self._examples = Sync(*(column[chosen] for column in sync))
        self._shift: Array = np.repeat((bounds[:-1] - offsets).astype(np.int32), sizes)
        """For each row, how far it lies beyond the row that stands for it among the examples."""
        self._clocks = vector_clocks(self._examples, [not graph.posted, *graph.ordered[1:]], self._width)

    @cached_property
    def rank(self) -> Array:
        """Within a thread, an order that agrees with happens-before: program order, unless a wait precedes its set."""
        rank = np.arange(len(self._shift), dtype=np.int32)
        if (self._examples.distance < 0).any():
            ranks: dict[int, Array] = {}
            for (start, stop), offset in zip(self._spans, self._offsets):
                if offset not in ranks:
                    own = slice(offset, offset + stop - start)
                    ranks[offset] = causal_rank(Sync(*(column[own] for column in self._examples)))
                rank[start:stop] = ranks[offset] + start
        return rank

    def require_no_cycle(self) -> None:
        """Within a block. Only a damaged file can have one. `rank` and `before` find those of other kinds."""
        if self._crossing.any():
            self._crossings[0].require_no_cycle()

    def known(self, rows: Array, entries: Array | int) -> Array:
        """The last row of a pipe of the same thread that is done before each row starts, or a row before the thread."""
        shift = self._shift.take(rows)
        places = np.multiply(entries, self._clocks.shape[1], dtype=np.intp) + (rows - shift)
        return np.asarray(self._clocks.take(places) + (shift - 1))

    def before(self, earlier: Array, later: Array) -> Array:
        """For each pair of rows, whether the first is done before the second starts."""
        graph = self._graph
        same_thread = graph.thread.take(earlier) == graph.thread.take(later)
        both_scalar = ((graph.pipe.take(earlier) | graph.pipe.take(later)) == 0) & (earlier < later)
        ordered: Array = same_thread & (both_scalar | (self.known(later, self._entry.take(earlier)) >= earlier))
        if self._width == len(graph.ordered) or ordered.all():
            return ordered
        crossings, node = self._crossings
        for answer in [crossings.within_blocks, *([crossings.through_all] if crossings.joins_blocks else [])]:
            rest = np.flatnonzero(~ordered)
            gates = self._gates(later[rest], node)
            pair, entry = np.nonzero(gates >= 0)
            if len(pair):
                row = earlier[rest[pair]]
                questions = Questions(gates[pair, entry], row, graph.thread[row], self._entry[row])
                ordered[rest[pair[answer(questions)]]] = True
        return ordered

    def _gates(self, rows: Array, node: Array) -> Array:
        """For each row, the nodes of the latest waits on other threads that have passed before it starts, or -1."""
        thread = self._graph.thread
        gates = self.known(rows[:, None], np.arange(len(self._graph.ordered), self._width)).clip(min=-1)
        return np.where((gates >= 0) & (thread.take(gates) == thread.take(rows)[:, None]), node.take(gates), -1)

    @cached_property
    def _crossings(self) -> tuple[Crossings, Array]:
        """The graph between threads, and each row's node in it."""
        graph = self._graph
        waits, sets = graph.waits[self._crossing], graph.sets[self._crossing]
        is_node = np.zeros(len(graph.thread), bool)
        is_node[waits] = is_node[sets] = True
        rows = np.flatnonzero(is_node)
        node = np.full(len(is_node), -1, np.int32)
        node[rows] = np.arange(len(rows))
        clock = self.known(rows[:, None], np.arange(self._width)).clip(min=-1).astype(np.int32)
        clock[node[rows], graph.pipe[rows]] = rows  # a set follows all of its pipe
        clock[graph.kind[rows] != Kind.SET] = -1
        opens = changes(graph.block)
        leader = np.flatnonzero(opens)[np.cumsum(opens) - 1]
        nodes = Nodes(graph.thread[rows], graph.pipe[rows], self._gates(rows, node), clock)
        return Crossings(nodes, node[waits], node[sets], leader), node

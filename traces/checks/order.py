"""Happens-before: which instructions are done before another starts, whatever the timing.

Every sync op orders a whole prefix of a pipe, so a vector clock with one entry for each of the thread's pipes is
exact. Order between threads is a second, much smaller graph: the waits that another thread's set released.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes, distinct, previous_in_group
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import InputError
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.checks.critical_sections import Sections, find_sections

# A clock is one Python integer with a 32-bit field for each entry: a few operations then join all entries at once.
_BITS = 32
_DENSE_THREADS = 512
"""Up to so many threads, what is known of them all is kept in one array."""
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

    @classmethod
    def of(cls, timeline: Timeline) -> "SyncGraph":
        rows, pipes = timeline.rows, timeline.hardware.pipes
        lane = np.array([0 if pipe.inline else number for number, pipe in enumerate(pipes)], np.uint8)[rows.pipe]
        graph = cls(rows.thread, lane, rows.kind, *timeline.releases, [p.ordered for p in pipes], pipes[0].posted)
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
        starts = np.flatnonzero(changes(graph.thread))
        sizes = np.diff(starts, append=count)
        self._first = np.repeat(starts, sizes).astype(np.int32)
        self._crossing = graph.thread[graph.waits] != graph.thread[graph.sets]
        # An extra entry for each pipe that waits on other threads holds the latest such wait that has passed.
        gated = np.unique(graph.pipe[graph.waits[self._crossing]])
        self._width = len(graph.ordered) + len(gated)
        self._signs = sum(1 << (_BITS * entry + _BITS - 1) for entry in range(self._width))
        gate = np.zeros(count, np.uint8)
        outside = graph.waits[self._crossing]
        gate[outside] = len(graph.ordered) + np.searchsorted(gated, graph.pipe[outside])
        self._entry = np.where(gate > 0, gate, graph.pipe)
        source = np.full(count, -1, np.int32)
        inside = graph.waits[~self._crossing]
        source[inside] = graph.sets[~self._crossing] - self._first[inside]

        # Most blocks of a launch synchronise alike, and share their clocks.
        columns = graph.pipe, graph.kind, source, gate
        packed = (((source.astype(np.int64) << 8 | gate) << 8 | graph.kind) << 8 | graph.pipe).data
        tables, ranks = [np.zeros((0, self._width), np.int32)], [np.zeros(0, np.int32)]
        seen: dict[bytes, int] = {}
        offsets, size = [], 0
        for start, stop in pairwise([*starts.tolist(), count]):
            offsets.append(seen.setdefault(bytes(packed[start:stop]), size))
            if offsets[-1] == size:
                clocks, rank = self._sweep(*(column[start:stop] for column in columns))
                tables.append(clocks)
                ranks.append(rank)
                size += stop - start
        self._clocks = np.concatenate(tables)
        self._slot: Array = np.repeat((np.array(offsets) - starts).astype(np.int32), sizes)
        self.rank: Array = np.concatenate(ranks)[self._slot + np.arange(count, dtype=np.int32)] + self._first
        """Within a thread, an order that agrees with happens-before: program order, unless a wait precedes its set."""

    def known(self, rows: Array, entries: Array | int) -> Array:
        """The last row of a pipe of the same thread that is done before each row starts, or a row before the thread."""
        return np.asarray(self._clocks[self._slot[rows] + rows, entries] + self._first[rows] - 1)

    def before(self, earlier: Array, later: Array) -> Array:
        """For each pair of rows, whether the first is done before the second starts."""
        graph = self._graph
        same_thread = graph.thread[earlier] == graph.thread[later]
        both_scalar = (graph.pipe[earlier] == 0) & (graph.pipe[later] == 0) & (earlier < later)
        ordered: Array = same_thread & (both_scalar | (self.known(later, self._entry[earlier]) >= earlier))
        if self._width > len(graph.ordered) and not ordered.all():
            rest = np.flatnonzero(~ordered)
            ordered[rest] = self._through_other_threads(earlier[rest], later[rest])
        return ordered

    def _join(self, a: int, b: int) -> int:
        larger = ((a | self._signs) - b) & self._signs
        return b ^ ((a ^ b) & (larger - (larger >> _BITS - 1)))

    def _sweep(self, pipe: Array, kind: Array, source: Array, gate: Array) -> tuple[Array, Array]:
        """One thread's clocks. An entry is the number of the thread's rows up to the pipe's last one known done."""
        places = np.arange(len(pipe), dtype=np.int32)
        ordered = np.array([not self._graph.posted, *self._graph.ordered[1:]])[pipe]
        # Only these rows add to what their pipe knows, so only they are visited. Each has a number in `leaving`.
        closes = ordered | (kind == Kind.BARRIER)
        holds = closes | (kind == Kind.WAIT) | (kind == Kind.DRAIN)
        number = np.where(holds, np.cumsum(holds, dtype=np.int32), 0)
        drains = np.flatnonzero(kind == Kind.DRAIN)
        drained: dict[int, list[tuple[int, int]]] = {row: [] for row in drains.tolist()}
        own = np.zeros(len(pipe), np.int32)
        for lane in np.flatnonzero(np.bincount(pipe)).tolist():
            rows = np.flatnonzero(pipe == lane)
            so_far = np.maximum.accumulate(number[rows])
            own[rows[1:]] = so_far[:-1]
            for drain, last in zip(drains.tolist(), (np.searchsorted(rows, drains) - 1).tolist()) if lane else ():
                drained[drain] += [(int(so_far[last]), int(rows[last]))] if last >= 0 else []
        # What the dispatcher knows reaches every instruction that it issues afterwards.
        scalar = np.r_[0, np.maximum.accumulate(np.where(pipe == 0, number, 0))[:-1]]
        scalar[scalar <= own] = 0

        visits, rank = np.flatnonzero(holds), places
        if (source > places).any():
            order = _topological(pipe, source, {row: [last for _, last in lasts] for row, lasts in drained.items()})
            visits, rank = order[holds[order]], np.argsort(order).astype(np.int32)
        shift, setter = pipe.astype(np.int64) * _BITS, np.where(kind == Kind.WAIT, source, -1)[visits]
        of_row = (
            column[visits].tolist() for column in (places, number, own, scalar, np.where(closes, shift, -1), gate)
        )
        of_set = (column[setter].tolist() for column in (own, scalar, shift))
        join, leaving = self._join, [0] * (len(visits) + 1)
        for row, here, last, dispatcher, closing, entry, fired, set_last, set_dispatcher, set_shift in zip(
            *of_row, setter.tolist(), *of_set
        ):
            clock = join(leaving[last], leaving[dispatcher]) if dispatcher else leaving[last]
            if fired >= 0:
                heard = join(leaving[set_last], leaving[set_dispatcher]) if set_dispatcher else leaving[set_last]
                clock = join(join(clock, heard), fired + 1 << set_shift)
            elif row in drained:
                clock = join(clock, row + 1)
                for holder, other in drained[row]:
                    clock = join(join(clock, leaving[holder]), other + 1 << int(shift[other]))
            if entry:
                clock = join(clock, row + 1 << entry * _BITS)
            leaving[here] = clock if closing < 0 else join(clock, row + 1 << closing)
        size = self._width * _BITS // 8
        table = np.frombuffer(b"".join([clock.to_bytes(size, "little") for clock in leaving]), "<i4")
        table = table.reshape(-1, self._width)
        return np.maximum(table.take(own, axis=0), table.take(scalar, axis=0)), rank

    def _gates(self, rows: Array) -> Array:
        """For each row, the latest waits on other threads that have passed before it starts; -1 for none."""
        entries = np.arange(len(self._graph.ordered), self._width)
        gates = self.known(rows[:, None], entries[None, :])
        return np.where(gates >= self._first[rows][:, None], gates, -1)

    @cached_property
    def _crossings(self) -> tuple[list["_Node"], dict[int, int]]:
        """The graph between threads in causal order, and the position in it of each wait."""
        graph = self._graph
        waits, sets = graph.waits[self._crossing], graph.sets[self._crossing]
        rows = np.unique(np.r_[waits, sets])
        gates = {row: [g for g in known if g >= 0] for row, known in zip(rows.tolist(), self._gates(rows).tolist())}
        table = self._clocks[self._slot[rows] + rows]
        table[np.arange(len(rows)), graph.pipe[rows]] = rows - self._first[rows] + 1  # a set follows all of its pipe
        fired = graph.kind[rows] == Kind.SET
        facts = {
            row: (thread, int.from_bytes(clock.tobytes(), "little"))
            for row, thread, clock in zip(
                rows[fired].tolist(), graph.thread[rows[fired]].tolist(), table[fired].astype("<i4")
            )
        }
        for wait, setter in zip(waits.tolist(), sets.tolist()):
            gates[wait].append(setter)
        try:
            order = list(TopologicalSorter(gates).static_order())
        except CycleError:
            raise InputError("the timeline is inconsistent: a wait is released by a set that follows it") from None
        position = {row: place for place, row in enumerate(order)}
        return [_Node([position[parent] for parent in gates[row]], facts.get(row)) for row in order], position

    def _through_other_threads(self, earlier: Array, later: Array) -> Array:
        graph, (nodes, position) = self._graph, self._crossings
        gates = self._gates(later)
        pair, entry = np.nonzero(gates >= 0)
        gate, thread, pipe = gates[pair, entry], graph.thread[earlier[pair]], self._entry[earlier[pair]]
        firsts, question = distinct(gate, thread, pipe)
        places = np.array([position[row] for row in gate[firsts].tolist()], np.int64)
        few = len(np.unique(thread)) <= _DENSE_THREADS
        answers = (self._answer_densely if few else self._answer_sparsely)(nodes, places, thread[firsts], pipe[firsts])
        ordered = np.zeros(len(earlier), bool)
        ordered[pair[answers[question] > earlier[pair] - self._first[earlier[pair]]]] = True
        return ordered

    def _answer_densely(self, nodes: list["_Node"], places: Array, threads: Array, lanes: Array) -> Array:
        """What each place knows of a thread's lane. Where cores talk all the time, each soon knows of all."""
        about, slot = np.unique(threads, return_inverse=True)
        first_column = dict(zip(about.tolist(), range(0, len(about) * self._width, self._width)))
        asked: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for number, (place, column) in enumerate(zip(places.tolist(), (slot * self._width + lanes).tolist())):
            asked[place].append((number, column))
        nodes = nodes[: max(asked, default=-1) + 1]
        last_child = {parent: place for place, node in enumerate(nodes) for parent in node.parents}
        answers, nothing = np.zeros(len(places), np.int64), np.zeros(len(about) * self._width, np.int32)
        knowledge: dict[int, Array] = {}
        for place, (parents, fact) in enumerate(nodes):
            clocks = reduce(np.maximum, [knowledge[parent] for parent in parents] or [nothing])
            if fact and (column := first_column.get(fact[0], -1)) >= 0:
                clocks = clocks.copy()
                own = clocks[column : column + self._width]
                np.maximum(own, np.frombuffer(fact[1].to_bytes(own.nbytes, "little"), "<i4"), out=own)
            for parent in parents:
                if last_child[parent] == place:
                    knowledge.pop(parent, None)
            if place in last_child:
                knowledge[place] = clocks
            for number, column in asked.get(place, ()):
                answers[number] = clocks[column]
        return answers

    def _answer_sparsely(self, nodes: list["_Node"], places: Array, threads: Array, lanes: Array) -> Array:
        asked: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        # A thread's clock is carried only until the last question about it, so a long chain of blocks stays linear.
        wanted_until: dict[int, int] = defaultdict(lambda: -1)
        for number, (place, about, lane) in enumerate(zip(places.tolist(), threads.tolist(), lanes.tolist())):
            asked[place].append((number, about, lane))
            wanted_until[about] = max(wanted_until[about], place)

        answers = np.zeros(len(places), np.int64)
        knowledge: list[dict[int, int]] = []
        for place, (parents, fact) in enumerate(nodes[: max(asked, default=-1) + 1]):
            clocks: dict[int, int] = {}
            for known in (*(knowledge[parent].items() for parent in parents), [fact] if fact else ()):
                for about, clock in known:
                    if wanted_until[about] >= place and (held := clocks.setdefault(about, clock)) != clock:
                        clocks[about] = self._join(held, clock)
            knowledge.append(clocks)
            for number, about, lane in asked.get(place, ()):
                answers[number] = clocks.get(about, 0) >> lane * _BITS & (1 << _BITS) - 1
        return answers


class _Node(NamedTuple):
    parents: list[int]
    fact: tuple[int, int] | None
    """For a set: its thread, and that thread's clock as it fires."""


def _topological(pipe: Array, source: Array, drained: dict[int, list[int]]) -> Array:
    """Program order, with each row put off until all that it follows has been placed."""
    previous = previous_in_group(pipe)
    scalar = np.r_[-1, np.maximum.accumulate(np.where(pipe == 0, np.arange(len(pipe)), -1))[:-1]]
    follows: dict[int, Iterable[int]] = {
        row: [other for other in (*others, *drained.get(row, ())) if other >= 0]
        for row, others in enumerate(zip(previous.tolist(), scalar.tolist(), source.tolist()))
    }
    sorter = TopologicalSorter(follows)
    try:
        sorter.prepare()
    except CycleError:
        raise InputError("the timeline is inconsistent: a wait is released by a set that follows it") from None
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for row in sorter.get_ready():
            heappush(ready, row)
        order.append(heappop(ready))
        sorter.done(order[-1])
    return np.array(order)

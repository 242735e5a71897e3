"""Happens-before between threads: a small graph of the waits that another thread's set released, and of those sets.

Most questions are settled by the few threads of one block, for all blocks at once. Only the rest need a walk through
the whole graph.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import distinct, ranges, unique
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import InputError
from tiletick.traces.checks.chains import INCONSISTENT, Chains

_DENSE_THREADS = 512
"""Up to so many threads, what is known of them all is kept in one array."""


class Nodes(NamedTuple):
    """The sets and waits, in the order of their rows."""

    thread: Array
    pipe: Array
    gates: Array
    """For each, the latest waits on other threads that have passed before it starts, as nodes; -1 for none."""
    clock: Array
    """For each set and each entry of its thread's clock, the last row that is done when it fires. -1 for a wait."""


class Questions(NamedTuple):
    """Each asks whether a row is done when a wait passes."""

    wait: Array
    """A node."""
    row: Array
    thread: Array
    entry: Array
    """The row's thread, and its entry in that thread's clock."""


class _Lists:
    """Entries, grouped by the node that owns each. Lists of lists take ten times the memory."""

    def __init__(self, nodes: int, owner: Array, *columns: Array) -> None:
        self.sizes, order = np.bincount(owner, minlength=nodes), np.argsort(owner, kind="stable")
        self.bounds = np.r_[0, self.sizes.cumsum()].data
        self.columns = [column[order].data for column in columns]

    def of(self, node: int) -> Iterator[tuple[int, ...]]:
        return zip(*[column[self.bounds[node] : self.bounds[node + 1]] for column in self.columns])


class Crossings:
    def __init__(self, nodes: Nodes, waits: Array, sets: Array, leader: Array) -> None:
        """`waits` and `sets` are the releases, as nodes. `leader` gives each thread's block, as its first thread."""
        self._nodes, self._waits, self._sets, self._leader = nodes, waits, sets, leader
        self._place = np.arange(len(leader)) - leader
        self._in_block = leader[nodes.thread[waits]] == leader[nodes.thread[sets]]

    @property
    def joins_blocks(self) -> bool:
        return not self._in_block.all()

    def require_no_cycle(self) -> None:
        if self._chains[0].has_cycle():
            raise InputError(INCONSISTENT)

    def within_blocks(self, questions: Questions) -> Array:
        """The answers, if no set reached from one block to another."""
        nodes, (chains, position) = self._nodes, self._chains
        waits, sets = self._waits[self._in_block], self._sets[self._in_block]
        width, setter = nodes.clock.shape[1], self._place[nodes.thread[sets]]
        subject = self._place[questions.thread] * width + questions.entry
        subject[self._leader[questions.thread] != self._leader[nodes.thread[questions.wait]]] = -1
        answers = np.zeros(len(subject), bool)
        for number in np.flatnonzero(np.bincount(subject + 1)[1:]).tolist():
            place, entry = divmod(number, width)
            told, asked = setter == place, np.flatnonzero(subject == number)
            done = chains.spread(position[waits[told]], nodes.clock[sets[told], entry])
            answers[asked] = done[position[questions.wait[asked]]] >= questions.row[asked]
        return answers

    @cached_property
    def _chains(self) -> tuple[Chains, Array]:
        """The waits of one pipe of one place in a block are a chain. Also returns where each wait lies in them.

        A chain runs on through all blocks. What it carries into a block are rows before that block, which do no harm.
        """
        nodes, all_waits = self._nodes, unique(self._waits)
        chain = self._place[nodes.thread[all_waits]] * 256 + nodes.pipe[all_waits]
        order = np.argsort(chain, kind="stable")
        position = np.full(len(nodes.thread), -1)
        position[all_waits[order]] = np.arange(len(order))
        children = np.r_[all_waits, self._waits[self._in_block]]
        parents = nodes.gates[np.r_[all_waits, self._sets[self._in_block]]]
        edge, gate = np.nonzero(parents >= 0)
        return Chains(chain[order], position[parents[edge, gate]], position[children[edge]]), position

    def through_all(self, questions: Questions) -> Array:
        """A *subject* is one entry of one thread's clock. Each node learns the last row of each that it follows."""
        subjects, subject = distinct(questions.thread, questions.entry)
        firsts, question = distinct(questions.wait, subject)
        count, waits = len(self._nodes.thread), questions.wait[firsts]
        asked = _Lists(count, waits, np.arange(len(firsts)), subject[firsts])
        threads = questions.thread[subjects]
        order = self._causal_order
        order = order[: np.flatnonzero(asked.sizes[order])[-1] + 1]
        told, done = self._told(threads, questions.entry[subjects]), np.full(len(firsts), -1)
        if len(unique(threads)) <= _DENSE_THREADS:
            self._walk_densely(order.data, asked, told, len(subjects), done)
        else:
            self._walk_sparsely(order.data, asked, told, done)
        return np.asarray(done[question] >= questions.row)

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        """Their parents and their children."""
        gates = self._nodes.gates
        return np.r_[gates[gates >= 0], self._sets], np.r_[np.nonzero(gates >= 0)[0], self._waits]

    @cached_property
    def _parents(self) -> _Lists:
        parent, child = self._edges
        return _Lists(len(self._nodes.thread), child, parent)

    @cached_property
    def _causal_order(self) -> Array:
        """Kahn's algorithm. That of graphlib takes several times as long."""
        lists, unplaced = _Lists(len(self._nodes.thread), *self._edges), self._parents.sizes.tolist()
        bounds, (children,) = lists.bounds, lists.columns
        order = np.flatnonzero(self._parents.sizes == 0).tolist()
        for node in order:
            for child in children[bounds[node] : bounds[node + 1]]:
                unplaced[child] -= 1
                if not unplaced[child]:
                    order.append(child)
        if len(order) < len(unplaced):
            raise InputError(INCONSISTENT)
        return np.array(order)

    def _told(self, threads: Array, entries: Array) -> _Lists:
        """For each set: its thread's subjects, and their last rows that it follows. Subjects are in thread order."""
        nodes, sets = self._nodes, unique(self._sets)
        first, end = (np.searchsorted(threads, nodes.thread[sets], side) for side in ("left", "right"))
        which, subject = ranges(first, end - first)
        rows = nodes.clock[sets[which], entries[subject]]
        return _Lists(len(nodes.thread), sets[which], subject.astype(np.int32), rows)

    def _walk_densely(self, order: Sequence[int], asked: _Lists, told: _Lists, subjects: int, done: Array) -> None:
        """Where cores talk all the time, each soon knows of all. Nodes share an array until one learns more."""
        bounds, (parents,) = self._parents.bounds, self._parents.columns
        (told_subjects, told_rows), (numbers, asked_subjects) = told.columns, asked.columns
        told_bounds, asked_bounds = told.bounds, asked.bounds
        unvisited_children = np.bincount(self._edges[0], minlength=len(asked.sizes)).tolist()
        nothing = np.full(subjects, -1, np.int32)
        knowledge = [nothing] * len(unvisited_children)
        for node in order:
            known = nothing
            for parent in parents[bounds[node] : bounds[node + 1]]:
                known = knowledge[parent] if known is nothing else np.maximum(known, knowledge[parent])
                unvisited_children[parent] -= 1
                if not unvisited_children[parent]:
                    knowledge[parent] = nothing
            if told_bounds[node] < told_bounds[node + 1]:
                known = known.copy()
                for at in range(told_bounds[node], told_bounds[node + 1]):
                    if told_rows[at] > known.item(told_subjects[at]):
                        known[told_subjects[at]] = told_rows[at]
            if unvisited_children[node]:
                knowledge[node] = known
            for at in range(asked_bounds[node], asked_bounds[node + 1]):
                done[numbers[at]] = known.item(asked_subjects[at])

    def _walk_sparsely(self, order: Sequence[int], asked: _Lists, told: _Lists, done: Array) -> None:
        """A subject is carried only until the last question about it, so a long chain of blocks stays linear."""
        wanted_until = {subject: step for step, node in enumerate(order) for _, subject in asked.of(node)}
        knowledge: dict[int, dict[int, int]] = {}
        for step, node in enumerate(order):
            known = knowledge[node] = {}
            for facts in (*(knowledge[parent].items() for (parent,) in self._parents.of(node)), told.of(node)):
                for subject, row in facts:
                    if wanted_until[subject] >= step and row > known.get(subject, -1):
                        known[subject] = row
            for number, subject in asked.of(node):
                done[number] = known.get(subject, -1)

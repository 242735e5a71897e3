"""Happens-before between threads: a small graph of the waits that another thread's set released, and of those sets.

Most questions are settled by the few threads of one block, for all blocks at once. Only the rest need a walk through
the whole graph.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import distinct, groups, unique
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
        asked: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for number, (wait, about) in enumerate(zip(questions.wait[firsts].tolist(), subject[firsts].tolist())):
            asked[wait].append((number, about))
        threads, entries = questions.thread[subjects], questions.entry[subjects]
        of_thread = {int(threads[own[0]]): own for own in groups(threads)}
        order = self._causal_order
        order = order[: max(step for step, node in enumerate(order) if node in asked) + 1]
        walk = self._walk_densely if len(of_thread) <= _DENSE_THREADS else self._walk_sparsely
        done = np.full(len(firsts), -1)
        walk(order, asked, of_thread, entries, done)
        return np.asarray(done[question] >= questions.row)

    @cached_property
    def _parents(self) -> list[list[int]]:
        gates = self._nodes.gates
        parents: list[list[int]] = [[] for _ in range(len(gates))]
        children = np.r_[np.nonzero(gates >= 0)[0], self._waits]
        for child, parent in zip(children.tolist(), np.r_[gates[gates >= 0], self._sets].tolist()):
            parents[child].append(parent)
        return parents

    @cached_property
    def _causal_order(self) -> list[int]:
        """Kahn's algorithm. That of graphlib takes several times as long."""
        children: list[list[int]] = [[] for _ in self._parents]
        for node, parents in enumerate(self._parents):
            for parent in parents:
                children[parent].append(node)
        unplaced = list(map(len, self._parents))
        order = [node for node, count in enumerate(unplaced) if not count]
        for node in order:
            for child in children[node]:
                unplaced[child] -= 1
                if not unplaced[child]:
                    order.append(child)
        if len(order) < len(children):
            raise InputError(INCONSISTENT)
        return order

    def _told(self, of_thread: dict[int, Array], entries: Array) -> dict[int, tuple[list[int], list[int]]]:
        """For each set of a thread that is asked about: that thread's subjects, and their last rows that it follows."""
        sets, told = unique(self._sets), {}
        for positions in groups(self._nodes.thread[sets]):
            nodes = sets[positions]
            if (own := of_thread.get(int(self._nodes.thread[nodes[0]]))) is not None:
                subjects, rows = own.tolist(), self._nodes.clock[nodes][:, entries[own]].tolist()
                told.update({node: (subjects, each) for node, each in zip(nodes.tolist(), rows)})
        return told

    def _walk_densely(
        self,
        order: Sequence[int],
        asked: dict[int, list[tuple[int, int]]],
        of_thread: dict[int, Array],
        entries: Array,
        done: Array,
    ) -> None:
        """Where cores talk all the time, each soon knows of all. Nodes share an array until one learns more."""
        parents, told = self._parents, self._told(of_thread, entries)
        unvisited_children = np.bincount(np.r_[self._nodes.gates.ravel(), self._sets] + 1, minlength=len(parents) + 1)[
            1:
        ].tolist()
        nothing = np.full(len(entries), -1, np.int32)
        knowledge = [nothing] * len(parents)
        for node in order:
            known = nothing
            for parent in parents[node]:
                known = knowledge[parent] if known is nothing else np.maximum(known, knowledge[parent])
                unvisited_children[parent] -= 1
                if not unvisited_children[parent]:
                    knowledge[parent] = nothing
            if node in told:
                known = known.copy()
                for subject, row in zip(*told[node]):
                    if row > known.item(subject):
                        known[subject] = row
            if unvisited_children[node]:
                knowledge[node] = known
            for number, subject in asked.get(node, ()):
                done[number] = known.item(subject)

    def _walk_sparsely(
        self,
        order: Sequence[int],
        asked: dict[int, list[tuple[int, int]]],
        of_thread: dict[int, Array],
        entries: Array,
        done: Array,
    ) -> None:
        """A subject is carried only until the last question about it, so a long chain of blocks stays linear."""
        parents, told = self._parents, self._told(of_thread, entries)
        wanted_until = {subject: step for step, node in enumerate(order) for _, subject in asked.get(node, ())}
        knowledge: dict[int, dict[int, int]] = {}
        for step, node in enumerate(order):
            known = knowledge[node] = {}
            for facts in (*(knowledge[parent].items() for parent in parents[node]), zip(*told.get(node, ()))):
                for subject, row in facts:
                    if wanted_until[subject] >= step and row > known.get(subject, -1):
                        known[subject] = row
            for number, subject in asked.get(node, ()):
                done[number] = known.get(subject, -1)

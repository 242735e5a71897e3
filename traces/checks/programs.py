"""Races between the programs of a folded grid.

A block runs its programs one after another, and the sync between them orders much of what they do. But an author may
not count on that: on a chip with another number of cores, the same two programs run at once. Only atomics,
as in a spin lock or a count of finished programs, hand data from one program to another.
"""

import numpy as np

from tiletick.sim.columns import distinct
from tiletick.sim.dtypes import Array
from tiletick.sim.timeline.record import Timeline


def in_different_waves(timeline: Timeline, first: Array, second: Array) -> Array:
    """For each pair of accesses, whether programs of two waves made them, in memory that is not their block's own."""
    if not timeline.folding:
        return np.zeros(len(first), bool)
    accesses = timeline.accesses
    scratch = np.array([each.name in timeline.folding.scratch for each in timeline.allocations], bool)
    apart = ((timeline.memories.owner < 0).take(accesses.memory) & ~scratch.take(accesses.allocation)).take(first)
    if apart.any():
        waves, earlier, later = timeline.waves(), accesses.row[first[apart]], accesses.row[second[apart]]
        different = (waves[earlier] != waves[later]) & (waves[earlier] >= 0) & (waves[later] >= 0)
        if different.any():
            different &= ~_handed_over(timeline, waves, earlier, later)
        apart[apart] = different
    return np.asarray(apart)


def _handed_over(timeline: Timeline, waves: Array, earlier: Array, later: Array) -> Array:
    """Whether an atomic of the earlier row's program releases after it, and one of the later row's acquires before it.

    Happens-before says whether the two atomics meet, but on one core it holds anyway. So a chain of atomics must also
    join the two programs, which it does not if they take different locks.
    """
    rows = timeline.rows

    def steps_of_atomics(name: str) -> Array:
        named = np.array([form.hidden and form.name == name for form in timeline.forms], bool)
        return np.flatnonzero(named[rows.form])

    def in_one_program(these: Array, those: Array) -> Array:
        return np.asarray((rows.thread[these] == rows.thread[those]) & (waves[these] == waves[those]))

    releases, acquires = steps_of_atomics("release"), steps_of_atomics("acquire")
    if not (len(releases) and len(acquires)):
        return np.zeros(len(earlier), bool)
    release = releases.take(np.searchsorted(releases, earlier), mode="clip")
    acquire = acquires.take(np.searchsorted(acquires, later) - 1, mode="clip")
    released = (release > earlier) & in_one_program(release, earlier)
    acquired = (acquire < later) & in_one_program(acquire, later)
    _, program = distinct(rows.thread, waves)
    waits, sets = timeline.releases
    meetings = np.isin(waits, acquires)
    group = _joined(int(program.max()) + 1, program[waits[meetings]], program[sets[meetings]])
    return np.asarray(released & acquired & (group[program[earlier]] == group[program[later]]))


def _joined(count: int, these: Array, those: Array) -> Array:
    """For each of so many nodes, one node of its connected component (by union-find)."""
    parent = list(range(count))

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for one, other in zip(these.tolist(), those.tolist()):
        parent[root(one)] = root(other)
    return np.array([root(node) for node in range(count)])

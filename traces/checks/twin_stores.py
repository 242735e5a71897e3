"""Races between the cores of one block that run the same code and store the same bytes: twins.

A compiler that does not split a block's work lets both vector cores do all of it. They may fill the same slot of a
workspace again and again, so only the n-th store of one is the twin of the n-th store of the other.
"""

import numpy as np

from tiletick.sim.columns import changes, ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.checks.evidence import Evidence


def may_have_twins(timeline: Timeline) -> bool:
    """Whether two cores of a block store to one global address from one line."""
    accesses, threads = timeline.accesses, timeline.threads
    if not threads.copy.any():
        return False
    stores = np.flatnonzero((accesses.mode == Mode.WRITE) & (timeline.memories.owner[accesses.memory] < 0))
    stores = stores[np.array([pattern.nbytes > 0 for pattern in timeline.patterns], bool)[accesses.pattern[stores]]]
    row = accesses.row[stores]
    thread = timeline.rows.thread[row]
    keys = threads.block[thread], timeline.rows.form[row], accesses.memory[stores], accesses.address[stores]
    order = np.lexsort(keys)
    return bool((~changes(*(key[order] for key in keys)) & changes(thread[order])).any())


def between_twins(evidence: Evidence, first: Array, second: Array) -> Array:
    """For each racing pair of accesses, whether they are twins, and all else is ordered against both alike."""
    timeline, accesses = evidence.timeline, evidence.accesses
    if not (timeline.twin_stores and len(first)):
        return np.zeros(len(first), bool)
    sites = set(timeline.twin_stores)
    thread, site = evidence.rows.thread[accesses.row], evidence.site[accesses.row]
    is_twin = np.array([each in sites for each in evidence.sites], bool)[site] & (accesses.mode == Mode.WRITE)
    stores = np.flatnonzero(is_twin & (timeline.memories.owner[accesses.memory] < 0))
    stores = stores[np.lexsort((site[stores], thread[stores]))]
    opens = changes(thread[stores], site[stores])
    number = np.full(len(site), -1)
    number[stores] = np.arange(len(stores)) - np.flatnonzero(opens)[np.cumsum(opens) - 1]

    block = timeline.threads.block[thread]
    twins = (number[first] >= 0) & (number[first] == number[second]) & (site[first] == site[second])
    twins &= (block[first] == block[second]) & (thread[first] != thread[second])
    twins[twins] = ~_hides_a_race(evidence, first[twins], second[twins])
    return np.asarray(twins)


def _hides_a_race(evidence: Evidence, first: Array, second: Array) -> Array:
    """An access is paired only with the nearest write, so what is paired with one twin is tried against the other."""
    earlier, later, _ = evidence.dependences
    row, before = evidence.accesses.row, evidence.order.before
    hides = np.zeros(len(first), bool)
    pair, follower = _partners(earlier, later, second)
    hides[pair[~before(row[first[pair]], row[follower])]] = True
    pair, leader = _partners(later, earlier, first)
    hides[pair[~before(row[leader], row[second[pair]])]] = True
    return hides


def _partners(keys: Array, others: Array, wanted: Array) -> tuple[Array, Array]:
    """Each of `others` whose key is wanted, after the position of that key in `wanted`."""
    order = np.argsort(keys, kind="stable")
    low, high = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    position, place = ranges(low, high - low)
    return position, others[order[place]]

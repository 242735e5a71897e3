"""Loads from global memory whose result nothing uses. A race with one cannot change what the kernel does.

Compilers leave such loads behind: the second vector core of a mixed kernel often repeats the first one's loads and
arithmetic, and skips only the stores. Liveness is followed backwards through on-chip memory, an op at a time.
"""

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import State
from tiletick.traces.checks.evidence import Evidence


def with_unused_load(evidence: Evidence, first: Array, second: Array) -> Array:
    """For each racing pair of accesses, whether one side is the read of such a load."""
    timeline, accesses = evidence.timeline, evidence.accesses
    in_global = np.array([allocation.space == GLOBAL for allocation in timeline.allocations], bool)
    read = np.where(accesses.mode[first] == Mode.READ, first, second)
    loads = (accesses.mode[read] == Mode.READ) & in_global[accesses.allocation[read]]
    # Code that a deadlock left out may be what uses the load.
    if not (loads.any() and (evidence.rows.state == State.DONE).all()):
        return np.zeros(len(first), bool)
    return np.asarray(loads & ~_live_rows(evidence, first, second)[accesses.row[read]])


def demote(race: Finding) -> None:
    race.severity = "warning"
    race.notes.append("nothing uses what the load reads on the path that ran, so the race changes no result")
    race.details["unused_load"] = True


def _live_rows(evidence: Evidence, first: Array, second: Array) -> Array:
    """The rows whose result can reach global memory, or a scalar: an address, a branch or a print."""
    accesses, rows = evidence.accesses, evidence.rows
    # One op may be several instructions, which hand each other data that the timeline does not show.
    op = np.cumsum(changes(rows.thread, evidence.site, rows.iteration)) - 1
    owner = op[accesses.row]
    live = np.ones(int(op[-1]) + 1, bool)
    live[owner[accesses.mode == Mode.WRITE]] = False  # an op that writes no memory gives its result to the scalar unit
    live[owner[_escapes(evidence)]] = True
    live[owner[(rows.pipe[accesses.row] == 0) & (accesses.mode == Mode.READ)]] = True  # as may one on its pipe

    source, reader, _ = evidence.dependences
    flows = (accesses.mode[source] != Mode.READ) & np.isin(accesses.mode[reader], (Mode.READ, Mode.ATOMIC))
    producers, consumers = owner[source[flows]], owner[reader[flows]]
    # A write that races may land at any time, so the dependences do not say who reads it.
    for side in (first, second):
        live[owner[side[accesses.mode[side] != Mode.READ]]] = True
    order = np.argsort(consumers, kind="stable")
    sources = producers[order].tolist()
    bounds = np.searchsorted(consumers[order], np.arange(len(live) + 1)).tolist()
    alive, pending = live.tolist(), np.flatnonzero(live).tolist()
    while pending:
        consumer = pending.pop()
        for producer in sources[bounds[consumer] : bounds[consumer + 1]]:
            if not alive[producer]:
                alive[producer] = True
                pending.append(producer)
    return np.asarray(np.array(alive)[op])


def _escapes(evidence: Evidence) -> Array:
    """The accesses that write to global memory, or to an argument on chip."""
    timeline, accesses = evidence.timeline, evidence.accesses
    given = np.array([allocation.given for allocation in timeline.allocations], bool)[accesses.allocation]
    is_global = timeline.memories.owner[accesses.memory] < 0
    return np.asarray((accesses.mode != Mode.READ) & (given | is_global))

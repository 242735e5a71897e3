"""Races between stores that write the same bytes whatever the data. Whichever lands last, the result is the same.

`sim.numbering` shows that they do, and `Timeline.same_stores` records it.
"""

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.checks.dependences import overlapping_writes
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.programs import in_different_waves


def buffers_with_racing_stores(timeline: Timeline) -> set[str]:
    """The names of the global buffers in which stores of different threads, programs or lanes race."""
    names = {
        name for finding in timeline.observed if _is_between_stores(finding) for name in finding.details["buffers"]
    }
    if len(timeline.threads.block) < 2 and not timeline.folding:
        return names
    accesses, thread = timeline.accesses, timeline.rows.thread
    stores = np.flatnonzero((accesses.mode == Mode.WRITE) & _in_given_buffer(timeline)[accesses.allocation])
    first, second = overlapping_writes(timeline, stores)
    if not len(first):
        return names
    racing = in_different_waves(timeline, first, second)
    one, other = accesses.row[first], accesses.row[second]
    if (apart := thread[one] != thread[other]).any():
        order = Evidence(timeline).order
        racing |= apart & ~order.before(one, other) & ~order.before(other, one)
    allocations = np.unique(accesses.allocation[np.r_[first[racing], second[racing]]])
    return names | {timeline.allocations[number].name for number in allocations}


def between_same_stores(timeline: Timeline, first: Array, second: Array) -> Array:
    """For each racing pair of accesses, whether both are such stores."""
    accesses = timeline.accesses
    agrees = np.array([each.name in timeline.same_stores for each in timeline.allocations], bool)
    agrees &= _in_given_buffer(timeline)
    one, other = ((accesses.mode[side] == Mode.WRITE) & agrees[accesses.allocation[side]] for side in (first, second))
    return np.asarray(one & other)


def is_between_same_stores(finding: Finding, timeline: Timeline) -> bool:
    """The same, for a race that the run itself observed."""
    return _is_between_stores(finding) and set(finding.details["buffers"]) <= set(timeline.same_stores)


def demoted(race: Finding) -> Finding:
    note = "both store the same bytes whatever the data, so the race changes no result; the work is done twice"
    details = {**race.details, "same_stores": True}
    return Finding(race.kind, "warning", race.message, race.labels, [*race.notes, note], race.fix, race.count, details)


def _is_between_stores(finding: Finding) -> bool:
    details = finding.details
    if (finding.kind, finding.severity) != ("race", "error") or details.get("within_core"):
        return False
    return (details.get("hazard"), details.get("space")) == ("WAW", GLOBAL)


def _in_given_buffer(timeline: Timeline) -> Array:
    return np.array([each.space == GLOBAL and each.given for each in timeline.allocations], bool)

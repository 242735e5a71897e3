"""Redundant sync: flags and barriers that the run's dependences stay ordered without.

Each candidate is tried by leaving it out of happens-before. All that are reported can be removed together.
"""

from collections.abc import Iterator

import numpy as np

from tiletick.sim.columns import among, distinct
from tiletick.sim.dtypes import Array
from tiletick.sim.io.text import lines, listed
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.order import HappensBefore, SyncGraph

_SAMPLE_ROWS = 800
"""Most candidates turn out to be needed within this many rows of each of the first block's threads."""
_MAX_TRIED_ROWS = 2_000_000
"""The work that one-by-one trials on the whole run may take."""


def find_redundant_sync(evidence: Evidence, needed: tuple[Array, Array]) -> Iterator[Finding]:
    """For a run without races. `needed` are further pairs of rows that must stay ordered."""
    (first, second, _), row = evidence.dependences, evidence.accesses.row
    earlier, later = np.r_[row.take(first), needed[0]], np.r_[row.take(second), needed[1]]
    unit = _units(evidence)
    of_row = unit.take(evidence.site)
    plain = np.flatnonzero(np.bincount(evidence.site.take(_plainly_needed(evidence, earlier, later))))
    candidates = np.setdiff1d(unit[unit >= 0], unit[plain]).tolist()
    if not candidates:
        return
    thread = evidence.rows.thread
    sample = np.zeros(len(thread), bool)
    for own in map(evidence.thread_rows, np.flatnonzero(evidence.timeline.threads.block == 0).tolist()):
        sample[own][:_SAMPLE_ROWS] = True
    graph, number = evidence.graph.subset(sample)
    within = sample[earlier] & sample[later]
    pairs = number[earlier[within]], number[later[within]]
    ordered = HappensBefore(graph).before(*pairs)
    removable = _greedy(graph, of_row[sample], candidates, pairs[0][ordered], pairs[1][ordered])
    if removable and not sample.all():
        broken = ~HappensBefore(evidence.graph.without(among(of_row, removable))).before(earlier, later)
        if broken.any():  # the other pairs stay ordered whichever of these go
            affordable = removable[: _MAX_TRIED_ROWS // len(thread)]
            removable = _greedy(evidence.graph, of_row, affordable, earlier[broken], later[broken])
    for chosen in removable:
        yield _note(evidence, np.flatnonzero(of_row == chosen))


def _units(evidence: Evidence) -> Array:
    """For each site, the unit that it must be removed with (sets with their waits), or -1 if it has to stay."""
    timeline, rows, site = evidence.timeline, evidence.rows, evidence.site
    unit = np.arange(len(evidence.sites))
    waits, sets = timeline.releases
    waits, sets = (column[~evidence.repeats.take(waits)] for column in (waits, sets))
    links, _ = distinct(site.take(waits), site.take(sets))
    for one, other in zip(site[waits[links]], site[sets[links]]):
        unit[unit == unit[other]] = unit[one]
    fixed = np.array([form.hidden or bool(form.flag and not form.flag.source) for form in timeline.forms], bool)
    working = rows.kind == Kind.WORK
    stays = fixed.take(rows.form) | working
    # A drain that no work follows ends the kernel, which the next launch relies on.
    drains, work = np.flatnonzero(rows.kind == Kind.DRAIN), np.flatnonzero(working)
    next_worker = np.r_[rows.thread.take(work), -1][np.searchsorted(work, drains)]
    stays[drains] |= next_worker != rows.thread[drains]
    runs, staying = (np.bincount(sites, minlength=len(unit)) for sites in (site, site[stays]))
    return np.where(np.isin(unit, unit[staying > 0]) | (runs == 0), -1, unit)


def _plainly_needed(evidence: Evidence, earlier: Array, later: Array) -> Array:
    """Rows that are the last sync op before some dependence's second half, and before which it was not yet ordered."""
    rows = evidence.rows
    tried = rows.thread.take(earlier) == rows.thread.take(later)
    earlier, later = earlier[tried], later[tried]
    source, target = rows.pipe.take(earlier), rows.pipe.take(later)
    holds = np.flatnonzero(among(rows.kind, (Kind.WAIT, Kind.BARRIER, Kind.DRAIN)))
    holder = rows.pipe.take(holds)

    def last_hold(pipe: int, before: Array) -> Array:
        own = holds[holder == pipe]
        return np.asarray(np.r_[-1, own].take(np.searchsorted(own, before, "right")))

    on_own_pipe = np.full(len(later), -1)
    for pipe in np.flatnonzero(np.bincount(target)).tolist():
        on_own_pipe[target == pipe] = last_hold(pipe, later[target == pipe])
    guard = np.maximum(on_own_pipe, last_hold(0, later))
    # A guard on the dispatcher is the only one if the later one's own pipe has met no sync since the earlier.
    usable = (guard > earlier) & ((rows.pipe.take(guard) == target) | (on_own_pipe < earlier))
    usable &= (source != target) | ~np.array([True, *evidence.graph.ordered[1:]]).take(source)
    guard, earlier = guard[usable], earlier[usable]
    return np.asarray(guard[evidence.order.known(guard, source[usable]) < earlier])


def _holds(graph: SyncGraph, removed: Array, earlier: Array, later: Array) -> bool:
    return bool(HappensBefore(graph.without(removed)).before(earlier, later).all())


def _greedy(graph: SyncGraph, of_row: Array, candidates: list[int], earlier: Array, later: Array) -> list[int]:
    """Takes out each candidate that can go, from the last. A run of those that can is tried at once."""
    removable: list[int] = []
    rest, step = candidates[::-1], len(candidates)
    while rest:
        if _holds(graph, among(of_row, [*removable, *rest[:step]]), earlier, later):
            removable, rest, step = [*removable, *rest[:step]], rest[step:], step * 2
        elif step > 1:
            step = max(min(step, len(rest)) // 4, 1)
        else:
            rest = rest[1:]
    return sorted(removable)


def _note(evidence: Evidence, rows: Array) -> Finding:
    timeline = evidence.timeline
    examples = np.sort(rows[np.unique(evidence.site[rows], return_index=True)[1]]).tolist()
    flags = dict.fromkeys(timeline.form(row).flag for row in examples)
    drain = evidence.rows.kind[rows[0]] == Kind.DRAIN
    what = f"the barrier on {'all pipes' if drain else timeline.pipe_name(rows[0])}" if None in flags else listed(flags)
    verb = "orders" if None in flags or len(flags) == 1 else "order"
    waits = rows[evidence.rows.kind[rows] != Kind.SET]
    return Finding(
        "redundant-sync",
        "note",
        f"{what} ({lines(map(evidence.line, examples))}) {verb} nothing new on the path that ran",
        [Label(timeline.form(row).site, "can be removed", row) for row in examples],
        count=len(waits),
        details={"stalled_cycles": int((evidence.rows.end[waits] - evidence.rows.start[waits]).sum())},
    )

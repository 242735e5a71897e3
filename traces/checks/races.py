"""Races: two accesses to one byte, at least one a write, that nothing orders."""

from collections.abc import Iterator, Sequence

import numpy as np

from tiletick.sim.columns import distinct, groups
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.machine.instruction import Flag
from tiletick.sim.timeline.findings import Finding
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.multibuffer.groups import BufferGroup
from tiletick.traces.checks.multibuffer.refills import explain_race
from tiletick.traces.checks.programs import in_different_waves
from tiletick.traces.checks.remedies import plain_remedy, remedy_between_threads, remedy_within_core
from tiletick.traces.checks.same_stores import between_same_stores, demoted
from tiletick.traces.checks.twin_stores import between_twins
from tiletick.traces.checks.unused_loads import demote, with_unused_load
from tiletick.traces.naming import core_noun

EXPLAINED_RACES = 200
"""So many pairs of lines get their causes looked for, which takes a pass over the run for each. All are reported."""

_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "atomically updates", Mode.SCRATCH: "scribbles on"}
_HAZARDS = {"RAW": "read-after-write", "WAR": "write-after-read", "WAW": "write-after-write"}


def racing_pairs(evidence: Evidence) -> tuple[Array, Array]:
    """The unordered dependences, as accesses. Within a thread, the first is the earlier in the program."""
    first, second, _ = evidence.dependences
    row, thread = evidence.accesses.row, evidence.rows.thread
    racing = ~evidence.order.before(row.take(first), row.take(second))
    racing |= in_different_waves(evidence.timeline, first, second)
    first, second = first[racing], second[racing]
    swap = (thread[row[first]] == thread[row[second]]) & (first > second)
    return np.where(swap, second, first), np.where(swap, first, second)


def find_races(
    evidence: Evidence, buffer_groups: Sequence[BufferGroup], overlaps: Sequence[Finding]
) -> Iterator[Finding]:
    """`overlaps` are the buffers that share bytes while both are live, which no sync can repair."""
    moves = {frozenset(overlap.details["buffers"]): overlap.fix for overlap in overlaps}
    first, second = racing_pairs(evidence)
    earlier, later = evidence.accesses.row[first], evidence.accesses.row[second]
    one, other = evidence.site[earlier], evidence.site[later]
    apart = evidence.rows.thread[earlier] != evidence.rows.thread[later]
    apart |= in_different_waves(evidence.timeline, first, second)
    # Between threads neither side is the earlier one, so both orders are the same fault.
    low, high = np.where(apart, np.minimum(one, other), one), np.where(apart, np.maximum(one, other), other)
    unused = with_unused_load(evidence, first, second)
    for sections in evidence.mutexes:  # a load that someone took a lock for is no compiler's leftover
        unused &= (sections.around(earlier) < 0) & (sections.around(later) < 0)
    same = between_same_stores(evidence.timeline, first, second) | between_twins(evidence, first, second)
    harmless = unused | (apart & same)
    faults = [
        members if harmless[members].all() else members[~harmless[members]] for members in groups(low, high, apart)
    ]
    faults.sort(key=lambda members: (harmless[members[0]], members[0]))
    for number, members in enumerate(faults):
        example = _as_intended(evidence, int(first[members[0]]), int(second[members[0]]))
        finding = _explain(evidence, *example, buffer_groups, with_causes=number < EXPLAINED_RACES)
        finding.fix = moves.get(frozenset(finding.details["buffers"]), finding.fix)
        finding.count = len(distinct(earlier[members], later[members])[0])
        if finding.details["space"] == GLOBAL:
            raced = np.unique(evidence.accesses.allocation[second[members]])
            finding.details["global_buffers"] = sorted({evidence.timeline.allocations[each].name for each in raced})
        if unused[members[0]]:
            demote(finding)
        elif harmless[members[0]]:
            finding = demoted(finding)
        yield finding


def _as_intended(evidence: Evidence, first: int, second: int) -> tuple[int, int]:
    """Between threads only this run's timing put one first. A read of what nothing has written was meant to follow."""
    accesses, thread = evidence.accesses, evidence.rows.thread
    if thread[accesses.row[first]] == thread[accesses.row[second]] or accesses.mode[first] != Mode.READ:
        return first, second
    written = evidence.allocation(first).given or evidence.follows_write[first]
    return (first, second) if written else (second, first)


def _explain(
    evidence: Evidence, first: int, second: int, buffer_groups: Sequence[BufferGroup], *, with_causes: bool
) -> Finding:
    timeline, accesses = evidence.timeline, evidence.accesses
    earlier, later = int(accesses.row[first]), int(accesses.row[second])
    did, does = Mode(accesses.mode[first]), Mode(accesses.mode[second])
    hazard = "WAR" if did is Mode.READ else "RAW" if does is Mode.READ else "WAW"
    shared = evidence.bytes(first) & evidence.bytes(second)
    old, new = evidence.allocation(first), evidence.allocation(second)
    names = old.name if old.name == new.name else f"{old.name} and {new.name}"
    threads = [int(evidence.rows.thread[row]) for row in (earlier, later)]
    pipes = [timeline.pipe_name(row) for row in (earlier, later)]
    blocks = [int(timeline.threads.block[thread]) for thread in threads]
    outer, inner = "cores" if timeline.hardware.floor else "blocks", f"{core_noun(timeline.hardware)}s"
    scope = f" between {outer}" if blocks[0] != blocks[1] else f" between {inner}" if threads[0] != threads[1] else ""
    programs = [timeline.program_name(row) for row in (earlier, later)]
    between_programs = new.space == GLOBAL and all(programs) and programs[0] != programs[1]
    if between_programs:
        scope = " between programs"
    other = evidence.mention(earlier)
    if other == evidence.mention(later):
        place = programs[0] if between_programs else timeline.thread_name(threads[0])
        other = f"the same op in {place}" if scope else "its own earlier run"
    finding = Finding(
        "race",
        "error",
        f"{_HAZARDS[hazard]} race{scope} on {names} ({new.space} {shared.as_bytes()}): "
        f"nothing orders {evidence.mention(later)} after {other}",
        [
            evidence.label(later, f"{pipes[1]} {_VERBS[does]} {new.name}"),
            evidence.label(earlier, f"{pipes[0]} {_VERBS[did]} {old.name}"),
        ],
        details={"hazard": hazard, "pipes": pipes, "space": new.space, "buffers": [old.name, new.name]},
    )
    finding.details["bytes"] = shared.span
    if old.name != new.name:
        finding.notes.append(
            f"{old.name} (line {old.site.line}) and {new.name} (line {new.site.line}) share those bytes"
        )
    if threads[0] == threads[1] and not between_programs:
        finding.details["within_core"] = True
    if not with_causes:
        finding.fix = plain_remedy(evidence, earlier, later, within_core="within_core" in finding.details)
        return finding
    wait = _nearest_wait(evidence, earlier, later)
    if between_programs:
        if blocks[0] == blocks[1] and timeline.hardware.floor:
            finding.notes.append("here one core runs both programs, but with another mapping they run at once")
        elif blocks[0] == blocks[1]:
            finding.notes.append("here one block runs both programs, but with another number of cores they run at once")
        finding.fix = remedy_between_threads(evidence, earlier, later, wait)
    elif threads[0] == threads[1]:
        finding.notes += _why_unordered(evidence, earlier, later, wait)
        finding.notes += explain_race(evidence, buffer_groups, first, second, wait)
        finding.fix = remedy_within_core(evidence, earlier, later, wait)
    elif mutex := _shared_mutex(evidence, threads):
        finding.notes.append(f"both take {mutex}, but either may get it first, and it guards only what lies inside it")
        finding.fix = f"put both accesses inside {mutex}, or order them with an ordered lock or a barrier across blocks"
    else:
        finding.notes += _why_unordered_between_threads(evidence, earlier, later, wait)
        finding.fix = remedy_between_threads(evidence, earlier, later, wait)
    return finding


def _shared_mutex(evidence: Evidence, threads: Sequence[int]) -> Flag | None:
    thread = evidence.rows.thread
    return next((each.flag for each in evidence.mutexes if np.isin(threads, thread[each.acquire]).all()), None)


def _nearest_wait(evidence: Evidence, earlier: int, later: int) -> int | None:
    """The wait that looks as if it should have ordered them: the last on the later one's way, from the earlier's."""
    rows, (waits, sets) = evidence.rows, evidence.timeline.releases
    bounds = np.array([evidence.thread_rows(int(rows.thread[later])).start, later], waits.dtype)
    window = slice(*np.searchsorted(waits, bounds))
    waits, sets = waits[window], sets[window]
    fitting = (rows.thread[sets] == rows.thread[earlier]) & np.isin(rows.pipe[waits], (0, rows.pipe[later]))
    if rows.thread[earlier] == rows.thread[later]:
        fitting &= rows.pipe[sets] == rows.pipe[earlier]
    return int(waits[fitting][-1]) if fitting.any() else None


def _why_unordered(evidence: Evidence, earlier: int, later: int, wait: int | None) -> Iterator[str]:
    timeline = evidence.timeline
    source, target = timeline.pipe_name(earlier), timeline.pipe_name(later)
    if source == target:
        yield f"{source} overlaps its own instructions, and no barrier or chain of flags lies between these two"
    elif wait is None:
        yield f"{target} has not waited for {source} before line {evidence.line(later)}"
    else:
        setter = evidence.released_by(wait)[0]
        yield (
            f"the last wait for {source}, on {evidence.where(wait)} for {timeline.form(wait).flag}, was released by "
            f"the set on {evidence.where(setter)}, which comes before the `{timeline.form(earlier).name}`"
        )
    low, high = sorted((evidence.line(earlier), evidence.line(later)))
    skipped = [site.line for site in timeline.unreached if low < site.line < high]
    if skipped:
        yield f"code between them never ran (from line {min(skipped)}): a loop of no trips, or a branch not taken"


def _why_unordered_between_threads(evidence: Evidence, earlier: int, later: int, wait: int | None) -> Iterator[str]:
    timeline = evidence.timeline
    source, target = (timeline.thread_name(int(evidence.rows.thread[row])) for row in (earlier, later))
    if wait is None:
        yield f"{target} has not waited for {source} by then, so nothing bounds how far either runs ahead"
        return
    setter = next(
        row for row in evidence.released_by(wait) if evidence.rows.thread[row] == evidence.rows.thread[earlier]
    )
    yield (
        f"the last wait for {source}, on {evidence.where(wait)} for {timeline.form(wait).flag}, was released by the "
        f"set on {evidence.where(setter)} on {timeline.pipe_name(setter)}, which does not follow the "
        f"`{timeline.form(earlier).name}`"
    )

"""The sync that would order two racing instructions, in words and as the ops to write."""

import numpy as np

from tiletick.sim.machine.instruction import Flag, Kind
from tiletick.traces.checks.evidence import Evidence

# How each input language spells its sync, by a mark that tells its sources from others.
_SPELLINGS = {
    "hivm.": {
        Kind.BARRIER: "hivm.hir.pipe_barrier[<PIPE_{source}>]",
        Kind.SET: "hivm.hir.set_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{id}>]",
        Kind.WAIT: "hivm.hir.wait_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{id}>]",
    }
}


def spelled(evidence: Evidence, row: int, kind: Kind, flag: Flag) -> str:
    """The op to insert near a row, in brackets; nothing if the row's language has no such op."""
    text = evidence.timeline.sources.get(evidence.timeline.form(row).site.file, "")
    ops = next((ops for mark, ops in _SPELLINGS.items() if mark in text), None)
    return f" (`{ops[kind].format(**flag._asdict())}`)" if ops and flag.source else ""


def plain_remedy(evidence: Evidence, earlier: int, later: int, *, within_core: bool) -> str:
    """One that takes no look at the sync that is already there."""
    if not within_core:
        return remedy_between_threads(evidence, earlier, later, None)
    source, target = evidence.timeline.pipe_name(earlier), evidence.timeline.pipe_name(later)
    after, before = f"after line {evidence.line(earlier)}", f"before line {evidence.line(later)}"
    if source == target:
        return f"add a barrier on {source} {before}"
    return f"set a flag {source}->{target} {after}, and wait for it {before}"


def remedy_within_core(evidence: Evidence, earlier: int, later: int, wait: int | None) -> str:
    """`wait` is the last on the later one's way that the earlier one's pipe released."""
    timeline = evidence.timeline
    source, target = timeline.pipe_name(earlier), timeline.pipe_name(later)
    after, before = f"after line {evidence.line(earlier)}", f"before line {evidence.line(later)}"
    if source == target:
        return f"add a barrier on {source} {before}{spelled(evidence, later, Kind.BARRIER, Flag('', 0, source))}"
    if flag := _free_flag(evidence, earlier, source, target):
        setting, waiting = (spelled(evidence, later, kind, flag) for kind in (Kind.SET, Kind.WAIT))
        fix = f"set {flag} {after}{setting}, and wait for it {before}{waiting}"
    else:
        fix = plain_remedy(evidence, earlier, later, within_core=True)
    for (loop, number), (other, later_number) in zip(timeline.loop_nest(earlier), timeline.loop_nest(later)):
        if loop == other and number != later_number:
            distance = later_number - number
            each = f", with an id for each of the {distance} slots" if 1 < distance <= 8 else ""
            return f"{fix}{each}; set it before the loop on line {loop.line} too, and wait for it after that loop"
    if wait is not None and wait > earlier and _movable(evidence, setter := evidence.released_by(wait)[0], earlier):
        return f"move the set on line {evidence.line(setter)} to {after}; or {fix}"
    if (late := _late_wait(evidence, earlier, later)) is not None:
        return f"move the wait on line {evidence.line(late)} to {before}; or {fix}"
    return fix


def _beside(evidence: Evidence, sync: int, row: int) -> bool:
    """Whether a sync op has a line of its own, and runs in the same iteration as the row."""
    return not evidence.timeline.form(sync).hidden and evidence.rows.iteration[sync] == evidence.rows.iteration[row]


def _movable(evidence: Evidence, sync: int, row: int) -> bool:
    """Whether a set or wait can move next to the row: its flag is balanced, and is not used on the way."""
    low, high = sorted((sync, row))
    elsewhere = np.r_[evidence.flag[low + 1 : high], evidence.flag[evidence.timeline.leftovers.row]]
    return _beside(evidence, sync, row) and evidence.flag[sync] not in elsewhere


def _late_wait(evidence: Evidence, earlier: int, later: int) -> int | None:
    """A wait whose set lies between the two, but which comes after both."""
    rows, (waits, sets) = evidence.rows, evidence.timeline.releases
    late = (earlier < sets) & (sets < later) & (later < waits) & (rows.thread[waits] == rows.thread[later])
    late &= (rows.pipe[sets] == rows.pipe[earlier]) & (rows.pipe[waits] == rows.pipe[later])
    return next((int(wait) for wait in waits[late][:1] if _movable(evidence, wait, later)), None)


def _free_flag(evidence: Evidence, row: int, source: str, target: str) -> Flag | None:
    own = evidence.thread_rows(int(evidence.rows.thread[row]))
    used = {evidence.flags[index] for index in np.unique(evidence.flag[own])}
    for rule in evidence.timeline.hardware.flag_rules[:1]:
        for number in range(rule.ids or 0):
            flag = Flag(rule.family, number, source, target)
            if flag not in used and (source, target, number) not in map(tuple, rule.reserved):
                return flag
    return None


def remedy_between_threads(evidence: Evidence, earlier: int, later: int, wait: int | None) -> str:
    timeline, rows = evidence.timeline, evidence.rows
    one, other = rows.thread[[earlier, later]]
    if timeline.program_name(earlier) != timeline.program_name(later):
        return "give each program its own bytes, or use an atomic"
    if timeline.threads.block[one] != timeline.threads.block[other]:
        return "give each block its own bytes, or use an atomic, a lock or a barrier across all blocks"
    if timeline.threads.stream[one] == timeline.threads.stream[other]:
        return "give each of the block's cores its own bytes, let only one of them write, or put a barrier between them"
    pipe = timeline.pipe_name(earlier)
    for setter in evidence.released_by(wait) if wait is not None else ():
        if rows.thread[setter] == one and setter > earlier and _beside(evidence, setter, earlier):
            return f"make the set on line {evidence.line(setter)} fire on {pipe}, not {timeline.pipe_name(setter)}"
        before = slice(evidence.thread_rows(int(one)).start, setter)
        if rows.thread[setter] == one and setter < earlier and evidence.site[earlier] in evidence.site[before]:
            # The wait is for an earlier run of the same op, so it is the other core that must not run ahead.
            return (
                f"set a cross-core flag in return on {timeline.pipe_name(later)} after line {evidence.line(later)}, "
                f"and wait for it before line {evidence.line(earlier)}; prime it with a set for each slot"
            )
    return (
        f"set a cross-core flag on {pipe} after line {evidence.line(earlier)}, "
        f"and wait for it before line {evidence.line(later)}"
    )

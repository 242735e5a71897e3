"""Misuse of flags: bad ids, too many sets outstanding, and sets that nothing waits for."""

from collections.abc import Container, Iterator

import numpy as np

from tiletick.sim.columns import changes, groups, sorted_runs
from tiletick.sim.dtypes import Array
from tiletick.sim.io.text import listed
from tiletick.sim.machine.hardware import FlagRule
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.findings import Finding
from tiletick.traces.checks.evidence import Evidence


def find_flag_misuse(evidence: Evidence, explained: Container[str | None]) -> Iterator[Finding]:
    """`explained` names the flags whose sets pile up for a reason that a deadlock's finding gives."""
    by_family = {rule.family: rule for rule in evidence.timeline.hardware.flag_rules}
    rules = [by_family.get(flag.family if flag else "", FlagRule("", balanced=False)) for flag in evidence.flags]
    limit = np.array([rule.limit or 0 for rule in rules], np.int32)
    own = np.array([bool(flag and flag.source) for flag in evidence.flags])
    yield from _bad_ids(evidence, rules)
    unexplained = np.array([str(flag) not in explained for flag in evidence.flags])
    sets, excess = _excess_sets(evidence, limit * own * unexplained)
    yield from _second_sets(evidence, sets, excess)
    yield from _overflowing_counters(evidence, limit * ~own)
    # A flag that is set twice for want of a wait is also left set, and that is the same fault.
    balanced = np.array([rule.balanced for rule in rules])
    balanced[evidence.flag[sets[excess]]] = False
    yield from _left_set(evidence, balanced)


def _bad_ids(evidence: Evidence, rules: list[FlagRule]) -> Iterator[Finding]:
    faults: dict[int, str] = {}
    for index, (flag, rule) in enumerate(zip(evidence.flags, rules)):
        if flag and rule.ids is not None and not 0 <= flag.id < rule.ids:
            faults[index] = f"is out of range: ids run from 0 to {rule.ids - 1}"
        elif flag and (flag.source, flag.target, flag.id) in map(tuple, rule.reserved):
            faults[index] = "is reserved: the vendor's library uses it inside other ops"
    if not faults:
        return
    misuses = np.flatnonzero(np.isin(evidence.flag, list(faults)))
    reported: set[frozenset[int]] = set()
    for members in groups(evidence.flag[misuses]):
        rows = misuses[members]
        sites, firsts = np.unique(evidence.site[rows], return_index=True)
        if frozenset(sites.tolist()) not in reported:  # an id that grows with the loop is one fault
            reported.add(frozenset(sites.tolist()))
            index = evidence.flag[rows[0]]
            labels = [evidence.label(row, f"uses {evidence.flags[index]}") for row in np.sort(rows[firsts])]
            message = f"{evidence.flags[index]} {faults[index]}"
            # A baseline knows a finding by its first two lines. The cases show it any further use of the id.
            details = {"fault": "id", "cases": [f"use number {number + 1}" for number in range(len(labels))]}
            yield Finding("flag", "error", message, labels, fix="use another id", count=len(rows), details=details)


def _excess_sets(evidence: Evidence, limit: Array) -> tuple[Array, Array]:
    """All sets by thread and flag, and the positions among them of those that find their flag still set.

    Judged in program order: compilers reuse an id as soon as its wait is issued, and the hardware copes.
    """
    rows = np.flatnonzero((limit > 0).take(evidence.flag) & ~evidence.repeats)
    order, opens = sorted_runs(evidence.rows.thread[rows], evidence.flag[rows])
    rows = rows[order]
    is_set = evidence.rows.kind[rows] == Kind.SET
    step = np.where(is_set, 1, -1)
    total = np.cumsum(step)
    outstanding = total - (total - step)[opens][np.cumsum(opens) - 1]
    sets, outstanding = rows[is_set], outstanding[is_set]
    return sets, np.flatnonzero(outstanding > limit[evidence.flag[sets]])


def _second_sets(evidence: Evidence, sets: Array, excess: Array) -> Iterator[Finding]:
    # Once one wait is missing every later set is one too many, so only the first of each thread is explained.
    leaders = excess[changes(evidence.rows.thread[sets[excess]], evidence.flag[sets[excess]])]
    for members in groups(evidence.site[sets[leaders]]):
        second, first = sets[leaders[members[0]]], sets[leaders[members[0]] - 1]
        flag, thread = evidence.flags[evidence.flag[second]], int(evidence.rows.thread[second])
        yield Finding(
            "flag",
            "error",
            f"{flag} is set on line {evidence.line(second)} while it is still set from line {evidence.line(first)}",
            [evidence.label(second, "sets it again"), evidence.label(first, "sets it, and no wait has taken this set")],
            ["the flag is a single bit, so one of the two sets is lost", _balance(evidence, second, thread)],
            "wait for the flag between the two sets, or give the second set and its wait another id",
            count=int((evidence.site[sets[excess]] == evidence.site[second]).sum()),
        )


def _balance(evidence: Evidence, row: int, waiter: int) -> str:
    """The sets of a row's flag by its thread, against the waits for them."""
    thread = int(evidence.rows.thread[row])
    sets = evidence.tally(evidence.uses(thread, row, Kind.SET), "set")
    if waiter < 0:
        return f"{sets}, but not every core that must meet it sets it too, or no core is there to wait"
    where = f" in {evidence.timeline.thread_name(waiter)}" if waiter != thread else ""
    return f"{sets} for {evidence.tally(evidence.uses(waiter, row, Kind.WAIT), 'wait')}{where}"


def _overflowing_counters(evidence: Evidence, limit: Array) -> Iterator[Finding]:
    """A counter's n-th increment must come after the wait that took its (n - limit)-th, under every timing."""
    timeline, thread = evidence.timeline, evidence.rows.thread
    waits, sets = timeline.releases
    left, listener = timeline.leftovers
    counting, heard = (limit > 0).take(evidence.flag.take(sets)), (limit[evidence.flag[left]] > 0) & (listener >= 0)
    setter = np.r_[sets[counting], left[heard]]
    taker = np.r_[waits[counting], np.full(heard.sum(), -1)]
    owner = np.r_[thread[waits[counting]], listener[heard]]
    # Each sender's sets towards one counter, in the order that they are taken.
    order, opens = sorted_runs(owner, evidence.flag[setter], thread[setter])
    setter, taker, owner = setter[order], taker[order], owner[order]
    number = np.arange(len(setter)) - np.flatnonzero(opens)[np.cumsum(opens) - 1]
    late = np.flatnonzero(number >= limit[evidence.flag[setter]])
    needed = taker[late - limit[evidence.flag[setter[late]]]]
    safe = needed >= 0
    safe[safe] = evidence.order.before(needed[safe], setter[late[safe]])
    # An increment that takes several cores' sets is held back as long as any one of them is.
    for increment in groups(owner[late], evidence.flag[setter[late]], number[late]) if not safe.all() else ():
        safe[increment] = safe[increment].any()
    unsafe, needed = late[~safe], needed[~safe]
    for members in groups(evidence.site[setter[unsafe]]):
        row, wait = setter[unsafe[members[0]]], needed[members[0]]
        flag, most = evidence.flags[evidence.flag[row]], limit[evidence.flag[row]]
        labels = [evidence.label(row, f"set number {number[unsafe[members[0]]] + 1}")]
        labels += [evidence.label(wait, "nothing makes this wait come first")] if wait >= 0 else []
        yield Finding(
            "flag",
            "error",
            f"nothing keeps {flag} within its limit of {most} sets: nothing bounds how far this core runs ahead of "
            f"{timeline.thread_name(int(owner[unsafe[members[0]]]))}, even if this run's timing does",
            labels,
            fix="have the waiting core set a flag in return, and wait for that one before each set",
            count=len(np.unique(setter[unsafe[members]])),
            details={"limit": int(most)},
        )


def _left_set(evidence: Evidence, balanced: Array) -> Iterator[Finding]:
    timeline = evidence.timeline
    if (timeline.threads.end < 0).any():
        return  # the waits may lie beyond the deadlock
    counts = balanced[evidence.flag[timeline.leftovers.row]]
    left, listener = (column[counts] for column in timeline.leftovers)
    for members in groups(evidence.site[left]):
        row, waiter = int(left[members[0]]), int(listener[members[0]])
        flag = evidence.flags[evidence.flag[row]]
        names = listed(dict.fromkeys(evidence.flags[index] for index in evidence.flag[left[members]]))
        yield Finding(
            "flag",
            "error",
            f"the kernel ends with {names} left set, which could release a wait of the next kernel",
            [evidence.label(row, "no wait takes this set")],
            [_balance(evidence, row, waiter)],
            f"wait for {flag} before the kernel ends, or remove the set",
            count=len(np.unique(left[members])),
            details={"fault": "left set"},
        )

"""A flag that the program holds over an op whose library template sets and waits for the same flag."""

from collections.abc import Iterator

import numpy as np

from tiletick.sim.columns import changes, groups
from tiletick.sim.dtypes import Array
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.findings import Finding
from tiletick.traces.checks.evidence import Evidence


def find_library_clashes(evidence: Evidence) -> Iterator[Finding]:
    """Judged in program order, as a second set is. A flag that is reserved outright is left to `flags`."""
    timeline = evidence.timeline
    for rule in timeline.hardware.flag_rules:
        libraries = dict(rule.library_ids)
        for index, flag in enumerate(evidence.flags):
            if not flag or flag.family != rule.family or flag.id not in libraries:
                continue
            pair = flag.source, flag.target
            needs_it = np.array([pair in form.handshakes for form in timeline.forms], bool)
            if not needs_it.any() or (*pair, flag.id) in map(tuple, rule.reserved):
                continue
            ops, holders = _while_held(evidence, index, np.flatnonzero(needs_it[evidence.rows.form]))
            current = flag.id == rule.library_ids[0][0]
            for members in groups(evidence.site[holders]):
                op, holder = int(ops[members[0]]), int(holders[members[0]])
                if current or not timeline.form(holder).hidden:
                    finding = _clash(evidence, op, holder, libraries[flag.id], len(members))
                    finding.severity = "error" if current else "note"
                    yield finding


def _while_held(evidence: Evidence, flag: int, ops: Array) -> tuple[Array, Array]:
    """The ops that come between a use of the flag and its other half, and that use for each."""
    rows = evidence.rows
    uses = np.flatnonzero(evidence.flag == flag)
    step = np.where(rows.kind[uses] == Kind.SET, 1, -1)
    total, opens = np.cumsum(step), changes(rows.thread[uses])
    outstanding = total - (total - step)[opens][np.cumsum(opens) - 1]
    last = np.searchsorted(uses, ops) - 1
    held = (last >= 0) & (rows.thread[uses[last]] == rows.thread[ops]) & (outstanding[last] != 0)
    return ops[held], uses[last[held]]


def _clash(evidence: Evidence, op: int, holder: int, library: str, count: int) -> Finding:
    flag = evidence.timeline.form(holder).flag
    return Finding(
        "flag",
        "error",
        f"{flag} is held from line {evidence.line(holder)} over {evidence.mention(op)}, "
        f"inside which {library} sets and waits for the same flag",
        [evidence.label(op, f"uses {flag} inside"), evidence.label(holder, "is not yet paired")],
        ["the flag is a single bit, so one set is lost, or releases the wrong wait"],
        f"use an id from 0 to 5, or wait for the flag before line {evidence.line(op)}",
        count=count,
        details={"fault": "library-flag"},
    )

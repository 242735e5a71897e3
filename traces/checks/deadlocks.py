"""Deadlocks: each stuck wait is followed to the cycle of waits, or the missing set, that is behind it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tiletick.sim.io.text import lines, listed
from tiletick.sim.machine.instruction import Flag, Kind
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import State
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.remedies import spelled
from tiletick.traces.naming import core_noun


def find_deadlocks(evidence: Evidence) -> Iterator[Finding]:
    """A target may have explained a stuck wait itself, from state that the timeline does not hold."""
    explained = {found.labels[0].site: found for found in evidence.timeline.observed if found.kind == "deadlock"}
    for finding in _follow_stuck_waits(evidence):
        own = explained.get(finding.labels[0].site)
        if own and own.details.get("flags") == finding.details["flags"]:
            del explained[finding.labels[0].site]
            yield replace(own, labels=[finding.labels[0], *own.labels[1:], *finding.labels[1:]])
        else:
            yield finding
    yield from explained.values()


def _follow_stuck_waits(evidence: Evidence) -> Iterator[Finding]:
    if not (evidence.rows.state == State.STUCK).any():
        return
    blocked = _Blocked(evidence)
    victims: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for wait in blocked.waits:
        victims[blocked.knot(wait)].append(wait)
    findings: dict[frozenset[int], Finding] = {}
    for knot, held in victims.items():
        key = frozenset(evidence.site[list(knot)].tolist())
        if key in findings:
            findings[key].count += 1
        else:
            findings[key] = blocked.explain(knot, held)
    yield from findings.values()


class _Blocked:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._timeline = evidence, evidence.timeline
        rows = evidence.rows
        stuck = np.flatnonzero(rows.state == State.STUCK).tolist()
        self.waits = [row for row in stuck if rows.kind[row] == Kind.WAIT]
        self._head = {(int(rows.thread[row]), int(rows.pipe[row])): row for row in stuck}
        self._queued_set: dict[tuple[int, int], int] = {}
        for row in np.flatnonzero((rows.state == State.QUEUED) & (rows.kind == Kind.SET)).tolist():
            self._queued_set.setdefault((int(rows.thread[row]), int(evidence.flag[row])), row)
        self._absent: dict[int, list[int]] = defaultdict(list)
        for row, thread in zip(*(column.tolist() for column in self._timeline.absentees)):
            self._absent[row].append(thread)
        self._behind = {wait: self._cause(wait) for wait in self.waits}

    def knot(self, wait: int) -> tuple[int, ...]:
        """The cycle that a wait leads into, from its lowest row; or the one wait at the end of its chain."""
        path: list[int] = []
        row: int | None = wait
        while row is not None and row not in path:
            path.append(row)
            row = self._behind[row]
        cycle = path[-1:] if row is None else path[path.index(row) :]
        start = cycle.index(min(cycle))
        return (*cycle[start:], *cycle[:start])

    def _setters(self, wait: int) -> list[int]:
        """The threads that owe a wait its set."""
        flag = self._timeline.form(wait).flag
        return self._absent.get(wait, [int(self._evidence.rows.thread[wait])] if flag and flag.source else [])

    def _pending(self, wait: int) -> int | None:
        """A set that would release the wait, but is queued behind something stuck."""
        keys = ((thread, int(self._evidence.flag[wait])) for thread in self._setters(wait))
        return next((self._queued_set[key] for key in keys if key in self._queued_set), None)

    def _phased(self, wait: int) -> bool:
        flag, rules = self._timeline.form(wait).flag, self._timeline.hardware.flag_rules
        return flag is not None and any(rule.phased and rule.family == flag.family for rule in rules)

    def _cause(self, wait: int) -> int | None:
        rows, threads = self._evidence.rows, self._timeline.threads
        if (pending := self._pending(wait)) is not None:
            return self._head.get((int(rows.thread[pending]), int(rows.pipe[pending])))
        setters = self._setters(wait)
        if self._stray_set(wait) is not None:
            return None  # whatever else is stuck, the flag's name is the fault
        if any(threads.end[thread] >= 0 or threads.core[thread] < 0 for thread in setters):
            return None
        # The set may be further on in a program whose dispatcher is held.
        for thread in setters:
            head = self._head.get((thread, max(int(threads.held_by[thread]), 0)))
            if head is not None and self._phased(wait) and self._timeline.form(head).hidden:
                return None  # that partition has finished, and is waiting for the others
            if head is not None and rows.kind[head] == Kind.WAIT:
                return head
            if thread != rows.thread[wait]:
                return next((row for row in self.waits if rows.thread[row] == thread), None)
        return None

    def explain(self, knot: tuple[int, ...], held: list[int]) -> Finding:
        evidence, timeline = self._evidence, self._timeline
        first = knot[0]
        if len(knot) > 1:
            chain = ", which waits for ".join(self._name(row) for row in (*knot, first))
            message = f"a cycle of waits: {chain.replace(', which waits', ' waits', 1)}"
        else:
            message = f"{self._name(first)} waits for ever for {timeline.form(first).flag}: {self._tally(first)}"
        finding = Finding("deadlock", "error", message, details={"flags": [str(timeline.form(r).flag) for r in knot]})
        for row in knot:
            inside = ", at an implicit wait," if timeline.form(row).hidden else ""
            text = f"{timeline.pipe_name(row)}{inside} is stuck waiting for {timeline.form(row).flag}"
            finding.labels.append(evidence.label(row, text))
            if len(knot) > 1:
                finding.notes.append(f"{timeline.form(row).flag}: {self._tally(row)}")
            finding.notes += self._reasons(row)
        for row in knot:
            if (pending := self._pending(row)) is not None:
                finding.labels.append(
                    evidence.label(pending, f"would release line {evidence.line(row)}, but cannot run")
                )
        if (stray := self._stray_set(first)) is not None:
            finding.details["stray"] = str(timeline.form(stray).flag)
            finding.labels.append(evidence.label(stray, f"sets {timeline.form(stray).flag} instead"))
        shown = {label.site for label in finding.labels}
        for row in held:
            if timeline.form(row).site not in shown:
                shown.add(timeline.form(row).site)
                finding.labels.append(evidence.label(row, f"{timeline.pipe_name(row)} is stuck as a result"))
        finding.fix = self._fix(knot)
        return finding

    def _name(self, row: int) -> str:
        timeline = self._timeline
        core = timeline.streams[timeline.threads.stream[timeline.rows.thread[row]]] if len(timeline.streams) > 1 else ""
        # A stream of a GPU or an array waits as a whole, on its dispatcher.
        whole = core and timeline.rows.pipe[row] == 0 and core_noun(timeline.hardware) != "core"
        return f"{core}{'' if whole else ' ' + timeline.pipe_name(row)} (line {self._evidence.line(row)})".strip()

    def _tally(self, wait: int) -> str:
        evidence = self._evidence
        thread, owing = int(evidence.rows.thread[wait]), self._setters(wait)[:1]
        sets = [row for setter in owing for row in evidence.uses(setter, wait, Kind.SET)]
        whose = "".join(f" by {self._timeline.thread_name(setter)}" for setter in owing if setter != thread)
        waits = evidence.uses(thread, wait, Kind.WAIT)
        return f"{evidence.tally(sets, 'set')}{whose} for {evidence.tally(waits, 'wait')}"

    def _reasons(self, wait: int) -> Iterator[str]:
        evidence, timeline, threads = self._evidence, self._timeline, self._timeline.threads
        absent = self._absent.get(wait, [])
        fates = {
            "finished without the set": [t for t in absent if threads.end[t] >= 0],
            "never got a core, because all cores are held": [t for t in absent if threads.core[t] < 0],
            "stuck before the set": [t for t in absent if threads.end[t] < 0 <= threads.core[t]],
        }
        for fate, missing in fates.items():
            if missing:
                yield f"missing, {fate}: {listed(map(timeline.thread_name, missing))}"
        if not self._setters(wait):
            yield "no other core of this launch sets it"
        thread = int(evidence.rows.thread[wait])
        stray = self._stray_set(wait)
        if threads.held_by[thread] >= 0 and self._pending(wait) is None and not absent and stray is None:
            pipe = timeline.hardware.pipes[threads.held_by[thread]]
            yield f"the queue of {pipe.name} is full ({pipe.queue} instructions), so no later set can be issued"
        if stray is not None:
            yield f"line {evidence.line(stray)} sets {timeline.form(stray).flag}, which nothing has waited for"

    def _stray_set(self, wait: int) -> int | None:
        """A set that was probably meant for this wait: nothing waits for it, and its flag is nearly the same."""
        evidence, rows, flag = self._evidence, self._evidence.rows, self._timeline.form(wait).flag
        if flag is None or flag.name or self._pending(wait) is not None:
            return None
        if any(rule.circular and rule.family == flag.family for rule in self._timeline.hardware.flag_rules):
            return None  # a buffer's last pops are never waited for
        waiter = evidence.thread_rows(int(rows.thread[wait]))
        awaited = evidence.flag[waiter][rows.kind[waiter] == Kind.WAIT]
        for thread in self._setters(wait)[:1]:
            own = evidence.thread_rows(thread)
            unheard = (rows.kind[own] == Kind.SET) & (rows.state[own] == State.DONE)
            sets = np.flatnonzero(unheard & ~np.isin(evidence.flag[own], awaited)) + own.start
            for row in np.sort(sets[np.unique(evidence.flag[sets], return_index=True)[1]]).tolist():
                other = self._timeline.form(row).flag
                if other and _alike(flag, other) and (row < wait or not flag.source):
                    return int(row)
        return None

    def _fix(self, knot: tuple[int, ...]) -> str:
        evidence, timeline, threads = self._evidence, self._timeline, self._timeline.threads
        wait = knot[0]
        absent, flag = self._absent.get(wait, []), timeline.form(wait).flag
        if any(threads.core[thread] < 0 for thread in absent):
            return "launch no more blocks than there are cores"
        if any(map(self._phased, knot)):
            return "follow each `acquire` with a `commit` and each `wait` with a `release`, as often on both sides"
        if (stray := self._stray_set(wait)) is not None:
            named = f"the set on line {evidence.line(stray)} and the wait on line {evidence.line(wait)}"
            return f"make {named} name one flag; if they are meant to differ, a set of {flag} is missing"
        if len(knot) == 1 and any(threads.block[t] != threads.block[evidence.rows.thread[wait]] for t in absent):
            if "lock" in str(flag).split():
                return f"make every block release {flag}, on every path"
            return f"make every block set {flag} as often as the others, on every path"
        advice = [*map(self._unbalanced_loop, knot), *map(self._set_comes_too_late, knot)]
        return next(filter(None, advice), f"give every wait for {flag} its own set, on every path")

    def _unbalanced_loop(self, wait: int) -> str | None:
        """Priming cannot help an iteration that waits more often than it sets."""
        evidence, rows = self._evidence, self._evidence.rows
        if wait in self._absent or rows.iteration[wait] < 0:
            return None
        issued = (evidence.issued(int(rows.thread[wait]), wait, kind) for kind in (Kind.WAIT, Kind.SET))
        waits, sets = (uses[rows.iteration[uses] == rows.iteration[wait]].tolist() for uses in issued)
        if len(waits) <= max(len(sets), 1):
            return None
        return (
            f"an iteration has {evidence.tally(sets, 'set')} of {self._timeline.form(wait).flag} for its waits on "
            f"{lines(map(evidence.line, waits))}: add the missing set, or remove a wait"
        )

    def _set_comes_too_late(self, wait: int) -> str | None:
        evidence, rows, timeline = self._evidence, self._evidence.rows, self._timeline
        flag, nest, pending = timeline.form(wait).flag, timeline.loop_nest(wait), self._pending(wait)
        if flag is None or pending is None or (holder := self._behind[wait]) is None:
            return None
        if nest and pending > wait and wait not in self._absent:
            op = spelled(evidence, wait, Kind.SET, flag)
            return f"prime {flag}: set it before the loop on line {nest[-1][0].line}{op}"
        if not nest and rows.iteration[pending] == rows.iteration[holder]:
            return f"move the set on line {evidence.line(pending)} to before the wait on line {evidence.line(holder)}"
        return None


def _alike(flag: Flag, other: Flag) -> bool:
    """Whether one slip tells them apart: the id, the setting pipe, the waiting pipe, or the direction."""
    one_field = sum(mine != theirs for mine, theirs in zip(flag, other)) == 1
    turned = flag == other._replace(source=other.target, target=other.source)
    return flag.family == other.family and (one_field or turned or flag.target == other.target)

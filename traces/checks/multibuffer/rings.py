"""Rings of phase barriers between the threads of a block: lapped phases, misused slots, and the overlap achieved.

A ring's flags have a `phased` rule. Their `target` names the ring, their id is the slot, and the family of the first
such rule is the side on which the writer commits.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tiletick.sim.columns import groups
from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import Spans
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import State
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.multibuffer.overlap import FULL_OVERLAP, WORTH_BLAMING, Holdup, Overlap, overlap_share


class Rings:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._timeline, self._rows = evidence, evidence.timeline, evidence.rows
        self._sides = [rule.family for rule in evidence.timeline.hardware.flag_rules if rule.phased]

    @cached_property
    def _ops(self) -> Array:
        """The rows of all arrivals and waits."""
        phased = np.array([flag is not None and flag.family in self._sides for flag in self._evidence.flags])
        return np.flatnonzero(phased[self._evidence.flag]) if phased.any() else np.zeros(0, np.int64)

    def _on_full(self, row: int) -> bool:
        flag = self._timeline.form(row).flag
        return flag is not None and flag.family == self._sides[0]

    def lapped_phases(self) -> Iterator[Finding]:
        """The arrivals that end a phase must follow every wait for the phase before, under any timing."""
        evidence, rows = self._evidence, self._rows
        ops = self._ops[~evidence.repeats[self._ops]]
        trials: list[list[tuple[int, int]]] = []
        for members in groups(self._timeline.threads.block[rows.thread[ops]], evidence.flag[ops]):
            trials += self._overtakers(ops[members].tolist())
        if not trials:
            return
        waits, sets = np.array([pair for trial in trials for pair in trial]).T
        firsts = np.cumsum([0, *map(len, trials[:-1])])
        lapped = firsts[~np.logical_or.reduceat(evidence.order.before(waits, sets), firsts)]
        for members in groups(evidence.site[waits[lapped]], evidence.site[sets[lapped]]):
            wait, arrival = (int(column[lapped[members[0]]]) for column in (waits, sets))
            verb, missing = self._timeline.form(arrival).name, "acquire" if self._on_full(wait) else "wait for"
            yield Finding(
                "flag",
                "error",
                f"a phase is lapped: nothing keeps the `{verb}` on line {evidence.line(arrival)} from ending the next "
                f"phase of {self._timeline.form(wait).flag} before line {evidence.line(wait)} has seen this one",
                [evidence.label(arrival, "may come a whole lap early"), evidence.label(wait, "would miss its phase")],
                ["a wait compares only parity, so one that is lapped hangs or takes the wrong data"],
                f"{missing} the slot before each `{verb}`",
                count=len(members),
                details={"fault": "lapped phase"},
            )

    def _overtakers(self, ops: list[int]) -> Iterator[list[tuple[int, int]]]:
        """For each wait on one barrier, each sender's arrival for the phase after the one that the wait is due."""
        rows = self._rows
        arrivals: dict[int, list[int]] = defaultdict(list)
        for row in ops:
            if rows.kind[row] == Kind.SET:
                arrivals[int(rows.thread[row])].append(row)
        seen: dict[int, set[int]] = defaultdict(set)
        for wait in (row for row in ops if rows.kind[row] == Kind.WAIT):
            phases, stuck = seen[int(rows.thread[wait])], rows.state[wait] != State.DONE
            released = self._evidence.released_by(wait)
            phases.update(released[:1])
            due = len(phases) - 1 + int(stuck)
            # Several readers in one thread arrive once each for a phase.
            following = [(due + 1) * max(sum(rows.thread[released] == t), 1) for t in arrivals] if released else []
            following = following or [due + 1] * len(arrivals) * bool(stuck and self._on_full(wait))
            if following and all(place < len(own) for place, own in zip(following, arrivals.values())):
                yield [(wait, own[place]) for place, own in zip(following, arrivals.values())]

    def explain(self, race: Finding) -> None:
        """Says of a race between the threads of a block which of them used a slot that it did not hold."""
        evidence, rows, timeline = self._evidence, self._rows, self._timeline
        pair = [label.row for label in race.labels[:2]]
        one, other = rows.thread[pair]
        if not self._sides or one == other or timeline.threads.block[one] != timeline.threads.block[other]:
            return
        race.fix = "give each partition its own bytes, or pass them through a pipe"
        for row in pair:
            own = self._ops[rows.thread[self._ops] == rows.thread[row]]
            if not len(own):
                continue
            race.fix = "use only the slot that `acquire` or `wait` returned, and only until its `commit` or `release`"
            last = int(own[own < row][-1]) if own[0] < row else None
            if last is not None and rows.kind[last] == Kind.WAIT:
                continue
            here = f"line {evidence.line(row)}"
            if last is not None and rows.iteration[last] == rows.iteration[row]:
                verb = timeline.form(last).name
                fault, text = f"after {verb}", f"{here} follows the `{verb}` on line {evidence.line(last)}"
                race.labels.append(evidence.label(last, "gives the slot away"))
                race.fix = f"move the `{verb}` to after {here}"
            elif self._on_full(int(own[0])) == (rows.kind[own[0]] == Kind.WAIT):
                fault, text = "before commit", f"no `wait` for the slot comes before {here}"
                race.fix = f"wait for the slot before {here}"
            else:
                fault, text = "before release", f"no `acquire` of the slot comes before {here}"
                race.fix = f"acquire the slot before {here}"
            race.message += f"; a slot is used {fault}"
            race.notes.insert(0, text)
            race.details["slot_used"] = fault
            return

    def overlaps(self) -> Iterator[Overlap]:
        """Each ring of the first block that has one."""
        rows, ops, timeline = self._rows, self._ops, self._timeline
        blocks = timeline.threads.block[rows.thread[ops]]
        by_ring: dict[str, list[int]] = defaultdict(list)
        for row in ops[blocks == blocks[:1].sum()].tolist():
            if flag := timeline.form(row).flag:
                by_ring[flag.target].append(row)
        for name, own in by_ring.items():
            commits, waits = ([r for r in own if self._on_full(r) and rows.kind[r] == k] for k in (Kind.SET, Kind.WAIT))
            if commits and waits and (report := self._overlap(name, np.array(own), commits, waits[0])):
                yield report

    def _overlap(self, name: str, ops: Array, commits: list[int], wait: int) -> Overlap | None:
        evidence, rows, accesses, timeline = self._evidence, self._rows, self._evidence.accesses, self._timeline
        threads = [int(rows.thread[row]) for row in (commits[0], wait)]
        spans = [np.arange(own[0], own[-1] + 1) for own in (ops[rows.thread[ops] == thread] for thread in threads)]
        flowing = np.zeros(len(accesses.row), bool)
        first, second, _ = evidence.dependences
        flowing[first[(rows.thread[accesses.row[second]] == threads[1]) & (accesses.mode[second] == Mode.READ)]] = True
        flowing &= (rows.thread[accesses.row] == threads[0]) & (timeline.memories.owner[accesses.memory] >= 0)
        # A ring's own writes are those that its commits follow most closely.
        sets = self._ops[(rows.kind[self._ops] == Kind.SET) & (rows.thread[self._ops] == threads[0])]
        writes = np.flatnonzero(flowing & (accesses.mode == Mode.WRITE) & (accesses.row < sets[-1]))
        closest = writes[np.isin(sets[np.searchsorted(sets, accesses.row[writes])], commits)]
        if not len(writes := closest if len(closest) else writes):
            return None
        fields = [timeline.allocations[number] for number in np.unique(accesses.allocation[writes])]
        slots = np.unique(accesses.address[writes[accesses.allocation[writes] == accesses.allocation[writes].min()]])
        count = len({evidence.flag[row] for row in commits})

        work = [span[~np.isin(span, self._ops)] for span in spans]
        busy = [Spans.of_runs(rows.start[own], rows.end[own]) for own in work]
        share = overlap_share(busy[0], busy[1], len(commits)) if threads[0] != threads[1] else 0.0
        cycles = int(rows.end[ops].max() - rows.start[ops].min())
        # A reader has to wait for its data. What loses overlap is a writer that waits for a slot.
        acquires = np.array(
            [row for row in ops.tolist() if rows.kind[row] == Kind.WAIT and not self._on_full(row)], int
        )
        stalls = rows.end[acquires] - rows.start[acquires]
        sides = [timeline.streams[timeline.threads.stream[thread]] for thread in threads]
        holdup = None
        if share < FULL_OVERLAP and stalls.sum() >= max(WORTH_BLAMING * cycles, 1):
            holdup = Holdup(int(acquires[stalls.argmax()]), "acquire", sides[0], int(stalls.sum()))
        written = sum(timeline.patterns[p].nbytes for p in accesses.pattern[writes])
        return Overlap(
            name,
            [field.name for field in fields],
            fields[0].space,
            slots[:: max(len(slots) // count, 1)][:count].tolist(),
            int(written) // len(np.unique(np.searchsorted(commits, accesses.row[writes]))),
            sides,
            (commits[0], wait),
            share,
            cycles,
            holdup,
            "give the pipe more slots, or release each one sooner",
            ring=True,
        )

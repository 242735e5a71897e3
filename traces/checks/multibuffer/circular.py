"""Cores that pass data through circular buffers and semaphores: what their faults mean, and the overlap achieved.

A circular buffer's flags have a `circular` rule, the first for pushes and the second for pops. Their `target` is the
buffer's name.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tiletick.sim.columns import changes, groups
from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import Spans
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.findings import Finding
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.multibuffer.groups import BufferGroup
from tiletick.traces.checks.multibuffer.overlap import FULL_OVERLAP, Holdup, Overlap, overlap_share

_WORTH_BLAMING = 0.1
"""The share of a buffer's life that a side must spend waiting before it is blamed."""


class CircularBuffers:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._timeline, self._rows = evidence, evidence.timeline, evidence.rows
        self._sides = [rule.family for rule in evidence.timeline.hardware.flag_rules if rule.circular]
        self._flags = {
            (flag.target, self._sides.index(flag.family)): number
            for number, flag in enumerate(evidence.flags)
            if flag and flag.family in self._sides
        }
        self._buffers = dict.fromkeys(name for name, _ in self._flags)

    def others(self, buffer_groups: Sequence[BufferGroup]) -> list[BufferGroup]:
        """The groups that are not circular buffers, of which one thread sees only one side."""
        return [group for group in buffer_groups if self._buffers.keys().isdisjoint(group.names)]

    def explain(self, finding: Finding) -> None:
        """Puts the fix of a race or a deadlock in this machine's own ops."""
        rows = [label.row for label in finding.labels[:2]]
        if self._sides and finding.kind == "race":
            programs = {self._timeline.program_name(row) for row in rows} - {None}
            if len(programs) < 2 or finding.details["space"] != GLOBAL:
                finding.fix = self._race_fix(finding, *rows)
        elif self._sides and (flag := self._timeline.form(rows[0]).flag) and flag.family in self._sides:
            missing = "push" if flag.family == self._sides[0] else "pop"
            if len(finding.details["flags"]) == 1:
                finding.fix = f"{missing} a slot of {flag.target} for each that is waited for, on every path"
            else:
                finding.fix = "take the buffers in the same order in every stream, or give them more slots"

    def _race_fix(self, race: Finding, later: int, earlier: int) -> str:
        evidence, rows, timeline = self._evidence, self._rows, self._timeline
        one, other = rows.thread[[earlier, later]]
        first, second, name = evidence.line(earlier), evidence.line(later), race.details["buffers"][1]
        barrier = "`read_barrier`" if timeline.pipe_name(earlier) == "READ" else "`write_barrier`"
        travels = timeline.hardware.pipes[rows.pipe[earlier]].role == "transfer"
        if one == other:
            return f"put a {barrier} after line {first}, before line {second} next runs"
        if timeline.threads.block[one] != timeline.threads.block[other]:
            if race.details["hazard"] == "WAR":
                return f"have the core that runs line {first} signal once it is through, and wait before line {second}"
            if race.details["hazard"] == "WAW":
                return "give each core its own bytes, or order the two writes with a semaphore"
            after = f"after line {first}" + f", the same way or behind a {barrier}" * travels
            return (
                f"signal a semaphore {after}; wait for it before line {second}, or before the `cb_push` that feeds it"
            )
        if name not in self._buffers:
            return f"pass {name} from one stream to the other through a circular buffer"
        ends = ("`cb_wait`", "`cb_pop`"), ("`cb_reserve`", "`cb_push`")
        (_, release), (claim, _) = ends[race.details["hazard"] != "WAR"], ends[race.details["hazard"] != "RAW"]
        landed = f" and a {barrier}" * travels
        return f"{release} the slot only after line {first}{landed}, and {claim} it before line {second}"

    def overtaken_signals(self) -> Iterator[Finding]:
        """A wait that counts several cores' signals is sound only if none can signal again before it has passed."""
        evidence, rows = self._evidence, self._rows
        counted = np.array([bool(flag and not flag.source) for flag in evidence.flags]) & bool(self._sides)
        counted[list(self._flags.values())] = False
        waits, sets = self._timeline.releases
        chosen = np.flatnonzero(counted[evidence.flag[waits]] & (rows.thread[waits] != rows.thread[sets]))
        if not len(chosen):
            return
        waits, sets = waits[chosen], sets[chosen]
        # One wait for n signals is n rows in a run.
        opens = changes(rows.thread[waits], rows.form[waits], rows.iteration[waits], waits - np.arange(len(waits)))
        starts, which = np.flatnonzero(opens), np.cumsum(opens) - 1
        sender = rows.thread[sets]
        several = np.minimum.reduceat(sender, starts) < np.maximum.reduceat(sender, starts)
        last = waits[np.r_[starts[1:], len(waits)] - 1]
        order = np.lexsort((sets, sender, evidence.flag[waits], rows.thread[waits]))
        again = ~changes(rows.thread[waits[order]], evidence.flag[waits[order]], sender[order])[1:]
        before, after = order[:-1][again], order[1:][again]
        suspect = several[which[before]] & (which[before] != which[after])
        wait, signal = last[which[before[suspect]]], sets[after[suspect]]
        early = np.flatnonzero(~evidence.order.before(wait, signal))
        for members in groups(evidence.site[wait[early]]):
            waiter, setter = (int(column[early[members[0]]]) for column in (wait, signal))
            yield Finding(
                "semaphore",
                "warning",
                f"the wait on line {evidence.line(waiter)} counts several cores' signals of "
                f"{self._timeline.form(waiter).flag}, and nothing keeps one core from signalling twice before another "
                "has signalled once",
                [evidence.label(waiter, "may pass early"), evidence.label(setter, "may come a round early")],
                ["races were judged by the order in which the signals came in this run"],
                "have each core wait for an answer before it signals again",
                count=len(members),
            )

    def overlaps(self) -> Iterator[Overlap]:
        """Each buffer on the first core that uses it."""
        evidence, rows = self._evidence, self._rows
        block = self._timeline.threads.block[rows.thread] if self._buffers else rows.thread
        for name in self._buffers:
            filling, freeing = (evidence.flag == self._flags.get((name, side), -1) for side in (0, 1))
            if not len(waits := np.flatnonzero(filling & (rows.kind == Kind.WAIT))):
                continue
            here, blocks = block == block[waits[0]], rows.kind == Kind.WAIT
            pushes, waits, reserves = (
                np.flatnonzero(here & chosen) for chosen in (filling & ~blocks, filling & blocks, freeing & blocks)
            )
            if len(pushes) > 1 and (report := self._overlap(name, pushes, waits, reserves)):
                yield report

    def _overlap(self, name: str, pushes: Array, waits: Array, reserves: Array) -> Overlap | None:
        evidence, rows, accesses, timeline = self._evidence, self._rows, self._evidence.accesses, self._timeline
        producer, consumer = int(rows.thread[pushes[0]]), int(rows.thread[waits[0]])
        named = np.array([allocation.name == name for allocation in timeline.allocations], bool)[accesses.allocation]
        block = timeline.threads.block
        own = np.flatnonzero(named & (block[timeline.memories.owner[accesses.memory]] == block[consumer]))
        writes = own[(accesses.mode[own] != Mode.READ) & (rows.thread[accesses.row[own]] != consumer)]
        if producer == consumer or not len(writes):
            return None
        filled, life = accesses.row[writes], np.arange(waits[0], evidence.thread_rows(consumer).stop)
        used = life[(rows.kind[life] == Kind.WORK) & (rows.pipe[life] != 0)]
        fills, uses = (Spans.of_runs(rows.start[work], rows.done[work]) for work in (filled, used))
        share = overlap_share(fills, uses, len(pushes))
        cycles = int(rows.done[life].max() - rows.start[filled].min())
        full, empty = (rows.end[side] - rows.start[side] for side in (reserves, waits[1:]))
        # A consumer has to wait for its data. Overlap is lost when the producer waits for a slot as well.
        sides = [timeline.streams[timeline.threads.stream[thread]] for thread in (producer, consumer)]
        holdup = None
        if share < FULL_OVERLAP and min(full.sum(), empty.sum()) >= max(_WORTH_BLAMING * cycles, 1):
            holdup = Holdup(int(reserves[full.argmax()]), "reserve", sides[0], int(full.sum()))
        buffer = evidence.allocation(int(writes[0]))
        count = max(len(pushes) - len(reserves), 1)
        size = (buffer.size or 0) // count
        slots, ends = [buffer.address + slot * size for slot in range(count)], (int(pushes[0]), int(waits[0]))
        fix = f"give {name} more slots, or pop each one sooner"
        return Overlap(name, [name], buffer.space, slots, size, sides, ends, share, cycles, holdup, fix)

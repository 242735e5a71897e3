"""What is still wrong in the runs of a kernel with some fix-its in place, in terms of the original ops."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tiletick.frontends.hivm.fix.edits import FixIt
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.sim.columns import distinct, groups
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Flag
from tiletick.sim.protocols import Scalars, SyncEvidence
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import State, Timeline

_EXAMPLES = 64
"""Of each race in each run. If they mislead, the race is still there in the next round."""
_MANY_TRIPS = 6
"""Enough to use a fourth slot again."""

Owner = Operation | FixIt | None


class LoopIteration(NamedTuple):
    """One iteration of one loop."""

    loop: Owner
    number: int
    trips: int


class Side(NamedTuple):
    """An original op, and where it runs."""

    op: Operation
    pipe: str
    core: str


class Race(NamedTuple):
    earlier: Side
    later: Side
    carried: bool
    """Whether the two are in different iterations of a loop around both."""

    def __str__(self) -> str:
        return " before ".join(f"line {side.op.line} ({side.pipe})" for side in (self.earlier, self.later)) + (
            " of a later iteration" if self.carried else ""
        )


Example = tuple[list[LoopIteration], list[LoopIteration]]


class TrialRun:
    def __init__(
        self,
        scalars: Scalars,
        timeline: Timeline,
        evidence: SyncEvidence,
        owner_of: Callable[[Site], Owner],
        *,
        is_made_up: bool,
    ) -> None:
        self.scalars, self.timeline, self.evidence = scalars, timeline, evidence
        self._is_made_up = is_made_up
        self.owners = [owner_of(site) for site in self.evidence.sites]
        """For each of the evidence's sites, the original op or the fix-it that is there."""
        self._loops = [owner_of(site) for site in timeline.loops]

    @cached_property
    def faults(self) -> list[Finding]:
        """Deadlocks, and sets or waits without a partner.

        A counter that can overflow is left out, since the flag that frees the shared slots bounds it too.
        """
        return [fault for fault in self.evidence.faults if fault.kind == "deadlock" or "limit" not in fault.details]

    @cached_property
    def racing(self) -> tuple[Array, Array]:
        """Pairs of accesses. With made-up strides, a core's races with itself in global memory mean nothing."""
        first, second = self.evidence.racing
        if not self._is_made_up:
            return first, second
        thread = self.timeline.rows.thread[self.timeline.accesses.row]
        meant = ~self.in_global[first] | (thread[first] != thread[second])
        return first[meant], second[meant]

    @cached_property
    def in_global(self) -> Array:
        """For each access, whether it is to global memory."""
        spaces = np.array([allocation.space == GLOBAL for allocation in self.timeline.allocations], bool)
        return np.asarray(spaces[self.timeline.accesses.allocation])

    @cached_property
    def handovers(self) -> tuple[Array, Array]:
        """The dependences between a cube and a vector core, as accesses."""
        first, second = self.evidence.dependent
        stream = self.timeline.threads.stream[self.timeline.rows.thread[self.timeline.accesses.row]]
        crossing = stream[first] != stream[second]
        return first[crossing], second[crossing]

    @property
    def reads_too_soon(self) -> bool:
        """Whether one core reads what nothing has written yet, and the other core then writes it."""
        first, _ = self.handovers
        _, follows_another = self.evidence.dependent
        unwritten = (self.timeline.accesses.mode[first] == Mode.READ) & ~np.isin(first, follows_another)
        return bool(unwritten.any()) and any(finding.kind == "uninitialised" for finding in self.timeline.observed)

    def rows_of(self, owners: Sequence[Owner]) -> Array:
        """As a mask."""
        wanted = set(owners)
        return np.asarray(np.array([owner in wanted for owner in self.owners], bool)[self.evidence.site])

    def side(self, row: int) -> Side | None:
        op, timeline = self.owners[self.evidence.site[row]], self.timeline
        core = timeline.streams[timeline.threads.stream[timeline.rows.thread[row]]]
        return Side(op, timeline.pipe_name(row), core) if isinstance(op, Operation) else None

    def sides(self, chosen: Array) -> list[Side]:
        """The original ops among a mask of rows."""
        rows, table = np.flatnonzero(chosen), self.timeline.rows
        if not len(rows):
            return []
        firsts, _ = distinct(
            self.evidence.site[rows], table.pipe[rows], self.timeline.threads.stream[table.thread[rows]]
        )
        return [side for row in np.sort(rows[firsts]).tolist() if (side := self.side(row))]

    @cached_property
    def _trips(self) -> Array:
        iterations = self.timeline.iterations
        if not len(iterations.loop):
            return np.zeros(0, np.int64)
        firsts, execution = distinct(iterations.parent + 1, iterations.loop)
        # Outermost loops of different threads fall together here, but their trip counts are never used.
        trips = np.zeros(len(firsts), np.int64)
        np.maximum.at(trips, execution, iterations.number + 1)
        return np.asarray(trips[execution])

    @cached_property
    def features(self) -> set[Hashable]:
        """Which ops ran, which depend on which, how many trips each loop made, and where the flags failed."""
        sites, site, row = self.evidence.sites, self.evidence.site, self.timeline.accesses.row
        pairs = set(zip(*(site[row[side]].tolist() for side in self.evidence.dependent)))
        trips = set(zip(self.timeline.iterations.loop.tolist(), np.minimum(self._trips, _MANY_TRIPS).tolist()))
        return {
            *sites,
            *((sites[first], sites[second]) for first, second in pairs),
            *((self._loops[loop], count) for loop, count in trips),
            *(fault.identity for fault in self.faults),
        }

    def loop_nest(self, row: int) -> list[LoopIteration]:
        """Outermost first."""
        iterations, levels = self.timeline.iterations, []
        at = int(self.timeline.rows.iteration[row])
        while at >= 0:
            levels.append(
                LoopIteration(self._loops[iterations.loop[at]], int(iterations.number[at]), int(self._trips[at]))
            )
            at = int(iterations.parent[at])
        return levels[::-1]

    def races(self) -> Iterator[tuple[Race, Example]]:
        """Those that sync inside a block could order."""
        rows, threads = self.timeline.rows, self.timeline.threads
        first, second = (self.timeline.accesses.row[side] for side in self.racing)
        a, b = rows.thread[first], rows.thread[second]
        curable = (a == b) | ((threads.block[a] == threads.block[b]) & (threads.stream[a] != threads.stream[b]))
        first, second = first[curable], second[curable]
        if not len(first):
            return
        columns = [(self.evidence.site[r], rows.pipe[r], threads.stream[rows.thread[r]]) for r in (first, second)]
        for members in groups(*columns[0], *columns[1]):
            earlier, later = self.side(first[members[0]]), self.side(second[members[0]])
            if earlier is None or later is None:
                continue
            for member in members[:_EXAMPLES].tolist():
                example = self.loop_nest(first[member]), self.loop_nest(second[member])
                carried = earlier.core == later.core and any(
                    one.loop is other.loop and one.number != other.number for one, other in zip(*example)
                )
                yield Race(earlier, later, carried), example


@dataclass
class TrialRuns:
    """One kernel with one set of fix-its, run with each of the values that take different paths."""

    runs: list[TrialRun]

    @property
    def hardware(self) -> Hardware:
        return self.runs[0].timeline.hardware

    @cached_property
    def races(self) -> dict[Race, list[Example]]:
        found: dict[Race, list[Example]] = {}
        for run in self.runs:
            for race, example in run.races():
                found.setdefault(race, []).append(example)
        return found

    @cached_property
    def flags(self) -> set[Flag]:
        """Those that the original ops use, openly or hidden inside an op."""
        return {
            flag
            for run in self.runs
            for flag in (run.evidence.flags[i] for i in np.unique(run.evidence.flag[_original_rows(run)]))
            if flag
        }

    def count(self, kind: str) -> int:
        return sum(finding.count for run in self.runs for finding in run.faults if finding.kind == kind)

    @property
    def balanced(self) -> bool:
        return not any(run.faults for run in self.runs)

    @property
    def racing(self) -> int:
        return sum(len(run.racing[0]) for run in self.runs)

    @property
    def progress(self) -> int:
        """How many of the original instructions were carried out."""
        return sum(int((_original_rows(run) & (run.timeline.rows.state == State.DONE)).sum()) for run in self.runs)

    @property
    def late_sets(self) -> int:
        """How many sets follow their own wait in the program. That can work, but is seldom meant, and is not proved."""
        releases = ((run.timeline.rows.thread, *run.timeline.releases) for run in self.runs)
        return sum(int(((thread[sets] == thread[waits]) & (sets > waits)).sum()) for thread, waits, sets in releases)

    @property
    def undefined(self) -> int:
        """How often undefined bytes went somewhere that matters."""
        return sum(f.count for run in self.runs for f in run.timeline.observed if f.kind == "uninitialised")

    @property
    def cycles(self) -> int:
        return sum(run.timeline.cycles for run in self.runs)


def _original_rows(run: TrialRun) -> Array:
    return run.rows_of([owner for owner in run.owners if isinstance(owner, Operation)])

"""What the checks share: facts derived from a timeline once, and words for its rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.recorder import Numbering
from tiletick.sim.intervals import Spans
from tiletick.sim.io.source import Site
from tiletick.sim.io.text import counted, lines
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Flag, Kind
from tiletick.sim.timeline.findings import Label
from tiletick.sim.timeline.record import AllocationInfo, State, Timeline
from tiletick.traces.checks.critical_sections import Sections, find_sections
from tiletick.traces.checks.dependences import Dependences, find_dependences, is_write
from tiletick.traces.checks.order import HappensBefore, SyncGraph


class Evidence:
    def __init__(self, timeline: Timeline, repeats: Array | None = None) -> None:
        self.timeline = timeline
        self.repeats = np.zeros(len(timeline), bool) if repeats is None else repeats
        """True for rows that a check within one block may pass over, since an earlier block stands for theirs."""
        self.rows, self.accesses = timeline.rows, timeline.accesses
        sites: Numbering[Site] = Numbering()
        flags: Numbering[Flag | None] = Numbering({None: 0})
        self.site = np.array([sites[form.site] for form in timeline.forms], np.int32).take(self.rows.form)
        """For each row, an index into `sites`."""
        self.flag = np.array([flags[form.flag] for form in timeline.forms], np.int32).take(self.rows.form)
        """For each row, an index into `flags`; 0 for none."""
        self.sites, self.flags = list(sites), list(flags)

    @cached_property
    def graph(self) -> SyncGraph:
        return SyncGraph.of(self.timeline)

    @cached_property
    def order(self) -> HappensBefore:
        order = HappensBefore(self.graph)
        order.require_no_cycle()
        return order

    @cached_property
    def dependences(self) -> Dependences:
        return find_dependences(self.timeline, self.order.rank)

    @cached_property
    def follows_write(self) -> Array:
        """For each access, whether something has written any of its bytes before."""
        first, second, _ = self.dependences
        follows = np.zeros(len(self.accesses.row), bool)
        follows[second[is_write(self.accesses.mode[first])]] = True
        return follows

    @cached_property
    def mutexes(self) -> list[Sections]:
        return find_sections(self.timeline)

    @cached_property
    def extent(self) -> Array:
        """For each access, the distance from its first byte to just past its last."""
        extents = [pattern.extent if pattern.run and pattern.runs else 0 for pattern in self.timeline.patterns]
        return np.asarray(np.array(extents, np.int64).take(self.accesses.pattern))

    @cached_property
    def loaded_from(self) -> Array:
        """For each access that is the target of a load, the global memory that it is loaded from; otherwise -1."""
        row, mode, memory = self.accesses.row, self.accesses.mode, self.accesses.memory
        reads = np.flatnonzero((mode == Mode.READ) & (self.timeline.memories.owner < 0).take(memory))
        source = np.full(len(row), -1, np.int32)
        for step in (2, 1, -1):
            near = reads[(reads + step >= 0) & (reads + step < len(row))]
            near = near[(row[near + step] == row[near]) & (mode[near + step] == Mode.WRITE)]
            source[near + step] = memory[near]
        return source

    def thread_rows(self, thread: int) -> slice:
        return _equal_range(self.rows.thread, thread, thread + 1)

    def accesses_of(self, rows: slice) -> slice:
        return _equal_range(self.accesses.row, rows.start, rows.stop)

    def released_by(self, wait: int) -> list[int]:
        releases = self.timeline.releases
        return [int(row) for row in releases.set[_equal_range(releases.wait, wait, wait + 1)]]

    def uses(self, thread: int, like: int, kind: Kind) -> list[int]:
        """The sets or waits that a thread started on the flag of the row `like`."""
        rows = self.issued(thread, like, kind)
        return [int(row) for row in rows[self.rows.state[rows] != State.QUEUED]]

    def issued(self, thread: int, like: int, kind: Kind) -> Array:
        """As `uses`, with those that are queued behind something stuck."""
        own = self.thread_rows(thread)
        used = (self.flag[own] == self.flag[like]) & (self.rows.kind[own] == kind)
        return np.flatnonzero(used) + int(own.start)

    def allocation(self, access: int) -> AllocationInfo:
        return self.timeline.allocations[int(self.accesses.allocation[access])]

    def bytes(self, access: int) -> Spans:
        pattern = self.timeline.patterns[self.accesses.pattern[access]]
        begin = self.accesses.address[access] + pattern.offsets()
        return Spans.of_runs(begin, begin + pattern.run)

    def line(self, row: int) -> int:
        return self.timeline.form(row).site.line

    def mention(self, row: int) -> str:
        """Such as "`load` (line 61, MTE2)"."""
        return f"`{self.timeline.form(row).name}` (line {self.line(row)}, {self.timeline.pipe_name(row)})"

    def when(self, row: int) -> str:
        """Such as "iteration 2 of line 44, iteration 0 of line 52", or "" outside all loops."""
        loops = [f"iteration {number} of line {site.line}" for site, number in self.timeline.loop_nest(row)]
        if program := self.timeline.program_name(row):
            loops[0] = program
        return ", ".join(loops)

    def where(self, row: int) -> str:
        """Such as "line 61 (iteration 2 of line 44)"."""
        inside = ", implicit" if self.timeline.form(row).hidden else ""
        return f"line {self.line(row)} ({self.when(row) or 'outside any loop'}{inside})"

    def tally(self, rows: Sequence[int], noun: str) -> str:
        """Such as "3 sets (lines 35 and 81)"."""
        return counted(len(rows), noun) + (f" ({lines(map(self.line, rows))})" if rows else "")

    def label(self, row: int, text: str) -> Label:
        timeline = self.timeline
        context = [timeline.thread_name(int(self.rows.thread[row]))] if len(timeline.threads.block) > 1 else []
        context += [when] if (when := self.when(row)) else []
        return Label(timeline.form(row).site, f"{text} [{', '.join(context)}]" if context else text, int(row))


def _equal_range(column: Array, low: int, high: int) -> slice:
    # Bounds of the column's own type, or numpy would convert the whole column to compare.
    start, stop = np.searchsorted(column, np.array([low, high], column.dtype)).tolist()
    return slice(start, stop)

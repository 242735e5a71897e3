"""Faults of a scalar data cache that nothing keeps coherent with global memory.

A *stay* is the time that one line spends in one thread's cache: from the access that fills it, to the flush that
writes it back and drops it. A line may be evicted sooner, but a program cannot count on that. Three orders are needed:

- another write to a line comes before a dirty stay's fill or after its flush, since the whole line is written back;
- a store is flushed before its bytes are read from memory;
- a line is filled after the write whose bytes are loaded from it.

Accesses that nothing orders at all are ordinary races, and are left to `races`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import distinct, groups, ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import CacheUse
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import State
from tiletick.traces.checks.evidence import Evidence

_NEVER = np.iinfo(np.int32).max
"""The flush of a line that stays until the kernel ends."""
_DCCI = "`hivm.hir.dcci(<single_cache_line>, <out>, %address)`"


class _Needs(NamedTuple):
    """Pairs of accesses, and for each the two rows that must be ordered to make it safe."""

    first: Array
    second: Array
    earlier: Array
    later: Array


class ScalarCache:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        timeline, accesses = evidence.timeline, evidence.accesses
        self._line_bytes = timeline.hardware.pipes[0].cache_line
        self._needs: dict[str, _Needs] = {}
        if self._line_bytes <= 0 or not any(form.cache not in ("", CacheUse.FLUSH) for form in timeline.forms):
            return
        self._use = self._rows_that(CacheUse.LOAD, CacheUse.UNMARKED_LOAD, CacheUse.STORE)[accesses.row]
        """For each access, whether it goes through the cache."""
        self._fill, self._flush = self._find_stays()
        self._needs = {
            "cache-shared-line": self._writes_to_dirty_lines(),
            "cache-not-written-back": self._reads_of_cached_stores(),
            "cache-stale-load": self._loads_of_other_writes(),
        }

    def orders(self) -> tuple[Array, Array]:
        """The pairs of rows whose order keeps the cache right, in a run with no fault."""
        pairs = [(needs.earlier, needs.later) for needs in self._needs.values()]
        earlier, later = (np.concatenate([np.zeros(0, np.int64), *(pair[side] for pair in pairs)]) for side in (0, 1))
        holds = self._ordered(earlier, later)
        return earlier[holds], later[holds]

    def faults(self, races: Sequence[Finding]) -> Iterator[Finding]:
        evidence = self._evidence
        racing = {frozenset(label.site for label in race.labels[:2]) for race in races}
        for fault, needs in self._needs.items():
            broken = np.flatnonzero(~self._ordered(needs.earlier, needs.later))
            one, other = (evidence.site[evidence.accesses.row[side[broken]]] for side in (needs.first, needs.second))
            for members in groups(np.minimum(one, other), np.maximum(one, other)):
                finding = self._explain(fault, *(int(column[broken[members[0]]]) for column in needs))
                finding.count = len(members)
                if frozenset(label.site for label in finding.labels[:2]) not in racing:
                    yield finding

    def _rows_that(self, *uses: str) -> Array:
        rows = self._evidence.rows
        of_form = np.array([form.cache in uses for form in self._evidence.timeline.forms], bool)
        return np.asarray(of_form[rows.form] & (rows.state == State.DONE))

    def _ordered(self, earlier: Array, later: Array) -> Array:
        ordered: Array = earlier != _NEVER
        if ordered.any():
            ordered[ordered] = self._evidence.order.before(earlier[ordered], later[ordered])
        return ordered

    def _find_stays(self) -> tuple[Array, Array]:
        """For each access, the rows that fill and flush its line. One that bypasses the cache has its own for both."""
        accesses, thread = self._evidence.accesses, self._evidence.rows.thread
        flushes = self._rows_that(CacheUse.FLUSH)
        of_one_line = flushes[accesses.row]
        flushes[accesses.row] = False
        chosen = np.flatnonzero(self._use | of_one_line)
        row = accesses.row[chosen].astype(np.int64)
        _, line = distinct(thread[row], accesses.memory[chosen], accesses.address[chosen] // self._line_bytes)
        next_whole = _next_in_group(thread[row], row, thread[flushes], np.flatnonzero(flushes))
        next_own = _next_in_group(line, row, line[of_one_line[chosen]], row[of_one_line[chosen]])
        uses = self._use[chosen]
        chosen, row, line, ends = (column[uses] for column in (chosen, row, line, np.minimum(next_whole, next_own)))
        firsts, stay = distinct(line, ends)
        fill, flush = accesses.row.astype(np.int64), accesses.row.astype(np.int64)
        fill[chosen], flush[chosen] = row[firsts][stay], ends
        return fill, flush

    def _writes_to_dirty_lines(self) -> _Needs:
        """In time order on each line, every writer meets the dirty stay before it, and the one after it."""
        accesses, rows = self._evidence.accesses, self._evidence.rows
        writes = (accesses.mode != Mode.READ) & (rows.state[accesses.row] == State.DONE)
        stores = np.flatnonzero(self._use & writes)
        stores = stores[distinct(self._fill[stores])[0]]
        direct, direct_line = self._touching_lines_of(stores, np.flatnonzero(writes & ~self._use))
        access, line = np.r_[stores, direct], np.r_[accesses.address[stores] // self._line_bytes, direct_line]
        order = np.lexsort((self._fill[access], rows.start[self._fill[access]], line, accesses.memory[access]))
        access, line = access[order], line[order]
        dirty, place = np.flatnonzero(self._use[access]), np.arange(len(access))
        previous = np.r_[-1, dirty][np.searchsorted(dirty, place)]
        following = np.where(self._use[access], -1, np.r_[dirty, -1][np.searchsorted(dirty, place)])
        one, other = np.r_[previous, place], np.r_[place, following]
        meet = (one >= 0) & (other >= 0) & (line[one] == line[other])
        meet &= accesses.memory[access[one]] == accesses.memory[access[other]]
        first, second = access[one[meet]], access[other[meet]]
        for sections in self._evidence.mutexes:  # taking and releasing a lock flush the cache
            exposed = ~sections.exclude(accesses.row[first], accesses.row[second])
            first, second = first[exposed], second[exposed]
        return _Needs(first, second, self._flush[first], self._fill[second])

    def _touching_lines_of(self, stores: Array, writes: Array) -> tuple[Array, Array]:
        """Each of the writes, with each line of the stores that it has bytes in."""
        accesses, size = self._evidence.accesses, self._line_bytes
        found = [np.zeros((2, 0), np.int64)]
        for memory in np.unique(accesses.memory[stores]):
            lines = np.unique(accesses.address[stores[accesses.memory[stores] == memory]] // size)
            own = writes[(accesses.memory[writes] == memory) & (self._evidence.extent[writes] > 0)]
            for members in groups(accesses.pattern[own]):
                pattern = self._evidence.timeline.patterns[accesses.pattern[own[members[0]]]]
                begin = (accesses.address[own[members], None] + pattern.offsets()).ravel()
                low = np.searchsorted(lines, begin // size)
                high = np.searchsorted(lines, (begin + pattern.run - 1) // size, "right")
                run, place = ranges(low, high - low)
                found.append(np.array([own[members][run // pattern.runs], lines[place]]))
        access, line = np.concatenate(found, axis=1)
        kept, _ = distinct(access, line)
        return access[kept], line[kept]

    def _reads_after_writes(self) -> tuple[Array, Array]:
        """Those that sync orders, and that do not both go through one cache."""
        accesses, thread = self._evidence.accesses, self._evidence.rows.thread
        first, second, _ = self._evidence.dependences
        one_cache = self._use[first] & self._use[second] & (thread[accesses.row[first]] == thread[accesses.row[second]])
        chosen = (accesses.mode[second] == Mode.READ) & (self._use[first] | self._use[second]) & ~one_cache
        chosen[chosen] = self._ordered(accesses.row[first[chosen]], accesses.row[second[chosen]])
        return first[chosen], second[chosen]

    def _reads_of_cached_stores(self) -> _Needs:
        first, second = self._reads_after_writes()
        first, second = first[self._use[first]], second[self._use[first]]
        return _Needs(first, second, self._flush[first], self._evidence.accesses.row[second])

    def _loads_of_other_writes(self) -> _Needs:
        first, second = self._reads_after_writes()
        in_memory = self._use[second] & self._ordered(self._flush[first], self._evidence.accesses.row[second])
        first, second = first[in_memory], second[in_memory]
        return _Needs(first, second, self._flush[first], self._fill[second])

    def _explain(self, fault: str, first: int, second: int, earlier: int, later: int) -> Finding:
        evidence, timeline, size = self._evidence, self._evidence.timeline, self._line_bytes
        one, other = (int(evidence.accesses.row[access]) for access in (first, second))
        cached = first if self._use[first] else second
        begin = int(evidence.accesses.address[cached]) // size * size
        buffer = evidence.allocation(cached)
        line = f"the cache line of {buffer.name} ({buffer.space} bytes {begin}..{begin + size - 1})"
        details = {
            "fault": fault,
            "hazard": "WAW" if fault == "cache-shared-line" else "RAW",
            "pipes": [timeline.pipe_name(one), timeline.pipe_name(other)],
            "space": buffer.space,
            "buffers": [evidence.allocation(first).name, evidence.allocation(second).name],
            "bytes": [begin, begin + size],
        }
        finding = Finding("race", "error", "", details=details)
        finding.notes.append(
            "scalar accesses to global memory go through a cache that the hardware does not keep coherent"
        )
        if fault == "cache-shared-line":
            self._tell_shared_line(finding, line, one, other, int(evidence.accesses.row[cached]))
        elif fault == "cache-not-written-back":
            self._tell_not_written_back(finding, line, one, other, earlier)
        else:
            self._tell_stale_load(finding, line, one, other, later)
        return finding

    def _tell_shared_line(self, finding: Finding, line: str, one: int, other: int, store: int) -> None:
        evidence = self._evidence
        write = other if store == one else one
        thread = int(evidence.rows.thread[write])
        apart = thread != evidence.rows.thread[store]
        rival = evidence.mention(write) + (f" of {evidence.timeline.thread_name(thread)}" if apart else "")
        finding.message = (
            f"lost update on {line}: {evidence.mention(store)} makes the core write back the whole line, "
            f"which can undo {rival}"
        )
        finding.labels = [evidence.label(store, "leaves the line dirty"), evidence.label(write, "writes the same line")]
        finding.fix = (
            f"give each core whole lines of {self._line_bytes} bytes"
            if apart
            else f"flush the line ({_DCCI}) and order the flush and the other write"
        ) + ", or store the value to UB and copy it out with `hivm.hir.store`"

    def _tell_not_written_back(self, finding: Finding, line: str, store: int, read: int, flush: int) -> None:
        evidence = self._evidence
        finding.message = (
            f"{evidence.mention(read)} can read old bytes: what {evidence.mention(store)} wrote may still be in {line}"
        )
        finding.labels = [evidence.label(read, "reads global memory"), evidence.label(store, "writes only the cache")]
        finding.fix = (
            f"flush the line after line {evidence.line(store)} ({_DCCI}), "
            f"before the sync that line {evidence.line(read)} waits for"
        )
        if flush != _NEVER:
            finding.labels.append(evidence.label(flush, "flushes it, but nothing makes the read wait for this"))

    def _tell_stale_load(self, finding: Finding, line: str, write: int, load: int, fill: int) -> None:
        evidence = self._evidence
        finding.message = (
            f"{evidence.mention(load)} can read old bytes: {line} may have been filled "
            f"before {evidence.mention(write)} wrote them"
        )
        finding.labels = [
            evidence.label(load, "reads the cache"),
            evidence.label(write, "writes global memory"),
            evidence.label(fill, "fills the line"),
        ]
        finding.fix = (
            f"drop the line just before line {evidence.line(load)} ({_DCCI}), "
            "or bypass the cache with the attribute `disableDCache`"
        )
        if evidence.timeline.form(load).cache == CacheUse.UNMARKED_LOAD:
            finding.severity = "warning"
            finding.notes.append(
                "not confirmed for this IR: if it has yet to go through `hivm-mark-disable-load`, that pass makes "
                "loads from an argument that the kernel also writes bypass the cache"
            )


def _next_in_group(group: Array, row: Array, event_group: Array, event_row: Array) -> Array:
    """For each row, the first later event of its group, or `_NEVER`."""
    keys = np.r_[np.sort(event_group.astype(np.int64) << 32 | event_row), -1]
    found = keys[np.searchsorted(keys[:-1], group.astype(np.int64) << 32 | row, "right")]
    return np.where(found >> 32 == group, found & 0xFFFFFFFF, _NEVER)

"""Pairs of accesses that share a byte, where at least one writes.

Memory is cut into *cells*: sets of bytes that exactly the same regions cover. On each cell an access is paired
with the write before it, and a write also with the reads since that write. If all of those pairs are ordered, then
so is every conflicting pair, so the list stays linear in the run. Strides are exact: regions that interleave
without sharing a byte share no cell. Where regions slide over each other, each covers very many cells, and the same
pairs come from painting the writes onto a map of intervals instead.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes, distinct, groups, ranges, sorted_runs
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.timeline.record import State, Timeline
from tiletick.traces.checks.critical_sections import Sections, find_sections
from tiletick.traces.checks.last_writers import paint

_CHUNK = 1 << 21
"""Touches of cells handled at a time, which bounds memory."""
_MAX_CROSS_PAIRS = 1 << 16
_CELLS_PER_RUN = 64
"""Painting one run of bytes costs about as much as this many touches of cells."""


class Dependences(NamedTuple):
    """Positions in `Timeline.accesses`. `first` is the earlier of each pair."""

    first: Array
    second: Array
    surviving: Array
    """For each access, whether it is a write with some bytes that nothing overwrote."""


def is_write(mode: Array) -> Array:
    """Plain writes. Atomics conflict with these as reads do."""
    return np.asarray((mode == Mode.WRITE) | (mode == Mode.SCRATCH))


def find_dependences(timeline: Timeline, rank: Array) -> Dependences:
    """Pairs in two critical sections of one mutex need no order, and are left out."""
    chosen = _in_causal_order(timeline, rank)
    found = _neighbours(timeline, chosen)
    if not (mutexes := find_sections(timeline)):
        return found
    parts = [found, *(part for sections in mutexes for part in _across_sections(timeline, chosen, sections))]
    first, second = np.concatenate([part.first for part in parts]), np.concatenate([part.second for part in parts])
    for sections in mutexes:
        needed = ~sections.exclude(timeline.accesses.row[first], timeline.accesses.row[second])
        first, second = first[needed], second[needed]
    kept, _ = distinct(second, first)
    return Dependences(first[kept], second[kept], found.surviving)


def overlapping_writes(timeline: Timeline, writes: Array) -> tuple[Array, Array]:
    """Pairs of these accesses that share a byte. Writes that follow each other through a buffer cost only a sort."""
    accesses = timeline.accesses
    extents = np.array([pattern.extent if pattern.runs and pattern.run else 0 for pattern in timeline.patterns], int)
    writes = writes[extents[accesses.pattern[writes]] > 0]
    writes = writes[np.lexsort((accesses.address[writes], accesses.memory[writes]))]
    memory, begin = accesses.memory[writes], accesses.address[writes]
    end = begin + extents[accesses.pattern[writes]]
    crowded = memory[1:][(memory[1:] == memory[:-1]) & (end[:-1] > begin[1:])]
    if not len(crowded):
        return writes[:0], writes[:0]
    first, second, _ = _neighbours(timeline, writes[np.isin(memory, crowded)])
    return first, second


def _across_sections(timeline: Timeline, chosen: Array, sections: Sections) -> Iterator[Dependences]:
    """The pairs with one access inside a mutex and one outside, which a guarded write between them would hide.

    To pair only those, guarded accesses are disguised: all as reads to meet the writes outside, and the writes as
    atomics to meet the reads outside.
    """
    accesses = timeline.accesses
    inside = sections.around(accesses.row) >= 0
    shared = timeline.memories.owner[accesses.memory] < 0
    chosen = chosen[(shared & np.isin(accesses.memory, accesses.memory[inside]))[chosen]]
    writes_inside_or_reads_outside = inside == (accesses.mode != Mode.READ)
    for disguise, members in ((Mode.READ, chosen), (Mode.ATOMIC, chosen[writes_inside_or_reads_outside[chosen]])):
        mode = np.where(inside, disguise, accesses.mode).astype(np.uint8)
        first, second, surviving = _neighbours(replace(timeline, accesses=accesses._replace(mode=mode)), members)
        both_atomic = (accesses.mode[first] == Mode.ATOMIC) & (accesses.mode[second] == Mode.ATOMIC)
        yield Dependences(first[~both_atomic], second[~both_atomic], surviving)


def _neighbours(timeline: Timeline, chosen: Array) -> Dependences:
    """Among the chosen accesses, which are in causal order."""
    accesses = timeline.accesses
    surviving = np.zeros(len(accesses.row), bool)
    if not len(chosen):
        return Dependences(chosen, chosen, surviving)
    memory = accesses.memory[chosen]
    # Threads use their own memories alike, so each space is cut into cells once.
    private, spaces = timeline.memories.owner[memory] >= 0, len(timeline.hardware.spaces)
    domain = np.where(private, timeline.memories.space[memory], memory + spaces)
    examples, region = distinct(domain, accesses.address[chosen], accesses.pattern[chosen])
    cut = _Cut.of(timeline, chosen[examples], domain[examples])
    cost = np.bincount(domain, np.bincount(cut.region, cut.high - cut.low - _CELLS_PER_RUN)[region])
    cost[domain[accesses.mode[chosen] == Mode.ATOMIC]] = 0
    sliding = cost > 0

    found = []
    painted = chosen[sliding[domain]]
    for members in groups(accesses.memory[painted]):
        own = painted[members]
        first, second, kept_writes = paint(timeline, own, is_write(accesses.mode[own]))
        surviving[kept_writes] = True
        found.append(_packed(timeline, first, second))
    owner, cell = cut.cells(~sliding[domain[examples]])
    if len(painted):
        chosen, memory, region = (column[~sliding[domain]] for column in (chosen, memory, region))
    for part, kept in _chunks(memory, np.bincount(owner)[region], cell) if len(chosen) else ():
        counts = np.bincount(owner[kept], minlength=len(examples))
        which, place = ranges((np.cumsum(counts) - counts)[region[part]], counts[region[part]])
        order, opens = sorted_runs(memory[part].take(which), cell[kept].take(place))
        found.append(_pairs(timeline, chosen[part].take(which.take(order)), opens, surviving))
    packed = np.concatenate(found)
    packed.sort()
    packed = packed[changes(packed)]
    return Dependences((packed & 0xFFFFFFFF).astype(np.int32), (packed >> 32).astype(np.int32), surviving)


def _in_causal_order(timeline: Timeline, rank: Array) -> Array:
    """The accesses that can conflict, by memory, in an order that agrees with happens-before."""
    accesses, rows = timeline.accesses, timeline.rows
    changed = np.zeros(len(timeline.memories.space), bool)
    changed[accesses.memory[accesses.mode != Mode.READ]] = True
    filled = np.array([pattern.run > 0 and pattern.runs > 0 for pattern in timeline.patterns], bool)
    ran = rows.state[accesses.row] == State.DONE
    chosen = np.flatnonzero(changed[accesses.memory] & filled[accesses.pattern] & ran)
    row, memory = accesses.row[chosen], accesses.memory[chosen]
    per_block = np.array([space.per_block for space in timeline.hardware.spaces])[timeline.memories.space]
    time = np.where(((timeline.memories.owner < 0) | per_block)[memory], rows.start[row], 0)
    # An instruction that works in place reads before it writes.
    return chosen[np.lexsort((rank.take(row) * np.int64(2) + is_write(accesses.mode[chosen]), time, memory))]


class _Cut(NamedTuple):
    """For each run of bytes of each region, the cells that it covers: those numbered from `low` to below `high`."""

    region: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, timeline: Timeline, regions: Array, domain: Array) -> "_Cut":
        address, pattern = timeline.accesses.address[regions], timeline.accesses.pattern[regions]
        runs = []
        for members in groups(pattern):
            shape = timeline.patterns[pattern[members[0]]]
            begin = (address[members, None] + shape.offsets()).ravel()
            runs.append((np.repeat(members, shape.runs), begin, begin + shape.run))
        region, begin, end = (np.concatenate(column) for column in zip(*runs))
        edges, edge = distinct(np.tile(domain[region], 2), np.r_[begin, end])
        begin, end = edge[: len(region)], edge[len(region) :]
        # The stretches between edges are told apart by a random sum over the regions that cover them.
        weight = _scrambled(region)
        change = np.zeros(len(edges), np.uint64)
        np.add.at(change, begin, weight)
        np.subtract.at(change, end, weight)
        # All stretches of a cell lie in the same regions, so the first can stand for it.
        examples = np.sort(distinct(np.cumsum(change))[0])
        return cls(region, np.searchsorted(examples, begin), np.searchsorted(examples, end))

    def cells(self, wanted: Array) -> tuple[Array, Array]:
        """Each wanted region with each cell that it covers, sorted by region."""
        run, cell = ranges(self.low, (self.high - self.low) * wanted[self.region])
        firsts, _ = distinct(self.region[run], cell)
        return self.region[run[firsts]], cell[firsts]


def _scrambled(numbers: Array) -> Array:
    """The SplitMix64 mixing function."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def _chunks(memory: Array, touches: Array, cell: Array) -> Iterator[tuple[slice, Array | slice]]:
    """Runs of whole memories. One that is too large alone is taken a share of its cells at a time."""
    starts = np.flatnonzero(changes(memory))
    before = (np.cumsum(touches) - touches)[starts]
    bounds = [*starts[changes(before // _CHUNK)].tolist(), len(memory)]
    for part in map(slice, bounds, bounds[1:]):
        shares = min(int(touches[part].sum()) // (2 * _CHUNK) + 1, int(touches[part].max()))
        for share in range(shares):
            yield part, cell % shares == share if shares > 1 else slice(None)


def _pairs(timeline: Timeline, access: Array, opens: Array, surviving: Array) -> Array:
    """`access` lists each cell's accesses in order, and `opens` marks each cell's first. Pairs come back packed."""
    mode = timeline.accesses.mode.take(access)
    writes = is_write(mode)
    # A cell's first access and each write begin a stretch, and all the rest of it are reads of what that left.
    begins = opens | writes
    heads = np.flatnonzero(begins)
    head, is_written, goes_on = access.take(heads), writes.take(heads), np.r_[~opens.take(heads[1:]), False]
    surviving[head[is_written & ~goes_on]] = True
    again = np.flatnonzero(is_written & goes_on)
    reads = np.flatnonzero(~writes)
    reader, stretch = access.take(reads), np.cumsum(begins).take(reads) - 1
    fed, overwritten = is_written.take(stretch), goes_on.take(stretch)
    found = [
        (head.take(again), head.take(again + 1)),
        (head.take(stretch[fed]), reader[fed]),
        (reader[overwritten], head.take(stretch[overwritten] + 1)),
    ]
    if (mode == Mode.ATOMIC).any():
        found += _atomics_against_reads(timeline, access, mode, np.cumsum(opens))
    return np.concatenate([_packed(timeline, first, second) for first, second in found])


def _packed(timeline: Timeline, first: Array, second: Array) -> Array:
    apart = timeline.accesses.row.take(first) != timeline.accesses.row.take(second)
    return np.asarray((second.astype(np.int64, copy=False) << 32 | first)[apart])


def _atomics_against_reads(timeline: Timeline, access: Array, mode: Array, cell: Array) -> list[tuple[Array, Array]]:
    """Atomics do not order each other, so each pipe's last of a run meets each pipe's first of the next run."""
    starts = np.flatnonzero(changes(cell, mode))
    ends = np.r_[starts[1:], len(access)]
    shared = ~is_write(mode[starts])
    row = timeline.accesses.row[access]
    lane = timeline.rows.thread[row].astype(np.int64) * 256 + timeline.rows.pipe[row]
    found = []
    for run in np.flatnonzero(shared[:-1] & shared[1:] & (cell[starts[:-1]] == cell[starts[1:]])):
        before, after = np.arange(ends[run] - 1, starts[run] - 1, -1), np.arange(starts[run + 1], ends[run + 1])
        lasts, firsts = (access[side[np.sort(distinct(lane[side])[0])]] for side in (before, after))
        if len(lasts) * len(firsts) <= _MAX_CROSS_PAIRS:
            found.append((np.repeat(lasts, len(firsts)), np.tile(firsts, len(lasts))))
        else:  # more threads than can be resident: only a lock can order them, and a lock is one chain
            found += [(lasts, np.full(len(lasts), firsts[0])), (np.full(len(firsts), lasts[0]), firsts)]
    return found

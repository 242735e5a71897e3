"""Collects a run as flat arrays of integers, and turns them into a timeline at the end.

An instruction that is issued again and again is described once. While the run lasts, a row is named by its thread
in the high bits and its place in that thread in the low ones.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from struct import Struct
from typing import Any, TypeVar

import numpy as np

from tiletick.sim.columns import ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import GLOBAL, Allocation, MemoryId, Pattern, number_of, space_of
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Decoded, Flag, Instruction, Kind, Late
from tiletick.sim.timeline.record import (
    Accesses,
    AllocationInfo,
    Iterations,
    Memories,
    Pairs,
    Releases,
    Rows,
    State,
    StaticInstruction,
    Threads,
    Timeline,
)

ROW_BITS = 32
_FARTHEST = 1 << 61
K = TypeVar("K")

# Several times quicker than extending an array from a tuple.
_pack2, pack3, pack5, _pack8 = (Struct(f"{count}q").pack for count in (2, 3, 5, 8))


class Numbering(dict[K, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: K) -> int:
        self[key] = number = len(self)
        return number


@dataclass(slots=True)
class ThreadLog:
    block: int
    stream: int
    copy: int
    core: int = -1
    start: int = -1
    end: int = -1
    held_by: int = -1
    all_issued: bool = False
    issued: "array[int]" = field(default_factory=lambda: array("i"))
    batches: "array[int]" = field(default_factory=lambda: array("q"))
    """For each run of rows from one basic block: the first, their iteration, and the scalar work before them."""
    shifts: "array[int]" = field(default_factory=lambda: array("q"))
    """For each row whose instruction is shifted: what is added to its global addresses."""
    at_end: list[Callable[[], None]] = field(default_factory=list)
    """Called once the thread has finished, for a target to report the state that it leaves behind."""


class Recorder:
    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.cores: Numbering[str] = Numbering()
        self.loops: Numbering[Site] = Numbering()
        self.threads: list[ThreadLog] = []
        self.expected_threads = 0
        self.sure_threads = 0
        """As many as will run, whatever sample is drawn."""
        self.times = array("q")
        """Row, issue, start, end, done. A wait is done at its end, so it has the row of its own flag's set, or -1."""
        self.releases = array("q")
        """Wait and set, for the waits on ports."""
        self.iterations = array("i")
        """Parent, loop, number."""
        self._pipes = {pipe.name: number for number, pipe in enumerate(hardware.pipes)}
        self._forms: Numbering[tuple[Any, ...]] = Numbering()
        self._flags: Numbering[Flag | None] = Numbering()
        self._patterns: Numbering[Pattern] = Numbering()
        self._allocations: Numbering[Allocation] = Numbering()
        self._instructions = array("q")  # form, pipe, kind, busy, scalar, work, accesses, shifted
        self._accesses = array("q")  # mode, allocation, address, pattern, alignment
        self._unfinished: list[tuple[int, int, int, int]] = []
        self._leftovers: list[tuple[int, int]] = []
        self._absentees: list[tuple[int, int]] = []

    def begin(self, thread: int, core: int, now: int) -> ThreadLog:
        log = self.threads[thread]
        log.core, log.start = core, now
        return log

    def progress(self) -> tuple[int, int]:
        return max(len(self.threads) - len(self.cores), 0), self.expected_threads

    def decode(self, instruction: Instruction) -> Decoded:
        """Describes an instruction that is issued for the first time."""
        index = len(self._instructions) // 8
        pipe, kind, flag, accesses = instruction.pipe, instruction.kind, instruction.flag, instruction.accesses
        busy, latency, scalar, work, transfer, note, blocking, handshakes = instruction.cost
        name, site, hidden, cache = instruction.name, instruction.site, instruction.hidden, instruction.cache
        form = self._forms[name, site, flag, hidden, note, blocking, handshakes, cache]
        shifted = instruction.late is Late.SHIFT
        self._instructions.frombytes(
            _pack8(form, self._pipes[pipe], kind, busy, scalar, int(work), len(accesses), shifted)
        )
        for allocation, address, pattern, mode, alignment in accesses:
            if not -_FARTHEST < address < _FARTHEST:
                raise InputError(f"the address {address} in {allocation.name} is beyond any memory", instruction.site)
            self._accesses.frombytes(
                pack5(mode, self._allocations[allocation], address, self._patterns[pattern], alignment)
            )
        task = kind, busy, latency, None if kind is Kind.WAIT else transfer, self._flags[flag]
        instruction.decoded = index, pipe, scalar, blocking, task
        return instruction.decoded

    def loops_around(self, iteration: int) -> list[tuple[Site, int]]:
        """Each loop and the number of its iteration, innermost first."""
        sites, around = list(self.loops), []
        while iteration >= 0:
            iteration, loop, number = self.iterations[3 * iteration : 3 * iteration + 3]
            around.append((sites[loop], number))
        return around

    def released(self, wait: int, sets: Iterable[int]) -> None:
        """For a wait on a port."""
        for row in sets:
            self.releases.frombytes(_pack2(wait, row))

    def left_set(self, row: int, thread: int) -> None:
        self._leftovers.append((row, thread))

    def leftover(self, semaphore: Semaphore, thread: int) -> None:
        self._leftovers += [(row, thread) for _, rows in semaphore.tokens for row in rows]

    def unmet(self, rows: Iterable[int]) -> None:
        """Sets whose rendezvous never completed."""
        self._leftovers += [(row, -1) for row in rows]

    def unfinished(self, row: int, state: State, issue: int, start: int, absent: Sequence[int]) -> None:
        self._unfinished.append((row, state, issue, start))
        self._absentees += [(row, thread) for thread in absent]

    def held(self, thread: int, pipe: str) -> None:
        if not self.threads[thread].all_issued:
            self.threads[thread].held_by = self._pipes[pipe]

    def finish(self, name: str, launch_us: float, **rest: Any) -> Timeline:
        counts = np.array([len(log.issued) for log in self.threads], np.int64)
        firsts = np.cumsum(counts) - counts

        def final(rows: Array) -> Array:
            return np.asarray(firsts[rows >> ROW_BITS] + (rows & ((1 << ROW_BITS) - 1))).astype(np.int32)

        def pairs(listed: list[tuple[int, int]]) -> Pairs:
            rows, threads = _columns(listed, 2)
            return Pairs(final(rows), threads.astype(np.int32))

        # Each log is let go as soon as it has been read, since a long run's peak memory is here.
        issued = _joined([log.issued for log in self.threads], np.int32)
        form, pipe, kind, busy, scalar, work, access_counts, shifted = _columns(self._instructions, 8)
        kinds = kind.astype(np.uint8).take(issued)
        state, issue, start, end, done, cycles, releases = self._times(final, kinds)
        del self.times[:], self.releases[:]
        thread = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        accesses, memories = self._expand_accesses(issued, access_counts, thread)
        del self._accesses[:]
        self._shift(accesses, shifted.astype(bool).take(issued))
        iteration, lead = self._batches(firsts, len(issued))
        lead += scalar.take(issued)
        contention = end - start
        contention -= np.where(kind == Kind.WORK, busy, _FARTHEST).take(issued)
        rows = Rows(
            thread,
            pipe.astype(np.uint8).take(issued),
            kinds,
            state,
            form.astype(np.int32).take(issued),
            iteration,
            _saturated(lead),
            *(issue, start, end, done),
            _saturated(contention),
            work.astype(np.float32).take(issued),
        )
        del lead, contention
        self._instructions = array("q")
        for log in self.threads:
            del log.issued[:], log.batches[:], log.shifts[:]
        return Timeline(
            name,
            self.hardware,
            cycles,
            launch_us + cycles / self.hardware.clock_mhz,
            rows,
            accesses,
            releases,
            Threads(*(np.array([getattr(log, key) for log in self.threads], np.int64) for key in Threads._fields)),
            Iterations(*(column.astype(np.int32) for column in _columns(self.iterations, 3))),
            memories,
            pairs(self._leftovers),
            pairs(self._absentees),
            [StaticInstruction(*form) for form in self._forms],
            list(self._patterns),
            [AllocationInfo(a.name, a.space, a.address, a.size, a.site, a.given) for a in self._allocations],
            list(self.loops),
            cores=list(self.cores),
            **rest,
        )

    def _batches(self, firsts: Array, count: int) -> tuple[Array, Array]:
        place, iteration, cycles = _joined([log.batches for log in self.threads], np.int64).reshape(-1, 3).T
        first = place + np.repeat(firsts, [len(log.batches) // 3 for log in self.threads])
        lead = np.zeros(count, np.int64)
        issued_any = first < np.r_[first[1:], count][: len(first)]
        lead[first[issued_any]] = cycles[issued_any]
        return np.repeat(iteration.astype(np.int32), np.diff(first, append=count)), lead

    def _times(self, final: Any, kind: Array) -> tuple[Array, Array, Array, Array, Array, int, Releases]:
        row, *recorded = _columns(self.times, 5)
        row = final(row).astype(np.intp)
        issue, start, end, done = times = [np.full(len(kind), -1, np.int64) for _ in range(4)]
        for column, values in zip(times, recorded):
            column[row] = values
        del row
        waits = np.flatnonzero((kind == Kind.WAIT) & (end >= 0))
        releases = self._releases(final, waits, done.take(waits))
        done[waits] = end.take(waits)

        late, late_state, late_issue, late_start = _columns(self._unfinished, 4)
        cycles = int(max(done.max(initial=0), late_start.max(initial=0), *(log.end for log in self.threads)))
        late, state = final(late), np.zeros(len(kind), np.uint8)
        for column in times:
            column[column < 0] = cycles
        state[late], issue[late] = late_state, late_issue
        start[late] = np.where(late_state == State.STUCK, late_start, cycles)
        return state, issue, start, end, done, cycles, releases

    def _releases(self, final: Any, waits: Array, setters: Array) -> Releases:
        """Those of the cores' own flags are in order already, and those of ports are sorted into them."""
        own = setters >= 0
        waits, sets = waits[own].astype(np.int32), final(setters[own])
        port_waits, port_sets = map(final, _columns(self.releases, 2))
        order = np.lexsort((port_sets, port_waits))
        places = np.searchsorted(waits, port_waits[order])
        return Releases(np.insert(waits, places, port_waits[order]), np.insert(sets, places, port_sets[order]))

    def _expand_accesses(self, issued: Array, counts: Array, thread: Array) -> tuple[Accesses, Memories]:
        mode, allocation, address, pattern, alignment = _columns(self._accesses, 5)
        touching = np.flatnonzero((counts > 0).take(issued))
        instruction = issued.take(touching)
        row, picked = ranges((np.cumsum(counts) - counts).take(instruction), counts.take(instruction))
        row = touching.astype(np.int32).take(row)
        del touching, instruction
        memory, memories = self._memories(allocation.astype(np.int32).take(picked), thread.take(row))
        accesses = Accesses(
            row,
            mode.astype(np.uint8).take(picked),
            memory,
            self._same_allocations()[allocation].take(picked),
            address.take(picked),
            pattern.astype(np.int32).take(picked),
            alignment.astype(np.uint16).take(picked),
        )
        return accesses, memories

    def _memories(self, allocation: Array, thread: Array) -> tuple[Array, Memories]:
        """Numbers the memory in which each access lies, given its allocation and its thread."""
        keys: Numbering[MemoryId] = Numbering()
        key = np.array([keys[a.memory if a.space == GLOBAL else a.space] for a in self._allocations], np.int64)
        spaces = [space.name for space in self.hardware.spaces]
        space = np.array([spaces.index(space_of(memory)) for memory in keys], np.uint8)
        leader: dict[int, int] = {}
        leaders = np.array([leader.setdefault(log.block, number) for number, log in enumerate(self.threads)], np.int32)
        per_block = np.array([space.per_block for space in self.hardware.spaces])[space[key]]
        owner = np.where(per_block.take(allocation), leaders.take(thread), thread) if per_block.any() else thread
        # Global memory has no owner, and a memory that another block reaches has the same one for all.
        fixed = np.array([a.space == GLOBAL or a.space != a.memory for a in self._allocations], bool)
        host = [-1 if a.space in (GLOBAL, a.memory) else leader[number_of(a.memory)] for a in self._allocations]
        owner = np.where(fixed.take(allocation), np.array(host, np.int32).take(allocation), owner)
        width = max(len(keys), 1)
        code = (owner + np.int64(1)) * width + key.take(allocation)
        used = np.zeros((len(self.threads) + 1) * width, bool)
        used[code] = True
        found = np.flatnonzero(used)
        memory = (np.cumsum(used, dtype=np.int32) - 1).take(code)
        return memory, Memories(space[found % width], (found // width - 1).astype(np.int32))

    def _shift(self, accesses: Accesses, shifted: Array) -> None:
        """Moves the global addresses of the shifted rows, in place."""
        is_global = np.array([allocation.space == GLOBAL for allocation in self._allocations], bool)
        moved = np.flatnonzero(shifted.take(accesses.row) & is_global.take(accesses.allocation))
        shifts = _joined([log.shifts for log in self.threads], np.int64)
        accesses.address[moved] += shifts[np.cumsum(shifted, dtype=np.int32)[accesses.row[moved]] - 1]

    def _same_allocations(self) -> Array:
        """In a memory that threads share, each names a buffer for itself. The first of them stands for all."""
        shared = {space.name for space in self.hardware.spaces if space.per_block}
        first: dict[object, int] = {}
        keys = ((a.name, a.space, a.address, a.size) if a.space in shared else a for a in self._allocations)
        return np.array([first.setdefault(key, number) for number, key in enumerate(keys)], np.int32)


def _columns(flat: Any, width: int) -> Array:
    return np.asarray(flat, np.int64).reshape(-1, width).T


def _saturated(cycles: Array) -> Array:
    return np.asarray(cycles.clip(0, np.iinfo(np.int32).max, out=cycles).astype(np.int32))


def _joined(parts: Sequence["array[int]"], dtype: type[np.integer[Any]]) -> Array:
    return np.frombuffer(b"".join(parts), dtype)

"""The record of one launch: columns of numbers, and the tables that their indices point into.

A *thread* is one run of a stream: one block's code on one core. A *row* is one instruction that a thread issued.
Rows are sorted by thread, and then in program order. Times are cycles.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import Pattern
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Flag
from tiletick.sim.timeline.advice import Advice
from tiletick.sim.timeline.compilation import Compilation
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.folding import Folding


class State(IntEnum):
    DONE = 0
    STUCK = 1
    """A wait or a drain that nothing released. It lasts to the end of the run."""
    QUEUED = 2
    """Issued, but behind something stuck. It starts and ends at the end of the run."""


class StaticInstruction(NamedTuple):
    """What all executions of an instruction have in common."""

    name: str
    site: Site
    flag: Flag | None
    hidden: bool
    note: str
    blocking: bool = False
    """It holds the dispatcher until its `end`."""
    handshakes: tuple[tuple[str, str], ...] = ()
    """The pairs of pipes on which it sets and waits for the library's own flag, inside."""
    cache: str = ""
    """A `CacheUse`, if it involves the scalar unit's data cache."""


class Rows(NamedTuple):
    thread: Array
    pipe: Array
    kind: Array
    state: Array
    form: Array
    iteration: Array
    """Index into `iterations`, or -1 outside all loops."""
    scalar: Array
    """The dispatcher's work since the thread's previous row. Any further gap is a full queue, or a blocking form."""
    issue: Array
    start: Array
    """The later of `issue` and the `end` of the pipe's previous row."""
    end: Array
    """When the pipe could go on. A wait or barrier is stalled from `start` to here."""
    done: Array
    """When its result had landed, or its set fired."""
    contention: Array
    """The part of `end - start` that shared links added."""
    work: Array


class Accesses(NamedTuple):
    """Sorted by row."""

    row: Array
    mode: Array
    memory: Array
    allocation: Array
    address: Array
    pattern: Array
    alignment: Array


class Releases(NamedTuple):
    """Which sets released each wait, sorted by wait. A rendezvous gives one wait several."""

    wait: Array
    set: Array


class Threads(NamedTuple):
    block: Array
    stream: Array
    """Index into `streams`."""
    copy: Array
    core: Array
    """Index into `cores`, or -1 if it never got one."""
    start: Array
    end: Array
    """-1 if it never finished."""
    held_by: Array
    """The pipe whose full queue stopped an unfinished thread's dispatcher, or -1."""


class Iterations(NamedTuple):
    parent: Array
    loop: Array
    """Index into `loops`."""
    number: Array


class Memories(NamedTuple):
    """Each thread has on-chip memories of its own, even when it follows another on a core."""

    space: Array
    owner: Array
    """A thread (a block's first, for a space that is `per_block`), or -1 for a memory that all threads share."""


class Pairs(NamedTuple):
    row: Array
    thread: Array


class AllocationInfo(NamedTuple):
    name: str
    space: str
    address: int
    size: int | None
    site: Site
    given: bool


class Place(NamedTuple):
    """Where a link lies on `Hardware.floor`."""

    network: str
    x: int
    y: int
    way: str
    """Where it leads from that router: "+x", "-x", "+y" or "-y"; "in" to its core or "out" of it; or "dram"."""


class LinkLoad(NamedTuple):
    name: str
    rate: float
    carried: int
    unit: str = "bytes"
    """What `rate` and `carried` count."""
    place: Place | None = None


class Remark(NamedTuple):
    """Something that only the machine can say about a launch, such as a line's bank conflicts."""

    topic: str
    text: str
    site: Site | None
    figures: Mapping[str, float]


@dataclass(eq=False)
class Timeline:
    name: str
    hardware: Hardware
    cycles: int
    time_us: float
    """With the cost of the launch."""

    rows: Rows
    accesses: Accesses
    releases: Releases
    threads: Threads
    iterations: Iterations
    memories: Memories
    leftovers: Pairs
    """Sets that no wait took, and the thread that should have (-1 if their rendezvous never completed)."""
    absentees: Pairs
    """Stuck waits, and the other threads that they were waiting for."""

    forms: Sequence[StaticInstruction]
    patterns: Sequence[Pattern]
    allocations: Sequence[AllocationInfo]
    loops: Sequence[Site]
    streams: Sequence[str]
    """The kind of core that each runs on."""
    cores: Sequence[str]
    links: Sequence[LinkLoad]
    sources: Mapping[str, str]

    observed: list[Finding] = field(default_factory=list)
    """What only execution can see: where undefined bytes went, failed assertions."""
    unreached: list[Site] = field(default_factory=list)
    """Instructions that no thread ran."""
    unchecked: list[str] = field(default_factory=list)
    """What this run did not model, or left out."""
    printed: list[str] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    """Within a topic, the weightiest first."""
    advice: list[Advice] | None = None
    """The greatest gain first. None unless `advise` studied this launch."""
    exact: bool = True
    skipped_cycles: int = 0
    """What the work that a shortcut left out would add to `cycles`. `time_us` includes it."""

    block_cycles: int = 0
    """The start-up with which every thread begins. It is part of its first row's `scalar`."""
    compiler: Compilation | None = None
    """None if the user gave the kernel as it is."""
    folding: Folding | None = None
    """Given if each block looped over several of the grid's programs. That is then the outermost loop."""
    same_stores: list[str] = field(default_factory=list)
    """Global buffers in which racing stores were shown to write the same bytes whatever the data."""
    twin_stores: list[Site] = field(default_factory=list)
    """Ops of which it was shown that each core of a block stores the same with its n-th run as the others do."""

    is_clean = False
    """Our checks are known to add no error or warning to `observed`. Not a field, so no file claims it."""

    @property
    def total_cycles(self) -> int:
        return self.cycles + self.skipped_cycles

    @property
    def is_viable(self) -> bool:
        """Whether its buffers fit on chip and every instruction finished, so that its time means something."""
        capacities = {space.name: space.capacity for space in self.hardware.spaces if space.capacity}
        on_chip = (each for each in self.allocations if each.space in capacities)
        fits = all(each.address + (each.size or 0) <= capacities[each.space] for each in on_chip)
        return fits and bool((self.rows.state == State.DONE).all())

    def add_skipped(self, cycles: int) -> None:
        self.skipped_cycles += cycles
        self.time_us += cycles / self.hardware.clock_mhz

    def __len__(self) -> int:
        return len(self.rows.thread)

    def form(self, row: int) -> StaticInstruction:
        return self.forms[int(self.rows.form[row])]

    def pipe_name(self, row: int) -> str:
        return self.hardware.pipes[int(self.rows.pipe[row])].name

    def thread_name(self, thread: int) -> str:
        core, block = int(self.threads.core[thread]), self.threads.block[thread]
        return f"block {block} on {self.cores[core]}" if core >= 0 else f"block {block}"

    def waves(self) -> Array:
        """For each row of a folded launch, how many programs its block ran before the row's own; -1 outside them."""
        parent, outermost = self.iterations.parent, np.arange(len(self.iterations.parent))
        while (nested := parent[outermost] >= 0).any():
            outermost[nested] = parent[outermost[nested]]
        return np.asarray(np.r_[self.iterations.number[outermost], -1][self.rows.iteration])

    def program_name(self, row: int) -> str | None:
        """Such as "program 50", if the row is one program's of a folded launch."""
        if not (self.folding and (nest := self.loop_nest(row))):
            return None
        blocks, (_, wave) = int(self.threads.block.max()) + 1, nest[0]
        block = int(self.threads.block[self.rows.thread[row]])
        return self.folding.program_name(self.folding.program_of(block, wave, blocks))

    def loop_nest(self, row: int) -> list[tuple[Site, int]]:
        """The loops around a row, outermost first, each with its iteration's number from 0."""
        nest = []
        iteration = int(self.rows.iteration[row])
        while iteration >= 0:
            nest.append((self.loops[int(self.iterations.loop[iteration])], int(self.iterations.number[iteration])))
            iteration = int(self.iterations.parent[iteration])
        return nest[::-1]

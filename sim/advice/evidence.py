"""What a timeline shows of each op: the bytes that it moved, its loops, and its share of the time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import Spans
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import StaticInstruction, Timeline

ELEMENT_BYTES = 8
"""An access of at most so many bytes counts as that of one element."""
_MOST_RUNS = 1 << 21


@dataclass(eq=False)
class Traffic:
    """One op's reads, or its writes, of one global buffer. The arrays have an entry for each, in program order."""

    timeline: Timeline
    site: Site
    buffer: str
    memory: int
    reads: bool
    row: Array
    address: Array
    pattern: Array
    size: Array
    near: str
    """The on-chip space at the other end, or "" for the scalar unit."""
    near_address: Array
    program: Array
    """As in `Evidence.program`."""

    @cached_property
    def form(self) -> StaticInstruction:
        return self.timeline.forms[int(np.bincount(self.timeline.rows.form[self.row]).argmax())]

    @cached_property
    def loops(self) -> list[Site]:
        """The loops that the author wrote around it, outermost first."""
        sites = [site for site, _ in self.timeline.loop_nest(int(self.row[0]))]
        return sites[1:] if self.timeline.folding else sites

    @cached_property
    def burst(self) -> int:
        """The longest run of adjacent bytes."""
        return max(self.timeline.patterns[number].run for number in np.unique(self.pattern))

    def visits(self, depth: int) -> Array:
        """Numbers the executions of its `depth` innermost loops, and gives each access the number of its own."""
        iteration = self.timeline.rows.iteration[self.row]
        for _ in range(depth):
            iteration = np.where(iteration >= 0, self.timeline.iterations.parent[iteration], -1)
        return np.cumsum(np.r_[False, (np.diff(iteration) != 0) | (np.diff(self.program) != 0)])

    def stretches(self, depth: int) -> set[int]:
        """The bytes that each run of its `depth` innermost loops covers, if every one covers a single stretch."""
        visit = self.visits(depth)
        whole = all(self.timeline.patterns[number].runs == 1 for number in np.unique(self.pattern))
        follows = (np.diff(self.address) == self.size[:-1]) | (np.diff(visit) != 0)
        return set(np.bincount(visit, self.size).astype(int).tolist()) if whole and follows.all() else set()

    def covered(self, chosen: Array) -> Spans | None:
        """The bytes of some of the accesses. None if there are none, or too many runs."""
        address, pattern, starts, ends = self.address[chosen], self.pattern[chosen], [], []
        total = 0
        for number in np.unique(pattern):
            shape, addresses = self.timeline.patterns[number], np.unique(address[pattern == number])
            if (total := total + shape.runs * len(addresses)) > _MOST_RUNS:
                return None
            starts.append((addresses[:, None] + shape.offsets()).ravel())
            ends.append(starts[-1] + shape.run)
        return Spans.of_runs(np.concatenate(starts), np.concatenate(ends)) if starts else None

    def distinct_bytes(self, chosen: Array) -> int:
        """0 if there are too many runs to count."""
        return 0 if (covered := self.covered(chosen)) is None else covered.size


class Evidence:
    def __init__(self, timeline: Timeline, critical_cycles: Callable[[], Array]) -> None:
        """`critical_cycles` gives, for each row, the cycles of the critical path that it takes."""
        self.timeline = timeline
        self._critical_cycles = critical_cycles
        self.scale = timeline.total_cycles / max(timeline.cycles, 1)
        """How much more the whole launch does than the blocks that were timed."""
        self.instructions = len(timeline) * self.scale

    @cached_property
    def program(self) -> Array:
        """For each row, a number that it shares with the other rows of one program on one core."""
        thread = self.timeline.rows.thread.astype(np.int64)
        return thread * self.blocks + np.maximum(self.timeline.waves(), 0) if self.timeline.folding else thread

    @cached_property
    def traffic(self) -> list[Traffic]:
        """In order of first access."""
        timeline, accesses = self.timeline, self.timeline.accesses
        spaces = np.array([each.space for each in timeline.allocations], str)[accesses.allocation]
        sizes = np.array([pattern.nbytes for pattern in timeline.patterns], np.int64)[accesses.pattern]
        near = np.full(len(timeline), -1)
        on_chip = np.flatnonzero(spaces != GLOBAL)[::-1]
        near[accesses.row[on_chip]] = on_chip
        far = np.flatnonzero((spaces == GLOBAL) & (sizes > 0))
        numbers: dict[Site, int] = {}
        site_of = np.array([numbers.setdefault(form.site, len(numbers)) for form in timeline.forms], np.int64)
        place = site_of[timeline.rows.form[accesses.row[far]]] * len(timeline.allocations) + accesses.allocation[far]
        key = place * 2 + (accesses.mode[far] == Mode.READ)
        found = []
        for first in np.sort(np.unique(key, return_index=True)[1]):
            own, one = far[key == key[first]], far[first]
            rows = accesses.row[own]
            found.append(
                Traffic(
                    timeline,
                    timeline.form(rows[0]).site,
                    timeline.allocations[accesses.allocation[one]].name,
                    int(accesses.memory[one]),
                    bool(accesses.mode[one] == Mode.READ),
                    *(rows, accesses.address[own].astype(np.int64), accesses.pattern[own], sizes[own]),
                    str(spaces[near[rows[0]]]) if near[rows[0]] >= 0 else "",
                    accesses.address[near[rows]],
                    self.program[rows],
                )
            )
        return found

    def reach(self, buffer: str) -> int:
        """The byte just past the last that the launch touched in a global buffer."""
        extents = np.array([pattern.extent for pattern in self.timeline.patterns], np.int64)
        ends = (each.address + extents[each.pattern] for each in self.traffic if each.buffer == buffer)
        return max((int(end.max()) for end in ends), default=0)

    def traffic_at(self, sites: Collection[Site]) -> list[Traffic]:
        return [traffic for traffic in self.traffic if traffic.site in sites]

    @cached_property
    def written(self) -> set[int]:
        """The numbers of the global memories that the launch writes."""
        return {traffic.memory for traffic in self.traffic if not traffic.reads}

    @cached_property
    def trips(self) -> dict[Site, int]:
        """The most iterations of each loop that ran."""
        most, iterations = np.zeros(len(self.timeline.loops), np.int64), self.timeline.iterations
        np.maximum.at(most, iterations.loop, iterations.number + 1)
        found: dict[Site, int] = defaultdict(int)
        for site, count in zip(self.timeline.loops, most.tolist()):
            found[site] = max(found[site], count)
        return found

    @cached_property
    def blocks(self) -> int:
        """As the author launched them: in a folded grid, the programs."""
        folding = self.timeline.folding
        return folding.programs if folding else int(self.timeline.threads.block.max()) + 1

    @cached_property
    def concurrent_blocks(self) -> int:
        """How many blocks run at once, on a machine whose cores hold one each."""
        timeline, threads = self.timeline, self.timeline.threads
        kinds = [timeline.streams[stream] for stream in threads.stream[threads.block == threads.block[0]]]
        return min(timeline.hardware.core_counts[kind] // kinds.count(kind) for kind in kinds)

    def capacity(self, space: str) -> int:
        return next((each.capacity or 0 for each in self.timeline.hardware.spaces if each.name == space), 0)

    def rows_at(self, sites: Collection[Site]) -> Array:
        """A mask of the rows that do these ops' work."""
        forms, rows = np.array([form.site in sites for form in self.timeline.forms], bool), self.timeline.rows
        return np.asarray(forms[rows.form] & (rows.kind == Kind.WORK))

    def rows_within(self, loops: Collection[Site]) -> Array:
        iterations = self.timeline.iterations
        inside = np.r_[np.array([site in loops for site in self.timeline.loops], bool)[iterations.loop], False]
        while not np.array_equal(wider := inside | np.r_[inside[iterations.parent], False], inside):
            inside = wider
        return np.asarray(inside[self.timeline.rows.iteration])

    @property
    def rows_outside_loops(self) -> Array:
        """Outside the loops that the author wrote. The loop over a folded grid's programs does not count."""
        timeline = self.timeline
        over_programs = {timeline.loops[timeline.iterations.loop[0]]} if timeline.folding else set()
        return ~self.rows_within(set(timeline.loops) - over_programs)

    def largest_access(self, loop: Site) -> int:
        """The most bytes that an instruction inside a loop touches, in any memory."""
        accesses = self.timeline.accesses
        sizes = np.array([pattern.nbytes for pattern in self.timeline.patterns], np.int64)[accesses.pattern]
        inside = self.rows_within({loop})[accesses.row] & (accesses.mode != Mode.SCRATCH)
        return int(sizes[inside].max(initial=0))

    def cycles_at_peak(self, chosen: Array) -> float:
        """The least time in which the busiest core could do the arithmetic of some rows."""
        rows, pipes = self.timeline.rows, self.timeline.hardware.pipes
        peak = np.array([pipe.peak or np.inf for pipe in pipes])[rows.pipe[chosen]]
        lane = self.timeline.threads.core[rows.thread[chosen]].astype(np.int64) * len(pipes) + rows.pipe[chosen]
        return float(np.bincount(lane, rows.work[chosen] / peak).max(initial=0)) * self.scale

    def sites_of(self, rows: Array) -> list[Site]:
        forms = np.unique(self.timeline.rows.form[rows & (self.timeline.rows.kind == Kind.WORK)])
        return sorted({self.timeline.forms[form].site for form in forms})

    def share(self, rows: Array) -> float:
        """The part of the critical path that some rows take."""
        return float(self._critical_cycles()[rows].sum() / max(self.timeline.cycles, 1))

    def cost_of(self, sites: Iterable[Site]) -> str:
        return f"{self.share(self.rows_at(set(sites))):.0%} of the critical path"

    @cached_property
    def busiest_pipe_cycles(self) -> float:
        """What the launch would take if no pipe waited any more, once its core's first transfer had landed."""
        timeline, rows, pipes = self.timeline, self.timeline.rows, len(self.timeline.hardware.pipes)
        cores = timeline.threads.core[rows.thread].astype(np.int64)
        landed = np.full(len(timeline.cores), timeline.cycles, np.int64)
        for traffic in self.traffic:
            np.minimum.at(landed, cores[traffic.row], rows.done[traffic.row])
        work = np.flatnonzero(rows.kind == Kind.WORK)
        _, first, lane = np.unique(cores[work] * pipes + rows.pipe[work], return_index=True, return_inverse=True)
        busy, first = np.bincount(lane, (rows.end - rows.start - rows.contention)[work]), work[first]
        begins = np.minimum(rows.start[first], landed[cores[first]])
        return float((begins + busy * self.scale + (rows.done - rows.end)[first]).max())

    @cached_property
    def first_result_cycle(self) -> int:
        """When the first iteration of a loop has stored its tile, or else when the first load has landed."""
        stores = [traffic for traffic in self.traffic if traffic.loops and not traffic.reads]
        return min((int(self.timeline.rows.done[traffic.row].min()) for traffic in stores or self.traffic), default=0)

    @cached_property
    def least_cycles(self) -> float:
        """No kernel is faster than its start-up, and then fetching each byte of its input once."""
        hbm = next((link for link in self.timeline.links if link.name == "HBM"), None)
        fetching = min(sum(self._distinct_bytes_read()), hbm.carried) / hbm.rate if hbm else 0
        rows = self.timeline.rows
        landings = [(rows.done - rows.end)[traffic.row].min() for traffic in self.traffic]
        return float(self.timeline.block_cycles + fetching + min(landings, default=0))

    def _distinct_bytes_read(self) -> Iterator[int]:
        """A lower bound for each buffer that is not also written."""
        for memory in {traffic.memory for traffic in self.traffic} - self.written:
            own = (traffic for traffic in self.traffic if traffic.memory == memory)
            yield max(traffic.distinct_bytes(traffic.size > 0) for traffic in own)

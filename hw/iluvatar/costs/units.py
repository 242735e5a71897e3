"""What resident blocks compete for: each SM's issue slots and units, and the caches and HBM behind them."""

from collections.abc import Mapping
from enum import StrEnum
from math import ceil
from typing import NamedTuple
from zlib import crc32

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.costs.caches import LINE_BITS, Cache, Lines, count_of, first_line, numbers_of
from tiletick.sim.engine.links import Link
from tiletick.sim.ir.layout import MemoryId
from tiletick.sim.timeline.record import LinkLoad


class UnitKind(StrEnum):
    """The units of an SM, by the names that reports give them."""

    ISSUE = "issue"
    VECTOR = "vector"
    SPECIAL = "special-function"
    MATRIX = "matrix"
    MEMORY = "load/store"
    MISSES = "L1 misses"
    SME = "SME"


_MEMORY = UnitKind.MEMORY


class Unit:
    """A part of an SM that serves one request after another, in the order of time."""

    __slots__ = ("busy", "free")

    def __init__(self) -> None:
        self.busy = self.free = 0.0

    def book(self, now: int, cycles: float) -> float:
        self.busy += cycles
        self.free = free = (now if now > self.free else self.free) + cycles
        return free


class _Left(NamedTuple):
    """The shares of an SM's issue slots and of its load/store unit that polling warps leave to the others."""

    issue: float
    memory: float


class _LeftByPolls(dict[int, _Left]):
    def __init__(self, chip: Chip) -> None:
        self._chip = chip

    def __missing__(self, warps: int) -> _Left:
        """Each polling warp sends an atomic from every lane, and another as soon as that is answered."""
        chip = self._chip
        poll, most = chip.sm_lanes * chip.shared_atomic_cycles, chip.barrier_poll_share
        polls = warps / max(poll + chip.shared_latency, 1)
        self[warps] = _Left(1 - min(3 * polls / chip.issue_rate, most), 1 - min(polls * poll, most))
        return self[warps]


class SM:
    def __init__(self, chip: Chip) -> None:
        self._issue_rate, self._left_by_polls = chip.issue_rate, _LeftByPolls(chip)
        self.units = {kind: Unit() for kind in UnitKind}
        self.issue, self.misses = self.units[UnitKind.ISSUE], self.units[UnitKind.MISSES]
        self.l1 = Cache(chip.l1_bytes // chip.l1_line)
        self.polling = 0
        """Warps that are waiting at a software barrier."""

    def run(self, unit: UnitKind, now: int, instructions: float, cycles: float) -> int:
        """When some instructions are through both the issue slots and their unit."""
        slots = instructions / self._issue_rate
        if self.polling:
            slots /= self._left_by_polls[self.polling].issue
            if unit is _MEMORY:
                cycles /= self._left_by_polls[self.polling].memory
        # `Unit.book` twice, written out because this runs for every instruction.
        issue, server = self.issue, self.units[unit]
        issue.busy += slots
        issue.free = issued = (now if now > issue.free else issue.free) + slots
        server.busy += cycles
        server.free = served = (now if now > server.free else server.free) + cycles
        return ceil(issued if issued > served else served)


class _Share(Link):
    """A part of a link. Requests queue at the part's rate, but each one crosses at that of the whole."""

    def __init__(self, name: str, rate: float, share: float, line: int) -> None:
        super().__init__(name, rate * share)
        self._line, self._gain = line, line / (rate * share) - line / rate

    def carry(self, now: int, lines: int) -> int:
        return self.book(now, lines * self._line) - int(lines * self._gain)


class Device:
    def __init__(self, chip: Chip, count: int, share: float, fetched: Mapping[MemoryId, float]) -> None:
        """`count` SMs, with a `share` of L2 and of the bandwidths. For `fetched`, see `sampling.Part`."""
        self._chip = chip
        self._fetched = {first_line(memory) >> LINE_BITS: part for memory, part in fetched.items() if part < 1}
        self.sms = [SM(chip) for _ in range(count)]
        self._l2, self._dirty = (Cache(int(chip.l2_bytes * share) // chip.l1_line) for _ in range(2))
        self._l2_link = _Share("L2", chip.bytes_a_cycle(chip.l2_bandwidth), share, chip.l1_line)
        self._hbm = _Share("HBM", chip.bytes_a_cycle(chip.hbm_bandwidth), share, chip.l1_line)
        self._atomic_until: dict[int, float] = {}

    def read(self, now: int, lines: Lines) -> tuple[int, int]:
        """When the lines have arrived from L2, and their latencies added up."""
        chip, count = self._chip, count_of(lines)
        done = self._l2_link.carry(now, count) + chip.l2_latency
        latencies = count * chip.l2_latency
        if not (self._fetched and self._brought_by_others(lines)) and (lines := self._l2.touch(lines)):
            count = count_of(lines)
            done = max(done, self._hbm.carry(now, count) + chip.hbm_latency)
            latencies += count * (chip.hbm_latency - chip.l2_latency)
        return done, latencies

    def _brought_by_others(self, lines: Lines) -> bool:
        """By an SM that a sample leaves out. The address decides, so a tile fares the same each time."""
        buffer, line = divmod(next(numbers_of(lines)), 1 << LINE_BITS)
        return crc32(line.to_bytes(8, "little")) / 2**32 >= self._fetched.get(buffer, 1)

    def load(self, now: int, lines: Lines, sm: SM, *, cached: bool) -> int:
        """Through L1, which keeps only so many misses in flight. SME copies go round it."""
        if cached and not (lines := sm.l1.touch(lines)):
            return now + self._chip.l1_latency
        done, latencies = self.read(now, lines)
        return max(done, ceil(sm.misses.book(now, latencies / self._chip.l1_misses)))

    def write(self, now: int, lines: Lines) -> int:
        """A line's way back to HBM is booked when it first becomes dirty."""
        chip = self._chip
        self._l2.touch(lines)
        done = self._l2_link.carry(now, count_of(lines))
        if lines := self._dirty.touch(lines):
            done = max(done, self._hbm.carry(now, count_of(lines)))
        return done + chip.l2_latency

    def update(self, now: int, lines: Lines, queue: int) -> int:
        """Atomics are done in L2. Those on one line take turns, whichever block they come from."""
        until, cycles, last = self._atomic_until, queue * self._chip.l2_atomic_cycles, float(now)
        done = max(self.read(now, lines)[0], self.write(now, lines))
        for line in numbers_of(lines):
            until[line] = free = max(until.get(line, 0), now) + cycles
            last = max(last, free)
        return max(done, ceil(last) + self._chip.l2_latency)

    def loads(self) -> list[LinkLoad]:
        units = [
            LinkLoad(kind.value, len(self.sms), round(sum(sm.units[kind].busy for sm in self.sms)), "cycles")
            for kind in UnitKind
        ]
        return [*(LinkLoad(link.name, link.rate, link.carried) for link in (self._hbm, self._l2_link)), *units]

"""What resident blocks compete for: each SM's issue slots and units, and the caches and HBM behind them."""

from collections.abc import Mapping
from enum import StrEnum
from math import ceil
from zlib import crc32

from tiletick.hw.iluvatar.chip import Chip
from tiletick.sim.engine.links import Link
from tiletick.sim.ir.layout import MemoryId, number_of
from tiletick.sim.timeline.record import LinkLoad

_LINE_BITS = 40


class UnitKind(StrEnum):
    """The units of an SM, by the names that reports give them."""

    ISSUE = "issue"
    VECTOR = "vector"
    SPECIAL = "special-function"
    MATRIX = "matrix"
    MEMORY = "load/store"
    MISSES = "L1 misses"
    SME = "SME"


def first_line(memory: MemoryId) -> int:
    """Each global buffer has a range of line numbers to itself."""
    return number_of(memory) << _LINE_BITS


class Unit:
    """A part of an SM that serves one request after another, in the order of time."""

    def __init__(self) -> None:
        self.busy = 0.0
        self._free = 0.0

    def book(self, now: int, cycles: float) -> int:
        self.busy += cycles
        self._free = (now if now > self._free else self._free) + cycles
        return ceil(self._free)


class Cache:
    """Two generations of lines, which is close to least-recently-used and takes a whole access at a time."""

    def __init__(self, lines: int) -> None:
        self._half = lines // 2
        self._young: set[int] = set()
        self._old: set[int] = set()

    def touch(self, lines: set[int]) -> set[int]:
        """Returns those that it did not hold."""
        if not (new := lines - self._young):
            return new
        missing = new - self._old
        self._young |= new
        if len(self._young) > self._half:
            self._old, self._young = self._young, set()
        return missing


class SM:
    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self.units = {kind: Unit() for kind in UnitKind}
        self.issue, self.misses = self.units[UnitKind.ISSUE], self.units[UnitKind.MISSES]
        self.l1 = Cache(chip.l1_bytes // chip.l1_line)
        self.polling = 0
        """Warps that are waiting at a software barrier."""

    def run(self, unit: UnitKind, now: int, instructions: float, cycles: float) -> int:
        """When some instructions are through both the issue slots and their unit."""
        chip, slots = self._chip, instructions / self._chip.issue_rate
        if self.polling:
            # Each polling warp sends an atomic from every lane, and another as soon as that is answered.
            poll = chip.sm_lanes * chip.shared_atomic_cycles
            polls = self.polling / max(poll + chip.shared_latency, 1)
            slots /= 1 - min(3 * polls / chip.issue_rate, chip.barrier_poll_share)
            if unit is UnitKind.MEMORY:
                cycles /= 1 - min(polls * poll, chip.barrier_poll_share)
        return max(self.issue.book(now, slots), self.units[unit].book(now, cycles))


class _Share(Link):
    """A part of a link. Requests queue at the part's rate, but each one crosses at that of the whole."""

    def __init__(self, name: str, rate: float, share: float, line: int) -> None:
        super().__init__(name, rate * share)
        self._line, self._gain = line, line / (rate * share) - line / rate

    def carry(self, now: int, lines: set[int]) -> int:
        return self.book(now, len(lines) * self._line) - int(len(lines) * self._gain)


class Device:
    def __init__(self, chip: Chip, count: int, share: float, fetched: Mapping[MemoryId, float]) -> None:
        """`count` SMs, with a `share` of L2 and of the bandwidths. For `fetched`, see `sampling.Part`."""
        self._chip = chip
        self._fetched = {first_line(memory) >> _LINE_BITS: part for memory, part in fetched.items() if part < 1}
        self.sms = [SM(chip) for _ in range(count)]
        self._l2, self._dirty = (Cache(int(chip.l2_bytes * share) // chip.l1_line) for _ in range(2))
        self._l2_link = _Share("L2", chip.bytes_a_cycle(chip.l2_bandwidth), share, chip.l1_line)
        self._hbm = _Share("HBM", chip.bytes_a_cycle(chip.hbm_bandwidth), share, chip.l1_line)
        self._atomic_until: dict[int, float] = {}

    def read(self, now: int, lines: set[int]) -> tuple[int, int]:
        """When the lines have arrived from L2, and their latencies added up."""
        chip = self._chip
        done = self._l2_link.carry(now, lines) + chip.l2_latency
        latencies = len(lines) * chip.l2_latency
        if not self._brought_by_others(lines) and (lines := self._l2.touch(lines)):
            done = max(done, self._hbm.carry(now, lines) + chip.hbm_latency)
            latencies += len(lines) * (chip.hbm_latency - chip.l2_latency)
        return done, latencies

    def _brought_by_others(self, lines: set[int]) -> bool:
        """By an SM that a sample leaves out. The address decides, so a tile fares the same each time."""
        if not self._fetched:
            return False
        buffer, line = divmod(min(lines), 1 << _LINE_BITS)
        return crc32(line.to_bytes(8, "little")) / 2**32 >= self._fetched.get(buffer, 1)

    def load(self, now: int, lines: set[int], sm: SM, *, cached: bool) -> int:
        """Through L1, which keeps only so many misses in flight. SME copies go round it."""
        if cached and not (lines := sm.l1.touch(lines)):
            return now + self._chip.l1_latency
        done, latencies = self.read(now, lines)
        return max(done, sm.misses.book(now, latencies / self._chip.l1_misses))

    def write(self, now: int, lines: set[int]) -> int:
        """A line's way back to HBM is booked when it first becomes dirty."""
        chip = self._chip
        self._l2.touch(lines)
        done = self._l2_link.carry(now, lines)
        if lines := self._dirty.touch(lines):
            done = max(done, self._hbm.carry(now, lines))
        return done + chip.l2_latency

    def update(self, now: int, lines: set[int], queue: int) -> int:
        """Atomics are done in L2. Those on one line take turns, whichever block they come from."""
        until, cycles, last = self._atomic_until, queue * self._chip.l2_atomic_cycles, float(now)
        done = max(self.read(now, lines)[0], self.write(now, lines))
        for line in lines:
            until[line] = free = max(until.get(line, 0), now) + cycles
            last = max(last, free)
        return max(done, ceil(last) + self._chip.l2_latency)

    def loads(self) -> list[LinkLoad]:
        units = [
            LinkLoad(kind.value, len(self.sms), round(sum(sm.units[kind].busy for sm in self.sms)), "cycles")
            for kind in UnitKind
        ]
        return [*(LinkLoad(link.name, link.rate, link.carried) for link in (self._hbm, self._l2_link)), *units]

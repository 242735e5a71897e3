"""What resident blocks compete for: each SM's issue slots and units, and the caches and HBM behind them."""

from math import ceil

from tiletick.hw.iluvatar.chip import Chip
from tiletick.sim.links import Link
from tiletick.sim.timeline import LinkLoad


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
        self.issue, self.vector, self.special, self.matrix, self.memory, self.sme = (Unit() for _ in range(6))
        self.l1 = Cache(chip.l1_bytes // chip.l1_line)
        self.polling = 0
        """Warps that are waiting at a software barrier."""

    def run(self, unit: Unit, now: int, instructions: float, cycles: float) -> int:
        """When some instructions are through both the issue slots and their unit."""
        chip, slots = self._chip, instructions / self._chip.issue_rate
        if self.polling:
            # Each polling warp sends an atomic from every lane, and another as soon as that is answered.
            poll = chip.sm_lanes * chip.shared_atomic_cycles
            polls = self.polling / max(poll + chip.shared_latency, 1)
            slots /= 1 - min(3 * polls / chip.issue_rate, chip.barrier_poll_share)
            if unit is self.memory:
                cycles /= 1 - min(polls * poll, chip.barrier_poll_share)
        return max(self.issue.book(now, slots), unit.book(now, cycles))


class Device:
    def __init__(self, chip: Chip, count: int) -> None:
        """With fewer than all SMs, they get their share of the L2 and of the bandwidth."""
        self._chip, share = chip, count / chip.sm_count
        self.sms = [SM(chip) for _ in range(count)]
        self._l2, self._dirty = (Cache(int(chip.l2_bytes * share) // chip.l1_line) for _ in range(2))
        self._l2_link = Link("L2", chip.bytes_a_cycle(chip.l2_bandwidth) * share)
        self._hbm = Link("HBM", chip.bytes_a_cycle(chip.hbm_bandwidth) * share)
        self._atomic_until: dict[int, float] = {}

    def read(self, now: int, lines: set[int], l1: Cache | None) -> int:
        """When the lines have arrived."""
        chip = self._chip
        if l1 and not (lines := l1.touch(lines)):
            return now + chip.l1_latency
        done = self._l2_link.book(now, len(lines) * chip.l1_line) + chip.l2_latency
        if lines := self._l2.touch(lines):
            done = max(done, self._hbm.book(now, len(lines) * chip.l1_line) + chip.hbm_latency)
        return done

    def write(self, now: int, lines: set[int], l1: Cache | None) -> int:
        """Stores go through L1. A line's way back to HBM is booked when it first becomes dirty."""
        chip = self._chip
        if l1:
            l1.touch(lines)
        self._l2.touch(lines)
        done = self._l2_link.book(now, len(lines) * chip.l1_line)
        if lines := self._dirty.touch(lines):
            done = max(done, self._hbm.book(now, len(lines) * chip.l1_line))
        return done + chip.l2_latency

    def update(self, now: int, lines: set[int], queue: int) -> int:
        """Atomics are done in L2. Those on one line take turns, whichever block they come from."""
        until, cycles, last = self._atomic_until, queue * self._chip.l2_atomic_cycles, float(now)
        done = max(self.read(now, lines, None), self.write(now, lines, None))
        for line in lines:
            until[line] = free = max(until.get(line, 0), now) + cycles
            last = max(last, free)
        return max(done, ceil(last) + self._chip.l2_latency)

    def loads(self) -> list[LinkLoad]:
        names = {"issue": "issue", "vector": "vector", "special": "special-function", "matrix": "matrix"}
        units = [
            LinkLoad(name, len(self.sms), round(sum(getattr(sm, field).busy for sm in self.sms)), "cycles")
            for field, name in (names | {"memory": "load/store", "sme": "SME"}).items()
        ]
        return [*(LinkLoad(link.name, link.rate, link.carried) for link in (self._hbm, self._l2_link)), *units]

"""Which bytes of global memory the L2 cache holds, and what has to be written back to make room.

Every sector has a one-byte stamp: the generation in which it came in, and a dirty bit. A generation closes when a
sixteenth of the capacity has come in, and the oldest one then leaves, so replacement is first in, first out. A whole
tile is looked up and stamped at once by translating its stamps, so no Python loop runs over rows or sectors.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from tiletick.sim.columns import unique
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import MemoryId, Pattern

SECTOR = 128
GENERATIONS = 16
MOST_SECTORS = 1 << 27
MOST_SCATTERED = 1 << 16
MOST_HELD_TILES = 1 << 14
NEVER_SEEN, EVICTED, FIRST_GENERATION, DIRTY = 0, 1, 2, 128
_UNCHANGED = bytes(range(256))
_IS_NEW = bytes(stamp == NEVER_SEEN for stamp in range(256))


class L2Cache:
    def __init__(self, capacity: int, *, warm: bool = False, reads_bypass: bool = False) -> None:
        self._generation_size = max(1, capacity // SECTOR // GENERATIONS)
        self._warm_left = capacity // SECTOR if warm else 0
        """A warm cache holds the first sectors that are touched, as many as fit."""
        self._reads_bypass = reads_bypass
        self._stamps: dict[MemoryId, bytearray] = defaultdict(bytearray)
        self._generation = FIRST_GENERATION
        self._filled = 0
        self._dirty = 0
        self._closed: deque[int] = deque()  # dirty sectors of each closed generation, oldest first
        self._evicted_dirty_share = 0.0
        self._cold_share: Mapping[MemoryId, float] = {}
        self._full = False
        self._age = 0
        """How many generations have closed."""
        self._held_until: dict[tuple[MemoryId, int, Pattern], int] = {}
        """For strided tiles, which are slow to look up: an age up to which each is sure to be here whole."""
        self._make_tables()

    def fill_up(self, held: Mapping[MemoryId, float]) -> None:
        """Start full, as in a long stream of kernels. Of each `held` buffer, that share is here throughout.

        Every other sector that is written must leave some time, so it pays for one write-back as it comes in.
        """
        self._cold_share, self._full = {buffer: 1 - share for buffer, share in held.items()}, True
        self._warm_left = 0  # the shares take up all the room

    def read(self, buffer: MemoryId, start: int, footprint: Pattern) -> tuple[float, int, int]:
        """Returns the share of the footprint that missed, the bytes fetched from HBM and the bytes written back."""
        if not (cold := self._cold_share.get(buffer, 1)):
            return 0.0, 0, 0
        if self._warm_left > 0:
            self._find_warm(buffer, start, footprint)
        tile = (buffer, start, footprint) if footprint.steps else None
        if tile and self._held_until.get(tile, -1) >= self._age:
            return 0.0, 0, 0
        missed, touched = self._touch(buffer, start, footprint, self._misses, self._after_read)
        if tile and not (missed and self._reads_bypass) and _is_tracked(start, footprint):
            if len(self._held_until) >= MOST_HELD_TILES:
                self._held_until.clear()
            # Sectors that were here already may be of the generation that leaves next.
            self._held_until[tile] = self._age + GENERATIONS if missed == touched else self._age
        if not missed:
            return 0.0, 0, 0
        written_back = 0 if self._reads_bypass else self._allocate(missed)
        return cold * missed / touched, int(cold * missed * SECTOR), written_back

    def write(self, buffer: MemoryId, start: int, footprint: Pattern) -> tuple[bool, int]:
        """Writes land without a fetch. Returns whether they took new sectors, and the bytes written back for them."""
        if not (cold := self._cold_share.get(buffer, 1)):
            return False, 0
        dirtied, _ = self._touch(buffer, start, footprint, self._not_dirty, self._after_write)
        self._dirty += dirtied
        self._warm_left -= dirtied
        allocated, written_back = dirtied > 0 and self._warm_left <= 0, self._allocate(dirtied)
        return allocated, int(cold * dirtied * SECTOR) * allocated if self._full else written_back

    def _find_warm(self, buffer: MemoryId, start: int, footprint: Pattern) -> None:
        found, _ = self._touch(buffer, start, footprint, _IS_NEW, bytes([self._generation]) + _UNCHANGED[1:])
        self._warm_left -= found
        self._allocate(found)

    def _touch(
        self, buffer: MemoryId, start: int, footprint: Pattern, wanted: bytes, restamp: bytes
    ) -> tuple[int, int]:
        """Restamps the footprint's sectors. Returns how many were `wanted` before, and how many there are."""
        run, steps, starts = footprint
        first, within = divmod(start, SECTOR)
        if not steps and starts == (0,):
            scattered, span = None, (within + run - 1) // SECTOR + 1
        else:
            scattered, span = _sectors(footprint, within)
        stop = first + span
        if first < 0 or stop > MOST_SECTORS:
            untracked = footprint.runs * -(-run // SECTOR)  # most likely a fault that the bounds check reports
            return untracked, untracked
        stamps = self._stamps[buffer]
        if stop > len(stamps):
            stamps.extend(bytes(stop - len(stamps) * 3 // 4))
        if scattered is None:
            seen: bytes | bytearray = stamps[first:stop]
            if found := seen.translate(wanted).count(1):
                stamps[first:stop] = seen.translate(restamp)
        else:
            window = np.frombuffer(stamps, np.uint8, span, first)
            seen = window.take(scattered).tobytes()
            if found := seen.translate(wanted).count(1):
                window[scattered] = np.frombuffer(seen.translate(restamp), np.uint8)
        return found, len(seen)

    def _allocate(self, sectors: int) -> int:
        written_back = int(sectors * self._evicted_dirty_share) * SECTOR if self._evicted_dirty_share else 0
        self._filled += sectors
        if self._filled >= self._generation_size:
            full, self._filled = divmod(self._filled, self._generation_size)
            dirty = self._dirty // full
            for _ in range(min(full, GENERATIONS + 1)):
                self._close_generation(dirty)
            self._dirty = 0
            self._make_tables()
        return 0 if self._full else written_back

    def _close_generation(self, dirty: int) -> None:
        self._closed.append(dirty)
        self._evicted_dirty_share = 0.0
        if len(self._closed) == GENERATIONS:
            # The oldest generation is written back bit by bit while the new one takes its place.
            self._evicted_dirty_share = min(1.0, self._closed.popleft() / self._generation_size)
        self._generation += 1
        self._age += 1
        if self._generation == DIRTY:
            self._renumber()

    def _renumber(self) -> None:
        """Moves the live generations down to the lowest stamps, when one byte has run out of them."""
        shift = DIRTY - GENERATIONS - FIRST_GENERATION
        table = bytes(
            stamp - shift if stamp % DIRTY >= DIRTY - GENERATIONS else min(stamp, EVICTED) for stamp in range(256)
        )
        for stamps in self._stamps.values():
            stamps[:] = stamps.translate(table)
        self._generation -= shift

    def _make_tables(self) -> None:
        oldest = max(FIRST_GENERATION, self._generation - GENERATIONS)
        held = [stamp % DIRTY >= oldest for stamp in range(256)]
        dirty = [held[stamp] and stamp >= DIRTY for stamp in range(256)]
        self._misses = bytes(not each for each in held)
        self._not_dirty = bytes(not each for each in dirty)
        self._after_read = bytes(
            stamp if held[stamp] or self._reads_bypass else self._generation for stamp in range(256)
        )
        self._after_write = bytes(stamp if dirty[stamp] else self._generation + DIRTY for stamp in range(256))


def _is_tracked(start: int, footprint: Pattern) -> bool:
    first, within = divmod(start, SECTOR)
    return first >= 0 and first + _sectors(footprint, within)[1] <= MOST_SECTORS


@lru_cache(maxsize=512)
def _sectors(footprint: Pattern, start: int) -> tuple[Array | None, int]:
    """The sectors of a strided footprint, or None if they have no gaps, and how far they reach."""
    span = (start + footprint.extent - 1) // SECTOR + 1
    widest = footprint.run // SECTOR + 2
    if span > MOST_SECTORS or footprint.runs * widest > MOST_SCATTERED:
        return None, MOST_SECTORS + 1
    begins = footprint.offsets()[:, None] + start
    sectors = unique(np.minimum(begins // SECTOR + np.arange(widest), (begins + footprint.run - 1) // SECTOR).ravel())
    return None if len(sectors) == span else sectors, span

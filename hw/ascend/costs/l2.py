"""Which bytes of global memory the L2 cache holds, and what has to be written back to make room.

Every sector has a one-byte stamp: the generation in which it came in, and a dirty bit. A generation closes when a
sixteenth of the capacity has come in, and the oldest one then leaves, so replacement is first in, first out. A whole
tile is looked up and stamped with a few slices of a bytearray, which keeps the cost near a microsecond a transfer.
"""

from collections import deque
from collections.abc import Iterator

from tiletick.sim.layout import Pattern

SECTOR = 128
GENERATIONS = 16
LARGEST_BUFFER = 1 << 34
MOST_RUNS = 1 << 20
NEVER_SEEN, EVICTED, FIRST_GENERATION, DIRTY = 0, 1, 2, 128


class L2Cache:
    def __init__(self, capacity: int, *, warm: bool = False, reads_bypass: bool = False) -> None:
        self._generation_size = max(1, capacity // SECTOR // GENERATIONS)
        self._warm = warm
        self._reads_bypass = reads_bypass
        self._stamps: dict[str, bytearray] = {}
        self._generation = FIRST_GENERATION
        self._filled = 0
        self._dirty = 0
        self._closed: deque[int] = deque()  # dirty sectors of each closed generation, oldest first
        self._evicted_dirty_share = 0.0
        self._make_tables()

    def read(self, buffer: str, start: int, footprint: Pattern) -> tuple[float, int, int]:
        """Returns the share of the footprint that missed, the bytes fetched from HBM and the bytes written back."""
        missed, touched = self._touch(buffer, start, footprint, self._misses, self._after_read)
        if not missed:
            return 0.0, 0, 0
        return missed / touched, missed * SECTOR, 0 if self._reads_bypass else self._allocate(missed)

    def write(self, buffer: str, start: int, footprint: Pattern) -> tuple[bool, int]:
        """Writes land without a fetch. Returns whether they took new sectors, and the bytes written back for them."""
        dirtied, _ = self._touch(buffer, start, footprint, self._not_dirty, self._after_write)
        self._dirty += dirtied
        return dirtied > 0, self._allocate(dirtied)

    def _touch(self, buffer: str, start: int, footprint: Pattern, wanted: bytes, restamp: bytes) -> tuple[int, int]:
        """Restamps the footprint's sectors. Returns how many were `wanted` before, and how many there are."""
        stamps = self._stamps.get(buffer)
        if stamps is None:
            stamps = self._stamps[buffer] = bytearray()
        run, steps, starts = footprint
        whole = not steps and len(starts) == 1
        end = start + (starts[0] + run if whole else footprint.extent)
        if start < 0 or end > LARGEST_BUFFER or (not whole and footprint.runs > MOST_RUNS):
            untracked = footprint.runs * -(-run // SECTOR)  # most likely a fault that the bounds check reports
            return untracked, untracked
        if (short := end // SECTOR + 2 - len(stamps)) > 0:
            stamps.extend(bytes(short + len(stamps) // 4))
        found = touched = 0
        for sectors in (slice((end - run) // SECTOR, (end - 1) // SECTOR + 1),) if whole else _slices(start, footprint):
            seen = stamps[sectors]
            touched += len(seen)
            if count := seen.translate(wanted).count(1):
                found += count
                stamps[sectors] = seen.translate(restamp)
        return found, touched

    def _allocate(self, sectors: int) -> int:
        written_back = int(sectors * self._evicted_dirty_share) * SECTOR
        self._filled += sectors
        if self._filled >= self._generation_size:
            full, self._filled = divmod(self._filled, self._generation_size)
            dirty = self._dirty // full
            for _ in range(min(full, GENERATIONS + 1)):
                self._close_generation(dirty)
            self._dirty = 0
            self._make_tables()
        return written_back

    def _close_generation(self, dirty: int) -> None:
        self._closed.append(dirty)
        self._evicted_dirty_share = 0.0
        if len(self._closed) == GENERATIONS:
            # The oldest generation is written back bit by bit while the new one takes its place.
            self._evicted_dirty_share = min(1.0, self._closed.popleft() / self._generation_size)
        self._generation += 1
        if self._generation == DIRTY:
            self._renumber()

    def _renumber(self) -> None:
        """Moves the live generations down to the lowest stamps, when one byte has run out of them."""
        shift = DIRTY - GENERATIONS - FIRST_GENERATION
        table = bytes(
            stamp - shift if stamp % DIRTY >= DIRTY - GENERATIONS else min(stamp, EVICTED) for stamp in range(256)
        )
        self._stamps = {buffer: stamps.translate(table) for buffer, stamps in self._stamps.items()}
        self._generation -= shift

    def _make_tables(self) -> None:
        oldest = max(FIRST_GENERATION, self._generation - GENERATIONS)
        held = [stamp % DIRTY >= oldest for stamp in range(256)]
        held[NEVER_SEEN] = self._warm
        dirty = [held[stamp] and stamp >= DIRTY for stamp in range(256)]
        self._misses = bytes(not each for each in held)
        self._not_dirty = bytes(not each for each in dirty)
        self._after_read = bytes(
            stamp if held[stamp] or self._reads_bypass else self._generation for stamp in range(256)
        )
        self._after_write = bytes(stamp if dirty[stamp] else self._generation + DIRTY for stamp in range(256))


def _slices(start: int, footprint: Pattern) -> Iterator[slice]:
    """Slices of sectors that cover a strided footprint: one a row or one a column, whichever are fewer."""
    run, steps, starts = footprint
    (rows, pitch), *planes = steps or ((1, run),)
    corners = [start + offset for offset in starts]
    for count, step in planes:
        corners = [corner + plane * step for corner in corners for plane in range(count)]
    for corner in corners:
        first, last = corner // SECTOR, (corner + run - 1) // SECTOR
        if pitch - run < SECTOR:
            yield slice(first, (corner + (rows - 1) * pitch + run - 1) // SECTOR + 1)
        elif pitch % SECTOR == 0 and last - first < rows:
            step = pitch // SECTOR
            for column in range(first, last + 1):
                yield slice(column, column + (rows - 1) * step + 1, step)
        else:
            for row in range(corner, corner + rows * pitch, pitch):
                yield slice(row // SECTOR, (row + run - 1) // SECTOR + 1)

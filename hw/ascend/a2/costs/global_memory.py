"""Transfers between a core and global memory, through the L2 cache and HBM that all cores share.

A DMA engine keeps a fixed number of requests in flight, so its rate is that number over the round trip: it falls when
requests are short and when they miss. L2 spends a slot on a request of any length. HBM carries the misses and the
write-backs.
"""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

from tiletick.hw.ascend.a2.costs import l1_port
from tiletick.hw.ascend.a2.costs.banks import BLOCK
from tiletick.hw.ascend.a2.costs.bursts import LINE, Bursts, bursts
from tiletick.hw.ascend.a2.costs.hbm import Hbm
from tiletick.hw.ascend.a2.costs.l2 import SECTOR, L2Cache
from tiletick.hw.ascend.a2.costs.rates import bytes_per_cycle, positive
from tiletick.hw.ascend.a2.costs.tiles import Tile
from tiletick.sim.engine.links import Link
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import MemoryId, Pattern, View
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.instruction import Access, Cost
from tiletick.sim.sizes import ceil_div

_ENGINES = {
    "UB": ("dma.load", "dma.store"),
    "L1": ("dma.to_l1", "dma.from_l1"),
    "L0C": ("dma.fixpipe", "dma.fixpipe"),
}
"""Where the figures are for moving data into each memory, and out of it."""
MOST_REMEMBERED = 1 << 14

Times = tuple[int, int]
"""When the pipe is free again, and when the transfer is done."""


class Timing(NamedTuple):
    """What a transfer's shape decides, wherever in memory it is."""

    size: int
    slots: int
    """Its time on L2, in bytes."""
    busy: int
    busy_on_miss: int
    latency: int
    scalar: int
    note: str
    blocking: bool = False
    l1_cycles: int = 0
    handshakes: tuple[tuple[str, str], ...] = ()


def _covered(touched: Access, unit: int) -> int:
    """About how many aligned pieces of `unit` bytes an access falls in."""
    run, _, starts = touched.pattern
    return max(len({(touched.address + start) // unit for start in starts}), len(starts) * run // unit)


class _DataCache(dict[tuple[MemoryId, int], None]):
    """The memory and the number of each line that a thread's scalar unit holds, oldest first."""


class GlobalMemory:
    def __init__(self, figures: Figures, cache: type[L2Cache] = L2Cache) -> None:
        self._figures = figures
        self.l2 = Link("L2", bytes_per_cycle(figures, "l2.bandwidth"))
        self.hbm = Hbm(figures)
        self.cache = cache(
            int(figures["l2.capacity"]), warm=bool(figures["l2.warm"]), reads_bypass=bool(figures["l2.reads_bypass"])
        )
        self._hit_latency = round(figures["l2.latency"])
        self._miss_latency = round(figures["hbm.latency"])
        self._allocate_latency = round(figures["l2.allocate_latency"])
        self._write_back_slack = round(figures["hbm.write_back_slack"])
        self._crowd = figures["l2.same_address_readers"]
        self._crowd_cost = figures["l2.same_address_cost"]
        self._scalar_hit = round(figures["scalar.cache_hit"])
        self._scalar_line = ceil(positive(figures, "scalar.cache_line"))
        self._scalar_lines = ceil(positive(figures, "scalar.cache_size") / self._scalar_line)
        self._timings: dict[tuple[Any, ...], Timing] = {}
        self._readers: dict[tuple[MemoryId, int], tuple[int, int]] = {}
        """For a tile's address: how many cores have read it in a row, and when the last of them is done."""
        self._crowded = self._counted = 0

    def crowding(self) -> float:
        """Of the bytes through L2 since the last call, the share that too many cores read at once."""
        share = self._crowded / max(self.l2.carried - self._counted, 1)
        self._crowded, self._counted = 0, self.l2.carried
        return share

    def transfer(self, by_rows: bool, far: View, near: View, *, write: bool, atomic: bool, overlapped: int) -> Cost:
        address, pattern = far.footprint()
        places = address % LINE, near.address % BLOCK
        key = by_rows, far.layout, near.layout, near.allocation.space, places, write, atomic, overlapped
        timing = self._timings.get(key)
        if timing is None:
            if len(self._timings) > MOST_REMEMBERED:
                self._timings.clear()
            timing = self._timings[key] = self._time(by_rows, far, near, write, atomic, overlapped)
        size, _, busy, _, latency, scalar, note, blocking, l1_cycles, handshakes = timing
        serve = self._update if atomic else self._write if write else self._read
        book = partial(serve, timing, far.allocation.memory, address, pattern) if size else None
        if book and l1_cycles:
            book = partial(l1_port.refill, l1_cycles, book)
        return tuple.__new__(Cost, (busy, latency, scalar, 0, book, note, blocking, handshakes))

    def _time(self, by_rows: bool, far: View, near: View, write: bool, atomic: bool, overlapped: int) -> Timing:
        figures, size = self._figures, far.layout.nbytes
        if not size:
            return Timing(0, 0, 0, 0, 0, 1, "")
        inward, outward = _ENGINES.get(near.space, _ENGINES["L1"])
        engine = outward if write else inward
        split = bursts(Tile.of(far), Tile.of(near) if near.space == "UB" else None, by_rows=by_rows)
        if split.by_scalar:
            return self._time_by_scalar(far, write)
        in_flight = positive(figures, f"{engine}.requests_in_flight")
        streaming = size / positive(figures, f"{engine}.rate")
        busy = max(split.instructions * figures[f"{engine}.issue_interval"], streaming)
        on_hit = on_miss = max(busy, split.requests * self._hit_latency / in_flight)
        latency: float = self._hit_latency
        if write:
            # The core is done once its last byte is in a write buffer, which fills faster than it drains.
            ahead = streaming - size / positive(figures, f"{engine}.buffer_rate")
            latency = max(0, figures[f"{engine}.latency"] - ahead)
            on_hit = on_miss = max(on_hit - overlapped, figures[f"{engine}.issue_interval"])
        else:
            slowest = size / positive(figures, f"{engine}.miss_rate")
            on_miss = max(on_hit, slowest, split.requests * self._miss_latency / in_flight)
        slots = split.requests * LINE * (figures["l2.atomic_cost"] if atomic else 1)
        scalar = round(figures["dma.dispatch"])
        l1_cycles = ceil(streaming) if near.space == "L1" and not write else 0
        timing = Timing(
            size, round(slots), ceil(on_hit), ceil(on_miss), round(latency), scalar, split.note, False, l1_cycles
        )
        return self._with_scalar_heads(timing, far, split, write) if split.head else timing

    def _with_scalar_heads(self, rest: Timing, far: View, split: Bursts, write: bool) -> Timing:
        """The scalar unit moves the start of each burst first. A store flushes the cache after every one."""
        pitch = far.layout.high // split.bursts
        heads = self._time_by_scalar(far.window((split.bursts, split.head), (max(pitch, split.head), 1)), write)
        flags = round(2 * self._figures["flags.latency"]) * (split.bursts if write else 1)
        return heads._replace(
            size=rest.size,
            slots=heads.slots + rest.slots,
            busy=heads.busy + flags + rest.busy,
            busy_on_miss=heads.busy_on_miss + flags + rest.busy_on_miss,
            latency=rest.latency,
        )

    def _time_by_scalar(self, far: View, write: bool) -> Timing:
        figures, pattern = self._figures, far.layout.pattern
        each = self._scalar_hit + figures["scalar.ub_load" if write else "scalar.ub_store"] + figures["scalar.loop"]
        lines = min(
            pattern.runs * ceil_div(pattern.run, self._scalar_line), ceil_div(pattern.extent, self._scalar_line)
        )
        busy = ceil(far.layout.size * each) + lines * self._hit_latency
        on_miss = busy + lines * self._scalar_line // SECTOR * (self._miss_latency - self._hit_latency)
        pipe = "MTE3" if write else "MTE2"
        handshakes = (pipe, "S"), ("S", pipe)
        return Timing(far.layout.nbytes, lines * LINE, busy, on_miss, 0, 1, "scalar loop", True, 0, handshakes)

    def indexed(self, row: View, near: View | None, rows: int, touched: Access) -> Cost:
        """The scalar unit works out each address. It loads elements itself, and waits for each transfer in turn."""
        if not rows:
            return Cost()
        figures, mode, pattern = self._figures, touched.mode, touched.pattern
        address = figures["scalar.ub_load"] + figures["scalar.multiply"] + figures["scalar.loop"]
        missing = self._miss_latency - self._hit_latency
        if near is None and mode == Mode.READ:
            lines, sectors = (_covered(touched, unit) for unit in (self._scalar_line, SECTOR))
            busy = rows * (address + self._scalar_hit + figures["scalar.ub_store"]) + lines * self._hit_latency
            on_miss, slots = busy + sectors * missing, lines * LINE
        else:
            key = "indexed", row.layout, near and near.layout, mode
            if key not in self._timings:
                staged = near or row._replace(allocation=replace(row.allocation, space="UB"))
                self._timings[key] = self._time(False, row, staged, mode != Mode.READ, mode == Mode.ATOMIC, 0)
            one = self._timings[key]
            waits = address + one.scalar + one.latency + (self._hit_latency if mode == Mode.ATOMIC else 0)
            busy, on_miss = rows * (one.busy + waits), rows * (one.busy_on_miss + waits + missing)
            slots = rows * one.slots
        note = "" if rows <= 2 else "scalar loop" if near is None else "row by row"
        timing = Timing(rows * row.layout.nbytes, slots, ceil(busy), ceil(on_miss), 0, 1, note)
        serve = {Mode.READ: self._read, Mode.ATOMIC: self._update}.get(mode, self._write)
        book = partial(serve, timing, touched.allocation.memory, touched.address, pattern)
        return Cost(timing.busy, 0, 1, 0, book, note, blocking=True)

    # The transfers. They run once for each instruction, so they spell out `max`, whose call costs more than the rest.

    def _read(
        self, timing: Timing, buffer: MemoryId, address: int, pattern: Pattern, _: Any, start: int, shift: int = 0
    ) -> Times:
        address += shift
        missed, fetched, written_back = self.cache.read(buffer, address, pattern)
        end, latency = start + timing.busy, timing.latency
        slots: float = timing.slots
        tile, readers = (buffer, address), 0
        if missed:
            arrived, on_miss = self.hbm.book(start, fetched, written_back)
            latency += int(missed * (on_miss - latency))
            end += int(missed * (timing.busy_on_miss - timing.busy))
            if arrived > end:
                end = arrived
        elif (recent := self._readers.get(tile)) and recent[1] >= start:
            readers = recent[0]
        if readers >= self._crowd:
            self._crowded += timing.size
            slots *= self._crowd_cost
        if (through := self.l2.book(start, timing.size, slots)) > end:
            end = through
        if len(self._readers) > MOST_REMEMBERED:
            self._readers.clear()
        done = end + latency
        self._readers[tile] = readers + 1, done
        return end, done

    def _write(
        self, timing: Timing, buffer: MemoryId, address: int, pattern: Pattern, _: Any, start: int, shift: int = 0
    ) -> Times:
        end = start + timing.busy
        if (through := self.l2.book(start, timing.size, timing.slots)) > end:
            end = through
        allocated, written_back = self.cache.write(buffer, address + shift, pattern)
        if written_back:
            room_made, _ = self.hbm.book(start, 0, written_back)
            end = max(end, room_made - self._write_back_slack)
        return end, end + timing.latency + (self._allocate_latency if allocated else 0)

    def _update(
        self, timing: Timing, buffer: MemoryId, address: int, pattern: Pattern, _: Any, start: int, shift: int = 0
    ) -> Times:
        """An atomic store needs the old bytes in L2, and the barriers around it let nothing overlap it."""
        _, fetched, written_back = self.cache.read(buffer, address + shift, pattern)
        _, done = self._write(timing, buffer, address, pattern, None, start, shift)
        if fetched:
            done = max(done, sum(self.hbm.book(start, fetched, written_back)))
        return done, done

    def scalar_access(self, view: View, write: bool) -> Cost:
        book = partial(self._through_data_cache, view.allocation.memory, view.address, write)
        return Cost(self._scalar_hit, 0, 1, 0, book)

    def _through_data_cache(
        self, buffer: MemoryId, address: int, write: bool, thread: Any, start: int, shift: int = 0
    ) -> Times:
        """Each block starts with an empty data cache. A store does not wait for its line."""
        line = buffer, (address + shift) // self._scalar_line
        held = thread.state[_DataCache]
        end = start + self._scalar_hit
        if line not in held:
            if len(held) >= self._scalar_lines:
                del held[next(iter(held))]
            held[line] = None
            size = self._scalar_line
            timing = Timing(size, LINE, self._scalar_hit, self._scalar_hit, self._hit_latency, 0, "")
            _, filled = self._read(timing, buffer, line[1] * size, Pattern(size), thread, start)
            end = end if write else filled
        return end, end

"""Dependences within one memory, found by painting each write onto a map of intervals."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.timeline.record import Timeline

_NOBODY = -1


class _Canvas:
    """Who wrote each byte last: `writers[i]` from `edges[i]` up to the next edge."""

    def __init__(self) -> None:
        self.edges, self.writers = [-(1 << 64)], [_NOBODY]

    def under(self, begin: int, end: int) -> list[int]:
        return self.writers[bisect_right(self.edges, begin) - 1 : bisect_left(self.edges, end)]

    def cover(self, begin: int, end: int, writer: int) -> None:
        low, high = bisect_left(self.edges, begin), bisect_right(self.edges, end)
        self.writers[low:high] = writer, self.writers[high - 1]
        self.edges[low:high] = begin, end


def paint(timeline: Timeline, accesses: Array, writes: Array) -> tuple[Array, Array, Array]:
    """Each access after the writes before it, each read before the writes after it, and the writes that survive."""
    steps = list(zip(accesses.tolist(), writes.tolist()))
    forwards, canvas = _meetings(timeline, steps, of_writes=True)
    backwards, _ = _meetings(timeline, reversed(steps), of_writes=False)
    first, second = np.array([*forwards, *((read, write) for write, read in backwards)], np.int64).reshape(-1, 2).T
    return first, second, np.setdiff1d(canvas.writers, [_NOBODY])


def _meetings(
    timeline: Timeline, steps: Iterable[tuple[int, bool]], *, of_writes: bool
) -> tuple[list[tuple[int, int]], _Canvas]:
    canvas, met = _Canvas(), []
    for access, writes in steps:
        pattern = timeline.patterns[timeline.accesses.pattern[access]]
        starts = (timeline.accesses.address[access] + pattern.offsets()).tolist()
        if of_writes or not writes:
            writers = {writer for start in starts for writer in canvas.under(start, start + pattern.run)}
            met += [(writer, access) for writer in writers - {_NOBODY}]
        for start in starts if writes else ():
            canvas.cover(start, start + pattern.run, access)
    return met, canvas

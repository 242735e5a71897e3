"""Remembers launches, so that one repeated on the same bytes is not simulated again."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from tiletick.frontends.triton.arguments import Storage
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import View
from tiletick.sim.timeline.record import Timeline

MAX_BYTES = 128 << 20


class _Record(NamedTuple):
    timeline: Timeline
    after: Mapping[int, Array]
    """The bytes of each buffer that the kernel may write, by its number."""


class Replays:
    def __init__(self) -> None:
        self._records: dict[Hashable, _Record] = {}
        self._bytes = 0

    def key(self, launch: Hashable, storage: Storage) -> Hashable | None:
        """Equal only for launches that must do exactly the same. None for one that is too large to remember."""
        if not 0 < sum(map(len, storage.shared)) <= MAX_BYTES or len(storage.shared) != len(storage.buffers):
            return None
        from hashlib import sha256  # slow to import, and a kernel run alone never needs it

        return launch, placement(storage), storage.has_views, *(sha256(data.data).digest() for data in storage.shared)

    def replay(self, key: Hashable, storage: Storage) -> Timeline | None:
        """Leaves the buffers as the earlier launch did."""
        if (record := self._records.get(key)) is None:
            return None
        for number, after in record.after.items():
            storage.buffers[number].memory.data[:] = after
        return record.timeline

    def remember(self, key: Hashable, storage: Storage, timeline: Timeline) -> None:
        after = {buffer.number: buffer.memory.data.copy() for buffer in storage.written_buffers()}
        self._records[key] = _Record(timeline, after)
        self._bytes += sum(map(len, after.values()))
        while self._bytes > MAX_BYTES:
            self._bytes -= sum(map(len, self._records.pop(next(iter(self._records))).after.values()))


def placement(storage: Storage) -> Hashable:
    """The scalars, and where each pointer lies in which buffer."""
    return tuple(
        (value.allocation.memory, value.allocation.address, value.allocation.size, value.base)
        if isinstance(value, View)
        else repr(value)
        for value in storage.values
    )

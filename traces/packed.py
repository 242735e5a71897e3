"""One timeline as compressed bytes, for the cache and for passing between processes.

A model or a profile has hundreds of timelines, of which most runs read only the times. So each field is unpacked when
it is first used. Unlike timeline.npz, the bytes are only ever read by the installation that wrote them.
"""

import json
from functools import cached_property
from typing import Any

import numpy as np
import zstandard

from tiletick.sim.dtypes import Array
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.file_records import decode, encode, field_types
from tiletick.traces.file_schema import TABLES

_LENGTH_BYTES = 8
_BULKY = ("hardware", "forms", "patterns", "allocations", "loops", "cores", "links", "sources")
"""Fields that are compressed apart from the header, as each table is."""


def pack(timeline: Timeline, *, is_clean: bool) -> bytes:
    """See `Timeline.is_clean`."""
    header: dict[str, Any] = {"is_clean": is_clean, "length": len(timeline)}
    compressor, body = zstandard.ZstdCompressor(level=1), bytearray()

    def add(data: bytes | memoryview) -> tuple[int, int]:
        start = len(body)
        body.extend(compressor.compress(data))
        return start, len(body)

    for name in field_types(Timeline):
        value = getattr(timeline, name)
        if name in TABLES:
            header[name] = [(column.dtype.str, *add(_differences(column).data)) for column in value]
        elif name in _BULKY:
            header[name] = add(json.dumps(encode(value)).encode())
        else:
            header[name] = encode(value)
    text = json.dumps(header).encode()
    return len(text).to_bytes(_LENGTH_BYTES) + text + body


def _differences(column: Array) -> Array:
    """Times and addresses repeat only as steps. Unsigned integers wrap, so any column comes back to the bit."""
    bits = column.view(f"u{column.itemsize}")
    steps = bits.copy()
    steps[1:] -= bits[:-1]
    return steps


class PackedTimeline(Timeline):
    _header: dict[str, Any]
    _body: bytes

    @classmethod
    def of(cls, data: bytes) -> "PackedTimeline":
        end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
        timeline = cls.__new__(cls)
        timeline._header, timeline._body = json.loads(data[_LENGTH_BYTES:end]), data[end:]
        timeline.is_clean = timeline._header["is_clean"]
        return timeline

    def __len__(self) -> int:
        return super().__len__() if "rows" in vars(self) else int(self._header["length"])

    def _unpack(self, name: str) -> Any:
        value = self._header[name]
        if name in TABLES:
            return TABLES[name](*(self._column(*column) for column in value))
        if name in _BULKY:
            value = json.loads(self._part(*value))
        return decode(field_types(Timeline)[name], value, name)

    def _column(self, dtype: str, start: int, end: int) -> Array:
        steps = np.frombuffer(self._part(start, end), f"u{np.dtype(dtype).itemsize}")
        return steps.cumsum(dtype=steps.dtype).view(dtype)

    def _part(self, start: int, end: int) -> bytes:
        return zstandard.decompress(self._body[start:end])


def _unpack_on_first_use(name: str) -> None:
    field = cached_property(lambda timeline: timeline._unpack(name))
    field.__set_name__(PackedTimeline, name)
    setattr(PackedTimeline, name, field)


for _name in field_types(Timeline):
    _unpack_on_first_use(_name)

"""How data travels inside the page. static/unpack.js is the other half.

A blob is base64 of a zlib stream: the length of a JSON header, the header, and then each column's bytes. The user's
text is only ever inside a blob, where nothing in it can end an element.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array

Tables = Mapping[str, Mapping[str, Array]]


def pack(facts: Mapping[str, Any], tables: Tables | None = None) -> bytes:
    columns, parts = [], []
    for table, members in (tables or {}).items():
        for name, column in members.items():
            # Loops repeat their differences, not their values.
            steps = np.diff(column.astype(np.int64), prepend=0)
            stored = _narrowest(steps)
            columns.append([table, name, len(column), stored, _narrowest(column)])
            parts.append(_padded(steps.astype(f"<{stored}").tobytes()))
    header = _padded(json.dumps({"facts": facts, "columns": columns}, separators=(",", ":")).encode())
    return b64encode(zlib.compress(b"".join([len(header).to_bytes(8, "little"), header, *parts]), 4))


def _narrowest(column: Array) -> str:
    reach = max(int(column.max(initial=0)), -1 - int(column.min(initial=0)))
    return next((f"i{size}" for size in (1, 2, 4) if reach < 1 << (8 * size - 1)), "f8")


def _padded(data: bytes) -> bytes:
    """A typed array must start at a multiple of its element's size."""
    return data + b" " * (-len(data) % 8)

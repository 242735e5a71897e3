"""What a launch has worked out once and may need again."""

from collections.abc import Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_MAX_BYTES = 32 << 20
_BYTES_AN_ENTRY = 500


class Memo(dict[Hashable, Any]):
    """It forgets everything when it is full. Entries name each other, so dropping only some would free nothing."""

    _bytes = 0

    def keep(self, key: Hashable, value: T, size: int = 0) -> T:
        """`size` is the bytes of the arrays that the entry holds."""
        self._bytes += size + _BYTES_AN_ENTRY
        if self._bytes > _MAX_BYTES:
            self.clear()
            self._bytes = size
        self[key] = value
        return value

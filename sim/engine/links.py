"""Bandwidth that cores share."""

from math import ceil


class Link:
    """Serves requests in the order they arrive. The engine makes them in time order, so booking needs no event."""

    def __init__(self, name: str, rate: float) -> None:
        self.name = name
        self.rate = rate
        """Bytes a cycle."""
        self.carried = 0
        self._free = 0.0

    def backlog(self, now: int) -> float:
        return max(self._free - now, 0)

    def book(self, now: int, size: int, occupancy: float | None = None) -> int:
        """The cycle by which `size` bytes are through. `occupancy` is what they count as, if that is more."""
        self.carried += size
        free = self._free
        self._free = free = (free if free > now else now) + (size if occupancy is None else occupancy) / self.rate
        return ceil(free)

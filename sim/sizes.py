"""Arithmetic on sizes and addresses."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return count + -count % unit


def first_fit(taken: Iterable[tuple[int, int]], size: int, step: int, lowest: int = 0) -> int:
    """The first of the addresses `lowest + n * step` at which `size` bytes meet none of the ranges that are taken."""
    address = lowest
    for start, end in sorted(taken):
        if address + size <= start:
            break
        if end > address:
            address += round_up(end - address, step)
    return address


class Occupancy:
    """Which bytes are taken when. They are filed by stretches of time, so that a long program is not searched whole."""

    _STRETCH = 256

    def __init__(self) -> None:
        self._starting: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        self._continuing: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)

    def take(self, first: int, last: int, start: int, end: int) -> None:
        """The bytes from `start` up to `end`, at the times from `first` to `last` inclusive."""
        stretch, *later = self._stretches(first, last)
        self._starting[stretch].append((first, last, start, end))
        for stretch in later:
            self._continuing[stretch].append((first, last, start, end))

    def during(self, first: int, last: int) -> set[tuple[int, int]]:
        """The ranges of bytes that are taken at any of these times."""
        stretches = self._stretches(first, last)
        near = chain(self._continuing[stretches[0]], *(self._starting[stretch] for stretch in stretches))
        return {(start, end) for since, until, start, end in near if since <= last and first <= until}

    def _stretches(self, first: int, last: int) -> range:
        return range(first // self._STRETCH, last // self._STRETCH + 1)

"""The value numbers of what global memory holds, and whether its overlapping stores agree."""

from collections.abc import Collection
from math import gcd

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import MemoryId
from tiletick.sim.numbering.numbers import Doubt, combined, named

_STORED, _INPUT_READ = 1, 2
_MOST_CELLS = 1 << 29
"""Their numbers take 4 GiB."""


def joined(parts: Array, step: int) -> Array:
    """An element's number from those of its parts, which lie `step` bytes apart along the last axis.

    Byte `k` of an element numbered `n` is numbered `n + k`, so an element that is stored and loaded keeps its number.
    """
    first = parts[..., 0]
    whole = (parts == first[..., None] + np.arange(parts.shape[-1], dtype=np.uint64) * np.uint64(step)).all(-1)
    return first if whole.all() else np.where(whole, first, combined(named("parts"), *np.moveaxis(parts, -1, 0)))


def _grown(array: Array, size: int) -> Array:
    """The new part takes no room until it is written."""
    grown = np.zeros(size, array.dtype)
    grown[: len(array)] = array
    return grown


class NumberedMemory:
    """One global buffer. Addresses are in bytes, and `width` is an element's."""

    def __init__(self, name: MemoryId, *, is_judged: bool = True) -> None:
        self._is_judged = is_judged
        """False if nobody will ask whether it `agrees`."""
        self.identity = named("input", name)
        """The number of its first byte before the launch."""
        self.agrees = True
        """Whether each byte that was stored twice got one number, and nothing read what it held before."""
        self.is_read = self.is_stored = self.is_stored_twice = False
        self._cell = 0
        """Bytes in a cell: the largest size that divides every access so far."""
        self._numbers = np.zeros(0, np.uint64)
        self._states = np.zeros(0, np.uint8)

    def load(self, addresses: Array, width: int) -> Array:
        self.is_read = True
        if not (self._is_judged or self.is_stored):  # an input, so far
            return addresses.astype(np.uint64) + self.identity
        cells = self._cells(addresses, width)
        stored = self._states[cells] & _STORED != 0
        self._states[cells[~stored]] |= _INPUT_READ
        inputs = (cells * self._cell).astype(np.uint64) + self.identity
        return joined(np.where(stored, self._numbers[cells], inputs), self._cell)

    def store(self, addresses: Array, width: int, numbers: Array) -> None:
        """Both arrays are flat."""
        self.is_stored = True
        cells = self._cells(addresses, width)
        parts = numbers[:, None] + np.arange(0, width, self._cell, dtype=np.uint64)
        states = self._states[cells]
        again = states & _STORED != 0
        differ = (self._numbers[cells[again]] != parts[again]).any() or (states[again] & _INPUT_READ).any()
        if not self.is_stored_twice:
            self.is_stored_twice = bool(again.any() or not np.diff(np.sort(addresses, stable=True)).all())
        self._numbers[cells] = parts
        self._states[cells] = states | _STORED
        lanes_differ = (self._numbers[cells] != parts).any()
        self.agrees &= not (differ or lanes_differ)

    def _cells(self, addresses: Array, width: int) -> Array:
        """The cells of each element, along a new last axis."""
        last = int(addresses.max(initial=0))
        cell = gcd(self._cell, width, int(np.bitwise_or.reduce(addresses, None)))
        if addresses.min(initial=0) < 0 or last // cell > _MOST_CELLS:
            raise Doubt
        if cell < self._cell:
            within = np.arange(0, self._cell, cell, dtype=np.uint64)
            self._numbers = (self._numbers[:, None] + within).ravel()
            self._states = np.repeat(self._states, len(within))
        self._cell = cell
        if (needed := (last + width) // cell) > len(self._states):
            size = max(needed, 2 * len(self._states))
            self._states = _grown(self._states, size)
            self._numbers = _grown(self._numbers if self.is_stored else self._numbers[:0], size)
        return np.asarray(addresses[..., None] // cell + np.arange(width // cell))


class NumberedMemories(dict[MemoryId, NumberedMemory]):
    """A launch's global buffers, by `Allocation.memory`. Those that are `wanted` have overlapping stores."""

    def __init__(self, wanted: Collection[MemoryId]) -> None:
        self._wanted = wanted

    def __missing__(self, name: MemoryId) -> NumberedMemory:
        self[name] = NumberedMemory(name, is_judged=name in self._wanted)
        return self[name]

    def agreeing(self) -> set[MemoryId]:
        return {name for name in self._wanted if self[name].agrees}

    def stop_if_none_agrees(self) -> None:
        if not self.agreeing():
            raise Doubt

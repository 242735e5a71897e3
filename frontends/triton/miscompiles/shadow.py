"""Shadow memory: the range of each element that the reference has stored in a buffer."""

from typing import Any

import numpy as np

from tiletick.frontends.triton.miscompiles import intervals
from tiletick.sim.dtypes import DTYPES, UNSIGNED, Array, DType

TYPES = [None, *DTYPES.values()]
"""A byte's state is the place here of the type that was last stored over it, or 0. These flags are added to it."""
INEXACT = 0x40
UNKNOWN = 0x80


class Shadow:
    """What is known of one buffer, byte for byte. The ends of a range are held in the stored type."""

    def __init__(self, data: Array) -> None:
        self.data = data
        self.state, self.low, self.high = (np.zeros(len(data), np.uint8) for _ in range(3))
        self.lost = False
        """A store went to an address with no single right answer, so any byte may have changed."""
        self.tallies: dict[tuple[DType, int], Array] = {}
        """For atomic sums of floats, by type and alignment: the terms, their magnitudes and the ends of their sum."""

    def view(self, column: Array, dtype: DType, shift: int) -> Array:
        """One of its arrays as the elements that begin `shift` bytes in."""
        width = dtype.numpy.itemsize
        return column[shift : shift + (len(column) - shift) // width * width].view(dtype.numpy)

    def states(self, dtype: DType, shift: int) -> Array:
        """For each element, the states of its bytes as one integer."""
        return self.view(self.state, UNSIGNED[8 * dtype.numpy.itemsize], shift)

    def ranges(self, dtype: DType, shift: int, places: Array) -> intervals.Range:
        states = self.states(dtype, shift)[places]
        exact = self.view(self.data, dtype, shift)[places].astype(np.float64)
        doubtful = (states & _repeated(INEXACT | UNKNOWN, dtype) != 0) | self.lost
        if not doubtful.any():
            return exact, exact
        held = (states == _repeated(TYPES.index(dtype) | INEXACT, dtype)) & (not self.lost)
        low, high = (
            np.where(held, self.view(column, dtype, shift)[places].astype(np.float64), np.where(doubtful, limit, exact))
            for column, limit in zip((self.low, self.high), intervals.limits(dtype))
        )
        return low, high

    def record(self, dtype: DType, shift: int, places: Array, low: Array, high: Array) -> None:
        flags: Any = 0
        if low is not high:
            least, most = intervals.limits(dtype)
            unknown = (low <= least) & (high >= most)
            if dtype.kind == "float":  # a type without infinities overflows to NaN
                unknown |= np.isnan(intervals.rounded(low, dtype)) | np.isnan(intervals.rounded(high, dtype))
            elif dtype.bits == 64:
                unknown |= (low < high) & (np.maximum(-low, high) >= 2.0**53)
            flags = np.where(unknown, UNKNOWN, INEXACT * (low < high))
            self.view(self.low, dtype, shift)[places] = low
            self.view(self.high, dtype, shift)[places] = high
        states = self.states(dtype, shift)
        states[places] = np.asarray(flags | TYPES.index(dtype), states.dtype) * states.dtype.type(_repeated(1, dtype))


def _repeated(byte: int, dtype: DType) -> int:
    return int.from_bytes(bytes([byte]) * dtype.numpy.itemsize)

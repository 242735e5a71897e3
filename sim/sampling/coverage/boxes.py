"""The bytes that one op touches in many lanes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.evaluation.views import ONE, ZERO, uniform


class Boxes(NamedTuple):
    """As `Pattern`, for each lane: runs of `run` bytes from `low`, repeated along each `(count, stride)`."""

    low: Array
    run: Array
    """0 where nothing is touched."""
    steps: tuple[tuple[Array, Array], ...] = ()

    @property
    def high(self) -> Array:
        """Just past the last byte."""
        return np.asarray(sum(((count - 1) * stride for count, stride in self.steps), self.run) + self.low)

    @property
    def runs(self) -> Array:
        runs = np.ones_like(self.low)
        for count, _ in self.steps:
            runs = runs * count
        return runs

    def take(self, chosen: Array) -> "Boxes":
        """Of the chosen lanes. Its `low` has an entry for each, even if all are the same."""

        def of(numbers: Array) -> Array:
            return numbers if len(numbers) == 1 else numbers[chosen]

        steps = tuple((of(count), of(stride)) for count, stride in self.steps)
        return Boxes(np.broadcast_to(of(self.low), len(chosen)), of(self.run), steps)

    def laid_out(self) -> tuple[Array, "Boxes"]:
        """A box for each run, after the lane that each is from."""
        lane, low = np.arange(len(self.low)), self.low
        for count, stride in self.steps:
            counts = np.broadcast_to(count, len(self.low))[lane]
            earlier, index = ranges(np.zeros_like(counts), counts)
            lane = lane[earlier]
            low = low[earlier] + index * (stride if len(stride) == 1 else stride[lane])
        return lane, Boxes(low, self.run if len(self.run) == 1 else self.run[lane])


def strided(base: Array, offset: Array, shape: Sequence[Array], strides: Sequence[Array], bits: int) -> Boxes:
    """The elements `offset + sum(index * stride)` from the byte `base`, for every index within the shape."""
    run, steps, is_empty = ONE, [], ZERO != 0
    for count, stride in sorted(zip(shape, strides), key=lambda axis: int(np.abs(axis[1]).max())):
        is_empty = is_empty | (count <= 0)
        count = np.maximum(count, 1)
        if (stride < 0).any():
            offset, stride = offset + (count - 1) * np.minimum(stride, 0), np.abs(stride)
        # Elements narrower than a byte are not told apart from the gaps between them.
        joins = (stride <= run) | (bits < 8)
        if joins.any():
            run, count = run + (count - 1) * stride * joins, uniform(1) if joins.all() else np.where(joins, 1, count)
        if not joins.all():
            steps.append((count, stride * bits // 8))
    first_bit = offset * bits % 8 if bits < 8 else ZERO
    return Boxes(base + offset * bits // 8, (first_bit + run * bits + 7) // 8 * ~is_empty, tuple(steps))


def scattered(addresses: Array, mask: Array, width: int) -> tuple[Array, Boxes]:
    """From each lane's row of byte addresses: a box for each run of them, after the lane that each is from."""
    lane, _ = np.nonzero(mask)
    addresses = addresses[mask]
    begins = np.ones(len(lane), bool)
    begins[1:] = (np.diff(addresses) != width) | (np.diff(lane) != 0)
    firsts = np.flatnonzero(begins)
    return lane[firsts], Boxes(addresses[firsts], np.diff(firsts, append=len(lane)) * width)

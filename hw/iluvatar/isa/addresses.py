"""The lanes of an access, apart from where it starts, and what follows from them alone."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.tile.collisions import repeats

VECTOR_BYTES = 16


class Window(NamedTuple):
    """The lanes that are on, as a numpy view of a memory. Places are in bytes from the first lane."""

    low: int
    high: int
    """Just past the last byte."""
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    picks: Array | None
    """For lanes that lie at no fixed strides: where each is in the view, which then spans them all."""
    lanes: Any
    """The index of those lanes in the tile. None if all are on."""


@dataclass(eq=False)
class Addresses:
    """The lanes of an access, counted from the first. Accesses that differ only in where they start share one."""

    offsets: Array
    """In elements."""
    active: Array | None
    width: int
    window: Window | None = None
    """Worked out when the addresses come a second time, which those that depend on data seldom do."""

    def make_window(self) -> None:
        offsets, active, width = self.offsets, self.active, self.width
        used = offsets if active is None else offsets[active]
        if not used.size:
            return
        low, high = int(used.min()) * width, (int(used.max()) + 1) * width
        box = None if active is None else tuple(slice(along.min(), along.max() + 1) for along in np.nonzero(active))
        inside = offsets if box is None else offsets[box]
        steps = [np.diff(inside, axis=axis).ravel() for axis in range(inside.ndim)]
        if inside.size == used.size and all((step == step[:1]).all() for step in steps):
            strides = tuple(int(step[0]) * width if len(step) else 0 for step in steps)
            self.window = Window(low, high, inside.item(0) * width, inside.shape, strides, None, box)
        else:
            self.window = Window(low, high, low, ((high - low) // width,), None, used - used.min(), active)

    @cached_property
    def lanes(self) -> Array:
        """The row-major positions of those that are on."""
        return np.arange(self.offsets.size) if self.active is None else np.flatnonzero(self.active)

    @cached_property
    def has_repeats(self) -> bool:
        return repeats(self.offsets.ravel() if self.active is None else self.offsets[self.active])

    @cached_property
    def runs(self) -> tuple[Array, Array]:
        """Where each run of consecutive bytes begins and ends, in ascending order."""
        used = np.unique(self.offsets.ravel()[self.lanes])
        firsts = changes(used - np.arange(len(used)))
        return used[firsts] * self.width, (used[np.roll(firsts, -1)] + 1) * self.width

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The shape, without the axes of size 1."""
        return tuple(size for size in self.offsets.shape if size > 1)

    @cached_property
    def consecutive_axis(self) -> int | None:
        """Among `sizes`."""
        offsets = self.offsets.reshape(self.sizes)
        for axis in reversed(range(offsets.ndim)):
            if (offsets.take(1, axis) - offsets.take(0, axis) == 1).all():
                return axis
        return None

    def vector(self, start: int, warps: Warps) -> int:
        """How many neighbours each thread takes, if the first lane is at the byte `start`."""
        if (axis := self.consecutive_axis) is None:
            return 1
        along = np.moveaxis(self.offsets.reshape(self.sizes), axis, -1)
        most = min(VECTOR_BYTES // self.width, max(along.size // (warps.count * warps.lanes), 1))
        for vector in (size for size in (16, 8, 4, 2) if size <= most and along.shape[-1] % size == 0):
            groups = along.reshape(-1, vector)
            if (np.diff(groups) == 1).all() and not ((groups[:, 0] + start // self.width) % vector).any():
                return vector
        return 1

    def owners(self, axis: int | None, vector: int, warps: Warps) -> Array:
        """The warp of each lane, in row-major order. Without an axis, threads lie along the last."""
        sizes = self.sizes or (1,)
        axis = len(sizes) - 1 if axis is None else axis
        turned = (*sizes[:axis], *sizes[axis + 1 :], sizes[axis])
        positions = np.moveaxis(np.arange(prod(sizes)).reshape(turned), -1, axis)
        return np.asarray(positions.ravel() // (vector * warps.lanes) % warps.count)

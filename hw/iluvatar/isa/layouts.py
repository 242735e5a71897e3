"""Which warp holds each lane of an access, and so whether two accesses to the same bytes are by different warps.

The layout is Triton's coalesced one. Threads lie along the axis on which addresses are consecutive, and each takes a
vector of up to 16 aligned bytes. The lanes of one warp run in step, so they never race with each other.
"""

from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.hw.iluvatar.isa.lane_flow import LaneFlow
from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.program import Op
from tiletick.sim.tile.collisions import repeats
from tiletick.sim.tile.memory_ops import Access, Atomic, Load, Store

VECTOR_BYTES = 16
EVERY_WARP = -1


@dataclass(eq=False)
class Addresses:
    """The lanes of an access, counted from the first. Accesses that differ only in where they start share one."""

    offsets: Array
    """In elements."""
    active: Array | None
    width: int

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


class WarpAccess(NamedTuple):
    """One execution of an access."""

    op: Op
    """As the tile program has it."""
    mode: Mode
    addresses: Addresses
    start: int
    """The byte address of its first lane."""


class Conflict(NamedTuple):
    """A byte that two warps touch. Each pair is of the earlier access and the later."""

    address: int
    lanes: tuple[int, int]
    warps: tuple[int, int]
    certain: bool = True
    """False if the compiler may as well choose a layout in which one warp does both."""


def find_conflict(first: WarpAccess, second: WarpAccess, warps: Warps, flow: LaneFlow) -> Conflict | None:
    """For two accesses that share bytes, of which at least one writes, with no barrier between them."""
    pair = first, second
    copied = [_is_copied_to_other_warps(touch, warps, flow) for touch in pair]
    lanes = [_lanes_that_count(first, second, flow), second.addresses.lanes]
    sizes = [touch.addresses.offsets.size for touch in pair]
    if any(copied):
        owners = [touch.addresses.owners(*_layout(touch, touch, warps), warps) for touch in pair]
        owners[copied.index(True)][:] = EVERY_WARP
        conflict = _between_warps(pair, lanes, owners)
        # A column that is loaded to be spread over rows may be loaded by just the warp that writes each row.
        certain = sizes[copied.index(True)] == 1 or max(sizes) < warps.count * warps.lanes
        return conflict and conflict._replace(certain=certain)
    if max(sizes) <= warps.lanes:
        return None
    layouts = [_layout(first, second, warps), _layout(second, first, warps)]
    sources = _source_lanes(first, second, flow)
    if sources is not None and first.addresses.sizes == second.addresses.sizes and layouts[0][0] != layouts[1][0]:
        return None  # the tile is turned in shared memory on its way to the store, behind a barrier
    # The compiler uses vectors only if it can prove that they are aligned.
    for aligned in (True, False):
        owners = [
            touch.addresses.owners(axis, vector if aligned else 1, warps)
            for touch, (axis, vector) in zip(pair, layouts)
        ]
        if sources is not None:  # a value stays in the warp that loaded it, unless it passes a barrier
            owners[1] = np.where(sources >= 0, owners[0][sources], owners[1])
        if conflict := _between_warps(pair, lanes, owners):
            return conflict._replace(certain=aligned)
    return None


def _is_copied_to_other_warps(touch: WarpAccess, warps: Warps, flow: LaneFlow) -> bool:
    """Every warp loads its own copy of a tile that is too small to go round. That matters if others use theirs."""
    size = touch.addresses.offsets.size
    if not isinstance(touch.op, Load) or size >= warps.count * warps.lanes:
        return False
    return flow.reach(touch.op.results[0]) > max(size, warps.lanes)


def _layout(touch: WarpAccess, other: WarpAccess, warps: Warps) -> tuple[int | None, int]:
    """The axis and the vector. A load takes the wider vector of a store of its shape, as the coalescer has it."""
    own, others = touch.addresses, other.addresses
    axis, vector = own.consecutive_axis, own.vector(touch.start, warps)
    if own.sizes != others.sizes:
        return axis, vector
    if axis is None:
        axis = others.consecutive_axis
    if axis is None:
        return len(own.sizes) - 1 if own.sizes else None, vector
    if touch.mode is Mode.READ and axis == others.consecutive_axis:
        vector = max(vector, others.vector(other.start, warps))
    return axis, vector


def _source_lanes(load: WarpAccess, store: WarpAccess, flow: LaneFlow) -> Array | None:
    if not isinstance(load.op, Load) or not isinstance(store.op, Store | Atomic):
        return None
    sources = flow.source_lanes(load.op.results[0], store.op.value)
    return None if sources is None else sources.ravel()


def _lanes_that_count(first: WarpAccess, second: WarpAccess, flow: LaneFlow) -> Array:
    """Of the first. What a load brings into lanes that its store masks off is never used."""
    lanes, kept = first.addresses.lanes, second.addresses.active
    if not isinstance(first.op, Load) or kept is None or kept.shape != first.addresses.offsets.shape:
        return lanes
    if not (isinstance(second.op, Access) and flow.ends_under(first.op.results[0], second.op.mask)):
        return lanes
    return np.asarray(lanes[kept.ravel()[lanes]])


def _between_warps(pair: tuple[WarpAccess, WarpAccess], lanes: list[Array], owners: list[Array]) -> Conflict | None:
    """The lowest lane of the second access that shares a byte with a lane of the first in another warp."""
    unit = gcd(pair[0].addresses.width, pair[1].addresses.width, pair[0].start - pair[1].start)
    places, holders = [], []
    for touch, own in zip(pair, lanes):
        width = touch.addresses.width
        begins = touch.start + touch.addresses.offsets.ravel()[own] * width
        places.append((begins[:, None] + np.arange(0, width, unit)).ravel())
        holders.append(np.repeat(own, width // unit))
    if not len(places[0]):
        return None
    order = np.lexsort((owners[0][holders[0]], places[0]))
    earlier_places, earlier_lanes = places[0][order], holders[0][order]
    # If any of the earlier lanes at a place is in another warp, then the lowest or the highest is.
    lowest = np.searchsorted(earlier_places, places[1], "left")
    highest = np.searchsorted(earlier_places, places[1], "right") - 1
    for end in (lowest, highest):
        rivals = earlier_lanes.take(end, mode="clip")
        apart = np.flatnonzero((lowest <= highest) & (owners[0][rivals] != owners[1][holders[1]]))
        if len(apart):
            one, other = int(rivals[apart[0]]), int(holders[1][apart[0]])
            return Conflict(int(places[1][apart[0]]), (one, other), (int(owners[0][one]), int(owners[1][other])))
    return None

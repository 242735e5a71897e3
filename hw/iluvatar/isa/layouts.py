"""Which warp holds each lane of an access, and so whether two accesses to the same bytes are by different warps.

The layout is Triton's coalesced one. Threads lie along the axis on which addresses are consecutive, and each takes a
vector of up to 16 aligned bytes. The lanes of one warp run in step, so they never race with each other.
"""

from math import gcd
from typing import NamedTuple

import numpy as np

from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.hw.iluvatar.isa.addresses import Addresses
from tiletick.hw.iluvatar.isa.lane_flow import LaneFlow
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.program import Op
from tiletick.sim.tile.memory_ops import Access, Atomic, Load, Store

EVERY_WARP = -1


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

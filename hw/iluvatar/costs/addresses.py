"""What the real addresses of an access come to: its bytes, the lines that it touches, and its bank conflicts."""

from math import gcd
from typing import Literal, NamedTuple

import numpy as np

from tiletick.hw.iluvatar.chip import WORD, Chip
from tiletick.hw.iluvatar.costs.caches import Lines, as_lines
from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import Pattern
from tiletick.sim.sizes import ceil_div

_OFF = np.iinfo(np.int64).max
"""Stands for a lane that is masked off."""

Swizzle = Literal["mma"] | tuple[int, int, int, tuple[int, ...]] | None
"""As in the `layout` of a tile program's `alloc`."""


class Footprint(NamedTuple):
    low: int
    pattern: Pattern
    requests: int
    """Instructions, of all warps together. A warp with no lane on branches round its own."""
    turns: int
    """Global: the lines of each request, added up. Shared: the turns that each takes at its busiest bank."""
    least: int
    """The same, had the addresses been as good as they can be."""
    queue: int = 0
    """For an atomic, the most lanes at one address."""
    lines: Lines = ()
    """Global: the distinct lines."""
    blocks: int = 0
    """Global: the SME instructions that would move it, or 0 if they cannot."""
    cycles: float = 0
    """Shared: of the banks, or of the way between them and the lanes, whichever is longer for each request."""


def pattern_of(addresses: Array, width: int) -> tuple[int, Pattern]:
    """The lowest of the elements' byte addresses, and their bytes from there, in strided form where they have one."""
    addresses = np.sort(addresses, axis=None)
    addresses = addresses[_firsts(addresses)]
    if not len(addresses):
        return 0, Pattern(0)
    low = addresses.item(0)
    breaks = (addresses[1:] - addresses[:-1] != width).nonzero()[0] + 1
    if not len(breaks):
        return low, Pattern(len(addresses) * width)
    run = gcd(len(addresses), *breaks.tolist())
    starts, steps = addresses[::run] - low, []
    while len(starts) > 1:
        gaps = starts[1:] - starts[:-1]
        count = int((gaps != gaps[0]).argmax()) + 1  # 1 if they are all equal
        count = count if count > 1 else len(starts)
        if len(starts) % count or (np.diff(starts.reshape(-1, count)) != gaps[0]).any():
            break
        steps.append((count, int(gaps[0])))
        starts = starts[::count]
    return low, Pattern(run * width, tuple(steps), tuple(starts.tolist()))


def _by_request(addresses: Array, active: Array | None, width: int, lanes: int) -> Array:
    """A row of addresses for each instruction. Lanes run along the axis on which addresses are closest together."""
    placed = addresses if active is None else np.where(active, addresses, _OFF)
    if addresses.ndim > 1:
        strides = [np.abs(np.diff(addresses, axis=axis)).ravel() for axis in range(addresses.ndim)]
        nearness = [int(np.median(stride)) or _OFF if len(stride) else _OFF for stride in strides]
        axis = len(nearness) - 1 - int(np.argmin(nearness[::-1]))
        placed, addresses = np.moveaxis(placed, axis, -1), np.moveaxis(addresses, axis, -1)
    pack = max(WORD // width, 1)
    if pack > 1 and addresses.size >= pack * lanes and addresses.size % pack == 0:
        packed = (np.diff(addresses.reshape(-1, pack)) == width).all()  # a lane then takes a whole word at once
        lanes *= pack if packed else 1
    flat = placed.ravel()
    if rest := -len(flat) % lanes:
        flat = np.concatenate([flat, np.full(rest, _OFF)])
    return flat.reshape(-1, lanes)


def _firsts(rows: Array) -> Array:
    """In sorted rows, which entries differ from the one before."""
    first = np.empty(rows.shape, bool)
    first[..., :1] = True
    first[..., 1:] = rows[..., 1:] != rows[..., :-1]
    return first


def _repeats(requests: int, size: int, warps: Warps, mode: Mode) -> int:
    """Every warp loads its own copy of a tile that is too small to go round. Only one stores it."""
    return max(warps.count // requests, 1) if mode is Mode.READ and size < warps.count * warps.lanes else 1


def global_footprint(
    addresses: Array, active: Array | None, width: int, mode: Mode, warps: Warps, chip: Chip
) -> Footprint:
    line, rows = chip.l1_line, np.sort(_by_request(addresses, active, width, warps.lanes))
    on = rows != _OFF
    used = addresses.ravel() if active is None else addresses[active]
    turns = int((_firsts(rows // line) & on).sum())
    least = int((-(-(_firsts(rows) & on).sum(axis=1) * width // line)).sum())
    repeats = _repeats(len(rows), addresses.size, warps, mode)
    queue = int(np.unique(used, return_counts=True)[1].max(initial=0)) if mode is Mode.ATOMIC else 0
    counts = int(on.any(axis=1).sum()) * repeats, turns * repeats, least * repeats
    blocks = _sme_blocks(addresses, width, chip)
    low, pattern = pattern_of(used, width)
    return Footprint(low, pattern, *counts, queue, as_lines(set((used // line).tolist())), blocks)


def _sme_blocks(addresses: Array, width: int, chip: Chip) -> int:
    """SME moves blocks of whole, aligned rows that lie at one stride."""
    for tile in (addresses, addresses.T) if addresses.ndim == 2 else ():
        rows, row_bytes = tile.shape[0], tile.shape[1] * width
        if rows % chip.sme_rows or row_bytes % chip.sme_row_bytes:
            continue
        stride = int(tile[-1, 0] - tile[0, 0]) // max(rows - 1, 1)
        regular = (np.diff(tile) == width).all() and (np.diff(tile[:, 0]) == stride).all()
        if regular and stride % chip.sme_row_bytes == 0:
            return int(rows // chip.sme_rows * (row_bytes // chip.sme_row_bytes))
    return 0


def swizzled(elements: Array, shape: tuple[int, ...], layout: Swizzle, width: int, chip: Chip) -> Array:
    """Where a buffer's elements lie, from their row-major positions: each group of columns is XORed with the row."""
    if layout is None or len(shape) < 2:
        return elements
    order: tuple[int, ...] = tuple(reversed(range(len(shape))))
    if layout == "mma":  # the compiler's own choice: 16 bytes stay together, and eight rows differ
        vector, phases = 16 // width, 8
        rows_a_phase = max(chip.shared_banks * WORD // (shape[-1] * width), 1)
    else:
        vector, rows_a_phase, phases, given = layout
        order = given if sorted(given) == sorted(order) else order
    index = np.unravel_index(np.clip(elements, 0, np.prod(shape) - 1), shape)
    slowest_first = order[::-1]
    flat = np.ravel_multi_index([index[axis] for axis in slowest_first], [shape[axis] for axis in slowest_first])
    column, row, columns, vector = index[order[0]], index[order[1]], shape[order[0]], max(vector, 1)
    phase = row // max(rows_a_phase, 1) % max(phases, 1)
    return np.asarray(flat - column + ((column // vector ^ phase) * vector + column % vector) % columns)


def _bank_load(addresses: Array, row: Array, rows: int, chip: Chip) -> Array:
    """For each of so many rows, how many of its addresses are in each bank. `row` gives each address's."""
    banks = chip.shared_banks
    return np.bincount(addresses // WORD % banks + row * banks, minlength=rows * banks).reshape(rows, banks)


def shared_footprint(
    addresses: Array, physical: Array, active: Array | None, width: int, mode: Mode, warps: Warps, chip: Chip
) -> Footprint:
    """Lanes that read or write one word share a turn. Atomics take a turn each."""
    requests = _by_request(physical, active, width, warps.lanes)
    count, lanes = requests.shape
    if mode is not Mode.ATOMIC:
        requests = np.sort(requests)
    on = requests != _OFF
    counted = (on if mode is Mode.ATOMIC else on & _firsts(requests // WORD)).ravel().nonzero()[0]
    places, lanes_on = requests.take(counted), on.sum(axis=1)
    load = _bank_load(places, counted // lanes, count, chip)
    busiest, words = load.max(axis=1), load.sum(axis=1).tolist()
    least = sum(ceil_div(each * max(width // WORD, 1), chip.shared_banks) for each in words)
    turns = max(int(busiest.sum()), least)
    repeats = _repeats(count, addresses.size, warps, mode)
    used = addresses.ravel() if active is None else addresses[active]
    at_banks = busiest * chip.shared_bank_cycles
    if mode is Mode.ATOMIC:  # a part of the warp at a time, in which each further lane at a bank has to start again
        part = gcd(chip.shared_atomic_lanes, lanes)
        again = np.maximum(_bank_load(places, counted // part, requests.size // part, chip).max(axis=1) - 1, 0)
        at_banks = again.reshape(count, -1).sum(axis=1) * chip.shared_atomic_cycles
    on_the_way = lanes_on * max(width / WORD, warps.lanes / lanes) / warps.lanes * chip.shared_cycles
    counts = int(np.count_nonzero(lanes_on)) * repeats, turns * repeats, least * repeats, int(busiest.max())
    return Footprint(*pattern_of(used, width), *counts, cycles=float(np.maximum(at_banks, on_the_way).sum()) * repeats)

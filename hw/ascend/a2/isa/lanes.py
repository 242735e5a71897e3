"""Accesses whose lanes are known only from what UB holds: where they fall, and reading and writing just those.

Such an op has a far side, which is a view with the tile's shape, and the operands of a `BlockAccess`: `lower` and
`upper` for each axis, `offsets` in UB with a `scale` each, and `mask`s in UB. It touches no lane that is masked off.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tiletick.hw.ascend.a2.isa.base import A2Op
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode, VariadicOperand
from tiletick.sim.ir.layout import Pattern, View, layout, scattered_bytes
from tiletick.sim.machine.instruction import Access, access

_FARTHEST = 1 << 40
"""Bytes. A wilder address is reported as this one."""
_MOST_REMEMBERED = 256


class LanesOp(A2Op):
    lower = VariadicOperand()
    upper = VariadicOperand()
    offsets = VariadicOperand(Mode.READ)
    scale = VariadicOperand()
    mask = VariadicOperand(Mode.READ)


def read_lanes(thread: Thread, operand: Any, active: Array, site: Site) -> tuple[Array, Array | None]:
    """The values of a view or a scalar in the active lanes, and their origins if any is undefined."""
    if not isinstance(operand, View):
        count = int(active.sum())
        if isinstance(operand, Undefined):
            return np.full(count, operand.value), np.full(count, operand.origin, np.uint16)
        return np.full(count, operand), None
    memory = thread.memories[operand.allocation.memory]
    values = np.broadcast_to(memory.read(operand), active.shape)[active]
    if (origins := memory.origins(operand)) is None:
        return values, None
    origins = np.broadcast_to(thread.run.undefined.attribute(origins, operand, site), active.shape)[active]
    return values, origins if origins.any() else None


class _Rows(NamedTuple):
    """The active lanes, as rows of elements that lie end to end. A row may be one element."""

    active: Array
    """In the tile's shape, but with a last axis of 1 if rows lie along it."""
    columns: slice
    """The part of that axis which a row covers."""
    length: int
    places: Array
    """Where each row starts, in elements from the lowest."""
    lowest: int
    """In elements from the view's address."""
    extent: int
    pattern: Pattern


class _KnownRows(dict[tuple[Any, ...], _Rows]):
    """By what decides them. In a loop, often only the far side's address moves."""


class Lanes:
    def __init__(self, thread: Thread, operands: Operands, far: View, site: Site) -> None:
        self._thread, self._site, self.far = thread, site, far
        self._width = far.dtype.bits // 8
        self._memory = thread.memories[far.allocation.memory]
        offsets, masks = operands.all("offsets"), operands.all("mask")
        self.reads = [access(view, Mode.READ) for view in (*offsets, *masks) if isinstance(view, View)]
        self.looked_up = [view.shape for view in offsets if isinstance(view, View)]
        lower, upper, scales = (tuple(operands.all(role)) for role in ("lower", "upper", "scale"))
        contents = [self._contents(operand) for operand in (*offsets, *masks)]
        known, key = thread.run.shared[_KnownRows], (far.layout, lower, upper, scales, *contents)
        if (rows := known.get(key)) is None:
            rows = self._find_rows(list(map(slice, lower, upper)), offsets, scales, masks)
            if len(known) >= _MOST_REMEMBERED:
                known.clear()
            if None not in contents:
                known[key] = rows
        self._rows = rows
        self.count = len(rows.places) * rows.length
        self._first = far.address + rows.lowest * self._width
        end = self._first + rows.extent * self._width
        self._is_inside = self.count > 0 and self._first >= 0 and end <= min(self._memory.limit, _FARTHEST)

    def _contents(self, operand: Any) -> Any:
        """Equal for operands with the same values. None if any is undefined."""
        if not isinstance(operand, View):
            return None if isinstance(operand, Undefined) else operand
        memory = self._thread.memories[operand.allocation.memory]
        return (operand.layout, memory.read(operand).tobytes()) if memory.origins(operand) is None else None

    def _find_rows(self, box: list[slice], offsets: list[Any], scales: tuple[int, ...], masks: list[Any]) -> _Rows:
        shape, strides, columns, length, shift = self.far.shape, self.far.strides, slice(None), 1, 0
        varies = any(view.shape[-1:] > (1,) for view in (*offsets, *masks) if isinstance(view, View))
        if strides[-1:] == (1,) and not varies:
            last = box[-1] if len(box) == len(shape) else slice(None)
            if covered := range(shape[-1])[last]:
                shape, box = (*shape[:-1], 1), box[: len(shape) - 1]
                columns, length, shift = last, len(covered), covered.start
        active = np.zeros(shape, bool)
        active[tuple(box)] = True
        for mask in masks:
            active[active.copy()] = self._steering(mask, active)
        places = layout(self.far.dtype, shape, strides).element_offsets()[active] + shift
        for offset, scale in zip(offsets, scales):
            places = places + self._steering(offset, active).astype(np.int64) * scale
        if not len(places):
            return _Rows(active, columns, length, places, 0, 0, Pattern(0))
        reach = 2 * _FARTHEST // self._width
        places = places.clip(-reach, reach)
        byte, pattern = scattered_bytes(places * self._width, self._width, length)
        lowest = byte // self._width
        places -= lowest
        return _Rows(active, columns, length, places, lowest, int(places.max()) + length, pattern)

    def _steering(self, operand: Any, active: Array) -> Array:
        values, origins = read_lanes(self._thread, operand, active, self._site)
        if origins is not None:
            self._thread.run.undefined.used(Undefined(0, int(origins.max())), "an address", self._site)
        return values

    def active_rows(self, outer: int) -> int:
        """How many places on the first `outer` axes have an active lane."""
        active = self.active if outer == len(self.far.shape) else self._rows.active
        return int(np.count_nonzero(active.any(tuple(range(outer, active.ndim)))))

    def access(self, mode: Mode) -> Access:
        if self._is_inside:
            return Access(self.far.allocation, self._first, self._rows.pattern, mode)
        return Access(self.far.allocation, *scattered_bytes(self.addresses, self._width), mode)

    def copy_rows(self, tile: Any, *, to_tile: bool) -> bool:
        """The short way, for rows that are inside the memory, and defined on both sides. False for any others."""
        if not (self._is_inside and isinstance(tile, View) and tile.shape == self.far.shape != ()):
            return False
        rows, near = self._rows, self._thread.memories[tile.allocation.memory]
        if tile.dtype is not self.far.dtype or near is self._memory or not self._memory.is_defined:
            return False
        if (elements := near.read_defined(tile)) is None:
            if not (to_tile and self.count == tile.layout.size):
                return False
            near.write(tile, 0)
            if (elements := near.read_defined(tile)) is None:
                return False
        span = self.elements()
        windows = np.ndarray((rows.extent - rows.length + 1, rows.length), span.dtype, span, 0, span.strides * 2)
        lanes: Any = rows.active[..., 0], rows.columns
        if rows.active.shape[-1] > 1:  # each row is one element
            windows, lanes = span, rows.active
        if to_tile:
            elements[lanes] = windows[rows.places]
        else:
            windows[rows.places] = elements[lanes]
        return True

    # The rest goes element by element. Those outside the memory read 0 and write nothing.

    @cached_property
    def active(self) -> Array:
        active = np.zeros(self.far.shape, bool)
        active[(..., self._rows.columns) if active.ndim else ()] = self._rows.active
        return active

    @cached_property
    def addresses(self) -> Array:
        rows, reach = self._rows, _FARTHEST // self._width
        places = (rows.places[:, None] + np.arange(rows.lowest, rows.lowest + rows.length)).ravel()
        return self.far.address + (places if self._is_inside else places.clip(-reach, reach)) * self._width

    @cached_property
    def inside(self) -> Array:
        return (self.addresses >= 0) & (self.addresses + self._width <= self._memory.limit)

    @cached_property
    def places(self) -> Array:
        return np.asarray((self.addresses[self.inside] - self._span.base) // self._width)

    @cached_property
    def _span(self) -> View:
        """The part of the memory that the lanes span."""
        first, extent = self._first, self._rows.extent
        if not self._is_inside:
            within = self.addresses[self.inside]
            first = int(within.min()) if len(within) else 0
            extent = (int(within.max()) - first) // self._width + 1 if len(within) else 0
        return View(self.far.allocation, first, 0, layout(self.far.dtype, (extent,)))

    def elements(self) -> Array:
        """What `places` index. It shares the memory's bytes."""
        return self._memory.read(self._span)

    def origins(self) -> Array | None:
        """For each active lane, why it is undefined, or 0."""
        if (spanned := self._memory.origins(self._span)) is None:
            return None
        wanted = np.zeros_like(spanned)
        wanted[self.places] = spanned[self.places]
        origins = np.zeros(len(self.addresses), np.uint16)
        origins[self.inside] = self._thread.run.undefined.attribute(wanted, self._span, self._site)[self.places]
        return origins if origins.any() else None

    def define(self, origins: Array | None) -> None:
        """The lanes have been written through `elements`, with values of these origins."""
        before = self._memory.origins(self._span)
        if before is None and origins is None:
            return
        after = np.zeros(self._span.shape, np.uint16) if before is None else before
        after[self.places] = 0 if origins is None else origins[self.inside]
        self._memory.write(self._span, self.elements())
        self._memory.taint(self._span, after)
        if origins is not None:
            self._thread.run.undefined.stored(self._span, origins, self._site)

    def deliver(self, target: View, values: Array, origins: Array | None, *, keep_others: bool) -> None:
        """Puts a value for each lane that is `inside` into a tile. The masked-off lanes stay, or become 0."""
        memory = self._thread.memories[target.allocation.memory]
        found = np.zeros(len(self.addresses), values.dtype)
        found[self.inside] = values
        tile = memory.read(target).copy() if keep_others else np.zeros(target.shape, values.dtype)
        spoilt = memory.origins(target) if keep_others and not self.active.all() else None
        tile[self.active] = found
        memory.write(target, tile)
        if origins is not None or spoilt is not None:
            spoilt = np.zeros(target.shape, np.uint16) if spoilt is None else spoilt
            spoilt[self.active] = 0 if origins is None else origins
            memory.taint(target, spoilt)

"""The values of accesses. A lane outside its buffer reads 0 and writes nothing; the checker reports it."""

from typing import Any

import numpy as np

from tiletick.hw.iluvatar.isa.addresses import Addresses, Window
from tiletick.hw.iluvatar.isa.indices import IndexTile, Template, index_tile
from tiletick.hw.iluvatar.isa.memo import Memo
from tiletick.hw.iluvatar.isa.state import Partition
from tiletick.hw.iluvatar.isa.undefined import tainted
from tiletick.sim.dtypes import U8, Array
from tiletick.sim.engine.thread import Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL, Layout, View, layout
from tiletick.sim.ir.program import Op
from tiletick.sim.memory.contents import UNWRITTEN
from tiletick.sim.tile.memory_ops import update
from tiletick.sim.tile.undefined import store_origins
from tiletick.sim.timeline.findings import Finding, Label

NEVER_WRITTEN = 0xFF
"""In `Residence.origins`. Other origins are those of the run's tracker."""

_FARTHEST = 1 << 61
_ZEROS = memoryview(bytes(1 << 20))


def _offsets(offsets: Any, form: Layout, memo: Memo) -> IndexTile:
    """The elements that the lanes name, counted from a view's first. A scalar has one lane."""
    if offsets is None:
        return memo.get(form) or memo.keep(form, index_tile(np.atleast_1d(form.element_offsets()), memo))
    if not form.contiguous:
        offsets = _offsets(None, form, memo).expanded().take(offsets, mode="clip")
    return index_tile(np.atleast_1d(offsets), memo)


def _addresses(offsets: Template, mask: Template | None, width: int, memo: Memo) -> Addresses:
    key = offsets, mask, width
    addresses: Addresses | None = memo.get(key)
    if addresses is None:
        active = mask.lanes if mask else None
        return memo.keep(key, Addresses(offsets.lanes, active, width), 2 * offsets.lanes.nbytes)
    if addresses.window is None:
        addresses.make_window()
    return addresses


def _in_every_byte(origins: Array, shadow: Array) -> Any:
    return origins.astype(shadow.dtype) * (~shadow.dtype.type(0) // 0xFF)


class Lanes:
    """One execution of an access: which element of its buffer each lane names, and which lanes are on."""

    __slots__ = ("address", "addresses", "op", "thread", "view")

    def __init__(self, thread: Thread, op: Op, view: View, offsets: Any, mask: Any, memo: Memo) -> None:
        """Without offsets, every element of the view."""
        self.thread, self.op, self.view = thread, op, view
        _, base, offset, form = view
        if type(offsets) is not IndexTile or not form.contiguous:
            offsets = _offsets(offsets, form, memo)
        if mask is not None:
            if type(mask) is not IndexTile:
                mask = index_tile(np.atleast_1d(np.asarray(mask, bool)), memo)
            mask = None if mask.template.low else mask.template
        width = form.dtype.numpy.itemsize
        self.addresses = _addresses(offsets.template, mask, width, memo)
        self.address: int = base + (offset + offsets.first) * width
        """Of the first lane, in bytes."""
        if not -_FARTHEST < self.address < _FARTHEST:
            self._count_from_buffer(mask, memo)

    def _count_from_buffer(self, mask: Template | None, memo: Memo) -> None:
        """For a first lane that is beyond any memory, which is harmless if it is masked off."""
        active, elements = self.addresses.active, self.elements()
        if active is None or active.flat[0]:
            raise InputError(f"the address {self.address} in {self.view.allocation.name} is beyond any memory")
        offsets = index_tile(np.where(active, elements, 0), memo)
        self.addresses, self.address = _addresses(offsets.template, mask, self.width, memo), self.start

    @property
    def width(self) -> int:
        return self.addresses.width

    @property
    def start(self) -> int:
        """The address of the buffer's element 0."""
        allocation = self.view.allocation
        return allocation.address + (self.view.base - allocation.address) % self.width

    @property
    def first(self) -> int:
        """The element of the first lane."""
        return (self.address - self.view.allocation.address) // self.width

    def elements(self) -> Array:
        """Counted from the start of the buffer."""
        return self.addresses.offsets + self.first

    def _bytes(self, window: Window) -> tuple[Array | None, bytearray | None]:
        """The memory's bytes, if the window is inside the buffer; and their origins, if it spans undefined ones."""
        allocation, thread = self.view.allocation, self.thread
        low, high = self.address + window.low, self.address + window.high
        if not allocation.address <= low < high <= allocation.address + (allocation.size or 0):
            return None, None
        if allocation.space == GLOBAL:
            data = thread.memories[allocation.memory].data
            return data if high <= len(data) else None, None
        residence = thread.state[Partition].residence
        if high > len(residence.data) or high - low > len(_ZEROS):
            return None, None
        is_defined = not thread.timed or residence.origins.startswith(_ZEROS[: high - low], low)
        return residence.data, None if is_defined else residence.origins

    def load(self, other: Any = None) -> Any:
        """The usual access is a numpy view of defined bytes. Any other goes lane by lane."""
        if (window := self.addresses.window) and type(other) is not Undefined:
            data, origins = self._bytes(window)
            if data is not None and origins is None:
                _, _, start, shape, strides, picks, lanes = window
                found = np.ndarray(shape, self.view.layout.dtype.numpy, data, self.address + start, strides)
                if lanes is None:
                    return found.copy() if picks is None else found.take(picks)
                values = np.empty(self.addresses.offsets.shape, found.dtype)
                values[...] = 0 if other is None else other
                values[lanes] = found if picks is None else found.take(picks)
                return values
        return self._load_by_lanes(other)

    def store(self, values: Any) -> None:
        addresses = self.addresses
        if (window := addresses.window) and type(values) is not Undefined and not addresses.has_repeats:
            data, origins = self._bytes(window)
            if data is not None:
                _, _, start, shape, strides, picks, lanes = window
                dtype, places = self.view.layout.dtype.numpy, ... if picks is None else picks
                values = np.asarray(values, dtype).reshape(addresses.offsets.shape)
                target = np.ndarray(shape, dtype, data, self.address + start, strides)
                target[places] = values if lanes is None else values[lanes]
                if origins is not None:
                    np.ndarray(shape, f"u{addresses.width}", origins, self.address + start, strides)[places] = 0
                return
        self._store_by_lanes(values)

    def _typed(self, data: Array, dtype: Any) -> Array:
        allocation, start = self.view.allocation, self.start
        end = len(data) if allocation.size is None else min(allocation.address + allocation.size, len(data))
        return np.asarray(data[start : start + max(end - start, 0) // self.width * self.width].view(dtype))

    def _reach(self) -> tuple[Array, Array | None, Array]:
        """The buffer's elements; the lanes that are on and inside it, unless all are; and the elements of those."""
        allocation, thread, on, elements = self.view.allocation, self.thread, self.addresses.active, self.elements()
        places = elements if on is None else elements[on]
        last = int(np.maximum.reduce(places.view(np.uint64), None, initial=0))
        if allocation.space != GLOBAL:
            data = thread.state[Partition].residence.data
        else:
            memory = thread.memories[allocation.memory]
            if allocation.size is None:  # it grows as it is used
                memory.read(View(allocation, (last + 2) * self.width % (1 << 62), 0, layout(U8, ())))
            data = memory.data
        buffer = self._typed(data, self.view.dtype.numpy)
        if last < len(buffer) or not places.size:
            return buffer, on, places
        if not thread.timed:
            message = f"`{self.op.name}` (line {self.op.site.line}) reaches outside {allocation.name}"
            label = Label(self.op.site, f"in block {thread.block}")
            thread.run.observe(Finding("bounds", "error", message, [label], details={"buffer": allocation.name}))
        inside = elements.view(np.uint64) < len(buffer)
        on = inside if on is None else inside & on
        return buffer, on, elements[on]

    def _shadow(self) -> Array | None:
        """The origins of a shared buffer's elements, each repeated in all its bytes. Untimed blocks keep none."""
        if self.view.allocation.space == GLOBAL or not self.thread.timed:
            return None
        return self._typed(np.frombuffer(self.thread.state[Partition].residence.origins, np.uint8), f"u{self.width}")

    def _load_by_lanes(self, other: Any) -> Any:
        buffer, on, places = self._reach()
        shadow = self._shadow()
        origins = None if shadow is None else self._origins(shadow, places)
        if on is None:
            values = buffer.take(places)
            return values if origins is None else Undefined(values, origins)
        values = np.empty(on.shape, buffer.dtype)
        values[...] = 0 if other is None else other.value if type(other) is Undefined else other
        values[on] = buffer.take(places)
        if origins is None and type(other) is not Undefined:
            return values
        spoilt = np.where(on, 0, other.origin if type(other) is Undefined else 0).astype(np.uint8)
        if origins is not None:
            spoilt[on] = origins
        return tainted(values, spoilt)

    def _origins(self, shadow: Array, places: Array) -> Array | None:
        found = shadow.take(places)
        if not np.count_nonzero(found):
            return None
        origins: Array = found.reshape(-1, 1).view(np.uint8).max(axis=1).reshape(places.shape)
        if (fresh := origins == NEVER_WRITTEN).any():
            unwritten = np.zeros(len(shadow), np.uint16)
            unwritten[places[fresh]] = UNWRITTEN
            whole = View(self.view.allocation, self.start, 0, layout(self.view.dtype, shadow.shape))
            origins[fresh] = min(self.thread.run.undefined.attribute(unwritten, whole, self.op.site).max(), 0xFE)
        return origins

    def _store_by_lanes(self, values: Any) -> None:
        buffer, on, places = self._reach()
        values, origins = self._given(values, on)
        buffer[places] = values
        if (shadow := self._shadow()) is not None:
            shadow[places] = 0 if origins is None else _in_every_byte(origins, shadow)
        elif origins is not None:
            self._escape(origins)

    def update(self, kind: str, values: Any, compare: Any) -> Any:
        """An atomic op. Returns what each lane found."""
        buffer, on, places = self._reach()
        on = np.ones(places.shape, bool) if on is None else on
        (values, origins), places = self._given(values, on), places.ravel()
        old = np.zeros(on.shape, buffer.dtype)
        if not places.size:
            return old
        old[on] = update(kind, buffer, places, values, None if compare is None else self._given(compare, on)[0])
        if (shadow := self._shadow()) is None:
            self._escape(origins)
            return old
        if (found := self._origins(shadow, places)) is None and origins is None:
            return old
        spoilt = np.zeros(on.shape, np.uint8)
        if found is not None:
            spoilt[on] = found
        stored = 0 if origins is None else _in_every_byte(origins, shadow)
        store_origins(shadow, places, stored, _in_every_byte(spoilt[on], shadow), kind)
        return tainted(old, spoilt)

    def _given(self, values: Any, on: Array | None) -> tuple[Array, Array | None]:
        """The values of the lanes that count, and their origins if any is undefined."""
        shape, origins = self.addresses.offsets.shape, None
        if type(values) is Undefined:
            values, origins = values.value, np.asarray(values.origin, np.uint8).reshape(shape)
        values = np.asarray(values, self.view.dtype.numpy).reshape(shape)
        return (values, origins) if on is None else (values[on], None if origins is None else origins[on])

    def _escape(self, origins: Array | None) -> None:
        if origins is not None and (origin := int(origins.max(initial=0))):
            use = f"what is stored in {self.view.allocation.name}"
            self.thread.run.undefined.used(Undefined(0, origin), use, self.op.site)

"""The values of accesses. A lane outside its buffer reads 0 and writes nothing; the checker reports it."""

from functools import lru_cache
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.isa.state import Partition
from tiletick.hw.iluvatar.isa.undefined import tainted
from tiletick.sim.dtypes import U8, Array
from tiletick.sim.engine.thread import Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.layout import GLOBAL, Layout, View, layout
from tiletick.sim.ir.program import Op
from tiletick.sim.memory.contents import UNWRITTEN
from tiletick.sim.tile.memory_ops import update
from tiletick.sim.tile.undefined import store_origins
from tiletick.sim.timeline.findings import Finding, Label

NEVER_WRITTEN = 0xFF
"""In `Residence.origins`. Other origins are those of the run's tracker."""


@lru_cache(maxsize=256)
def every_element(form: Layout) -> Array:
    return form.element_offsets()


def _in_every_byte(origins: Array, shadow: Array) -> Any:
    return origins.astype(shadow.dtype) * (~shadow.dtype.type(0) // 0xFF)


class Lanes:
    """One execution of an access: which element of its buffer each lane names, and which lanes are on."""

    __slots__ = ("active", "elements", "op", "thread", "view", "width")

    def __init__(self, thread: Thread, op: Op, view: View, offsets: Any, mask: Any) -> None:
        """Without offsets, every element of the view."""
        self.thread, self.op, self.view = thread, op, view
        allocation, base, offset, form = view
        self.width = form.dtype.numpy.itemsize
        if offsets is None:
            offsets = every_element(form)
        elif not form.contiguous:
            offsets = every_element(form).take(offsets, mode="clip")
        first = (base - allocation.address) // self.width + offset
        self.elements = np.add(np.atleast_1d(offsets), first, dtype=np.int64, casting="unsafe")
        """Counted from the start of the buffer. A scalar has one lane."""
        self.active: Array | None = None
        """None when all lanes are on."""
        if mask is not None and np.count_nonzero(mask) < self.elements.size:
            self.active = np.atleast_1d(np.asarray(mask, bool))

    @property
    def start(self) -> int:
        """The address of the buffer's element 0."""
        allocation = self.view.allocation
        return allocation.address + (self.view.base - allocation.address) % self.width

    def _typed(self, data: Array, dtype: Any) -> Array:
        allocation, start = self.view.allocation, self.start
        end = len(data) if allocation.size is None else min(allocation.address + allocation.size, len(data))
        return np.asarray(data[start : start + max(end - start, 0) // self.width * self.width].view(dtype))

    def _reach(self) -> tuple[Array, Array | None]:
        """The buffer's elements, and the lanes that are on and inside it, unless all are."""
        allocation, thread, on = self.view.allocation, self.thread, self.active
        places = (self.elements if on is None else self.elements[on]).view(np.uint64)
        last = int(np.maximum.reduce(places, None, initial=0))
        if allocation.space != GLOBAL:
            data = thread.state[Partition].residence.data
        else:
            memory = thread.memories[allocation.memory]
            if allocation.size is None:  # it grows as it is used
                memory.read(View(allocation, (last + 2) * self.width % (1 << 62), 0, layout(U8, ())))
            data = memory.data
        buffer = self._typed(data, self.view.dtype.numpy)
        if last < len(buffer) or not places.size:
            return buffer, on
        if not thread.timed:
            message = f"`{self.op.name}` (line {self.op.site.line}) reaches outside {allocation.name}"
            label = Label(self.op.site, f"in block {thread.block}")
            thread.run.observe(Finding("bounds", "error", message, [label], details={"buffer": allocation.name}))
        inside = self.elements.view(np.uint64) < len(buffer)
        return buffer, inside if on is None else inside & on

    def _shadow(self) -> Array | None:
        """The origins of a shared buffer's elements, each repeated in all its bytes. Untimed blocks keep none."""
        if self.view.allocation.space == GLOBAL or not self.thread.timed:
            return None
        return self._typed(self.thread.state[Partition].residence.origins, f"u{self.width}")

    def load(self, other: Any = None) -> Any:
        buffer, on = self._reach()
        shadow, origins = self._shadow(), None
        if on is None:
            values = buffer.take(self.elements)
            origins = None if shadow is None else self._origins(shadow, self.elements)
            return values if origins is None else Undefined(values, origins)
        values = np.empty(self.elements.shape, buffer.dtype)
        values[...] = 0 if other is None else other.value if type(other) is Undefined else other
        values[on] = buffer.take(self.elements[on])
        spoilt = np.where(on, 0, other.origin if type(other) is Undefined else 0).astype(np.uint8)
        if shadow is not None and (origins := self._origins(shadow, self.elements[on])) is not None:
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

    def store(self, values: Any) -> None:
        buffer, on = self._reach()
        values, origins = self._given(values, on)
        places = self.elements if on is None else self.elements[on]
        buffer[places] = values
        if (shadow := self._shadow()) is not None:
            shadow[places] = 0 if origins is None else _in_every_byte(origins, shadow)
        elif origins is not None:
            self._escape(origins)

    def update(self, kind: str, values: Any, compare: Any) -> Any:
        """An atomic op. Returns what each lane found."""
        buffer, on = self._reach()
        on = np.ones(self.elements.shape, bool) if on is None else on
        (values, origins), places = self._given(values, on), self.elements[on]
        old, spoilt = np.zeros(on.shape, buffer.dtype), np.zeros(on.shape, np.uint8)
        old[on] = update(kind, buffer, places, values, None if compare is None else self._given(compare, on)[0])
        if (shadow := self._shadow()) is None:
            self._escape(origins)
            return old
        if (found := self._origins(shadow, places)) is not None:
            spoilt[on] = found
        stored = 0 if origins is None else _in_every_byte(origins, shadow)
        store_origins(shadow, places, stored, _in_every_byte(spoilt[on], shadow), kind)
        return tainted(old, spoilt)

    def _given(self, values: Any, on: Array | None) -> tuple[Array, Array | None]:
        """The values of the lanes that count, and their origins if any is undefined."""
        shape, origins = self.elements.shape, None
        if type(values) is Undefined:
            values, origins = values.value, np.asarray(values.origin, np.uint8).reshape(shape)
        values = np.asarray(values, self.view.dtype.numpy).reshape(shape)
        return (values, origins) if on is None else (values[on], None if origins is None else origins[on])

    def _escape(self, origins: Array | None) -> None:
        if origins is not None and (origin := int(origins.max(initial=0))):
            use = f"what is stored in {self.view.allocation.name}"
            self.thread.run.undefined.used(Undefined(0, origin), use, self.op.site)

"""Accesses whose lanes are known only from what UB holds: where they fall, and reading and writing just those.

Such an op has a far side, which is a view with the tile's shape, and the operands of a `BlockAccess`: `lower` and
`upper` for each axis, `offsets` in UB with a `scale` each, and `mask`s in UB. It touches no lane that is masked off.
"""

from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.base import A2Op
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode, VariadicOperand
from tiletick.sim.ir.layout import View, layout, scattered_bytes
from tiletick.sim.machine.instruction import Access, access

_FARTHEST = 1 << 40
"""Bytes. A wilder address is reported as this one."""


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


class Lanes:
    def __init__(self, thread: Thread, operands: Operands, far: View, site: Site) -> None:
        self._thread, self._site, self.far = thread, site, far
        self._width = far.dtype.bits // 8
        self.active = np.zeros(far.shape, bool)
        self.active[tuple(map(slice, operands.all("lower"), operands.all("upper")))] = True
        for mask in operands.all("mask"):
            self.active[self.active.copy()] = self._steering(mask)
        places = far.layout.element_offsets()[self.active]
        for offsets, scale in zip(operands.all("offsets"), operands.all("scale")):
            places = places + self._steering(offsets).astype(np.int64) * scale
        reach = _FARTHEST // self._width
        self.addresses: Array = far.address + places.clip(-reach, reach) * self._width
        tiles = [view for view in (*operands.all("offsets"), *operands.all("mask")) if isinstance(view, View)]
        self.reads = [access(view, Mode.READ) for view in tiles]
        self.looked_up = [view.shape for view in operands.all("offsets") if isinstance(view, View)]

        # The part of the memory that the lanes span. Those outside it read 0 and write nothing.
        self._memory = thread.memories[far.allocation.memory]
        self.inside = (self.addresses >= 0) & (self.addresses + self._width <= self._memory.limit)
        within = self.addresses[self.inside]
        first = int(within.min()) if len(within) else 0
        self.places = (within - first) // self._width
        self._span = View(far.allocation, first, 0, layout(far.dtype, (int(self.places.max(initial=-1)) + 1,)))

    def _steering(self, operand: Any) -> Array:
        values, origins = read_lanes(self._thread, operand, self.active, self._site)
        if origins is not None:
            self._thread.run.undefined.used(Undefined(0, int(origins.max())), "an address", self._site)
        return values

    def access(self, mode: Mode) -> Access:
        return Access(self.far.allocation, *scattered_bytes(self.addresses, self._width), mode)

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

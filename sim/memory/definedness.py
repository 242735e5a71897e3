"""Which bits of a memory are defined. A bitmap says so, and is brought up to date only when it must be read.

On chip, the defined bits follow from the views that have been written since the memory was cleared. All programs of a
kernel write much the same views in the same order, so this is a state machine that is learnt as the launch runs:
what one core has worked out from its bitmap, the others look up.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tiletick.sim.dtypes import UNSIGNED, Array
from tiletick.sim.ir.layout import View
from tiletick.sim.memory.addressing import get_elements, put_elements

_ZEROS = memoryview(bytes(1 << 20))
_MOST_TRANSITIONS = 1 << 15


class Definedness:
    """Of a buffer in global memory, which is never cleared. The bits outside a memory count as defined."""

    def __init__(self, size: int, *, starts_defined: bool) -> None:
        self.size = size
        self.is_total = self._starts_defined = starts_defined
        """Every bit is defined, and there is no bitmap."""
        self._undefined = bytearray()
        self._reached = 0  # no byte from here on has been marked as defined
        self._unmarked: list[tuple[View, int]] = []  # the writes that the bitmap does not show yet, with their shifts

    @property
    def is_read(self) -> bool:
        return bool(self._undefined)

    def holds(self, view: View, shift: int = 0) -> bool:
        """Whether all of a view is defined."""
        if self.is_total:
            return True
        undefined, form = self._bitmap(), view.layout
        start = view.base + shift + view.offset * form.width
        if form.width and form.nbytes <= len(_ZEROS) and 0 <= start <= self.size - form.nbytes:
            return undefined.startswith(_ZEROS[: form.nbytes], start)
        return not np.count_nonzero(self.undefined_bits(view.shifted(shift)))

    def undefined_bits(self, view: View) -> Array:
        """For each element, as an unsigned integer."""
        return get_elements(np.frombuffer(self._bitmap(), np.uint8), view, UNSIGNED[view.dtype.bits])

    def undefined_bytes(self) -> Array:
        return np.flatnonzero(np.frombuffer(self._bitmap(), np.uint8))

    def define(self, view: View, shift: int = 0) -> None:
        if not self.is_total:
            self._unmarked.append((view, shift))
            if len(self._unmarked) > self.size >> 7:  # the list would be larger than the bitmap
                self._bitmap()

    def spoil(self, view: View, lanes: Array) -> None:
        """Makes those elements of a view undefined, and the others defined."""
        self.is_total = False
        raw = UNSIGNED[view.dtype.bits]
        put_elements(np.frombuffer(self._bitmap(), np.uint8), view, raw, lanes * np.invert(np.zeros((), raw.numpy)))

    def grow(self, size: int) -> None:
        if self._unmarked:
            self._bitmap()
        self.size = size

    def _bitmap(self) -> bytearray:
        """A bit for each bit of the memory, which is set if that is undefined."""
        if missing := self.size - len(self._undefined):
            self._undefined = self._undefined + (b"\0" if self._starts_defined else b"\xff") * missing
        while self._unmarked:
            self._mark(*self._unmarked.pop())
        return self._undefined

    def _mark(self, view: View, shift: int = 0) -> None:
        start, pattern = view.footprint()
        start += shift
        if view.layout.width and pattern.run <= len(_ZEROS) and 0 <= start <= self.size - pattern.run:
            end = start + pattern.run
            self._undefined[start:end] = _ZEROS[: pattern.run]
        else:
            end = min(start + pattern.extent, self.size)
            put_elements(np.frombuffer(self._undefined, np.uint8), view.shifted(shift), UNSIGNED[view.dtype.bits], 0)
        self._reached = max(self._reached, end)


class State(dict[Hashable, "State"]):
    """A set of defined bits. It gives the state after a view is written, which is itself if the view is defined."""

    __slots__ = ("before", "written")

    def __init__(self, before: "State | None" = None, written: Any = None) -> None:
        """A state without `before` is that of a cleared memory, or one that only a single memory's bitmap describes."""
        self.before = before
        self.written: View = written


class OnChipDefinedness(Definedness):
    def __init__(self, size: int, *, starts_defined: bool) -> None:
        super().__init__(size, starts_defined=starts_defined)
        self.state = self._cleared = State()
        self._shown = self.state  # by the bitmap
        self._learnt: list[State] = []  # the source of each transition

    def share_states(self, other: "OnChipDefinedness") -> None:
        self.state = self._cleared = self._shown = other._cleared
        self._learnt = other._learnt

    def clear(self) -> None:
        self.state = self._cleared
        if self._starts_defined and not self.is_total:
            self.is_total, self._undefined, self._shown = True, bytearray(), self.state

    def learn(self, before: State, step: Hashable) -> None:
        """That step has led from there to the present state."""
        if len(self._learnt) >= _MOST_TRANSITIONS:
            while self._learnt:
                self._learnt.pop().clear()
        self._learnt.append(before)
        before[step] = self.state

    def holds(self, view: View, shift: int = 0) -> bool:
        state = self.state
        if self.is_total or view in state:
            return self.is_total or state[view] is state
        is_defined = super().holds(view)
        if is_defined and self._is_inside(view):
            self.learn(state, view)
        return is_defined

    def define(self, view: View, shift: int = 0) -> None:
        state = self.state
        if self.is_total:
            return
        if view in state:
            self.state = state[view]
        elif self._is_inside(view):
            self.state = state if super().holds(view) else State(state, view)
            self.learn(state, view)
        else:
            self._go_alone()
            self._mark(view)

    def spoil(self, view: View, lanes: Array) -> None:
        self._go_alone()
        super().spoil(view, lanes)

    def _is_inside(self, view: View) -> bool:
        start, pattern = view.footprint()
        return 0 <= start <= self.size - pattern.extent

    def _go_alone(self) -> None:
        """Before a change that no other memory could repeat."""
        self._bitmap()
        self.state = self._shown = State()

    def _bitmap(self) -> bytearray:
        bitmap, state, written = super()._bitmap(), self.state, []
        while state is not self._shown and state.before is not None:
            written.append(state.written)
            state = state.before
        if state is not self._shown:
            bitmap[: self._reached] = b"\xff" * self._reached
        self._shown = self.state
        for view in written:
            self._mark(view)
        return bitmap

"""A memory's bytes, and which of them nothing has defined.

Accesses outside a memory read as zero and write nothing. The checker reports them from the timeline.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array, void
from tiletick.sim.io.limits import BUFFER_SIZE
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View
from tiletick.sim.memory.addressing import first_bytes, get_elements, is_inside, packed, put_elements
from tiletick.sim.memory.definedness import Definedness, OnChipDefinedness

UNWRITTEN = 0xFFFF
"""The origin of bytes that nothing has written. Other origins index `Run.origins`; 0 means defined."""

_VIEW_SIZE = BUFFER_SIZE.part(256, "elements")
_STRAY_SIZE = BUFFER_SIZE.part(8192, "elements")
"""A view that reaches outside its memory is taken element by element, with some 40 bytes of indices for each."""
_USUAL_SIZE = 1 << 20
"""A view of more elements is checked against those limits each time."""
_MOST_REMEMBERED = 4096


class HugeOperand(InputError):
    """Its values cannot be computed, but a run without them can still say what is wrong with it."""


class Use:
    """The views of one memory that a computation takes. It reads them, but for the last if it `writes`."""

    def __init__(self, views: Sequence[View], writes: bool, by_rows: bool = False) -> None:
        """`by_rows`, each array has the last axis of its view as one element."""
        self.reads = views[:-1] if writes else views
        self.written = views[-1] if writes else None
        stored = [packed(view) or view for view in views]
        spans = [view.footprint() for view in stored]
        self.start = min(start for start, _ in spans)
        self.end = max(start + pattern.extent for start, pattern in spans)
        self.is_usual = all(0 < view.layout.size <= _USUAL_SIZE for view in views)
        self.arrays = [(view.shape, view.dtype.numpy, view.address, view.layout.byte_strides) for view in stored]
        if by_rows:
            self.arrays = [
                (shape[:-1], void(shape[-1] * dtype.itemsize), address, strides[:-1])
                for shape, dtype, address, strides in self.arrays
            ]


class Memory:
    def __init__(
        self,
        size: int,
        *,
        limit: int | None = None,
        defined: bool = True,
        fill: Callable[[], Array] | None = None,
        on_chip: bool = True,
    ) -> None:
        """`size` bytes that grow on demand up to `limit`. They are made on first use, by `fill` or as zeros.

        `on_chip`, the same few views come round again and again, so what is found out about them is kept.
        """
        self.size = size
        self.limit = size if limit is None else limit
        self._starts_defined = defined
        self._fill = fill
        self._on_chip = on_chip
        self._data: Array | None = None
        self._defined: Any = (OnChipDefinedness if on_chip else Definedness)(size, starts_defined=defined)
        self._origins: Array | None = None  # for each byte that holds a value made from undefined bytes
        self._windows: dict[View, Array] = {}
        self._claimed: dict[object, Sequence[Array]] = {}

    @property
    def data(self) -> Array:
        if self._data is None:
            self._data = self._fill().reshape(-1).view(np.uint8) if self._fill else np.zeros(self.size, np.uint8)
        return self._data

    @property
    def is_defined(self) -> bool:
        """Whether every byte is known to be, with no need to look."""
        return bool(self._defined.is_total)

    def learn_with(self, other: "Memory") -> None:
        """Both are on chip, new and alike. What either finds out about defined bytes then serves the other too."""
        self._defined.share_states(other._defined)

    def copy(self, *, now: bool = False) -> "Memory":
        """Another memory that starts with these bytes. Unless `now`, bytes not yet made are left to `fill`."""
        fill = self.data.copy().copy if now or self._data is not None else self._fill
        return Memory(self.size, limit=self.limit, defined=self._starts_defined, fill=fill, on_chip=self._on_chip)

    def forget(self) -> None:
        """Return every byte on chip to its first state, defined or not, as when a new block takes the core."""
        self._origins = None
        self._defined.clear()

    def read(self, view: View) -> Array:
        """The view's elements. The array may share the memory's bytes."""
        if (window := self._window(view)) is not None:
            return window
        self._reach(view)
        return get_elements(self.data, view, view.dtype)

    def read_defined(self, view: View) -> Array | None:
        """The memory's own bytes for the usual operand: of whole bytes, inside, and all defined. None for any other."""
        window = self._window(view)
        return window if window is not None and self._defined.holds(view) else None

    def write(self, view: View, values: Any) -> None:
        """Store values, which broadcast to the view's shape, and mark their bytes as defined."""
        if (window := self._window(view)) is not None:
            window[...] = values
        else:
            self._reach(view)
            put_elements(self.data, view, view.dtype, values)
        self._defined.define(view)

    def claim(self, use: Use) -> Sequence[Array] | None:
        """The arrays of a use on chip, whose output counts as written from now on. None if it must go the long way."""
        defined = self._defined
        try:
            arrays = self._claimed[use]
            defined.state = defined.state[use]
        except KeyError:
            return self._first_claim(use)
        return arrays

    def claim_global(self, use: Use, shift: int) -> Sequence[Array] | None:
        """The same in global memory, `shift` bytes further on."""
        data, defined = self._data, self._defined
        if not defined.is_total and (known := self._claimed.get((use, shift))):
            return known  # such as a workspace. Only `taint` makes its bytes undefined again.
        if data is None or use.start + shift < 0 or use.end + shift > self.size or not use.is_usual:
            return None
        arrays = []
        for shape, dtype, address, strides in use.arrays:
            arrays.append(np.ndarray(shape, dtype, data, address + shift, strides))
        if not defined.is_total:
            if use.reads and not all(defined.holds(view, shift) for view in use.reads):
                return None
            if use.written:
                defined.define(use.written, shift)
            if defined.is_read:
                self._keep((use, shift), arrays)
        return arrays

    def _keep(self, key: object, arrays: Sequence[Array]) -> None:
        if len(self._claimed) >= _MOST_REMEMBERED:
            self._claimed.clear()
        self._claimed[key] = arrays

    def _first_claim(self, use: Use) -> Sequence[Array] | None:
        if (arrays := self._claimed.get(use)) is None:
            if use.start < 0 or use.end > self.size or not use.is_usual:
                return None
            data = self.data
            arrays = [np.ndarray(shape, dtype, data, address, strides) for shape, dtype, address, strides in use.arrays]
            self._keep(use, arrays)
        defined = self._defined
        before = defined.state
        if use in before:
            defined.state = before[use]
            return arrays
        if not all(map(defined.holds, use.reads)):
            return None
        if use.written:
            defined.define(use.written)
        defined.learn(before, use)
        return arrays

    def _window(self, view: View) -> Array | None:
        """The array that a view is, if it is of whole bytes and inside the memory."""
        if self._on_chip and (window := self._windows.get(view)) is not None:
            return window
        data, form = self._data, view.layout
        if data is None or form.dtype.bits < 8 or not 0 < form.size <= _USUAL_SIZE or not is_inside(data, view):
            return None
        window = np.ndarray(form.shape, form.dtype.numpy, data, view.address, form.byte_strides)
        if self._on_chip:
            if len(self._windows) >= _MOST_REMEMBERED:
                self._windows.clear()
            self._windows[view] = window
        return window

    def origins(self, view: View) -> Array | None:
        """For each element of a view that has been read, why it is undefined, or 0. None when all are defined."""
        if self._defined.holds(view):
            return None
        lanes = self._defined.undefined_bits(view) != 0
        known = UNWRITTEN if self._origins is None else self._origins.take(first_bytes(view), mode="clip")
        return np.where(lanes, known, 0).astype(np.uint16)

    def taint(self, view: View, origins: Any) -> None:
        """Mark the elements that were just written as undefined, wherever `origins` is not 0."""
        origins = np.broadcast_to(origins, view.shape)
        lanes = origins != 0
        if not lanes.any():
            return
        self._defined.spoil(view, lanes)
        if not self._on_chip:
            self._claimed.clear()
        if self._origins is None:
            self._origins = np.full(self.size, UNWRITTEN, np.uint16)
        width = (view.dtype.bits + 7) // 8
        places, causes = first_bytes(view)[lanes], origins[lanes]
        inside = (places >= 0) & (places + width <= self.size)
        for byte in range(width):
            self._origins[places[inside] + byte] = causes[inside]

    def undefined_bytes(self) -> tuple[Array, Array]:
        """The addresses of the bytes that were written with undefined values, and the origin of each."""
        if self._origins is None:
            return np.zeros(0, np.int64), np.zeros(0, np.uint16)
        addresses = self._defined.undefined_bytes()
        addresses = addresses[self._origins[addresses] != UNWRITTEN]
        return addresses, self._origins[addresses]

    def _reach(self, view: View) -> None:
        """Grow to hold the view, if this memory may."""
        start, pattern = view.footprint()
        if (count := view.layout.size) > _USUAL_SIZE:
            what = f"an operand of {view.layout.text}"
            if count > _STRAY_SIZE.value and (start < 0 or start + pattern.extent > max(self.size, self.limit)):
                raise HugeOperand(_STRAY_SIZE.refusal(f"{what} that does not fit in {view.space}"))
            if count > _VIEW_SIZE.value:
                raise HugeOperand(_VIEW_SIZE.refusal(what))
        data = self.data
        if not self.size < start + pattern.extent <= self.limit:
            return
        more = min(max(start + pattern.extent, 2 * self.size), self.limit) - self.size
        self._data = np.zeros(self.size + more, np.uint8)
        self._data[: self.size] = data
        if self._origins is not None:
            self._origins = np.pad(self._origins, (0, more), constant_values=UNWRITTEN)
        self.size += more
        self._defined.grow(self.size)
        self._windows.clear()
        self._claimed.clear()

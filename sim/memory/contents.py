"""A memory's bytes, and which of them nothing has defined.

Accesses outside a memory read as zero and write nothing. The checker reports them from the timeline.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletick.sim.dtypes import I1, U8, UNSIGNED, Array, DType
from tiletick.sim.io.limits import BUFFER_SIZE
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View, layout
from tiletick.sim.memory.history import Histories, History

UNWRITTEN = 0xFFFF
"""The origin of bytes that nothing has written. Other origins index `Run.origins`; 0 means defined."""

_VIEW_SIZE = BUFFER_SIZE.part(256, "elements")
_STRAY_SIZE = BUFFER_SIZE.part(8192, "elements")
"""A view that reaches outside its memory is taken element by element, with some 40 bytes of indices for each."""
_ZEROS = memoryview(bytes(1 << 20))
_MOST_REMEMBERED = 4096


class HugeOperand(InputError):
    """Its values cannot be computed, but a run without them can still say what is wrong with it."""


class Use:
    """The views of one memory that a computation takes. It reads them, but for the last if it `writes`."""

    def __init__(self, views: Sequence[View], writes: bool) -> None:
        self.reads, self.written = (views[:-1], views[-1]) if writes else (views, None)
        self.stored = [packed(view) or view for view in views]
        """As arrays can show them."""
        spans = [view.footprint() for view in self.stored]
        self.start = min(start for start, _ in spans)
        self.end = max(start + pattern.extent for start, pattern in spans)
        self.is_usual = all(0 < view.layout.size <= len(_ZEROS) for view in views)
        self.arrays = [(view.shape, view.dtype.numpy, view.address, view.layout.byte_strides) for view in self.stored]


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
        self._undefined: bytearray | None = None  # a bit for each bit; None while everything is defined
        self._origins: Array | None = None  # for each byte that holds a value made from undefined bytes
        self._histories = Histories()
        self._history = self._histories.first
        self._marked = self._history  # the state that `_undefined` shows, which is brought up to date when it is read
        self._reached = 0  # no byte from here on has been marked as defined
        self._windows: dict[View, Array] = {}
        self._claimed: dict[Use, tuple[Array, ...]] = {}

    @property
    def data(self) -> Array:
        if self._data is None:
            self._data = self._fill().reshape(-1).view(np.uint8) if self._fill else np.zeros(self.size, np.uint8)
            self._undefined = None if self._starts_defined else bytearray(b"\xff") * self.size
        return self._data

    @property
    def is_defined(self) -> bool:
        """Whether every byte is known to be, with no need to look."""
        return self._starts_defined and self._undefined is None

    def share_history(self, other: "Memory") -> None:
        """Both are new, and alike. What either learns about defined bytes then serves the other too."""
        self._histories = other._histories
        self._history = self._marked = self._histories.first

    def copy(self, *, now: bool = False) -> "Memory":
        """Another memory that starts with these bytes. Unless `now`, bytes not yet made are left to `fill`."""
        fill = self.data.copy().copy if now or self._data is not None else self._fill
        return Memory(self.size, limit=self.limit, defined=self._starts_defined, fill=fill, on_chip=self._on_chip)

    def forget(self) -> None:
        """Return every byte to its first state, defined or not, as when a new block takes the core."""
        self._origins = None
        self._history = self._histories.first
        if self._starts_defined:
            self._undefined, self._marked = None, self._history

    def read(self, view: View) -> Array:
        """The view's elements. The array may share the memory's bytes."""
        if (window := self._window(view)) is not None:
            return window
        self._reach(view)
        return _get(self.data, view, view.dtype)

    def read_defined(self, view: View) -> Array | None:
        """The memory's own bytes for the usual operand: of whole bytes, inside, and all defined. None for any other."""
        window = self._window(view)
        return window if window is not None and self._has_defined(view) else None

    def write(self, view: View, values: Any) -> None:
        """Store values, which broadcast to the view's shape, and mark their bytes as defined."""
        if (window := self._window(view)) is not None:
            window[...] = values
        else:
            self._reach(view)
            _put(self.data, view, view.dtype, values)
        if self._undefined is not None:
            self._define(view)

    def claim(self, use: Use, unused: int = 0) -> tuple[Array, ...] | None:
        """The arrays of a use on chip, whose output counts as written from now on. None if it has to go the long way."""
        try:
            arrays = self._claimed[use]
            self._history = self._history[use]
        except KeyError:
            return self._first_claim(use)
        return arrays

    def claim_shifted(self, use: Use, shift: int) -> tuple[Array, ...] | None:
        """The same in global memory, `shift` bytes further on."""
        data = self._data
        if data is None or use.start + shift < 0 or use.end + shift > self.size or not use.is_usual:
            return None
        # Global memory never forgets, so its one state only gathers what is known to be defined.
        if self._undefined is not None and (use, shift) not in self._history:
            if not all(self._is_marked(view, shift) for view in use.reads):
                return None
            if use.written:
                self._mark(use.written, shift)
            self._histories.learn(self._history, (use, shift), self._history)
        arrays: tuple[Array, ...] = ()
        for shape, dtype, address, strides in use.arrays:
            arrays += (np.ndarray(shape, dtype, data, address + shift, strides),)
        return arrays

    def _first_claim(self, use: Use) -> tuple[Array, ...] | None:
        if (arrays := self._claimed.get(use)) is None:
            if use.start < 0 or use.end > self.size or not use.is_usual:
                return None
            if len(self._claimed) >= _MOST_REMEMBERED:
                self._claimed.clear()
            data = self.data
            arrays = tuple([np.ndarray(shape, dtype, data, at, strides) for shape, dtype, at, strides in use.arrays])
            self._claimed[use] = arrays
        before = self._history
        if use in before:
            self._history = before[use]
            return arrays
        if not all(map(self._has_defined, use.reads)):
            return None
        if use.written and self._undefined is not None:
            self._define(use.written)
        self._histories.learn(before, use, self._history)
        return arrays

    def _window(self, view: View) -> Array | None:
        """The array that a view is, if it is of whole bytes and inside the memory."""
        if self._on_chip and (window := self._windows.get(view)) is not None:
            return window
        data, form = self._data, view.layout
        if data is None or form.dtype.bits < 8 or not 0 < form.size <= len(_ZEROS) or not _inside(data, view):
            return None
        window = np.ndarray(form.shape, form.dtype.numpy, data, view.address, form.byte_strides)
        if self._on_chip:
            if len(self._windows) >= _MOST_REMEMBERED:
                self._windows.clear()
            self._windows[view] = window
        return window

    def _has_defined(self, view: View) -> bool:
        """Of a view that has been read."""
        if self._undefined is None:
            return True
        if not self._on_chip:
            return self._is_marked(view)
        history = self._history
        if view in history:
            return history[view] is history
        defined = self._is_marked(view)
        if defined and _inside(self.data, view):
            self._histories.learn(history, view, history)
        return defined

    def _define(self, view: View) -> None:
        history = self._history
        if not self._on_chip:
            self._mark(view)
        elif view in history:
            self._history = history[view]
        elif not _inside(self.data, view):
            self._leave_history()
            self._mark(view)
        else:
            self._history = history if self._is_marked(view) else History(history, view)
            self._histories.learn(history, view, self._history)

    def _leave_history(self) -> None:
        """Before a change that no other memory could repeat."""
        self._bits()
        self._history = self._marked = History()

    def _bits(self) -> bytearray:
        """`_undefined`, brought up to date."""
        assert self._undefined is not None
        state, written = self._history, []
        while state is not self._marked and state.before is not None and state.written:
            written.append(state.written)
            state = state.before
        if state is not self._marked:
            self._undefined[: self._reached] = b"\xff" * self._reached
        self._marked = self._history
        for view in written:
            self._mark(view)
        return self._undefined

    def _is_marked(self, view: View, shift: int = 0) -> bool:
        undefined, form = self._bits(), view.layout
        start = view.base + shift + view.offset * form.width
        if form.width and form.nbytes <= len(_ZEROS) and 0 <= start <= self.size - form.nbytes:
            return undefined.startswith(_ZEROS[: form.nbytes], start)
        bits = _get(np.frombuffer(undefined, np.uint8), view.shifted(shift), UNSIGNED[form.dtype.bits])
        return not np.count_nonzero(bits)

    def _mark(self, view: View, shift: int = 0) -> None:
        assert self._undefined is not None
        start, pattern = view.footprint()
        start += shift
        if view.layout.width and pattern.run <= len(_ZEROS) and 0 <= start <= self.size - pattern.run:
            end = start + pattern.run
            self._undefined[start:end] = _ZEROS[: pattern.run]
        else:
            end = min(start + pattern.extent, self.size)
            _put(np.frombuffer(self._undefined, np.uint8), view.shifted(shift), UNSIGNED[view.dtype.bits], 0)
        if end > self._reached:
            self._reached = end

    def origins(self, view: View) -> Array | None:
        """For each element, why it is undefined, or 0. None when all are defined."""
        if self._has_defined(view):
            return None
        lanes = _get(np.frombuffer(self._bits(), np.uint8), view, UNSIGNED[view.dtype.bits]) != 0
        if not lanes.any():
            return None
        known = UNWRITTEN if self._origins is None else self._origins.take(_first_bytes(view), mode="clip")
        return np.where(lanes, known, 0).astype(np.uint16)

    def taint(self, view: View, origins: Any) -> None:
        """Mark the elements that were just written as undefined, wherever `origins` is not 0."""
        origins = np.broadcast_to(origins, view.shape)
        lanes = origins != 0
        if not lanes.any():
            return
        if self._undefined is None:
            self._undefined = bytearray(self.size)
        self._leave_history()
        if self._origins is None:
            self._origins = np.full(self.size, UNWRITTEN, np.uint16)
        raw = UNSIGNED[view.dtype.bits]
        ones = np.invert(np.zeros((), raw.numpy))
        _put(np.frombuffer(self._undefined, np.uint8), view, raw, lanes * ones)
        places, causes = _first_bytes(view)[lanes], origins[lanes]
        inside = (places >= 0) & (places + (raw.bits + 7) // 8 <= self.size)
        for byte in range((raw.bits + 7) // 8):
            self._origins[places[inside] + byte] = causes[inside]

    def undefined_bytes(self) -> tuple[Array, Array]:
        """The addresses of the bytes that were written with undefined values, and the origin of each."""
        if self._undefined is None or self._origins is None:
            return np.zeros(0, np.int64), np.zeros(0, np.uint16)
        addresses = np.flatnonzero(np.frombuffer(self._bits(), np.uint8))
        addresses = addresses[self._origins[addresses] != UNWRITTEN]
        return addresses, self._origins[addresses]

    def _reach(self, view: View) -> None:
        """Grow to hold the view, if this memory may."""
        start, pattern = view.footprint()
        if (count := view.layout.size) > len(_ZEROS):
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
        if self._undefined is not None:
            self._undefined = self._undefined + (b"\0" if self._starts_defined else b"\xff") * more
        if self._origins is not None:
            self._origins = np.pad(self._origins, (0, more), constant_values=UNWRITTEN)
        self.size += more
        self._windows.clear()
        self._claimed.clear()


def _bit_addresses(view: View) -> Array:
    return np.asarray(view.base * 8 + (view.offset + view.layout.element_offsets()) * view.dtype.bits)


def _first_bytes(view: View) -> Array:
    return np.asarray(_bit_addresses(view) >> 3)


def _inside(data: Array, view: View) -> bool:
    start, pattern = view.footprint()
    return start >= 0 and start + pattern.extent <= len(data)


def packed(view: View) -> View | None:
    """The bytes of a mask whose rows fill whole bytes. None for any other view."""
    form = view.layout
    if form.dtype is not I1 or view.offset % 8 or not form.size:
        return None
    shape, strides = ((form.size,), (1,)) if form.contiguous else (form.shape, form.strides)
    if strides[-1] != 1 or shape[-1] % 8 or any(stride % 8 for stride in strides[:-1]):
        return None
    rows = layout(U8, (*shape[:-1], shape[-1] // 8), (*(stride // 8 for stride in strides[:-1]), 1))
    return View(view.allocation, view.address, 0, rows)


def unpack(stored: Array, shape: tuple[int, ...]) -> Array:
    """A mask, from the elements of its `packed` view."""
    return np.unpackbits(stored, None, None, "little").view(np.bool_).reshape(shape)


def _get(data: Array, view: View, dtype: DType) -> Array:
    form, bits = view.layout, dtype.bits
    if not form.size or not len(data):
        return np.zeros(form.shape, dtype.numpy)
    if bits >= 8 and _inside(data, view):
        return np.ndarray(form.shape, dtype.numpy, data, view.address, form.byte_strides)
    if (stored := packed(view)) and _inside(data, stored):
        return unpack(_get(data, stored, U8), form.shape)
    addresses = _bit_addresses(view).reshape(-1)
    places = (addresses >> 3)[:, None] + np.arange((bits + 7) // 8)
    inside = (places[:, :1] >= 0) & (places[:, -1:] < len(data))
    raw: Array = data.take(places, mode="clip") * inside
    if bits < 8:
        field = (raw[:, 0] >> (addresses & 7)) & ((1 << bits) - 1)
        sign = 1 << (bits - 1) if dtype.kind == "int" else 0
        raw = ((field ^ sign) - sign).astype(dtype.numpy)
    return raw.view(dtype.numpy).reshape(form.shape)


def _put(data: Array, view: View, dtype: DType, values: Any) -> None:
    form, bits = view.layout, dtype.bits
    if not form.size:
        return
    if bits >= 8 and _inside(data, view):
        np.ndarray(form.shape, dtype.numpy, data, view.address, form.byte_strides)[...] = values
        return
    elements = np.empty(form.shape, dtype.numpy)
    elements[...] = values
    elements = elements.reshape(-1)
    if (stored := packed(view)) and _inside(data, stored):
        _put(data, stored, U8, np.packbits(elements, bitorder="little").reshape(stored.shape))
        return
    addresses = _bit_addresses(view).reshape(-1)
    inside = (addresses >= 0) & (addresses + bits <= len(data) * 8)
    addresses, elements = addresses[inside], elements[inside]
    if bits >= 8:
        data[(addresses >> 3)[:, None] + np.arange(bits // 8)] = elements.view(np.uint8).reshape(-1, bits // 8)
        return
    mask, shifts = (1 << bits) - 1, addresses & 7
    np.bitwise_and.at(data, addresses >> 3, (~(mask << shifts)).astype(np.uint8))
    np.bitwise_or.at(data, addresses >> 3, ((elements.astype(np.int64) & mask) << shifts).astype(np.uint8))

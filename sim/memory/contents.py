"""A memory's bytes, and which of them nothing has defined.

Accesses outside a memory read as zero and write nothing. The checker reports them from the timeline.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiletick.sim.dtypes import I1, UNSIGNED, Array, DType
from tiletick.sim.io.limits import BUFFER_SIZE
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View

UNWRITTEN = 0xFFFF
"""The origin of bytes that nothing has written. Other origins index `Run.origins`; 0 means defined."""

_VIEW_SIZE = BUFFER_SIZE.part(256, "elements")
_STRAY_SIZE = BUFFER_SIZE.part(8192, "elements")
"""A view that reaches outside its memory is taken element by element, with some 40 bytes of indices for each."""
_ZEROS = memoryview(bytes(1 << 20))
_MAX_WINDOWS = 512

_Window = tuple[Array, int, int, memoryview]
"""A contiguous view's elements, its first byte, its end, and as many zero bytes."""


class HugeOperand(InputError):
    """Its values cannot be computed, but a run without them can still say what is wrong with it."""


class Memory:
    def __init__(
        self, size: int, *, limit: int | None = None, defined: bool = True, fill: Callable[[], Array] | None = None
    ) -> None:
        """`size` bytes that grow on demand up to `limit`. They are made on first use, by `fill` or as zeros."""
        self.size = size
        self.limit = size if limit is None else limit
        self._starts_defined = defined
        self._fill = fill
        self._data: Array | None = None
        self._undefined: bytearray | None = None  # a bit for each bit; None while everything is defined
        self._origins: Array | None = None  # for each byte that holds a value made from undefined bytes
        self._windows: dict[View, _Window] = {}
        self._reached = 0  # no byte from here on has been written

    @property
    def data(self) -> Array:
        if self._data is None:
            self._data = self._fill().reshape(-1).view(np.uint8) if self._fill else np.zeros(self.size, np.uint8)
            self.forget()
        return self._data

    @property
    def is_defined(self) -> bool:
        """Whether every byte is known to be, with no need to look."""
        return self._starts_defined and self._undefined is None

    def copy(self, *, now: bool = False) -> "Memory":
        """Another memory that starts with these bytes. Unless `now`, bytes not yet made are left to `fill`."""
        fill = self.data.copy().copy if now or self._data is not None else self._fill
        return Memory(self.size, limit=self.limit, defined=self._starts_defined, fill=fill)

    def forget(self) -> None:
        """Return every byte to its first state, defined or not, as when a new block takes the core."""
        self._origins = None
        if self._starts_defined or self._data is None:
            self._undefined = None
        elif self._undefined is None:
            self._undefined = bytearray(b"\xff") * self.size
        else:
            self._undefined[: self._reached] = b"\xff" * self._reached

    def read(self, view: View) -> Array:
        """The view's elements. The array may share the memory's bytes."""
        if window := self._windows.get(view) or self._window(view):
            return window[0]
        self._reach(view)
        return _get(self.data, view, view.dtype)

    def write(self, view: View, values: Any) -> None:
        """Store values, which broadcast to the view's shape, and mark their bytes as defined."""
        if window := self._windows.get(view) or self._window(view):
            elements, start, end, zeros = window
            elements[...] = values
            if self._undefined is not None:
                self._undefined[start:end] = zeros
            return
        self._reach(view)
        _put(self.data, view, view.dtype, values)
        if self._undefined is not None:
            _put(np.frombuffer(self._undefined, np.uint8), view, UNSIGNED[view.dtype.bits], 0)

    def read_defined(self, view: View) -> Array | None:
        """The short way for the usual operand: contiguous, inside the memory, and all defined. None for any other."""
        window = self._windows.get(view) or self._window(view)
        if window and (self._undefined is None or self._undefined.startswith(window[3], window[1])):
            return window[0]
        return None

    def _window(self, view: View) -> _Window | None:
        _, base, offset, form = view
        start = base + offset * form.width
        end = start + form.nbytes
        if not form.width or self._data is None or start < 0 or end > self.size or form.nbytes > len(_ZEROS):
            return None
        window = np.ndarray(form.shape, form.dtype.numpy, self._data, start), start, end, _ZEROS[: form.nbytes]
        if not self._starts_defined:  # on chip, the same few views come round again and again
            if len(self._windows) >= _MAX_WINDOWS:
                self._windows.clear()
            self._windows[view] = window
            self._reached = max(self._reached, end)
        return window

    def origins(self, view: View) -> Array | None:
        """For each element, why it is undefined, or 0. None when all are defined."""
        undefined = self._undefined
        if undefined is None or self.read_defined(view) is not None:
            return None
        lanes = _get(np.frombuffer(undefined, np.uint8), view, UNSIGNED[view.dtype.bits]) != 0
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
        addresses = np.flatnonzero(np.frombuffer(self._undefined, np.uint8))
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
        grows = self.size < start + pattern.extent <= self.limit
        self._reached = max(self._reached, min(start + pattern.extent, self.limit if grows else self.size))
        if not grows:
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


def _bit_addresses(view: View) -> Array:
    return np.asarray(view.base * 8 + (view.offset + view.layout.element_offsets()) * view.dtype.bits)


def _first_bytes(view: View) -> Array:
    return np.asarray(_bit_addresses(view) >> 3)


def _inside(data: Array, view: View) -> bool:
    start, pattern = view.footprint()
    return start >= 0 and start + pattern.extent <= len(data)


def _whole_bytes_of_bits(data: Array, view: View) -> bool:
    form = view.layout
    return form.dtype is I1 and form.contiguous and not (view.offset | form.size) % 8 and _inside(data, view)


def _get(data: Array, view: View, dtype: DType) -> Array:
    form, bits = view.layout, dtype.bits
    if not form.size or not len(data):
        return np.zeros(form.shape, dtype.numpy)
    if bits >= 8 and _inside(data, view):
        return np.ndarray(form.shape, dtype.numpy, data, view.address, form.byte_strides)
    if _whole_bytes_of_bits(data, view):
        packed = data[view.address : view.address + form.nbytes]
        return np.unpackbits(packed, bitorder="little").view(np.bool_).reshape(form.shape)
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
    if _whole_bytes_of_bits(data, view):
        data[view.address : view.address + form.nbytes] = np.packbits(elements, bitorder="little")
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

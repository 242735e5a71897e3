"""Reads and writes the elements of any view in an array of bytes. Those outside read as zero and are not written."""

from math import prod
from typing import Any

import numpy as np

from tiletick.sim.dtypes import I1, U8, Array, DType
from tiletick.sim.ir.layout import View, layout


def _bit_addresses(view: View) -> Array:
    return np.asarray(view.base * 8 + (view.offset + view.layout.element_offsets()) * view.dtype.bits)


def first_bytes(view: View) -> Array:
    return np.asarray(_bit_addresses(view) >> 3)


def is_inside(data: Array, view: View) -> bool:
    start, pattern = view.footprint()
    return start >= 0 and start + pattern.extent <= len(data)


def packed(view: View) -> View | None:
    """The bytes of a mask whose rows each start a byte. None for any other view. A contiguous mask is one row."""
    form = view.layout
    if form.dtype is not I1 or view.offset % 8 or not form.size:
        return None
    shape, strides = ((form.size,), (1,)) if form.contiguous else (form.shape, form.strides)
    if strides[-1] != 1 or any(stride % 8 for stride in strides[:-1]):
        return None
    rows = layout(U8, (*shape[:-1], (shape[-1] + 7) // 8), (*(stride // 8 for stride in strides[:-1]), 1))
    return View(view.allocation, view.address, 0, rows)


def unpack(stored: Array, shape: tuple[int, ...]) -> Array:
    """A mask, from the elements of its `packed` view."""
    if prod(shape) == 8 * stored.size:
        return np.unpackbits(stored, None, None, "little").view(np.bool_).reshape(shape)
    length = prod(shape) // prod(stored.shape[:-1])
    return np.unpackbits(stored, -1, length, "little").view(np.bool_).reshape(shape)


def pack(values: Any, shape: tuple[int, ...], stored_shape: tuple[int, ...]) -> Array:
    """The other way. The values broadcast to the mask's `shape`, and a row's last byte is filled out with zeros."""
    lanes = values
    if type(values) is not np.ndarray or values.shape != shape or values.dtype.kind != "b":
        lanes = np.empty(shape, np.bool_)
        lanes[...] = values
    if lanes.size == 8 * prod(stored_shape):
        return np.packbits(lanes, None, "little").reshape(stored_shape)
    return np.packbits(lanes.reshape(*stored_shape[:-1], -1), -1, "little")


def spare_bits(mask: View) -> int:
    """Those of each row's last byte that are not the mask's."""
    length = mask.layout.size if mask.layout.contiguous else mask.shape[-1]
    return 0xFF & 0xFF << length % 8 if length % 8 else 0


def store_packed(stored: Array, spare: int, values: Array) -> None:
    """Writes what `pack` gave, and leaves the `spare_bits` as they are."""
    if spare:
        values = values.copy()
        values[..., -1] |= stored[..., -1] & spare
    stored[...] = values


def get_elements(data: Array, view: View, dtype: DType) -> Array:
    form, bits = view.layout, dtype.bits
    if not form.size or not len(data):
        return np.zeros(form.shape, dtype.numpy)
    if bits >= 8 and is_inside(data, view):
        return np.ndarray(form.shape, dtype.numpy, data, view.address, form.byte_strides)
    if (stored := packed(view)) and is_inside(data, stored):
        return unpack(get_elements(data, stored, U8), form.shape)
    addresses = _bit_addresses(view).reshape(-1)
    places = (addresses >> 3)[:, None] + np.arange((bits + 7) // 8)
    inside = (places[:, :1] >= 0) & (places[:, -1:] < len(data))
    raw: Array = data.take(places, mode="clip") * inside
    if bits < 8:
        field = (raw[:, 0] >> (addresses & 7)) & ((1 << bits) - 1)
        sign = 1 << (bits - 1) if dtype.kind == "int" else 0
        raw = ((field ^ sign) - sign).astype(dtype.numpy)
    return raw.view(dtype.numpy).reshape(form.shape)


def put_elements(data: Array, view: View, dtype: DType, values: Any) -> None:
    form, bits = view.layout, dtype.bits
    if not form.size:
        return
    if bits >= 8 and is_inside(data, view):
        np.ndarray(form.shape, dtype.numpy, data, view.address, form.byte_strides)[...] = values
        return
    if (stored := packed(view)) and is_inside(data, stored):
        store_packed(get_elements(data, stored, U8), spare_bits(view), pack(values, form.shape, stored.shape))
        return
    elements = np.empty(form.shape, dtype.numpy)
    elements[...] = values
    elements = elements.reshape(-1)
    addresses = _bit_addresses(view).reshape(-1)
    inside = (addresses >= 0) & (addresses + bits <= len(data) * 8)
    addresses, elements = addresses[inside], elements[inside]
    if bits >= 8:
        data[(addresses >> 3)[:, None] + np.arange(bits // 8)] = elements.view(np.uint8).reshape(-1, bits // 8)
        return
    mask, shifts = (1 << bits) - 1, addresses & 7
    np.bitwise_and.at(data, addresses >> 3, (~(mask << shifts)).astype(np.uint8))
    np.bitwise_or.at(data, addresses >> 3, ((elements.astype(np.int64) & mask) << shifts).astype(np.uint8))

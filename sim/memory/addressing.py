"""Reads and writes the elements of any view in an array of bytes. Those outside read as zero and are not written."""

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
    elements = np.empty(form.shape, dtype.numpy)
    elements[...] = values
    elements = elements.reshape(-1)
    if (stored := packed(view)) and is_inside(data, stored):
        put_elements(data, stored, U8, np.packbits(elements, bitorder="little").reshape(stored.shape))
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

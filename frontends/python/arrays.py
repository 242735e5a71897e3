"""The caller's memory behind a numpy array or a torch tensor."""

import ctypes
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array, DType, dtype_named

_TRITON_NAMES = {"f16": "fp16", "f32": "fp32", "f64": "fp64", "f8e4m3": "fp8e4nv", "f8e5m2": "fp8e5"}
_OUR_NAMES = {theirs: ours for ours, theirs in _TRITON_NAMES.items()} | {"int1": "i1", "u1": "i1"}


def type_name(dtype: DType) -> str:
    """As Triton writes it in a signature."""
    return _TRITON_NAMES.get(dtype.name, dtype.name)


def dtype_of(named: object) -> DType | None:
    """Of a numpy, torch or Triton type, or of its name."""
    if isinstance(named, type) and issubclass(named, np.generic):
        named = np.dtype(named)
    name = str(named).removeprefix("tl.").removeprefix("triton.language.")
    return dtype_named(_OUR_NAMES.get(name, name))


def element_type(name: str, named: object) -> DType:
    if (dtype := dtype_of(named)) is None:
        raise TypeError(f"the argument `{name}` holds {named}, which a kernel cannot point to")
    return dtype


class Span(NamedTuple):
    """Host addresses, from the lowest byte to just past the highest."""

    low: int
    high: int

    @property
    def size(self) -> int:
        return self.high - self.low

    def holds(self, other: "Span") -> bool:
        return self.low <= other.low and other.high <= self.high

    def hull(self, *others: "Span") -> "Span":
        spans = (self, *others)
        return Span(min(span.low for span in spans), max(span.high for span in spans))

    def data(self) -> Array:
        """The bytes themselves, not a copy."""
        return np.frombuffer(memoryview((ctypes.c_uint8 * self.size).from_address(self.low)), np.uint8)


@dataclass
class TensorWrapper:
    """An array that is to be read as another type."""

    base: Any
    dtype: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base, name)


class HostArray(NamedTuple):
    name: str
    dtype: DType
    address: int
    span: Span
    """From its lowest element to its highest."""
    storage: Span
    """The allocation that it is a view of. A kernel that goes further is out of bounds."""
    writable: bool
    owner: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    is_address: bool = False
    """The caller gave only an address, so `span` is a guess at what the kernel will use."""


def host_array(name: str, value: Any) -> HostArray | None:
    if isinstance(value, TensorWrapper):
        base = host_array(name, value.base)
        return base and base._replace(dtype=element_type(name, value.dtype))
    if isinstance(value, np.ndarray):
        address, size, strides, writable = value.ctypes.data, value.itemsize, value.strides, value.flags.writeable
    elif is_tensor(value):
        address, size, writable = value.data_ptr(), value.element_size(), True
        strides = tuple(stride * size for stride in value.stride())
        if value.is_meta:
            raise TypeError(f"the argument `{name}` is a meta tensor, which has no memory")
    else:
        return None
    shape = tuple(value.shape)
    reaches = [(count - 1) * stride for count, stride in zip(shape, strides)]
    span = Span(address + sum(r for r in reaches if r < 0), address + sum(r for r in reaches if r > 0) + size)
    if 0 in shape:
        span = Span(address, address)
    storage = _storage(value)
    if not (storage and storage.holds(span)):  # torch gives an empty view the address 0
        storage = span
    return HostArray(name, element_type(name, value.dtype), address, span, storage, writable, value, shape, strides)


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _storage(value: Any) -> Span | None:
    """Follows numpy's chain of bases to what owns the bytes."""
    if is_tensor(value):
        storage = value.untyped_storage()
        return Span(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    base = value.obj if isinstance(value, memoryview) else getattr(value, "base", None)
    if base is not None and (span := _storage(base)):
        return span
    if isinstance(value, np.ndarray):
        return Span(*np.lib.array_utils.byte_bounds(value))
    try:
        return Span(*np.lib.array_utils.byte_bounds(np.frombuffer(value, np.uint8)))
    except (TypeError, ValueError, BufferError):  # an owner that does not show its bytes
        return None

"""Finds the arrays behind bare addresses: in integers, as a grouped matmul has them, or from a `data_ptr()` method.

Only memory that belongs to a live array is ever given to a kernel.
"""

import gc
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from tiletick.frontends.python.arrays import HostArray, Span, element_type, host_array
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import InputError

_MAX_TABLE_BYTES = 1 << 20
_DEPTH = 3
_MAX_ITEMS = 1 << 16
_LOWEST_ADDRESS = 1 << 22
"""A smaller integer is a size or an index, and not worth a search of all objects."""


def pointed_to(leaves: Sequence[object]) -> list[HostArray]:
    """The arrays that a launch's integers, or its tables of them, point into."""
    addresses = [np.array([leaf for leaf in leaves if isinstance(leaf, int) and 0 < leaf < 1 << 63], np.int64)]
    for leaf in leaves:
        if isinstance(leaf, HostArray) and leaf.dtype.name in ("i64", "u64") and leaf.span.size <= _MAX_TABLE_BYTES:
            addresses.append(np.ndarray(leaf.span.size // 8, np.int64, leaf.span.data()))
    wanted = np.concatenate(addresses)
    found, wanted = _holding(wanted, _arrays(_variables(), _DEPTH, set()))
    if (wanted >= _LOWEST_ADDRESS).any():
        found += _holding(wanted, _all_arrays())[0]
    return found


def _holding(addresses: Array, arrays: Iterable[HostArray]) -> tuple[list[HostArray], Array]:
    """The arrays that some of the addresses point into, and the other addresses."""
    distinct = {array.span: array for array in arrays}.values()
    found = [array for array in distinct if _within(array.span, addresses).any()]
    for array in found:
        addresses = addresses[~_within(array.span, addresses)]
    for array in distinct:
        if (inside := _within(array.storage, addresses)).any():
            reach = Span(int(addresses[inside].min()), int(addresses[inside].max()) + 1)
            found.append(array._replace(span=reach, is_address=True))
            addresses = addresses[~inside]
    return found, addresses


def _within(span: Span, addresses: Any) -> Any:
    return (span.low <= addresses) & (addresses < span.high)


def is_pointer(value: Any) -> bool:
    """Triton's own test."""
    return not isinstance(value, type) and hasattr(value, "data_ptr") and hasattr(value, "dtype")


def behind_pointer(name: str, pointer: Any) -> HostArray:
    """The array that holds `pointer.data_ptr()`: one of the object's own, of the calling code's, or any other."""
    dtype, address = element_type(name, pointer.dtype), operator.index(pointer.data_ptr())
    span = Span(address, address)
    if not address:
        return HostArray(name, dtype, address, span, span, True, pointer, (), ())
    nearby = _arrays(chain([(name, pointer)], _variables()), _DEPTH, set())
    for array in chain(nearby, _all_arrays()):
        if _within(array.storage, address):
            span = array.span if _within(array.span, address) else span
            return array._replace(name=name, dtype=dtype, address=address, span=span, shape=(), is_address=True)
    raise InputError(f"`{name}.data_ptr()` is {address:#x}, which is in no live numpy array or torch tensor")


def _all_arrays() -> Iterator[HostArray]:
    """Slow. The collector does not list numpy arrays, so they are found through what refers to them."""
    kinds = (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray))
    objects = gc.get_objects()
    for _ in range(_DEPTH):
        yield from _arrays((("an array", value) for value in objects if issubclass(type(value), kinds)), 0, set())
        objects = [value for value in gc.get_referents(*objects) if not gc.is_tracked(value)]


def _variables() -> Iterator[tuple[str, Any]]:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "tiletick.frontends.python.process":
        if not str(frame.f_globals.get("__name__")).startswith(("tiletick.", "_pytest.", "pluggy.")):
            yield from [*frame.f_locals.items(), *frame.f_globals.items()]
        frame = frame.f_back


def _arrays(named: Iterable[tuple[str, Any]], depth: int, seen: set[int]) -> Iterator[HostArray]:
    for name, value in named:
        if id(value) in seen or isinstance(value, ModuleType | type) or name.startswith("__"):
            continue
        seen.add(id(value))
        with suppress(TypeError, RuntimeError):  # an array that no kernel could take
            if array := host_array(name, value):
                yield array
            elif depth:
                yield from _arrays(_parts(name, value), depth - 1, seen)


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return [(f"{name}[{key!r}]", item) for key, item in items] if len(value) <= _MAX_ITEMS else []
    return [(f"{name}.{key}", item) for key, item in getattr(value, "__dict__", {}).items()]

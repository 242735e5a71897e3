"""Finds the arrays that a kernel reaches through addresses held in integers, as a grouped matmul does.

Only memory that belongs to an array which the calling code can still name is ever given to a kernel.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from tiletick.frontends.triton.arguments import HostArray, Leaf, host_array

_MAX_TABLE_BYTES = 1 << 20
_DEPTH = 3
_MAX_ITEMS = 1 << 16


def pointed_to(leaves: Sequence[Leaf]) -> list[HostArray]:
    addresses = [np.array([leaf for leaf in leaves if isinstance(leaf, int) and 0 < leaf < 1 << 63], np.int64)]
    for leaf in leaves:
        if (
            isinstance(leaf, HostArray)
            and leaf.dtype.name in ("i64", "u64")
            and leaf.high - leaf.low <= _MAX_TABLE_BYTES
        ):
            addresses.append(np.array(leaf.owner.tolist(), np.uint64 if leaf.dtype.kind == "uint" else np.int64))
    wanted = np.concatenate([each.astype(np.int64).ravel() for each in addresses])
    arrays = {(array.low, array.high): array for array in _arrays(_variables(), _DEPTH, set())}
    return [array for (low, high), array in arrays.items() if ((low <= wanted) & (wanted < high)).any()]


def _variables() -> Iterator[tuple[str, Any]]:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "tiletick.frontends.triton.process":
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

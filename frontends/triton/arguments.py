"""A launch's Python arguments as a kernel's signature, its values, and buffers on the caller's own memory."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tiletick.frontends.python.addresses import behind_pointer, is_pointer
from tiletick.frontends.python.arrays import HostArray, Span, dtype_of, host_array, type_name
from tiletick.frontends.triton.descriptors import TensorDescriptor
from tiletick.frontends.triton.jit import KernelFunction
from tiletick.frontends.triton.language import MODULES
from tiletick.sim.dtypes import Array, DType
from tiletick.sim.io.launch_file import BufferSpec
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import GLOBAL, Allocation, MemoryId, View, layout
from tiletick.sim.memory.buffer import Buffer

tl: Any = MODULES["triton.language"]


class Unbacked(NamedTuple):
    """A pointer argument that a launch file describes, or that `warmup` knows only the type of."""

    name: str
    dtype: DType
    spec: BufferSpec | None = None


Leaf = HostArray | Unbacked | int | float


@dataclass
class Arguments:
    signature: dict[str, Any] = field(default_factory=dict)
    """The type of each run-time parameter, as Triton writes it."""
    constexprs: dict[str, Any] = field(default_factory=dict)
    leaves: list[Leaf] = field(default_factory=list)
    """The run-time values, with tuples and descriptors flattened."""
    ones: set[int] = field(default_factory=set)
    """The leaves that are the integer 1. Triton compiles these in, which is how it knows a stride to be contiguous."""


def classify(function: KernelFunction, named: Mapping[str, Any], general: Collection[str] = ()) -> Arguments:
    """The parameters in `general` are not specialised on their values."""
    arguments = Arguments()
    for parameter in function.params:
        name, value, first = parameter.name, named[parameter.name], len(arguments.leaves)
        kind = tl.constexpr(value) if parameter.is_constexpr else _flatten(name, value, arguments.leaves)
        if isinstance(kind, tl.constexpr):
            arguments.constexprs[name] = value.value if isinstance(value, tl.constexpr) else value
            continue
        declared = dtype_of(parameter.annotation)
        if declared and isinstance(value, int | float | np.number):
            kind = type_name(declared)
            arguments.leaves[first] = float(value) if declared.kind == "float" else int(value)
        arguments.signature[name] = kind
        if name not in general and not parameter.do_not_specialize:
            leaves = enumerate(arguments.leaves[first:], first)
            arguments.ones.update(number for number, leaf in leaves if type(leaf) is int and leaf == 1)
    return arguments


def _flatten(name: str, value: Any, leaves: list[Leaf]) -> Any:
    """Adds the value's leaves, and gives its type; or the value itself as a constexpr."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool | int | float):
        leaves.append(value)
        return _scalar_type(name, value)
    if pointer := _pointer(name, value):
        leaves.append(pointer)
        return f"*{type_name(pointer.dtype)}"
    if isinstance(value, TensorDescriptor):
        pointee = _flatten(name, value.base, leaves).removeprefix("*")
        leaves += map(int, (*value.shape, *value.strides))
        return f"tensordesc<{pointee}{list(map(int, value.block_shape))}, {value.padding}>"
    if isinstance(value, tuple):
        kinds = [_flatten(f"{name}[{number}]", item, leaves) for number, item in enumerate(value)]
        return type(value)(*kinds) if hasattr(value, "_fields") else tuple(kinds)
    if isinstance(value, tl.constexpr):
        return value
    if value is None or isinstance(value, str | tl.dtype | KernelFunction):
        return tl.constexpr(value)
    raise TypeError(f"the argument `{name}` is a {type(value).__name__}, which only a tl.constexpr parameter can take")


def _pointer(name: str, value: Any) -> HostArray | Unbacked | None:
    if isinstance(value, Unbacked):
        return value
    if isinstance(value, tl.constexpr):
        return None
    return host_array(name, value) or (behind_pointer(name, value) if is_pointer(value) else None)


def _scalar_type(name: str, value: float) -> str:
    if isinstance(value, bool):
        return "u1"
    if isinstance(value, float):
        return "fp32"
    for kind, low, high in (("i32", -(1 << 31), 1 << 31), ("i64", -(1 << 63), 1 << 63), ("u64", 0, 1 << 64)):
        if low <= value < high:
            return kind
    raise OverflowError(f"the argument `{name}` does not fit in 64 bits")


class Storage:
    """A launch's buffers. Arrays whose bytes overlap share one, so that the kernel and the checks see the aliasing.

    A view's buffer covers only the view, however large its storage, until `widen` is told that the kernel needs more.
    """

    def __init__(
        self, leaves: Sequence[Leaf], site: Site, *, also: Sequence[HostArray] = (), private: bool = False
    ) -> None:
        """The kernel may reach the arrays in `also` by their addresses. With `private`, it works on copies."""
        self.leaves, self.private, self._site = leaves, private, site
        self.arrays = {number: leaf for number, leaf in enumerate([*leaves, *also]) if isinstance(leaf, HostArray)}
        self.windows = {number: array.span for number, array in self.arrays.items()}
        """The part of each array's storage that the kernel is given."""
        self.has_views = any(array.span != array.storage for array in self.arrays.values())
        self.left_a_view = False
        """Then what the launch did depends on the storage around the views."""
        self.unwritten: set[MemoryId] = set()
        """The memories that the kernel is known not to write."""
        self._undo: list[tuple[Array, Array]] = []
        self._make_buffers()

    def widen(self, windows: Mapping[int, Span]) -> None:
        """Makes new buffers, after undoing what a launch has written to the old ones."""
        while self._undo:
            data, before = self._undo.pop()
            data[:] = before
        self.windows, self.left_a_view = {**self.windows, **windows}, True
        self._make_buffers()

    def copied(self) -> "Storage":
        """The same buffers, on new copies of the caller's bytes."""
        twin = copy(self)
        twin.private = True
        twin._make_buffers()
        return twin

    def _lend(self, data: Array, number: int) -> Array:
        if self.has_views and self.buffers[number].allocation.memory not in self.unwritten:
            self._undo.append((data, data.copy()))
        return data

    def _make_buffers(self) -> None:
        self.buffers: list[Buffer] = []
        self.values: list[Any] = list(self.leaves)
        """For each leaf, a number or a view of rank 0."""
        self.shared: list[Array] = []
        """The caller's bytes behind each buffer that has any."""
        self.exposures: dict[Allocation, Exposure] = {}
        self._read_only: list[tuple[Buffer, Array]] = []
        for group in _overlapping(self.windows):
            self._share(group)
        for number, leaf in enumerate(self.leaves):
            if isinstance(leaf, Unbacked) and (spec := leaf.spec):
                output = spec.role != "in"
                buffer = Buffer(
                    len(self.buffers), leaf.name, spec.nbytes, self._site, output=output, fill=spec.contents
                )
                self.buffers.append(buffer)
                self.values[number] = buffer.view(leaf.dtype, ())

    def _share(self, group: Sequence[int]) -> None:
        arrays = [self.arrays[number] for number in group]
        whole = Span.hull(*(self.windows[number] for number in group))
        data = whole.data()
        writable = whole.size > 0 and any(array.writable for array in arrays)
        name = "/".join(dict.fromkeys(array.name for array in arrays))
        fill = partial(self._lend, data, len(self.buffers)) if writable and not self.private else data.copy
        buffer = Buffer(len(self.buffers), name, whole.size, self._site, output=True, fill=fill)
        buffer.host_address = whole.low
        self.buffers.append(buffer)
        self.shared.append(data)
        self.exposures[buffer.allocation] = Exposure(whole.low, group)
        if not writable:
            self._read_only.append((buffer, data))
        for number, array in zip(group, arrays):
            allocation, window = buffer.allocation, self.windows[number]
            if window != whole or (window != array.span and len(group) > 1):
                start = window.low - whole.low
                allocation = Allocation(array.name, GLOBAL, allocation.memory, start, window.size, self._site, True)
                self.exposures[allocation] = Exposure(whole.low, [number])
            if number < len(self.leaves):
                self.values[number] = View(allocation, array.address - whole.low, 0, layout(array.dtype, ()))

    def written_buffers(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers if buffer.allocation.memory not in self.unwritten]

    def refuse_writes_to_read_only(self) -> None:
        for buffer, data in self._read_only:
            if not np.array_equal(buffer.memory.data, data):
                raise ValueError(f"the kernel writes to `{buffer.allocation.name}`, which is a read-only array")


class Exposure(NamedTuple):
    """What an allocation shows of the caller's memory."""

    origin: int
    """The host address of its memory's byte 0."""
    arrays: Sequence[int]
    """Keys of `Storage.arrays`."""


def _overlapping(windows: Mapping[int, Span]) -> list[list[int]]:
    groups: list[list[int]] = []
    end = 0
    for number in sorted(windows, key=lambda number: (windows[number].low, -windows[number].high)):
        if windows[number].low >= end:
            groups.append([])
        groups[-1].append(number)
        end = max(end, windows[number].high)
    return sorted(map(sorted, groups))

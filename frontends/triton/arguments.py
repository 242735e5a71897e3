"""A launch's Python arguments as a kernel's signature, its values, and buffers on the caller's own memory."""

import ctypes
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tiletick.frontends.triton.host.descriptors import TensorDescriptor, TensorWrapper
from tiletick.frontends.triton.jit import JITFunction
from tiletick.frontends.triton.language import MODULES
from tiletick.sim.dtypes import Array, DType, dtype_named
from tiletick.sim.launch import Buffer
from tiletick.sim.launch_file import BufferSpec
from tiletick.sim.layout import GLOBAL, Allocation, View, layout
from tiletick.sim.source import Site

tl: Any = MODULES["triton.language"]

_TRITON_NAMES = {"f16": "fp16", "f32": "fp32", "f64": "fp64", "f8e4m3": "fp8e4nv", "f8e5m2": "fp8e5"}
_OUR_NAMES = {theirs: ours for ours, theirs in _TRITON_NAMES.items()} | {"int1": "i1", "u1": "i1"}


def type_name(dtype: DType) -> str:
    """As Triton writes it in a signature."""
    return _TRITON_NAMES.get(dtype.name, dtype.name)


def dtype_of(named: object) -> DType | None:
    """Of a numpy, torch or Triton type, or of its name."""
    name = str(named).removeprefix("tl.").removeprefix("triton.language.")
    return dtype_named(_OUR_NAMES.get(name, name))


class HostArray(NamedTuple):
    """The caller's memory behind a pointer argument: from an array's lowest byte to just past its highest."""

    name: str
    dtype: DType
    address: int
    low: int
    high: int
    writable: bool
    owner: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""


def host_array(name: str, value: Any) -> HostArray | None:
    if isinstance(value, TensorWrapper):
        base = host_array(name, value.base)
        return base and base._replace(dtype=_element_type(name, value.dtype))
    if isinstance(value, np.ndarray):
        address, size, strides, writable = value.ctypes.data, value.itemsize, value.strides, value.flags.writeable
    elif _is_tensor(value):
        address, size, writable = value.data_ptr(), value.element_size(), True
        strides = tuple(stride * size for stride in value.stride())
        if value.is_meta:
            raise TypeError(f"the argument `{name}` is a meta tensor, which has no memory")
    else:
        return None
    reaches = [(count - 1) * stride for count, stride in zip(value.shape, strides)]
    low, high = address + sum(r for r in reaches if r < 0), address + sum(r for r in reaches if r > 0) + size
    if 0 in value.shape:
        low = high = address
    return HostArray(
        name, _element_type(name, value.dtype), address, low, high, writable, value, tuple(value.shape), strides
    )


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _element_type(name: str, named: object) -> DType:
    if (dtype := dtype_of(named)) is None:
        raise TypeError(f"the argument `{name}` holds {named}, which a kernel cannot point to")
    return dtype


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


def classify(function: JITFunction, named: Mapping[str, Any], general: Collection[str] = ()) -> Arguments:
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
    if pointer := value if isinstance(value, Unbacked) else host_array(name, value):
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
    if value is None or isinstance(value, str | tl.dtype | JITFunction):
        return tl.constexpr(value)
    raise TypeError(f"the argument `{name}` is a {type(value).__name__}, which only a tl.constexpr parameter can take")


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
    """A launch's buffers. Arrays whose bytes overlap share one, so that the kernel and the checks see the aliasing."""

    def __init__(
        self, leaves: Sequence[Leaf], site: Site, *, also: Sequence[HostArray] = (), private: bool = False
    ) -> None:
        """The kernel may reach the arrays in `also` by their addresses. With `private`, it works on copies."""
        self.leaves = leaves
        self.buffers: list[Buffer] = []
        self.values: list[Any] = [*leaves, *also]
        """For each leaf, a number or a view of rank 0."""
        self.shared: list[Array] = []
        """The caller's bytes behind each buffer that has any."""
        self._read_only: list[tuple[Buffer, Array]] = []
        for group in _overlapping({n: leaf for n, leaf in enumerate(self.values) if isinstance(leaf, HostArray)}):
            self._share(group, site, private)
        del self.values[len(leaves) :]
        for number, leaf in enumerate(leaves):
            if isinstance(leaf, Unbacked) and (spec := leaf.spec):
                output = spec.role != "in"
                buffer = Buffer(len(self.buffers), leaf.name, spec.nbytes, site, output=output, fill=spec.contents)
                self.buffers.append(buffer)
                self.values[number] = buffer.view(leaf.dtype, ())

    def _share(self, group: Mapping[int, HostArray], site: Site, private: bool) -> None:
        arrays = group.values()
        low, high = min(array.low for array in arrays), max(array.high for array in arrays)
        data = np.frombuffer(memoryview((ctypes.c_uint8 * (high - low)).from_address(low)), np.uint8)
        writable = high > low and any(array.writable for array in arrays)
        name = "/".join(dict.fromkeys(array.name for array in arrays))
        fill = data.view if writable and not private else data.copy
        buffer = Buffer(len(self.buffers), name, high - low, site, output=True, fill=fill)
        self.buffers.append(buffer)
        buffer.host_address = low
        self.shared.append(data)
        if not writable:
            self._read_only.append((buffer, data))
        for number, array in group.items():
            allocation = buffer.allocation
            if (array.low, array.high) != (low, high):
                start, size = array.low - low, array.high - array.low
                allocation = Allocation(array.name, GLOBAL, allocation.memory, start, size, site, given=True)
            self.values[number] = View(allocation, array.address - low, 0, layout(array.dtype, ()))

    def refuse_writes_to_read_only(self) -> None:
        for buffer, data in self._read_only:
            if not np.array_equal(buffer.memory.data, data):
                raise ValueError(f"the kernel writes to `{buffer.allocation.name}`, which is a read-only array")


def _overlapping(arrays: Mapping[int, HostArray]) -> Iterator[dict[int, HostArray]]:
    groups: list[list[int]] = []
    end = 0
    for number in sorted(arrays, key=lambda number: (arrays[number].low, -arrays[number].high)):
        if arrays[number].low >= end:
            groups.append([])
        groups[-1].append(number)
        end = max(end, arrays[number].high)
    for group in sorted(map(sorted, groups)):
        yield {number: arrays[number] for number in group}

"""Run-time values as a kernel sees them."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from tiletick.frontends.triton.language import types
from tiletick.frontends.triton.language.context import builder
from tiletick.frontends.triton.language.types import bare, block_type, pointer_type
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.ir import views
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import BufferType
from tiletick.sim.tile.builder import Expr, Shape

_F32 = np.finfo(np.float32)


class tensor:
    """A scalar or a block. Its operators and methods are the language's functions, which `namespaces` attaches.

    A pointer is a base in `handle`, with the `offsets` of its lanes if it has any. One whose base is not known (it was
    loaded, or chosen lane by lane) has its addresses in `handle`, as i64.
    """

    __array_ufunc__ = None  # numpy scalars then leave arithmetic to us

    def __init__(self, handle: Expr, dtype: types.dtype | None = None, offsets: Expr | None = None) -> None:
        self.handle, self.offsets = handle, offsets
        self.dtype: Any = dtype or types.OF_ELEMENT[handle.dtype]
        self.shape: Shape = (handle if offsets is None else offsets).shape
        self.numel = math.prod(self.shape)
        if self.numel > types.MAX_TENSOR_ELEMENTS:
            raise ValueError(f"numel ({self.numel}) exceeds triton maximum tensor numel ({types.MAX_TENSOR_ELEMENTS})")

    @property
    def type(self) -> Any:
        return block_type(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def based(self) -> bool:
        return self.handle.value.space is not None

    def rearranged(self, move: Callable[[Expr], Expr]) -> "tensor":
        """The same lanes in other places."""
        if not self.based:
            return tensor(move(self.handle), self.dtype)
        return tensor(
            self.handle, self.dtype, move(builder().constant(0, I32) if self.offsets is None else self.offsets)
        )

    def addresses(self) -> Expr:
        """The lanes as numbers, which for a pointer are its addresses."""
        if not self.based:
            return self.handle
        if self.handle.value.space != GLOBAL:
            raise ValueError("a pointer into an on-chip buffer has no address")
        b = builder()
        elements = b.op(views.Offset, [self.handle], I64)
        if self.offsets is not None:
            elements += self.offsets.to(I64)
        result: Expr = b.op(views.Pointer, [self.handle], I64) + elements * (self.handle.dtype.bits // 8)
        return result

    def resolved(self) -> "tensor":
        """A scalar pointer, with its base found."""
        if self.based or self.shape:
            return self
        return tensor(builder().op(views.Resolve, [self.handle], BufferType(self.dtype.stored, (), GLOBAL)), self.dtype)

    def __bool__(self) -> bool:
        return bool(static(self, "a condition here"))

    def __index__(self) -> int:
        return static_ints([self], "an index or a size")[0]

    def __int__(self) -> int:
        return int(static(self, "what Python takes as an int"))

    def __float__(self) -> float:
        return float(static(self, "what Python takes as a float"))

    def __iter__(self) -> Any:
        raise TypeError("a tensor cannot be unpacked or iterated over")

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"

    __repr__ = __str__


class Compound:
    """An object that holds run-time values, in the attributes named by `parts`, which control flow can carry."""

    parts: tuple[str, ...] = ()

    def replaced(self, **parts: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(parts)
        return other


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def literal_type(number: Any) -> types.dtype:
    if isinstance(number, bool | np.bool_):
        return types.int1
    if isinstance(number, float | np.floating):
        fits = not math.isfinite(number) or number == 0 or float(_F32.tiny) <= abs(float(number)) <= float(_F32.max)
        return types.float32 if fits else types.float64
    for kind in (types.int32, types.uint32, types.int64, types.uint64):
        if kind.get_int_min_value() <= number <= kind.get_int_max_value():
            return kind
    raise ValueError(f"Nonrepresentable integer {number}.")


def to_tensor(value: Any) -> tensor:
    if isinstance(value, tensor):
        return value
    value = bare(value)
    if not is_number(value):
        raise TypeError(f"cannot convert {value!r} of type {type(value).__name__} to tensor")
    return tensor(builder().constant(value, literal_type(value).element))


def to_pointer(value: Any, call: str) -> tensor:
    if not isinstance(value, tensor) or not isinstance(value.dtype, pointer_type):
        raise ValueError(f"`{call}` needs a pointer, not {value}")
    return value


def static(value: Any, what: str) -> Any:
    """A value that must be known at compile time."""
    if not isinstance(value, tensor):
        return bare(value)
    if value.handle.constant is None:
        raise ValueError(f"{what} must be a tl.constexpr, but is known only at run time")
    return value.handle.constant


def static_ints(values: Iterable[Any], what: str) -> tuple[int, ...]:
    numbers = tuple(static(value, what) for value in values)
    if not all(isinstance(number, int | np.integer) for number in numbers):
        raise TypeError(f"{what} must be made of integers, not {list(numbers)}")
    return tuple(map(int, numbers))


def static_shape(shape: Any) -> Shape:
    sizes = static_ints(shape if isinstance(shape, tuple | list) else [shape], "a shape")
    if min(sizes, default=1) < 1:
        raise ValueError(f"the shape {list(sizes)} has a size below 1")
    return sizes


def spread(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Both `f(1, 2)` and `f((1, 2))` give `(1, 2)`."""
    return tuple(arguments[0]) if len(arguments) == 1 and isinstance(arguments[0], tuple | list) else arguments


def index(value: Any) -> Expr:
    """An integer as i32, or as i64 if that could not hold it."""
    x = to_tensor(value)
    if not x.dtype.is_int():
        raise ValueError(f"an index or an offset must be an integer, not {x.dtype}")
    return x.handle.to(I64 if x.dtype.int_bitwidth + x.dtype.is_int_unsigned() > 32 else I32)

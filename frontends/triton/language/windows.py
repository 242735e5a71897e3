"""Block pointers and tensor descriptors. Each access through one is expanded into offsets and a mask."""

from collections.abc import Callable, Sequence
from typing import Any

from tiletick.frontends.triton.language import memory, types
from tiletick.frontends.triton.language.arithmetic import add, cast
from tiletick.frontends.triton.language.shapes import arange, expand_dims
from tiletick.frontends.triton.language.values import (
    Compound,
    index,
    spread,
    static_ints,
    static_shape,
    tensor,
    to_pointer,
)

__all__ = [
    *("advance", "load_tensor_descriptor", "make_block_ptr", "make_tensor_descriptor", "store_tensor_descriptor"),
    "tensor_descriptor",
]


def _scalars(values: Any, rank: int, what: str) -> tuple[Any, ...]:
    scalars = tuple(tensor(index(value)) for value in spread((values,)))
    if len(scalars) != rank or any(x.shape for x in scalars):
        raise ValueError(f"expected {rank} scalar {what}, one for each axis of the block")
    return scalars


class _Strided(Compound):
    """A tensor in global memory, and the shape of the blocks that are taken from it."""

    parts: tuple[str, ...] = ("base", "shape", "strides")

    def __init__(self, base: Any, shape: Any, strides: Any, block_shape: Any) -> None:
        self.base, self.block_shape = to_pointer(base, "a block pointer or a descriptor"), static_shape(block_shape)
        if self.base.shape:
            raise ValueError("the base must be a scalar pointer")
        self.shape = _scalars(shape, len(self.block_shape), "sizes")
        self.strides = _scalars(strides, len(self.block_shape), "strides")
        self.block_type = types.block_type(self.base.dtype.element_ty, self.block_shape)

    def _lanes(self, starts: Sequence[Any], checked: Sequence[int]) -> tuple[tensor, Any]:
        """A start that is a block lists the rows that are wanted."""
        rank, pointers, mask = len(starts), self.base, None
        for axis, (start, size, stride) in enumerate(zip(starts, self.block_shape, self.strides)):
            steps: Any = expand_dims(start if start.shape else arange(0, size), [a for a in range(rank) if a != axis])
            first: Any = 0 if start.shape else start
            pointers = add(add(pointers, cast(first, types.int64) * stride), steps * stride)
            if axis in checked:
                at = first + steps
                inside = at < self.shape[axis]
                if start.shape or start.handle.constant is None or start.handle.constant < 0:
                    inside &= at >= 0
                mask = inside if mask is None else mask & inside
        return pointers, mask


class block_pointer(_Strided, memory.Window):
    parts = (*_Strided.parts, "offsets")

    def __init__(self, base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any) -> None:
        super().__init__(base, shape, strides, block_shape)
        self.offsets = _scalars(offsets, len(self.block_shape), "offsets")
        if sorted(static_ints(spread((order,)), "the order")) != list(range(len(self.block_shape))):
            raise ValueError("Expected a permutation of (0, 1, ..., len(order)-1) in order")
        # A kernel finds the element type as `p.dtype.element_ty` or `p.type.element_ty`, and casts to it.
        self.dtype = self.type = self.base.dtype

    def lanes(self, checked: Any) -> tuple[tensor, tensor | None]:
        axes = static_ints(spread((() if checked is None else checked,)), "boundary_check")
        if len(set(axes)) != len(axes) or not all(0 <= axis < len(self.offsets) for axis in axes):
            raise ValueError(f"boundary_check {list(axes)} must list different axes of the block")
        return self._lanes(self.offsets, axes)

    def advance(self, offsets: Any) -> "block_pointer":
        steps = _scalars(offsets, len(self.offsets), "offsets")
        return self.replaced(offsets=tuple(cast(at + step, at.dtype) for at, step in zip(self.offsets, steps)))

    load, store = memory.load, memory.store


make_block_ptr = block_pointer


def advance(base: Any, offsets: Any) -> block_pointer:
    if not isinstance(base, block_pointer):
        raise ValueError(f"`tl.advance` needs a block pointer, not {base}")
    return base.advance(offsets)


def _reducing(kind: str) -> Callable[..., None]:
    def update(self: "tensor_descriptor", offsets: Any, value: tensor) -> None:
        pointers, mask = self.block(offsets, value)
        getattr(memory, f"atomic_{kind}")(pointers, value, mask, sem="relaxed")

    return update


class tensor_descriptor(_Strided):
    def __init__(self, base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero") -> None:
        super().__init__(base, shape, strides, block_shape)
        memory.check_choice("padding option", padding_option)
        self.dtype = self.base.dtype.element_ty
        if padding_option == "nan" and self.dtype.is_int():
            raise ValueError("Padding option `nan` is not supported for integer blocks")
        if self.strides[-1].handle.constant not in (None, 1):
            raise ValueError(f"Tensor descriptor last dim must be 1 but got {self.strides[-1].handle.constant}")
        self.strides = (*self.strides[:-1], tensor(index(1)))
        self.padding = float("nan") if padding_option == "nan" else 0

    def block(self, offsets: Any, value: tensor | None = None) -> tuple[tensor, Any]:
        if value is not None and value.shape != self.block_shape:
            raise ValueError(f"a value of shape {list(value.shape)} is not a block of {list(self.block_shape)}")
        return self._lanes(_scalars(offsets, len(self.shape), "offsets"), range(len(self.shape)))

    def _rows(self, x_offsets: tensor, y_offset: Any) -> tuple[tensor, Any]:
        if len(self.block_shape) != 2 or self.block_shape[0] != 1 or len(x_offsets.shape) != 1:
            raise ValueError("gather and scatter need a descriptor whose block is one row, and a 1-D block of rows")
        return self._lanes([tensor(index(x_offsets)), tensor(index(y_offset))], (0, 1))

    def load(self, offsets: Any, latency: Any = None) -> tensor:
        return memory.load(*self.block(offsets), self.padding)

    def store(self, offsets: Any, value: tensor) -> None:
        pointers, mask = self.block(offsets, value)
        memory.store(pointers, value, mask)

    def gather(self, x_offsets: tensor, y_offset: Any) -> tensor:
        return memory.load(*self._rows(x_offsets, y_offset), self.padding)

    def scatter(self, value: tensor, x_offsets: tensor, y_offset: Any) -> None:
        pointers, mask = self._rows(x_offsets, y_offset)
        memory.store(pointers, value, mask)

    atomic_add, atomic_min, atomic_max = map(_reducing, ("add", "min", "max"))
    atomic_and, atomic_or, atomic_xor = map(_reducing, ("and", "or", "xor"))


make_tensor_descriptor = tensor_descriptor
load_tensor_descriptor, store_tensor_descriptor = tensor_descriptor.load, tensor_descriptor.store

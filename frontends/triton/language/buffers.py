"""On-chip buffers, as TLE's GPU and DSA dialects both have them."""

from collections.abc import Sequence
from typing import Any

from tiletick.frontends.triton.language import types
from tiletick.frontends.triton.language.arithmetic import cast
from tiletick.frontends.triton.language.context import builder
from tiletick.frontends.triton.language.shapes import reshape, slice_of
from tiletick.frontends.triton.language.values import Compound, index, static_shape, tensor
from tiletick.sim.dtypes import I64
from tiletick.sim.ir import views
from tiletick.sim.ir.values import BufferType
from tiletick.sim.tile.builder import Expr, Shape


class buffered_tensor(Compound):
    parts = ("start",)

    def __init__(self, memory: Expr, dtype: types.dtype, shape: Shape) -> None:
        self.start = tensor(memory, types.pointer_type(dtype, address_space=3))
        self.dtype, self.shape, self.type = dtype, shape, types.block_type(dtype, shape)

    def __str__(self) -> str:
        return f"a buffer of {self.dtype}{list(self.shape)}"

    def read(self) -> tensor:
        return tensor(builder().read(self.start.handle).to(self.dtype.element), self.dtype)

    def write(self, value: Any) -> None:
        builder().write(self.start.handle, cast(value, self.dtype).handle.to(self.start.handle.dtype))

    def part(self, offsets: Sequence[Any], sizes: Shape, steps: Shape, dropped: Shape = ()) -> "buffered_tensor":
        memory, shape = self.start.handle, tuple(size for axis, size in enumerate(sizes) if axis not in dropped)
        numbers = [index(number).to(I64) for number in (*offsets, *sizes, *steps)]
        kind = BufferType(memory.dtype, shape, memory.value.space or "")
        return buffered_tensor(
            builder().op(views.Subview, [memory, *numbers], kind, dropped=dropped), self.dtype, shape
        )

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a buffer has no attribute `{name}`")

    def to_tensor(self, writable: bool = True, target_shape: Any = None) -> tensor:
        return reshape(self.read(), target_shape) if target_shape else self.read()

    def subview(self, offsets: Any, sizes: Any, strides: Any) -> "buffered_tensor":
        try:
            _, shape, steps = slice_of(self.shape, offsets, sizes, strides)
        except AssertionError as error:
            raise ValueError(str(error)) from None
        return self.part(offsets, shape, steps)

    def slot(self, stage: Any) -> "buffered_tensor":
        rank = len(self.shape)
        if rank < 2:
            raise ValueError("`slot` needs a buffer of rank 2 or more")
        if not (type(stage) is int or (isinstance(stage, tensor) and stage.type == types.int32)):
            raise ValueError(f"the stage must be an int32 scalar, not {stage}")
        if (known := index(stage).constant) is not None and not 0 <= known < self.shape[0]:
            raise ValueError(f"the stage {known} is outside a buffer of {self.shape[0]} slots")
        return self.part([stage, *[0] * (rank - 1)], (1, *self.shape[1:]), (1,) * rank, dropped=(0,))


def allocate(shape: Any, dtype: Any, space: str, **attributes: Any) -> buffered_tensor:
    if not isinstance(shape, tuple | list):
        raise ValueError(f"a buffer's shape must be a tuple or a list, not {shape}")
    if not isinstance(dtype, types.dtype):
        raise ValueError(f"a buffer's data type must be a tl.dtype, not {dtype!r}")
    sizes = static_shape(shape)
    return buffered_tensor(builder().alloc(sizes, types.pointer_type(dtype).stored, space, **attributes), dtype, sizes)


def to_buffer(value: Any, call: str) -> buffered_tensor:
    if not isinstance(value, buffered_tensor):
        raise ValueError(f"`{call}` needs a buffer, not {value}")
    return value

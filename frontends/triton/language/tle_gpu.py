"""`tle.gpu`: shared memory, pipelined loops and concurrent partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from math import prod
from typing import Any

from tiletick.frontends.triton.language import memory
from tiletick.frontends.triton.language.buffers import allocate, buffered_tensor, to_buffer
from tiletick.frontends.triton.language.context import builder, part_of
from tiletick.frontends.triton.language.directives import range_
from tiletick.frontends.triton.language.merging import common_form, flatten, rebuild, types_of
from tiletick.frontends.triton.language.shapes import arange, reshape
from tiletick.frontends.triton.language.values import index, is_number, static_ints, tensor, to_pointer, to_tensor
from tiletick.frontends.triton.language.windows import tensor_descriptor
from tiletick.sim.dtypes import I32
from tiletick.sim.ir.control import YieldOp
from tiletick.sim.ir.layout import row_major
from tiletick.sim.ir.program import Block
from tiletick.sim.tile import program_ops
from tiletick.sim.tile.program import SHARED

__all__ = [
    *("alloc", "buffered_tensor", "copy", "layout", "local_ptr", "memory_space", "nv_mma_shared_layout", "pipeline"),
    *("scope", "shared_layout", "smem", "storage_kind", "swizzled_shared_layout", "tmem", "warp_specialize"),
]


class scope(Enum):
    smem = "shared_memory"
    tmem = "tensor_memory"


smem, tmem = scope.smem, scope.tmem
pipeline = range_


class shared_layout:
    def attribute(self) -> Any:
        """The `layout` of an `alloc`."""
        return "mma"


layout = shared_layout


@dataclass
class swizzled_shared_layout(shared_layout):
    vectorSize: int
    perPhase: int
    maxPhase: int
    order: Sequence[int]
    numCTAsPerCGA: Sequence[int] = ()
    numCTASplit: Sequence[int] = ()
    numCTAOrder: Sequence[int] = ()

    @classmethod
    def make_default(cls, rank: int) -> "swizzled_shared_layout":
        order = list(reversed(range(rank)))
        return cls(1, 1, 1, order, [1] * rank, [1] * rank, order)

    def attribute(self) -> Any:
        return (*static_ints((self.vectorSize, self.perPhase, self.maxPhase), "a swizzle"), tuple(self.order))


@dataclass
class nv_mma_shared_layout(shared_layout):
    shape: Sequence[int]
    elemType: Any

    @classmethod
    def make_default(cls, shape: Sequence[int], elemType: Any) -> "nv_mma_shared_layout":
        return cls(shape, elemType)


def alloc(
    shape: Any,
    dtype: Any,
    layout: Any = None,
    scope: Any = smem,
    init_value: Any = None,
    nv_mma_shared_layout: bool = True,
) -> buffered_tensor:
    if scope is not smem:
        raise ValueError("tensor memory is not supported" if scope is tmem else f"{scope!r} is not a tle.gpu.scope")
    if layout is not None and not isinstance(layout, shared_layout):
        raise ValueError(f"the layout must be a shared layout or None, not {layout!r}")
    chosen = layout or (shared_layout() if nv_mma_shared_layout else None)
    buffer = allocate(shape, dtype, SHARED, **({"layout": chosen.attribute()} if chosen else {}))
    if init_value is not None:
        buffer.write(init_value)
    return buffer


def local_ptr(buffer: Any, indices: Any = None) -> tensor:
    start, shape = to_buffer(buffer, "local_ptr").start, buffer.shape
    if indices is None:
        return tensor(start.handle, start.dtype, reshape(arange(0, prod(shape)), shape).handle if shape else None)
    if not isinstance(indices, tuple | list) or len(indices) != len(shape):
        raise ValueError(f"local_ptr needs a tuple of {len(shape)} indices, one for each axis of the buffer")
    if not all(is_number(x) or isinstance(x, tensor) for x in indices):
        raise ValueError("local_ptr indices must be integers")
    lanes = [index(x).to(I32) for x in indices]
    if len({bool(x.shape) for x in lanes}) > 1:
        raise ValueError("local_ptr indices must be either all scalars or all blocks")
    if len({x.shape for x in lanes}) > 1:
        raise ValueError("local_ptr indices must have identical shapes; they do not broadcast")
    offsets = sum((x * stride for x, stride in zip(lanes, row_major(shape))), builder().constant(0, I32))
    return tensor(start.handle, start.dtype, offsets)


def copy(src: Any, dst: Any, shape: Any, offsets: Any = None) -> None:
    inward = isinstance(dst, buffered_tensor)
    if inward == isinstance(src, buffered_tensor):
        raise ValueError("`copy` needs one operand in global memory and one shared buffer")
    if not isinstance(shape, tuple | list):
        raise ValueError(f"the shape must be a tuple or a list, not {shape}")
    buffer, far = (dst, src) if inward else (src, dst)
    mask = other = None
    with part_of("copy"):
        if isinstance(far, tensor_descriptor):
            if not isinstance(offsets, tuple | list):
                raise ValueError("a copy through a descriptor needs one offset for each axis")
            other, (far, mask) = far.padding, far.block(offsets)
        if to_pointer(far, "copy").numel != prod(buffer.shape):
            raise RuntimeError(f"pointers of shape {list(far.shape)} do not cover {buffer}")
        if inward:
            buffer.write(reshape(memory.load(far, mask, other, is_async=True), buffer.shape))
        else:
            memory.store(far, reshape(buffer.read(), far.shape), mask)


def memory_space(input: Any, space: Any) -> Any:
    name = space.value if isinstance(space, scope) else space
    builder().emit(program_ops.Hint, [to_tensor(input).handle], name="memory_space", value=name)
    return input


storage_kind = memory_space


def warp_specialize(functions_and_args: Any, worker_num_warps: Any, worker_num_regs: Any) -> Any:
    if not functions_and_args:
        raise ValueError("warp_specialize needs at least the default partition")
    warps, workers = static_ints(worker_num_warps, "worker_num_warps"), len(functions_and_args) - 1
    if len(warps) != workers or len(worker_num_regs) != workers:
        raise ValueError(f"worker_num_warps and worker_num_regs must each have {workers} entries, one for each worker")
    b, forms = builder(), []
    blocks: list[Block] = []
    for entry in functions_and_args:
        if not isinstance(entry, tuple | list) or len(entry) != 2 or not isinstance(entry[1], tuple | list):
            raise ValueError("each partition must be a pair of a jit function and a tuple of its arguments")
        with b.inside(block := Block()):
            returned = entry[0](*entry[1])
            forms.append(None if blocks else common_form(returned, returned))
            b.emit(YieldOp, flatten(returned, forms[-1]))
        blocks.append(block)
    return rebuild(forms[0], iter(b.emit(program_ops.Partitions, (), types_of(forms[0]), blocks, warps=warps)))

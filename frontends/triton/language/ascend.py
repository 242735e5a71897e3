"""Triton-Ascend's extensions. As there, a bad argument is an AssertionError."""

from collections.abc import Sequence
from enum import Enum
from math import prod
from typing import Any

from tiletick.frontends.triton.language import memory
from tiletick.frontends.triton.language.buffers import buffered_tensor
from tiletick.frontends.triton.language.context import builder, part_of
from tiletick.frontends.triton.language.directives import Scope, range_
from tiletick.frontends.triton.language.errors import refusal, require
from tiletick.frontends.triton.language.shapes import arange, expand_dims, full, ravel, slice_of
from tiletick.frontends.triton.language.values import spread, static, static_ints, tensor, to_tensor
from tiletick.sim.dtypes import I64
from tiletick.sim.ir.positions import SubCount, SubIndex
from tiletick.sim.tile import program_ops
from tiletick.sim.tile.builder import Shape

__all__ = [
    *("CORE", "PIPE", "ascend_address_space", "compile_hint", "extract_slice", "gather_out_to_ub", "get_element"),
    *("index_put", "index_select_simd", "insert_slice", "multibuffer", "parallel", "scatter_ub_to_out", "scope"),
    *("sub_vec_id", "sub_vec_num", "sync_block_all", "sync_block_set", "sync_block_wait"),
]

PIPE: Any = Enum("PIPE", {f"PIPE_{name}": name for name in ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL")})  # type: ignore[misc]
CORE = Enum("CORE", ["VECTOR", "CUBE", "CUBE_OR_VECTOR", "CUBE_AND_VECTOR"])
ascend_address_space = Enum("ascend_address_space", ["UB", "L1", "L0A", "L0B", "L0C"])

_SENDING_PIPES = {"cube": "FIX", "vector": "MTE3"}
_BARRIER_MODES = ("all_cube", "all_vector", "all", "all_sub_vector")


def extract_slice(ful: tensor, offsets: Any, sizes: Any, strides: Any) -> tensor:
    window = slice_of(ful.shape, offsets, sizes, strides)
    return ful.rearranged(lambda lanes: builder().extract(lanes, *window))


def insert_slice(ful: tensor, sub: tensor, offsets: Any, sizes: Any, strides: Any) -> tensor:
    starts, shape, steps = slice_of(ful.shape, offsets, sizes, strides)
    require(sub.shape == shape and sub.dtype == ful.dtype, f"{sub} is not a slice of {list(shape)} of {ful}")
    return tensor(builder().insert(ful.addresses(), sub.addresses(), starts, steps), ful.dtype)


def get_element(src: tensor, indice: Any) -> tensor:
    ones = (1,) * len(src.shape)
    starts, _, _ = slice_of(src.shape, spread((indice,)), ones, ones)
    return src.rearranged(lambda lanes: builder().element(lanes, starts))


def compile_hint(ptr: Any, hint_name: str, hint_val: Any = None) -> None:
    require(isinstance(hint_name, str), f"a hint's name must be a string, not {hint_name!r}")
    subject = ptr.start if isinstance(ptr, buffered_tensor) else ptr
    name = "multibuffer" if hint_name in ("multi_buffer", "hivm.multi_buffer") else hint_name
    builder().emit(program_ops.Hint, [subject.handle], name=name, value=static(hint_val, "a hint's value"))


def multibuffer(src: Any, size: Any) -> None:
    require(static(size, "the number of buffers") == 2, "only two buffers are supported")
    compile_hint(src, "multi_buffer", 2)


class parallel(range_):
    def __init__(self, *args: Any, bind_sub_block: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.hints |= {"bind_sub_block": True} if bind_sub_block else {}


def scope(core_mode: str | None = None, **hints: Any) -> Scope:
    if core_mode not in ("cube", "vector", None):
        raise ValueError(f"core_mode must be 'cube' or 'vector', not {core_mode!r}")
    return Scope(core=core_mode) if core_mode else Scope()


def sub_vec_id() -> tensor:
    return tensor(builder().op(SubIndex, (), I64))


def sub_vec_num() -> tensor:
    return tensor(builder().op(SubCount, (), I64))


def _flag(event_id: Any) -> int:
    (number,) = static_ints([event_id], "an event id")
    require(0 <= number < 16, f"the event id {number} must be from 0 to 15")
    return number


def _signal(
    kind: type[program_ops.CoreFlag], sender: str, receiver: str, event_id: Any, sender_pipe: Any, receiver_pipe: Any
) -> None:
    require({sender, receiver} <= {"cube", "vector"}, "the sender and the receiver must be 'cube' or 'vector'")
    if sender == receiver:
        raise ValueError(f"a flag goes between the cube and the vector cores, not from {sender} to {receiver}")
    if not all(isinstance(pipe, PIPE | None) for pipe in (sender_pipe, receiver_pipe)):
        raise TypeError("sender_pipe and receiver_pipe must be members of PIPE")
    pipes = {
        "sender_pipe": sender_pipe.value if sender_pipe else _SENDING_PIPES[sender],
        "receiver_pipe": receiver_pipe.value if receiver_pipe else "MTE2",
    }
    builder().emit(kind, sender=sender, receiver=receiver, id=_flag(event_id), **pipes)


def sync_block_set(
    sender: str, receiver: str, event_id: Any, sender_pipe: Any = None, receiver_pipe: Any = None
) -> None:
    _signal(program_ops.CoreSet, sender, receiver, event_id, sender_pipe, receiver_pipe)


def sync_block_wait(
    sender: str, receiver: str, event_id: Any, sender_pipe: Any = None, receiver_pipe: Any = None
) -> None:
    _signal(program_ops.CoreWait, sender, receiver, event_id, sender_pipe, receiver_pipe)


def sync_block_all(mode: str, event_id: Any) -> None:
    require(mode in _BARRIER_MODES, f"the mode must be one of {', '.join(_BARRIER_MODES)}, not {mode!r}")
    builder().emit(program_ops.CoreBarrier, mode=mode, id=_flag(event_id))


def along(values: tensor, axis: int, rank: int) -> Any:
    return expand_dims(values, [other for other in range(rank) if other != axis])


def _indexed(base: Any, shape: Shape, dim: int, chosen: Any, strides: Any, starts: Any, ends: Sequence[Any]) -> Any:
    """Pointers to a window whose positions along `dim` are `chosen`, and the mask of the axes that have an end."""
    require(chosen.dtype.is_int(), "the index must be an integer tensor")
    if not 0 <= dim < len(shape) == len(strides) == len(starts) == len(ends):
        raise ValueError(f"`dim` must be an axis of {list(shape)}, and each axis needs a stride and its offsets")
    mask: Any = True
    for axis, size in enumerate(shape):
        at = along(arange(0, size), axis, len(shape)) + starts[axis]
        base = base + (chosen if axis == dim else at) * strides[axis]
        mask = mask if ends[axis] is None else (at < ends[axis]) & mask
    return base, mask


def gather_out_to_ub(
    src: tensor,
    index: Any,
    index_boundary: Any,
    dim: int,
    src_stride: Any,
    end_offset: Any,
    start_offset: Any,
    other: Any = None,
) -> tensor:
    with part_of("gather_out_to_ub"):
        pointers, mask = _indexed(
            src, index.shape, dim, index + start_offset[dim], src_stride, start_offset, end_offset
        )
        return memory.load(pointers, mask & (index >= 0) & (index < index_boundary), other)


def scatter_ub_to_out(
    ptr: tensor,
    value: Any,
    index: Any,
    index_boundary: Any,
    dim: int,
    dst_stride: Any,
    end_offset: Any,
    start_offset: Any,
) -> None:
    with part_of("scatter_ub_to_out"):
        pointers, mask = _indexed(
            ptr, index.shape, dim, index + start_offset[dim], dst_stride, start_offset, end_offset
        )
        memory.store(pointers, value, mask & (index >= 0) & (index < index_boundary))


def index_put(
    ptr: tensor,
    index: tensor,
    value: tensor,
    dim: int,
    index_boundary: Any,
    end_offset: Any,
    start_offset: Any,
    dst_stride: Any,
) -> None:
    with part_of("index_put"):
        rows = along(ravel(index), dim, len(value.shape))
        pointers, mask = _indexed(ptr, value.shape, dim, rows, dst_stride, start_offset, end_offset)
        memory.store(pointers, value, mask & (rows >= 0) & (rows < index_boundary))


def index_select_simd(src: tensor, dim: int, index: tensor, src_shape: Any, src_offset: Any, read_shape: Any) -> tensor:
    require(len(index.shape) == 1 and read_shape[dim] == -1, "the index must have one axis, and read_shape[dim] be -1")
    shape = tuple(index.numel if axis == dim else int(size) for axis, size in enumerate(read_shape))
    with part_of("index_select_simd"):
        strides = [prod(src_shape[axis + 1 :]) for axis in range(len(shape))]
        ends = [None if axis == dim else size for axis, size in enumerate(src_shape)]
        return memory.load(*_indexed(src, shape, dim, along(index, dim, len(shape)), strides, src_offset, ends))


def _gather_in_3_2(
    src: tensor,
    index_tile: Any,
    index_boundary: Any,
    dim: int,
    src_stride: Any,
    index_shape: Any,
    offsets: Any,
    other: Any = None,
) -> tensor:
    with part_of("gather_out_to_ub"):
        pointers, mask = _indexed(src, index_tile.shape, dim, index_tile, src_stride, offsets, index_shape)
        return memory.load(pointers, mask & (index_tile >= 0) & (index_tile < index_boundary), other)


def _put_in_3_2(ptr: tensor, index: tensor, value: tensor, dim: int, dst_shape: Any, dst_offset: Any) -> None:
    strides = [prod(dst_shape[axis + 1 :]) for axis in range(len(dst_shape))]
    ends = [None if axis == dim else size for axis, size in enumerate(dst_shape)]
    index_put(ptr, index, value, dim, dst_shape[dim], ends, dst_offset, strides)


def _set_element(src: tensor, indices: Any, value: Any) -> tensor:
    rank, at = len(src.shape), to_tensor(indices)
    starts = [get_element(at, [axis]) for axis in range(at.numel)] if at.shape else [at]
    return insert_slice(src, full((1,) * rank, value, src.dtype), starts, (1,) * rank, (1,) * rank)


IN_LIBDEVICE = {
    "gather_out_to_ub": _gather_in_3_2,
    "index_put": _put_in_3_2,
    "index_select": refusal("index_select", "use index_select_simd"),
    "index_select_simd": index_select_simd,
    "set_element": _set_element,
}
"""Release 3.2.0 keeps these in its libdevice, two of them with other parameters."""

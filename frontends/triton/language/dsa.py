"""`tle.dsa`: buffers in a machine's own spaces, and explicit copies between them."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

from tiletick.frontends.triton.language import arithmetic, ascend, buffers, memory
from tiletick.frontends.triton.language.ascend import along, extract_slice
from tiletick.frontends.triton.language.buffers import buffered_tensor
from tiletick.frontends.triton.language.context import ACTIVE, part_of
from tiletick.frontends.triton.language.directives import Scope, range_
from tiletick.frontends.triton.language.shapes import arange
from tiletick.frontends.triton.language.values import index, tensor, to_pointer
from tiletick.sim.ir.layout import row_major

__all__ = [
    *("add", "alloc", "buffer", "copy", "div", "extract_element", "extract_slice", "hint", "insert_slice", "max_"),
    *("min_", "mul", "parallel", "pipeline", "sub", "subview", "to_buffer", "to_tensor"),
]

Space = ascend.ascend_address_space

buffer, pipeline, parallel = buffered_tensor, range_, ascend.parallel
extract_element, insert_slice = ascend.get_element, ascend.insert_slice


def alloc(shape: Any, dtype: Any, mem_addr_space: Any) -> buffered_tensor:
    if not isinstance(mem_addr_space, Space):
        raise ValueError(f"the address space must be one of dsa.ascend's, not {mem_addr_space!r}")
    return buffers.allocate(shape, dtype, mem_addr_space.name)


def _pointers(start: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    for axis, (size, stride) in enumerate(zip(shape, strides)):
        start = start + along(arange(0, size), axis, len(shape)) * stride
    return start


def _corner(side: Any, shape: tuple[int, ...]) -> Any:
    """The first `shape` elements of a buffer, or of a block."""
    origin, ones = (0,) * len(shape), (1,) * len(shape)
    if side.shape == shape:
        return side
    if isinstance(side, buffered_tensor):
        return side.part(origin, shape, ones)
    return extract_slice(side, origin, shape, ones) if side.shape else _pointers(side, shape, row_major(shape))


def copy(src: Any, dst: Any, shape: Any, inter_no_alias: bool = False) -> None:
    """Moves the first `shape` elements along each axis. These extents may be run-time values."""
    if not any(isinstance(side, buffered_tensor) for side in (src, dst)):
        raise ValueError("`dsa.copy` needs a buffer as its source or its destination")
    extents, shapes = [index(extent) for extent in shape], [side.shape for side in (src, dst) if side.shape]
    if any(len(each) != len(extents) for each in shapes):
        raise ValueError(f"`dsa.copy` needs one extent for each axis of {src} and {dst}")
    room = [builtins.min(sizes) for sizes in zip(*shapes)]
    if not all(extent.constant is None or 0 < extent.constant <= size for extent, size in zip(extents, room)):
        raise ValueError(f"the extents of a copy must be from 1 to {room}")
    moved, mask = tuple(int(extent.constant or size) for extent, size in zip(extents, room)), None
    with part_of("copy"):
        for axis, extent in enumerate(extents):
            if extent.constant is None:
                inside = along(arange(0, moved[axis]), axis, len(moved)) < tensor(extent)
                mask = inside if mask is None else mask & inside
        src, dst = _corner(src, moved), _corner(dst, moved)
        value = (
            src.read() if isinstance(src, buffered_tensor) else memory.load(src, mask) if src.dtype.is_ptr() else src
        )
        if not isinstance(dst, buffered_tensor):
            memory.store(to_pointer(dst, "dsa.copy"), value, mask)
        elif mask is None:
            dst.write(value)
        else:
            memory.store(_pointers(dst.start, moved, row_major(moved)), value, mask)


def to_tensor(memref: Any, writable: bool = True, target_shape: Any = None) -> tensor:
    return buffers.to_buffer(memref, "to_tensor").to_tensor(writable, target_shape)


def to_buffer(tensor: tensor, space: Any = None, bind_buffer: Any = None) -> buffered_tensor:
    if not tensor.shape:
        raise TypeError("a scalar cannot be made into a buffer")
    target = buffers.to_buffer(bind_buffer or alloc(tensor.shape, tensor.dtype, space or Space.UB), "to_buffer")
    target.write(tensor)
    return target


def subview(src: Any, offsets: Any, sizes: Any, strides: Any) -> buffered_tensor:
    return buffers.to_buffer(src, "subview").subview(offsets, sizes, strides)


def _on_buffers(name: str, apply: Callable[[Any, Any], Any]) -> Callable[..., None]:
    def function(input: Any, other: Any, result: Any) -> None:
        a, b, target = (buffers.to_buffer(operand, f"dsa.{name}") for operand in (input, other, result))
        if not a.shape == b.shape == target.shape:
            raise ValueError(f"`dsa.{name}` needs buffers of one shape")
        target.write(apply(a.read(), b.read()))

    return function


add, sub, mul = (_on_buffers(name, getattr(operator, name)) for name in ("add", "sub", "mul"))
div = _on_buffers("div", lambda a, b: a // b if a.dtype.is_int() else a / b)
max_, min_ = _on_buffers("max", arithmetic.maximum), _on_buffers("min", arithmetic.minimum)


def alloc_by_type(etype: Any, shape: Any, _address_space: Any = None, is_mem_unique: bool = False) -> buffered_tensor:
    """As Triton-Ascend's own buffer language spells it."""
    return alloc(shape, etype, _address_space or Space.UB)


def hint(**hints: Any) -> Scope:
    """The hints only permit the vendor's compiler to drop ordering that it cannot prove needless."""
    if ACTIVE.get() is None:
        raise RuntimeError("dsa.hint can be used only in a `with` statement of a kernel")
    return Scope()

"""Ops that move elements: copies and casts, rows by number, joining, padding and masking."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from tiletick.frontends.library.device import Device
from tiletick.frontends.library.kernels import formulas
from tiletick.frontends.library.operands import Operand, operand, ramp
from tiletick.frontends.library.sweeping import Formula, map_tiles
from tiletick.frontends.library.tensor import GROUP, Quantised, Tensor
from tiletick.sim.dtypes import I8
from tiletick.sim.io.source import InputError


def copy(device: Device, out: Tensor, x: Tensor) -> None:
    """In row-major order, converting the type. The shapes may differ if the sizes agree. `x` may be quantised."""
    if out.size != x.size:
        raise InputError(f"a tensor of {list(x.shape)} cannot be copied to one of {list(out.shape)}")
    if out.shape != x.shape and out.contiguous:
        out = out.reshape(x.shape)
    elif out.shape != x.shape:
        x = (x if x.contiguous and not isinstance(x.dtype, Quantised) else densely(device, x, out)).reshape(out.shape)
    if isinstance(x.dtype, Quantised):
        map_tiles(device, "dequantise", _dequantising(out, *quantised_parts(x)))
    else:
        map_tiles(device, "copy" if out.dtype is x.dtype else "cast", moving(out, x)._replace(lean=_in_order(x)))


def _in_order(x: Tensor) -> bool:
    """Whether it is a tensor or a slice of one, and not a transpose."""
    strides = [stride for size, stride in zip(x.shape, x.strides) if size > 1 and stride]
    return strides == sorted(strides, reverse=True)


def densely(device: Device, x: Tensor, like: Tensor) -> Tensor:
    """A dense copy of `x`, in the type of `like`."""
    dense = device.empty(like.element, x.shape)
    copy(device, dense, x)
    return dense


def moving(out: Tensor | Operand, x: Tensor | Operand) -> Formula:
    return Formula(formulas.same, [out], [x], widen=False)


def fill(device: Device, out: Tensor, value: float) -> None:
    map_tiles(device, "fill", _filling(out, value)._replace(lean=True))


def _filling(out: Tensor, value: float) -> Formula:
    return Formula(formulas.same, [out], (), (float(value) if out.element.kind == "float" else int(value),))


def repeat(device: Device, out: Tensor, x: Tensor) -> None:
    """As numpy's `tile`."""
    map_tiles(device, "repeat", moving(out, x)._replace(lean=True))


def concat(device: Device, out: Tensor, parts: Sequence[Tensor], axis: int) -> None:
    moves, start = [], 0
    for part in parts:
        if part.rank != out.rank or out.narrow(axis, start, part.shape[axis]).shape != part.shape:
            raise InputError(f"a part of {list(part.shape)} does not fit a result of {list(out.shape)}")
        moves.append(moving(out.narrow(axis, start, part.shape[axis]), part))
        start += part.shape[axis]
    if start != out.shape[axis]:
        raise InputError(f"parts that add up to {start} do not fill a result of {list(out.shape)}")
    map_tiles(device, "concat", *moves)


def pad(device: Device, out: Tensor, x: Tensor, before: Sequence[int] = ()) -> None:
    """`x` starts at `before` (one for each axis; default 0), and the rest of `out` is zeros."""
    if out.rank != x.rank or len(before) not in (0, x.rank):
        raise InputError(f"a tensor of {list(x.shape)} cannot be padded to {list(out.shape)}")
    borders = []
    for axis, (start, size) in enumerate(zip(before or [0] * x.rank, x.shape, strict=True)):
        after = out.shape[axis] - start - size
        if min(start, after) < 0:
            raise InputError(f"a tensor of {list(x.shape)} cannot be padded to {list(out.shape)}")
        borders += [out.narrow(axis, 0, start), out.narrow(axis, start + size, after)]
        out = out.narrow(axis, start, size)
    map_tiles(device, "pad", moving(out, x), *(_filling(border, 0) for border in borders))


def pad_reflect(device: Device, out: Tensor, x: Tensor, before: int) -> None:
    """Along the last axis."""
    length = x.shape[-1]
    after = out.shape[-1] - before - length
    if not (0 <= before < length and 0 <= after < length):
        raise InputError(f"a row of {length} cannot be reflected by {before} and {after}")
    left = moving(out.narrow(-1, 0, before), x.narrow(-1, before, before, -1))
    right = moving(out.narrow(-1, before + length, after), x.narrow(-1, length - 2, after, -1))
    map_tiles(device, "pad_reflect", moving(out.narrow(-1, before, length), x), left, right)


def set_window(device: Device, out: Tensor, x: Tensor, window: Tensor, part: Tensor) -> None:
    """ggml's SET: out = x (no launch if they are the same tensor), then `window`, a view of `out`, = part."""
    if out != x:
        copy(device, out, x)
    copy(device, window, part)


def triangle(device: Device, out: Tensor, x: Tensor, *, upper: bool, diagonal: bool) -> None:
    """Keeps one triangle of each matrix, with or without the diagonal, and zeroes the rest."""
    edge = 0.0 if diagonal else 1.0
    _band(device, "triangle", out, x, *((edge, inf) if upper else (-inf, -edge)))


def diag(device: Device, out: Tensor, x: Tensor) -> None:
    """out[..., n, n] has x[..., 1, n] on its diagonal."""
    _band(device, "diag", out, x, 0.0, 0.0)


def _band(device: Device, name: str, out: Tensor, x: Tensor, low: float, high: float) -> None:
    diagonals = ramp(out.shape[-2:], (-1, 1))
    map_tiles(device, name, Formula(formulas.band, [out], [x, diagonals], (low, high), temporaries=2))


def get_rows(device: Device, out: Tensor, table: Tensor, rows: Tensor) -> None:
    """out[..., i, :] = table[..., rows[..., i], :]. The table may be quantised."""
    if isinstance(table.dtype, Quantised):
        formula = _dequantising(out, *(by_number(device, part, -3, rows) for part in quantised_parts(table)))
    else:
        formula = moving(out, by_number(device, table, -2, rows))
    map_tiles(device, "get_rows", formula)


def set_rows(device: Device, table: Tensor, x: Tensor, rows: Tensor) -> None:
    """table[..., rows[..., i], :] = x[..., i, :]. Batch axes of `rows` repeat."""
    map_tiles(device, "set_rows", moving(by_number(device, table, -2, rows), x))


def by_number(device: Device, table: Tensor, axis: int, numbers: Tensor) -> Operand:
    """The table with its entries along `axis`, counted from the end, chosen by the last axis of `numbers`."""
    if numbers.element.kind == "float":
        raise InputError(f"row numbers are integers, not {numbers.dtype}")
    inner = -axis - 1
    numbers = numbers.window(numbers.shape + (1,) * inner, numbers.strides + (0,) * inner)
    if not device.values:
        device.runner.leave_unchecked("row and expert numbers were not read, but taken to be evenly spread")
    lookup = operand(numbers) if device.values else ramp(numbers.shape)
    chosen = operand(table.narrow(axis, 0, numbers.shape[axis], 0))
    return chosen._replace(lookup=lookup, pitch=table.strides[axis], entries=max(table.shape[axis], 1))


def quantised_parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """The bytes of the integers as [..., groups, bytes], and the scales as [..., groups, 1]."""
    scales, packing = x.group_scales, 8 // x.dtype.bits
    strides = (*(stride * GROUP // packing for stride in scales.strides), 1)
    integers = replace(x, dtype=I8, shape=(*scales.shape, GROUP // packing), strides=strides)
    return integers, scales.unflatten(-1, (scales.shape[-1], 1))


def _dequantising(out: Tensor, integers: Tensor | Operand, scales: Tensor | Operand) -> Formula:
    out = out.unflatten(-1, (out.shape[-1] // GROUP, GROUP))
    if integers.shape[-1] == GROUP:
        return Formula(formulas.dequantise, [out], [integers, scales])
    halves = [out.narrow(-1, first, GROUP // 2, 2) for first in (0, 1)]
    return Formula(formulas.dequantise_pairs, halves, [integers, scales], temporaries=3)

"""Matrix products and attention. A profile does not record which operands were transposed, so their shapes decide."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from tiletick.frontends import library
from tiletick.frontends.library import Tensor
from tiletick.frontends.library.tensor import FRACTAL_BYTES, FRACTAL_ROWS
from tiletick.frontends.msprof.calls import Argument, Call, Shape
from tiletick.sim.dtypes import BF16, F32, I8, I32
from tiletick.sim.io.source import InputError
from tiletick.sim.sizes import ceil_div

_MOST_GROUP_ROWS = 128


def broadcast(*shapes: Sequence[int]) -> Shape:
    try:
        return tuple(np.broadcast_shapes(*map(tuple, shapes)))
    except ValueError:
        raise InputError(f"the shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast") from None


def _is_nz(argument: Argument, other: Argument) -> bool:
    """Without a format, an operand is taken for NZ if it ends in a fractal and has two more axes than the other."""
    fractal = argument.shape[-2:] == (FRACTAL_ROWS, FRACTAL_BYTES * 8 // argument.dtype.bits)
    more = len(argument.shape) - len(other.shape)
    return len(argument.shape) >= 4 and ("NZ" in argument.format or (fractal and more >= 2))


def _matrix_shape(argument: Argument, nz: bool) -> Shape:
    if nz:
        *batch, panels, fractals, rows, width = argument.shape
        return (*batch, fractals * rows, panels * width)
    return (1,) * (2 - len(argument.shape)) + argument.shape


def _factors(call: Call, columns: int | None) -> tuple[Tensor, Tensor, Shape]:
    """x[..., m, k], weights[..., n, k] and the product's shape. `columns` is n, if a bias or scale shows it."""
    first, second = call.argument(0), call.argument(1)
    a_nz, b_nz = _is_nz(first, second), _is_nz(second, first)
    a, b, given = _matrix_shape(first, a_nz), _matrix_shape(second, b_nz), call.given_shape()
    batched = len(b) > 2

    def fits(size: int, other: int, padded: bool) -> bool:
        return 0 <= abs(other - size) < (FRACTAL_BYTES if padded else 1)

    def doubts(turned: tuple[bool, bool]) -> tuple[bool, ...]:
        """The reading with the fewest wins. A linear layer's weights are usually [n, k]; a batch's are not."""
        (m, k), (depth, n) = (shape[-2:][:: -1 if turn else 1] for shape, turn in zip((a, b), turned))
        wrong_output = given is not None and not (fits(m, (1, 1, *given)[-2], a_nz) and fits(n, (1, *given)[-1], b_nz))
        wrong_bias = columns is not None and not fits(n, columns, b_nz)
        return not fits(k, depth, a_nz or b_nz), wrong_output, wrong_bias, turned[0], turned[1] == (batched or b_nz)

    a_turned, b_turned = turned = min(product((False, True), (False, True)), key=doubts)
    if doubts(turned)[0]:
        raise InputError(f"matrices of {list(a)} and {list(b)} have no side in common")
    x = call.tensor(0, a).transpose() if a_turned else call.tensor(0, a)
    n = b[-2] if b_turned else b[-1]
    if b_nz:
        n = columns if columns and fits(n, columns, True) else n
        weights = call.empty(second.dtype, (*b[:-2], n, x.shape[-1]), "input 2", cached=False, nz=True)
    else:
        weights = call.tensor(1, b, weights=True) if b_turned else call.tensor(1, b, weights=True).transpose()
        x = x.narrow(-1, 0, min(x.shape[-1], weights.shape[-1]))
    return x, weights, (*broadcast(a[:-2], b[:-2]), x.shape[-2], n)


def _length(call: Call, position: int) -> int | None:
    shape = call.argument(position).shape if call.has(position) else ()
    return shape[-1] if shape and shape[-1] > 1 else None


def matmul(call: Call) -> None:
    x, weights, shape = _factors(call, _length(call, 2))
    out = call.output(shape, I32 if x.dtype is I8 else x.element)
    if x.dtype is F32:
        call.assumptions.append("f32 products are not rounded to HF32")
    library.matmul(call.device, out, x, weights, bias=call.optional(2) if _length(call, 2) else None)


def quantised_matmul(call: Call) -> None:
    """After the scale come an offset, a bias and a scale for each token, any of which may be left out."""
    x, weights, shape = _factors(call, _length(call, 2))
    bias = row_scale = None
    for position in filter(call.has, range(3, len(call.inputs))):
        extra = call.argument(position)
        if extra.dtype is F32 and extra.shape[-1:] == shape[-2:-1]:
            row_scale = call.tensor(position, shape[-2:-1])
        elif extra.shape[-1:] == shape[-1:]:
            bias = call.tensor(position, shape[-1:], weights=True)
    scale = call.empty(F32, (shape[-1] if _length(call, 2) else 1,), "scale", cached=False)
    library.matmul(call.device, call.output(shape, BF16), x, weights, bias=bias, scale=scale, row_scale=row_scale)


def grouped_matmul(call: Call) -> None:
    """The rows are often a buffer that is mostly unused. So only a few for each group, which cost little, are timed."""
    first, second = call.argument(0), call.argument(1)
    stack = _matrix_shape(second, _is_nz(second, first))
    if len(first.shape) != 2 or len(stack) != 3 or not 0 < first.shape[0] <= _MOST_GROUP_ROWS * stack[0]:
        raise InputError("the work depends on how many rows each group gets, which a profile does not record")
    rows, groups = first.shape[0], min(first.shape[0], stack[0])
    call.assumptions.append(f"the rows are spread evenly over {groups} groups")
    call.inputs[0] = first._replace(shape=(groups, ceil_div(rows, groups), first.shape[1]))
    call.inputs[1] = second._replace(shape=(groups, *second.shape[1:]))
    x, weights, shape = _factors(call, None)
    library.matmul(call.device, call.output(shape, BF16 if x.dtype is I8 else x.element), x, weights)


def attention(call: Call) -> None:
    shapes = [call.argument(position).shape for position in range(3)]
    lengths = any(each and each.type in ("int32", "int64") and each.shape for each in call.inputs[3:])
    if lengths or any(len(shape) != 4 or shape[0] != shapes[0][0] for shape in shapes):
        raise InputError("the work depends on sequence lengths or a layout that the profile does not record")
    q, k, v = call.tensor(0), call.tensor(1, weights=True), call.tensor(2, weights=True)
    # Heads come second unless the shapes say otherwise: they divide evenly, and are fewer than the keys.
    out = call.output((*q.shape[:-1], v.shape[-1]), q.element)
    if not k.size or q.shape[1] % k.shape[1] or k.shape[1] > k.shape[2]:
        out, q, k, v = (x.permute([0, 2, 1, 3]) for x in (out, q, k, v))
    call.assumptions.append("every query attends to every key")
    library.flash_attention(call.device, out, q, k, v, scale=0.125)

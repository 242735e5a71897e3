"""Matrix products, attention, and the ops of linear attention that sum over an axis."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from tiletick.frontends.library.device import Device, Plan
from tiletick.frontends.library.kernels import formulas, products, sequential
from tiletick.frontends.library.movement import by_number, copy, densely, fill, quantised_parts
from tiletick.frontends.library.operands import Operand, merged, operand, spread
from tiletick.frontends.library.rows import alibi_slopes
from tiletick.frontends.library.shortcut import Loop
from tiletick.frontends.library.sweeping import Formula, map_tiles
from tiletick.frontends.library.tensor import FRACTAL_BYTES, GROUP, Quantised, Tensor
from tiletick.frontends.library.tiling import (
    BLOCK,
    ROW_BYTES,
    Product,
    Resources,
    ceil_div,
    even_piece,
    kept_block,
    matrix_block,
    round_up,
    tile_count,
)
from tiletick.sim.dtypes import BF16, F16, F32, I8, DType
from tiletick.sim.source import InputError

_MOST_QUERIES, _MOST_KEYS = 128, 512


class Storage(NamedTuple):
    """How weights lie in memory."""

    panel: int
    """The width of an NZ panel, or 0."""
    group: int
    packed: bool


def matmul(
    device: Device,
    out: Tensor,
    x: Tensor,
    weights: Tensor,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    row_scale: Tensor | None = None,
    hf32: bool = False,
) -> None:
    """out[..., m, n] = x[..., m, k] times weights[..., n, k], transposed. Pass `.transpose()` of a [k, n] matrix.

    Weights may be NZ, Q8_0 or Q4_0. A batch axis of an operand that divides that of `out` is shared by neighbours,
    as in grouped-query attention. An `x` of another float type than the weights is rounded to theirs (f16 if they are
    quantised) in a launch of its own. The product is multiplied by scale[n] and row_scale[m], then bias[n] is added.
    """
    column = row_scale and row_scale.unflatten(-1, (row_scale.shape[-1], 1))
    _multiply(device, "matmul", out, x, weights, None, (scale, column, bias), hf32)


def matmul_by_expert(device: Device, out: Tensor, x: Tensor, weights: Tensor, experts: Tensor) -> None:
    """out[t, s, n] = x[t, s or 0, k] times weights[experts[t, s], n, k]."""
    out, x = (each.unflatten(-1, (1, each.shape[-1])) for each in (out, x))
    _multiply(device, "matmul_by_expert", out, x, weights, experts, (None, None, None), False)


def outer_product(device: Device, out: Tensor, a: Tensor, b: Tensor) -> None:
    """out[..., m, n] = the sum over k of b[..., k, m] a[..., k, n]: ggml's OUT_PROD(a, b)."""
    if a.dtype is not b.dtype:
        a = densely(device, a, b)
    _multiply(device, "outer_product", out, b.transpose(), a.transpose(), None, (None, None, None), False)


def _multiply(
    device: Device,
    name: str,
    out: Tensor,
    x: Tensor,
    weights: Tensor,
    experts: Tensor | None,
    epilogue: tuple[Tensor | None, ...],
    hf32: bool,
) -> None:
    if min(out.rank, x.rank, weights.rank) < 2 or (*out.shape[-2:], x.shape[-1]) != (x.shape[-2], *weights.shape[-2:]):
        raise InputError(f"{list(x.shape)} times {list(weights.shape)}, transposed, does not give {list(out.shape)}")
    quantised, depth = isinstance(weights.dtype, Quantised), x.shape[-1]
    dtype = F16 if isinstance(weights.dtype, Quantised) else weights.dtype
    if dtype not in (F16, BF16, F32, I8) or (dtype is I8) != (x.dtype is I8):
        raise InputError(f"there is no product of {x.dtype} and {weights.dtype}")
    if not out.size or not depth:
        return fill(device, out, 0)
    if out.strides[-1] != 1 and out.shape[-1] > 1:
        dense = device.empty(out.element, out.shape)
        _multiply(device, name, dense, x, weights, experts, epilogue, hf32)
        return copy(device, out, dense)
    width = dtype.bits // 8
    storage = Storage(FRACTAL_BYTES // width if weights.nz else 0, GROUP, weights.dtype.bits == 4)
    if quantised:
        stored = [each.window(*_joined(each)) for each in quantised_parts(weights)]
    else:
        stored = [replace(weights, nz=False) if weights.nz else _as_factor(device, weights, dtype)]
    factors = [by_number(device, each, -3, experts) if experts else operand(each) for each in stored]
    terms = [each and each.broadcast(out.shape) for each in epilogue]
    target, left, *extras, right, scales = _batched(out, _as_factor(device, x, dtype), *terms, *[*factors, None][:2])
    assert target
    across = bool(left and left.strides[-1] != 1), bool(right and right.strides[-1] != 1)
    stacks, precision = prod(target.shape[:-2]), "hf32" if hf32 else "ieee"

    def plan(resources: Resources) -> Plan:
        # Whatever is not a plain product passes through the vector units' memory.
        sums = min(resources.sum_bytes // 4, resources.tile_bytes // 6 if any(epilogue) else resources.sum_bytes)
        work, unit = Product(target.shape, depth, width, across, sums), ROW_BYTES // width
        if quantised:
            shallowest = unit * (8 if x.shape[-2] <= BLOCK else 2)
            block = matrix_block(work, resources, factors=resources.tile_bytes // 4, shallowest=shallowest)
        elif kept := kept_block(work, resources):
            block, run = kept
            tiles = stacks * tile_count(target.shape[-2:], (block.rows * run, block.columns))
            loops = [Loop("tiles", tiles, resources.matrix_programs, 1), Loop("steps", run)]
            arguments = [target, left, right, storage, tuple(extras), block, run, precision]
            return Plan(products.shallow_matmul, arguments, loops)
        else:
            block = matrix_block(work, resources, factors=resources.factor_bytes, shallowest=unit)
        tiles = stacks * tile_count(target.shape[-2:], block[:2])
        loops = [Loop("tiles", tiles, resources.matrix_programs, 1), Loop("steps", ceil_div(depth, block.depth))]
        return Plan(products.matmul, [target, left, right, scales, storage, tuple(extras), block, precision], loops)

    return device.launch(name, plan)


def _joined(x: Tensor) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (*x.shape[:-2], x.shape[-2] * x.shape[-1]), (*x.strides[:-2], 1)


def _as_factor(device: Device, x: Tensor, dtype: DType) -> Tensor:
    """Matrix units take one type, in rows or columns that lie together."""
    strides = [stride for size, stride in zip(x.shape[-2:], x.strides[-2:]) if size > 1]
    if x.dtype is dtype and (not strides or min(strides) == 1):
        return x
    dense = device.empty(dtype, x.shape)
    copy(device, dense, x)
    return dense


def _batched(out: Tensor, *others: Tensor | Operand | None) -> list[Operand | None]:
    """Gives stacks of matrices the batch axes of `out`, as few as can be."""
    operands = [operand(x) if x else None for x in (out, *others)]

    def batch(x: Operand) -> Operand:
        return x._replace(shape=x.shape[:-2], strides=x.strides[:-2], lookup=x.lookup and batch(x.lookup))

    def whole(stack: Operand, x: Operand) -> Operand:
        stack = stack.relaid((*stack.shape, *x.shape[-2:]), lambda strides: (*strides, 0, 0))
        rows, columns = x.strides[-2:]
        if x.shape[-1] == 1 or x.shape[-2] == 1:  # a stride that is never taken must not make it look transposed
            rows, columns = (rows if x.shape[-2] > 1 else x.shape[-1]), (columns if x.shape[-1] > 1 else 1)
        return stack._replace(strides=(*stack.strides[:-2], rows, columns))

    stacks = merged(spread(out.shape[:-2] or (1,), [x and batch(x) for x in operands], shared=True))
    return [stack and x and whole(stack, x) for stack, x in zip(stacks, operands)]


def flash_attention(
    device: Device,
    out: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float,
    max_bias: float = 0.0,
    softcap: float = 0.0,
) -> None:
    """q[b, h, s, d], k[b, g, t, d], v[b, g, t, e], an additive mask[b or 1, h or 1, s or more, t]; out[b, h, s, e].

    `max_bias` scales the mask by each head's ALiBi slope.
    """
    out, q, k, v = (x.ranked(4) for x in (out, q, k, v))
    (batch, heads, queries, size), length = q.shape, k.shape[-2]
    if out.shape != (*q.shape[:-1], v.shape[-1]) or k.shape[-1] != size or v.shape[-2] != length or not length:
        raise InputError(f"attention cannot take {', '.join(str(list(x.shape)) for x in (q, k, v))}")
    if not out.size:
        return
    dtype = k.dtype if k.dtype in (F16, BF16, F32) and isinstance(k.dtype, DType) else F16
    q, k, v = (_as_factor(device, x, dtype) for x in (q, k, v))
    slopes = alibi_slopes(device, heads, max_bias) if mask else None
    slopes = slopes and slopes.broadcast((1, heads, queries, 1))
    if mask:
        mask = mask.ranked(4).narrow(-2, 0, queries).narrow(-1, 0, length)
        if mask.shape[0] not in (1, batch) or mask.shape[1] not in (1, heads):
            repeated = device.empty(mask.element, (batch, heads, queries, length))
            map_tiles(device, "repeat", Formula(formulas.same, [repeated], [mask], widen=False))
            mask = repeated
        mask = mask.broadcast((batch, heads, queries, length))
    if queries == 1 and heads % (groups := max(k.shape[1], v.shape[1])) == 0:
        # The heads that share their keys become the rows of one product.
        out, q = (_heads_as_rows(x, groups) for x in (out, q))
        mask, slopes = (x and _heads_as_rows(x, groups) for x in (mask, slopes))
    operands = _batched(out, q, k, v, mask, slopes)
    stacks, widest = prod(out.shape[:2]), round_up(max(size, v.shape[-1]), BLOCK)

    def plan(resources: Resources) -> Plan:
        most = min(_MOST_QUERIES, resources.tile_bytes // 12 // widest)
        rows = even_piece(out.shape[2], min(most, ceil_div(stacks * out.shape[2], resources.matrix_programs)), BLOCK)
        room = min(resources.tile_bytes // 12, resources.sum_bytes // 4) // round_up(rows, BLOCK)
        keys = even_piece(length, min(_MOST_KEYS, room, resources.factor_bytes // (widest * dtype.bits)), 4 * BLOCK)
        tiles = Loop("tiles", stacks * ceil_div(out.shape[2], rows), resources.matrix_programs, settling=1)
        loops = [tiles, Loop("steps", ceil_div(length, keys), settling=4)]
        return Plan(products.flash_attention, [*operands, scale, softcap, rows, keys], loops)

    device.launch("flash_attention", plan)


def _heads_as_rows(x: Tensor, groups: int) -> Tensor:
    return x.select(2, 0).unflatten(1, (groups, x.shape[1] // groups))


def ssm_conv(device: Device, out: Tensor, x: Tensor, weights: Tensor) -> None:
    """out[sequence, t, c] = the sum over j of x[sequence, c, t + j] weights[c, j]."""
    tokens, taps = out.shape[-2], weights.shape[-1]
    if x.shape[-1] != tokens + taps - 1:
        raise InputError(f"a convolution of {list(x.shape)} by {taps} taps does not give {list(out.shape)}")
    terms = [each for j in range(taps) for each in (x.narrow(-1, j, tokens), weights.narrow(-1, j, 1))]
    map_tiles(device, "ssm_conv", Formula(formulas.taps, [out.transpose()], terms, leader=1))


def solve_triangular(device: Device, out: Tensor, a: Tensor, b: Tensor) -> None:
    """a[..., n, n] times out[..., n, k] = b. Only the lower triangle of `a` is used."""
    n, k = out.shape[-2:]
    if a.shape[-2:] != (n, n) or b.shape[-2:] != (n, k):
        raise InputError(f"{list(a.shape)} and {list(b.shape)} are not a triangular system")
    if not out.size:
        return

    def plan(resources: Resources) -> Plan:
        columns = even_piece(k, resources.tile_bytes // 24 // n, BLOCK // 2)
        tiles = Loop("tiles", prod(out.shape[:-2]) * ceil_div(k, columns), resources.programs, settling=1)
        return Plan(sequential.solve_triangular, [*_batched(out, a, b), columns], [tiles, Loop("steps", n, settling=8)])

    device.launch("solve_triangular", plan)

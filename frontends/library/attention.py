"""Attention, and the ops of linear attention that sum over an axis."""

from math import prod

from tiletick.frontends.library.calls import KernelPlan
from tiletick.frontends.library.device import Device
from tiletick.frontends.library.kernels import formulas, products, sequential
from tiletick.frontends.library.products import as_factor, batched
from tiletick.frontends.library.rows import alibi_slopes
from tiletick.frontends.library.sweeping import Formula, map_tiles
from tiletick.frontends.library.tensor import Tensor
from tiletick.frontends.library.tiling import BLOCK, Resources, even_piece
from tiletick.sim.dtypes import BF16, F16, F32, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.sampling.trip_counts import KernelLoop
from tiletick.sim.sizes import ceil_div, round_up

_MOST_QUERIES, _MOST_KEYS = 128, 512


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
    q, k, v = (as_factor(device, x, dtype) for x in (q, k, v))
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
    operands = batched(out, q, k, v, mask, slopes)
    stacks, widest = prod(out.shape[:2]), round_up(max(size, v.shape[-1]), BLOCK)

    def plan(resources: Resources) -> KernelPlan:
        most = min(_MOST_QUERIES, resources.tile_bytes // 12 // widest)
        rows = even_piece(out.shape[2], min(most, ceil_div(stacks * out.shape[2], resources.matrix_programs)), BLOCK)
        room = min(resources.tile_bytes // 12, resources.sum_bytes // 4) // round_up(rows, BLOCK)
        keys = even_piece(length, min(_MOST_KEYS, room, resources.factor_bytes // (widest * dtype.bits)), 4 * BLOCK)
        tiles = KernelLoop("tiles", stacks * ceil_div(out.shape[2], rows), resources.matrix_programs, warm_up=1)
        loops = [tiles, KernelLoop("steps", ceil_div(length, keys), warm_up=4)]
        return KernelPlan(products.flash_attention, [*operands, scale, softcap, rows, keys], loops)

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

    def plan(resources: Resources) -> KernelPlan:
        columns = even_piece(k, resources.tile_bytes // 24 // n, BLOCK // 2)
        tiles = KernelLoop("tiles", prod(out.shape[:-2]) * ceil_div(k, columns), resources.programs, warm_up=1)
        return KernelPlan(
            sequential.solve_triangular, [*batched(out, a, b), columns], [tiles, KernelLoop("steps", n, warm_up=8)]
        )

    device.launch("solve_triangular", plan)

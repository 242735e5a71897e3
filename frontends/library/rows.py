"""Ops along the last axis: norms, softmax, sums and sorting."""

from math import prod

import numpy as np

from tiletick.frontends.library.calls import KernelPlan
from tiletick.frontends.library.device import Device
from tiletick.frontends.library.kernels import formulas, sequential
from tiletick.frontends.library.operands import merged, operand, ramp, spread
from tiletick.frontends.library.sweeping import Formula, map_rows
from tiletick.frontends.library.tensor import Tensor
from tiletick.frontends.library.tiling import BLOCK, Resources, even_piece, sweep_block, tile_count
from tiletick.sim.dtypes import F32, I32
from tiletick.sim.io.source import InputError
from tiletick.sim.sampling.trip_counts import KernelLoop
from tiletick.sim.sizes import ceil_div

_REDUCTIONS = {"sum": "sum", "mean": "sum", "norm": "sum", "max": "max", "min": "max"}
_SORTED_AT_ONCE = 64
_SHORTEST_SHARE = 4096


def rms_norm(
    device: Device,
    out: Tensor,
    x: Tensor,
    eps: float,
    gamma: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    total: Tensor | None = None,
) -> None:
    """With `residual`, x + residual is normalised, and stored in `total`."""
    # CANN has a short kernel of its own for the fused op, when no core gets a second row.
    lean = bool(residual) and prod(x.shape[:-1]) <= device.resources.programs
    parameters = eps, x.shape[-1], (total or out).element.name
    formula = Formula(formulas.rms_norm, [out, total], [x, residual, gamma], parameters, temporaries=0, lean=lean)
    map_rows(device, "add_rms_norm" if residual else "rms_norm", formula, ["sum"], x.shape)


def layer_norm(
    device: Device, out: Tensor, x: Tensor, eps: float, gamma: Tensor | None = None, beta: Tensor | None = None
) -> None:
    formula = Formula(formulas.layer_norm, [out], [x, gamma, beta], (eps, x.shape[-1]), together=1024)
    map_rows(device, "layer_norm", formula, ["sum", "sum"], x.shape)


def l2_norm(device: Device, out: Tensor, x: Tensor, eps: float) -> None:
    """x / max(|x|, eps)."""
    map_rows(device, "l2_norm", Formula(formulas.l2_norm, [out], [x], (eps,)), ["sum"], x.shape)


def softmax(
    device: Device,
    out: Tensor,
    x: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float = 1.0,
    max_bias: float = 0.0,
    log: bool = False,
) -> None:
    """Of x * scale + mask * the ALiBi slope of the head, which is axis -3. The mask repeats, and may have more rows."""
    slopes = alibi_slopes(device, x.ranked(max(x.rank, 3)).shape[-3], max_bias) if mask else None
    if mask and mask.rank > 1:
        mask = mask.narrow(-2, 0, min(mask.shape[-2], x.ranked(max(x.rank, 2)).shape[-2]))
    formula = Formula(formulas.softmax, [out], [x, mask, slopes], (scale, log), temporaries=2)
    map_rows(device, "softmax", formula, ["max", "sum"], x.shape)


def alibi_slopes(device: Device, heads: int, max_bias: float) -> Tensor | None:
    """As [heads, 1, 1]. Heads past the largest power of two take every other slope of the next one."""
    if max_bias <= 0:
        return None
    head, power = np.arange(heads), 1 << heads.bit_length() - 1
    exponents = np.where(head < power, head + 1, head - power + 0.5)
    return device.upload(np.exp2(-max_bias / power * exponents).astype(np.float32).reshape(-1, 1, 1), "slopes")


def quantise_rows(device: Device, out: Tensor, scales: Tensor, x: Tensor) -> None:
    """To int8, each row by a scale of its own, which goes to scales[..., 1]."""
    map_rows(device, "quantise_rows", Formula(formulas.quantise_row, [out, scales], [x]), ["max"], x.shape)


def reduce_rows(device: Device, name: str, out: Tensor, x: Tensor) -> None:
    """sum, mean, max, min, norm or argmax of each row, into out[..., 1]."""
    if name == "argmax":
        formula = Formula(formulas.argmax, [out], [x, ramp(x.shape[-1:])], temporaries=2)
        return map_rows(device, name, formula, ["max", "max"], x.shape)
    if name not in _REDUCTIONS:
        raise InputError(f"there is no reduction `{name}`")
    formula = Formula(formulas.total, [out], [x], (name, x.shape[-1]), lean=True)
    return map_rows(device, f"{name}_rows", formula, [_REDUCTIONS[name]], x.shape)


def sum_all(device: Device, out: Tensor, x: Tensor) -> None:
    x = _in_shares(device, x)
    if x.size != x.shape[-1]:
        partial = device.empty(F32 if x.element.kind == "float" else x.element, (*x.shape[:-1], 1))
        reduce_rows(device, "sum", partial, x)
        x = partial.reshape([partial.size])
    reduce_rows(device, "sum", out.window([1], [0]), x.window(x.shape[-1:], x.strides[-1:]))


def _in_shares(device: Device, x: Tensor) -> Tensor:
    """A dense tensor as rows that keep the cores busy."""
    if not x.contiguous:
        return x
    most = max(min(4 * device.resources.programs, x.size // _SHORTEST_SHARE), 1)
    rows = next(rows for rows in range(most, 0, -1) if x.size % rows == 0)
    return x.reshape([rows, x.size // rows]) if 2 * rows > most else x


def cross_entropy(device: Device, out: Tensor, logits: Tensor, labels: Tensor) -> None:
    """The mean over rows of -sum(labels * log_softmax(logits)), into one element."""
    losses = device.empty(F32, (*logits.shape[:-1], 1))
    formula = Formula(formulas.cross_entropy, [losses], [logits, labels], (1 / max(losses.size, 1),), temporaries=2)
    map_rows(device, "cross_entropy", formula, ["max", "sum", "sum"], logits.shape)
    sum_all(device, out, losses)


def count_equal(device: Device, out: Tensor, a: Tensor, b: Tensor) -> None:
    counts = device.empty(I32, (*a.shape[:-1], 1))
    map_rows(device, "count_equal", Formula(formulas.matches, [counts], [a, b], temporaries=2), ["sum"], a.shape)
    sum_all(device, out, counts)


def cumsum(device: Device, out: Tensor, x: Tensor) -> None:
    if not x.size:
        return
    target, source = filter(None, merged(spread(out.shape, [out, x]), keep=1))

    def plan(resources: Resources) -> KernelPlan:
        room = resources.tile_bytes // (32 if target.strides[-1] == source.strides[-1] == 1 else 160)
        block = sweep_block(source.shape, source.shape, resources.programs, room, 1, rows=True)
        tiles = KernelLoop("tiles", tile_count(source.shape[:-1], block[:-1]), resources.programs)
        return KernelPlan(sequential.cumsum, [target, source, block], [tiles])

    device.launch("cumsum", plan)


def argsort(device: Device, out: Tensor, x: Tensor, *, descending: bool = False) -> None:
    """If the rows of `out` are shorter, they get the first of the order (top-k)."""
    if not out.size:
        return
    length = x.shape[-1]
    if out.shape[:-1] != x.shape[:-1] or out.shape[-1] > length or x.element.kind != "float":
        raise InputError(f"{x.dtype} of {list(x.shape)} cannot be sorted into {list(out.shape)}")

    def plan(resources: Resources) -> KernelPlan:
        own = even_piece(length, _SORTED_AT_ONCE, BLOCK)
        others = even_piece(length, resources.tile_bytes // 20 // _SORTED_AT_ONCE, BLOCK)
        tiles = KernelLoop("tiles", prod(x.shape[:-1]) * ceil_div(length, own), resources.programs)
        arguments = [operand(out), operand(x), descending, own, others]
        return KernelPlan(sequential.argsort, arguments, [tiles, KernelLoop("steps", ceil_div(length, others))])

    device.launch("argsort", plan)

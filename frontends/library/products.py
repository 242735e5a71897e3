"""Matrix products."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from tiletick.frontends.library.calls import KernelPlan
from tiletick.frontends.library.device import Device
from tiletick.frontends.library.kernels import products
from tiletick.frontends.library.movement import by_number, copy, densely, fill, quantised_parts
from tiletick.frontends.library.operands import Operand, merged, operand, spread
from tiletick.frontends.library.tensor import FRACTAL_BYTES, GROUP, Quantised, Tensor
from tiletick.frontends.library.tiling import BLOCK, ROW_BYTES, Product, Resources, kept_block, matrix_block, tile_count
from tiletick.sim.dtypes import BF16, F16, F32, I8, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.sampling.trip_counts import KernelLoop
from tiletick.sim.sizes import ceil_div


class WeightLayout(NamedTuple):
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
    storage = WeightLayout(FRACTAL_BYTES // width if weights.nz else 0, GROUP, weights.dtype.bits == 4)
    if quantised:
        stored = [each.window(*_joined(each)) for each in quantised_parts(weights)]
    else:
        stored = [replace(weights, nz=False) if weights.nz else as_factor(device, weights, dtype)]
    factors = [by_number(device, each, -3, experts) if experts else operand(each) for each in stored]
    terms = [each and each.broadcast(out.shape) for each in epilogue]
    target, left, *extras, right, scales = batched(out, as_factor(device, x, dtype), *terms, *[*factors, None][:2])
    assert target
    across = bool(left and left.strides[-1] != 1), bool(right and right.strides[-1] != 1)
    stacks, precision = prod(target.shape[:-2]), "hf32" if hf32 else "ieee"

    def plan(resources: Resources) -> KernelPlan:
        # Whatever is not a plain product passes through the vector units' memory.
        sums = min(resources.sum_bytes // 4, resources.tile_bytes // 6 if any(epilogue) else resources.sum_bytes)
        work, unit = Product(target.shape, depth, width, across, sums), ROW_BYTES // width
        if quantised:
            shallowest = unit * (8 if x.shape[-2] <= BLOCK else 2)
            block = matrix_block(work, resources, factors=resources.tile_bytes // 4, shallowest=shallowest)
        elif kept := kept_block(work, resources):
            block, run = kept
            tiles = stacks * tile_count(target.shape[-2:], (block.rows * run, block.columns))
            loops = [KernelLoop("tiles", tiles, resources.matrix_programs, 1), KernelLoop("steps", run)]
            arguments = [target, left, right, storage, tuple(extras), block, run, precision]
            return KernelPlan(products.shallow_matmul, arguments, loops)
        else:
            block = matrix_block(work, resources, factors=resources.factor_bytes, shallowest=unit)
        tiles = stacks * tile_count(target.shape[-2:], block[:2])
        loops = [
            KernelLoop("tiles", tiles, resources.matrix_programs, 1),
            KernelLoop("steps", ceil_div(depth, block.depth)),
        ]
        return KernelPlan(
            products.matmul, [target, left, right, scales, storage, tuple(extras), block, precision], loops
        )

    return device.launch(name, plan)


def _joined(x: Tensor) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (*x.shape[:-2], x.shape[-2] * x.shape[-1]), (*x.strides[:-2], 1)


def as_factor(device: Device, x: Tensor, dtype: DType) -> Tensor:
    """Matrix units take one type, in rows or columns that lie together."""
    strides = [stride for size, stride in zip(x.shape[-2:], x.strides[-2:]) if size > 1]
    if x.dtype is dtype and (not strides or min(strides) == 1):
        return x
    dense = device.empty(dtype, x.shape)
    copy(device, dense, x)
    return dense


def batched(out: Tensor, *others: Tensor | Operand | None) -> list[Operand | None]:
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

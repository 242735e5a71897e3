"""Products of Q8_0 and Q4_0 weights, made the way that CANN makes them.

For groups of 32, WeightQuantBatchMatmulV2 has only its general kernel (the "custom" one of CANN's ops-nn), however few
rows the activations have. So every call writes all the weights to global memory as f16, and reads them back.
"""

from dataclasses import replace

from tiletick.frontends.library.calls import KernelPlan
from tiletick.frontends.library.device import Device
from tiletick.frontends.library.kernels import quantised
from tiletick.frontends.library.operands import operand
from tiletick.frontends.library.tensor import GROUP, Tensor
from tiletick.frontends.library.tiling import BLOCK, MatrixBlock, Resources, even_piece
from tiletick.sim.dtypes import F16, I8, I32
from tiletick.sim.sampling.trip_counts import KernelLoop
from tiletick.sim.sizes import ceil_div, round_up

_SLABS = 3
"""Rounds that the workspace holds."""
_MOST_COLUMNS, _DEPTH = 256, 512
_BYTES_ON_CHIP = 9
"""For each weight of a vector core's tile: its integer, its f16 before and (twice) after scaling, and its scale."""


def staged_matmul(device: Device, out: Tensor, x: Tensor, weights: Tensor) -> None:
    """out[m, n] = x[m, k] times quantised weights[n, k], transposed. `x` is f16, and rows lie together. Ascend only."""
    (m, n), k, scales = out.shape, x.shape[1], weights.group_scales
    packing = 8 // weights.dtype.bits
    integers = replace(weights, dtype=I8, shape=(n, k // packing), strides=(weights.strides[0] // packing, 1))

    def plan(resources: Resources) -> KernelPlan:
        rounds = ceil_div(n, resources.matrix_programs * _MOST_COLUMNS)
        columns = round_up(ceil_div(n, resources.matrix_programs * rounds), BLOCK)
        rows = even_piece(m, min(_MOST_COLUMNS, resources.sum_bytes // 4 // columns), BLOCK)
        # Each factor has two slots of f16.
        deepest = min(_DEPTH, resources.factor_bytes // (4 * (round_up(rows, BLOCK) + columns)))
        block = MatrixBlock(rows, columns, even_piece(k, deepest, 4 * GROUP))
        most = resources.tile_bytes // (_BYTES_ON_CHIP * block.depth)
        tile_rows = max(each for each in range(1, max(most, 1) + 1) if columns % (2 * each) == 0)
        tiles = KernelLoop("tiles", ceil_div(n, columns), resources.matrix_programs, warm_up=1).evenly()
        steps = KernelLoop("steps", ceil_div(k, block.depth), warm_up=1)

        # A slab that has left L2 before its next turn is as good as new memory, also in a run with shortened loops.
        count = min(_SLABS * tiles.wave, tiles.trips)
        if count * columns * (2 * k + k // packing) > device.runner.target.figures["l2.capacity"]:
            count = tiles.trips
        slabs = device.empty(F16, (count, columns, steps.trips * block.depth), "workspace", cached=False)
        words = Tensor.dense(slabs.buffer, I32 if packing > 1 else F16, (count, columns, slabs.shape[2] // packing))
        operands = map(operand, (out, x, integers, scales, words, slabs))
        return KernelPlan(
            quantised.staged_matmul, [*operands, block, (tile_rows, block.depth // packing)], [tiles, steps]
        )

    device.launch("staged_matmul", plan)

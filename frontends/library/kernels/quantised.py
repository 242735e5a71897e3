"""A product of quantised weights that pass through global memory as f16, for Ascend."""

from tiletick.frontends.library.kernels import jit, tl
from tiletick.frontends.library.kernels.addressing import read, write
from tiletick.frontends.library.kernels.formulas import nibbles
from tiletick.frontends.library.kernels.products import _scaled
from tiletick.frontends.library.tensor import GROUP
from tiletick.frontends.triton.language import ascend

LEAD = 2
"""The vector cores work on a round only when the cube core has finished the one this many before."""
FILLED, EMPTIED = 0, 1


@jit
def _dequantised(integers, factors):
    """A word for each byte. Triton has no 4-bit type to cast from, and interleaving would take far longer than that."""
    if integers.shape[1] == factors.shape[1] * GROUP:
        return _scaled(integers, factors)
    low, high = [_scaled(half, factors).to(tl.int16, bitcast=True).to(tl.int32) for half in nibbles(integers)]
    return (low & 0xFFFF) | (high << 16)


@jit
def staged_matmul(out, x, integers, scales, words, slabs, block, tile, tiles, steps):
    """In each round a program's vector cores fill a slab with whole rows of weights, and then its cube core uses it.

    `words` is the slabs again, with an element for each byte of `integers`.
    """
    ahead, groups = LEAD * tl.num_programs(0), block.depth // GROUP
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        slab, n = number % slabs.shape[0], number * block.columns
        if number >= ahead:
            ascend.sync_block_wait("cube", "vector", EMPTIED, receiver_pipe=ascend.PIPE.PIPE_MTE3)
        first, stride = ascend.sub_vec_id().to(tl.int32) * tile[0], ascend.sub_vec_num().to(tl.int32) * tile[0]
        for row in range(first, min(block.columns, out.shape[1] - n), stride):
            for step in range(steps):
                factors = read(scales, (n + row, step * groups), (tile[0], groups))
                values = _dequantised(read(integers, (n + row, step * tile[1]), tile), factors)
                write(words, (slab, row, step * tile[1]), tile, values)
        ascend.sync_block_set("vector", "cube", FILLED)
        ascend.sync_block_wait("vector", "cube", FILLED)
        for m in range(0, out.shape[0], block.rows):
            total = tl.zeros(block[:2], tl.float32)
            for step in range(steps):
                a = read(x, (m, step * block.depth), (block.rows, block.depth))
                total = tl.dot(a, read(slabs, (slab, 0, step * block.depth), block[1:]).T, total)
            write(out, (m, n), block[:2], total)
        if number + ahead < tiles:
            ascend.sync_block_set("cube", "vector", EMPTIED)

"""A 3 x 3 depthwise convolution of square images, padded with zeros."""

import triton
import triton.language as tl


@triton.jit
def convolution(x, weights, out, size, TILE: tl.constexpr):
    channel = tl.program_id(2)
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(0) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for tap in range(9):
        row, column = rows + tap // 3 - 1, columns + tap % 3 - 1
        inside = (row >= 0) & (row < size) & (column >= 0) & (column < size)
        pixels = tl.load(x + (channel * size + row) * size + column, mask=inside, other=0.0)
        total += pixels * tl.load(weights + channel * 9 + tap)
    tl.store(out + (channel * size + rows) * size + columns, total, mask=(rows < size) & (columns < size))

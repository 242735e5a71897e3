"""Point 2, contiguous-axis tiling: the tile's last axis runs down the columns.

tiletick advise examples/advice/02_tiling_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def scale(x, out, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.arange(0, WIDTH)
    at = row[None, :] * WIDTH + column[:, None]
    tile = tl.load(x + at)  # slow
    tl.store(out + at, tile * 2)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((48 * 16, 64), np.float32)
    out = np.zeros_like(x)
    scale[(48,)](x, out, WIDTH=64, ROWS=16)
    np.testing.assert_array_equal(out, x * 2)

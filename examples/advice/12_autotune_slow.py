"""Point 12, autotuning: tile sizes that were fixed by hand.

tiletick advise examples/advice/12_autotune_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def double(x, out, rows, columns, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):  # slow
    row = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    column = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    inside = (row < rows) & (column < columns)
    at = row * columns + column
    tl.store(out + at, tl.load(x + at, mask=inside) * 2, mask=inside)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((192, 512), np.float32)
    out = np.zeros_like(x)
    double[(12, 16)](x, out, *x.shape, HEIGHT=16, WIDTH=32)
    np.testing.assert_array_equal(out, x * 2)

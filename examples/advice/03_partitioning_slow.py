"""Point 3, core partitioning: a program for each row, with an atomic that keeps the compiler from folding the grid.

tiletick advise examples/advice/03_partitioning_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def column_sums(x, out, WIDTH: tl.constexpr):
    row = tl.program_id(0)  # slow
    columns = tl.arange(0, WIDTH)
    tl.atomic_add(out + columns, tl.load(x + row * WIDTH + columns))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((288, 1024), np.float32)
    out = np.zeros(1024, np.float32)
    column_sums[(len(x),)](x, out, WIDTH=1024)
    np.testing.assert_allclose(out, x.sum(0), rtol=1e-5)

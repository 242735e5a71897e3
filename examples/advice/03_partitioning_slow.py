"""Point 3, core partitioning: a program for each row.

tiletick advise examples/advice/03_partitioning_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def exponential(x, out, WIDTH: tl.constexpr):
    row = tl.program_id(0)  # slow
    at = row * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + at, tl.exp(tl.load(x + at)))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((288, 1024), np.float32)
    out = np.zeros_like(x)
    exponential[(len(x),)](x, out, WIDTH=1024)
    np.testing.assert_allclose(out, np.exp(x), rtol=1e-6)

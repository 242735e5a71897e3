"""Point 10, invariant loads: the bias is loaded again for each row.

tiletick advise examples/advice/10_invariant_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def add_bias(x, bias, out, rows, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        shift = tl.load(bias + column)  # slow
        at = row * WIDTH + column
        tl.store(out + at, tl.load(x + at) + shift)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((96, 4096), np.float32)
    bias = random.random(4096, np.float32)
    out = np.zeros_like(x)
    add_bias[(8,)](x, bias, out, len(x), WIDTH=4096)
    np.testing.assert_array_equal(out, x + bias)

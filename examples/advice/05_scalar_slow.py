"""Point 5, scalar to vector: a loop, a branch and a sum on single elements.

tiletick advise examples/advice/05_scalar_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def positive_sum(x, out, WIDTH: tl.constexpr):
    total = 0.0
    for column in range(WIDTH):  # slow
        value = tl.load(x + tl.program_id(0) * WIDTH + column)
        if value > 0:
            total += value
    tl.store(out + tl.program_id(0), total)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal((48, 64), np.float32)
    out = np.zeros(48, np.float32)
    positive_sum[(48,)](x, out, WIDTH=64)
    np.testing.assert_allclose(out, np.maximum(x, 0).sum(1), rtol=1e-5)

"""Point 5, scalar to vector: a tile, a `where` and one reduction.

tiletick advise examples/advice/05_scalar_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def positive_sum(x, out, WIDTH: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
    tl.store(out + tl.program_id(0), tl.sum(tl.where(values > 0, values, 0.0)))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal((48, 64), np.float32)
    out = np.zeros(48, np.float32)
    positive_sum[(48,)](x, out, WIDTH=64)
    np.testing.assert_allclose(out, np.maximum(x, 0).sum(1), rtol=1e-5)

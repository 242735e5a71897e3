"""Point 1, constexpr arguments: the stride is compiled in.

tiletick advise examples/advice/01_constexpr_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def channel(x, out, stride: tl.constexpr, BLOCK: tl.constexpr):
    pixel = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + pixel, tl.load(x + pixel * stride) * 2)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((48 * 512, 3), np.float32)
    out = np.zeros(len(x), np.float32)
    channel[(48,)](x, out, 3, BLOCK=512)
    np.testing.assert_array_equal(out, x[:, 0] * 2)

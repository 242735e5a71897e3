"""Point 13, block size: a block so small that its fixed costs are nearly all.

tiletick advise examples/advice/13_block_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):  # slow
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, y = random.random((2, 95_000), np.float32)
    out = np.zeros_like(x)
    add[(triton.cdiv(len(x), 256),)](x, y, out, len(x), BLOCK=256)
    np.testing.assert_array_equal(out, x + y)

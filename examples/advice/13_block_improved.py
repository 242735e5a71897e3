"""Point 13, block size: the fastest block.

tiletick advise examples/advice/13_block_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, y = random.random((2, 95_000), np.float32)
    out = np.zeros_like(x)
    add[(triton.cdiv(len(x), 4096),)](x, y, out, len(x), BLOCK=4096)
    np.testing.assert_array_equal(out, x + y)

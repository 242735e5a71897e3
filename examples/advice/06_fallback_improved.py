"""Point 6, scalar fallback: the remainder is made from a quotient.

tiletick advise examples/advice/06_fallback_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def bucket(key, out, buckets, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    keys = tl.load(key + at)
    tl.store(out + at, keys - keys // buckets * buckets)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    key = random.integers(0, 100_000, 48 * 1024, np.int32)
    out = np.zeros_like(key)
    bucket[(48,)](key, out, 37, BLOCK=1024)
    np.testing.assert_array_equal(out, key % 37)

"""Point 4, discrete access: each element is fetched from global memory by itself.

tiletick advise examples/advice/04_discrete_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def look_up(table, index, out, ENTRIES: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    wanted = tl.load(index + at)
    found = tl.load(table + wanted)  # slow
    tl.store(out + at, found)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    table = random.random(2048, np.float32)
    index = random.integers(0, 2048, 48 * 512, np.int32)
    out = np.zeros(len(index), np.float32)
    look_up[(48,)](table, index, out, ENTRIES=2048, BLOCK=512)
    np.testing.assert_array_equal(out, table[index])

"""max(x * y, x) with TLE's `dsa` calls, which name the on-chip buffers and the copies between memories.

tiletick run examples/triton/dsa_gate.py --target Ascend910B3
"""

import numpy as np
import triton
import triton.experimental.tle as tle
import triton.language as tl


@triton.jit
def gate(x, y, out, n, TILE: tl.constexpr):
    for start in range(tl.program_id(0) * TILE, n, tl.num_programs(0) * TILE):
        places = start + tl.arange(0, TILE)
        count = tl.minimum(n - start, TILE)
        left = tle.dsa.alloc([TILE], tl.float32, tle.dsa.ascend.UB)
        right = tle.dsa.alloc([TILE], tl.float32, tle.dsa.ascend.UB)
        result = tle.dsa.alloc([TILE], tl.float32, tle.dsa.ascend.UB)
        tle.dsa.copy(x + places, left, [count])
        tle.dsa.copy(y + places, right, [count])
        tle.dsa.mul(left, right, result)
        tle.dsa.max(result, left, result)
        tle.dsa.copy(result, out + places, [count])


if __name__ == "__main__":
    n = 50_001
    x, y = np.random.default_rng(0).standard_normal((2, n), np.float32)
    out = np.zeros_like(x)
    gate[(4,)](x, y, out, n, TILE=2048)
    np.testing.assert_array_equal(out, np.maximum(x * y, x))
    print("the gate matches numpy")

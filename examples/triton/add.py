"""Vector addition, with the block size chosen by simulated time.

tiletick run examples/triton/add.py --target Ascend910B3
"""

import numpy as np
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": size}) for size in (1024, 4096, 65536)], key=["n"])
@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < n
    tl.store(out + places, tl.load(x + places, mask=inside) + tl.load(y + places, mask=inside), mask=inside)


if __name__ == "__main__":
    n = 100_003
    x, y = np.random.default_rng(0).standard_normal((2, n), np.float32)
    out = np.zeros(n, np.float32)
    add[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, out, n)
    np.testing.assert_array_equal(out, x + y)
    for config, (milliseconds, *_) in add.configs_timings.items():
        print(f"BLOCK={config.kwargs['BLOCK']}: {milliseconds * 1000:.1f} us")  # inf: it overflows the on-chip memory
    print("add matches numpy")

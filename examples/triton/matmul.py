"""fp16 matrix product on the cube cores, timed with and without double buffering.

tiletick run examples/triton/matmul.py --target Ascend910B3
"""

from functools import partial

import numpy as np
import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    down = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    across = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + down * k + inner[None, :], mask=(down < m) & (inner[None, :] < k), other=0.0)
        right = tl.load(b + inner[:, None] * n + across, mask=(inner[:, None] < k) & (across < n), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + down * n + across, total.to(c.dtype.element_ty), mask=(down < m) & (across < n))


if __name__ == "__main__":
    m, n, k = 300, 400, 1000
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
    for multibuffer in (False, True):
        c = np.zeros((m, n), np.float16)
        launch = partial(matmul[triton.cdiv(m, 128), triton.cdiv(n, 128)], a, b, c, m, n, k, TILE=128, DEPTH=128)
        milliseconds = triton.testing.do_bench(partial(launch, multibuffer=multibuffer))
        np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), rtol=2e-3, atol=2e-3)
        print(f"multibuffer={multibuffer}: {milliseconds * 1000:.1f} us")
    print("matmul matches numpy")

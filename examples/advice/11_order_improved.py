"""Point 11, load order: the load that need not wait goes first.

tiletick advise examples/advice/11_order_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def decay(state, x, steps, WIDTH: tl.constexpr):
    for step in range(steps):
        at = (tl.program_id(0) * steps + step) * WIDTH + tl.arange(0, WIDTH)
        new = tl.load(x + at)
        old = tl.load(state + at)
        tl.store(state + at, old * 0.5 + new)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    before = random.random((48 * 6, 2048), np.float32)
    x = random.random(before.shape, np.float32)
    state = before.copy()
    decay[(48,)](state, x, 6, WIDTH=2048)
    np.testing.assert_array_equal(state, before * 0.5 + x)

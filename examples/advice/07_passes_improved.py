"""Point 7, pass merging: the row is read once, and stays in UB.

tiletick advise examples/advice/07_passes_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def log_softmax(x, out, WIDTH: tl.constexpr):
    lanes = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + lanes)
    shifted = row - tl.max(row)
    tl.store(out + lanes, shifted - tl.log(tl.sum(tl.exp(shifted))))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal((48, 4096), np.float32)
    out = np.zeros_like(x)
    log_softmax[(48,)](x, out, WIDTH=4096)
    np.testing.assert_allclose(out, x - np.log(np.exp(x).sum(1, keepdims=True)), rtol=1e-4)

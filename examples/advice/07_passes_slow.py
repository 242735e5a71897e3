"""Point 7, pass merging: a log-softmax that reads its row three times.

tiletick advise examples/advice/07_passes_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def log_softmax(x, out, width, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * width + tl.arange(0, BLOCK)
    top = float("-inf")
    for start in range(0, width, BLOCK):
        top = tl.maximum(top, tl.max(tl.load(x + start + lanes)))
    total = 0.0
    for start in range(0, width, BLOCK):
        total += tl.sum(tl.exp(tl.load(x + start + lanes) - top))  # slow
    for start in range(0, width, BLOCK):
        tl.store(out + start + lanes, tl.load(x + start + lanes) - top - tl.log(total))  # slow


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal((48, 4096), np.float32)
    out = np.zeros_like(x)
    log_softmax[(48,)](x, out, 4096, BLOCK=1024)
    np.testing.assert_allclose(out, x - np.log(np.exp(x).sum(1, keepdims=True)), rtol=1e-4)

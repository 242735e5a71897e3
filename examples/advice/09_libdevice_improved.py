"""Point 9, libdevice: the library's rounding.

tiletick advise examples/advice/09_libdevice_improved.py
"""

import numpy as np
import triton
import triton.language as tl
from triton.language.extra.cann import libdevice


@triton.jit
def quantise(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    scaled = tl.load(x + at) * 16
    whole = libdevice.round(scaled)
    tl.store(out + at, whole)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal(48 * 8192, np.float32)
    out = np.zeros_like(x)
    quantise[(48,)](x, out, BLOCK=8192)
    np.testing.assert_array_equal(out, np.trunc(x * 16.0 + np.copysign(0.5, x, dtype=float)))

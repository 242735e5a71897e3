"""A running maximum over a wide row: the default NaN handling needs more UB than propagating NaN."""

import sys

import numpy as np
import triton
import triton.language as tl

FIXED = "fixed" in sys.argv


@triton.jit
def log_sum_exp(x, out, n, TILE: tl.constexpr, FIXED: tl.constexpr):
    top = float("-inf")
    for s in range(0, n, TILE):
        i = s + tl.arange(0, TILE)
        v = tl.load(x + i, mask=i < n, other=float("-inf"))
        if FIXED:  # noqa: SIM108
            top = tl.max(tl.maximum(v, top, propagate_nan=tl.PropagateNan.ALL))
        else:
            top = tl.max(tl.maximum(v, top))
    mass = 0.0
    for s in range(0, n, TILE):
        i = s + tl.arange(0, TILE)
        mass += tl.sum(tl.exp(tl.load(x + i, mask=i < n, other=float("-inf")) - top))
    tl.store(out, top + tl.log(mass))


log_sum_exp[(1,)](np.ones(40000, np.float32), np.zeros(1, np.float32), 40000, 12944, FIXED, multibuffer=False)

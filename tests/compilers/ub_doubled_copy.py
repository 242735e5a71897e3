"""A 128 KiB tile is copied in a loop; two slots of it are 256 KiB, and UB has 192."""

import sys

import numpy as np
import triton
import triton.language as tl

FIXED = "fixed" in sys.argv


@triton.jit
def copy_planes(src, dst, planes, rows, cols, P: tl.constexpr, S: tl.constexpr):
    r, c = tl.arange(0, S)[None, :, None], tl.arange(0, S)[None, None, :]
    for first in range(0, planes, P):
        p = first + tl.arange(0, P)[:, None, None]
        live = (p < planes) & (r < rows) & (c < cols)
        at = (p * rows + r) * cols + c
        tl.store(dst + at, tl.load(src + at, mask=live, other=0), mask=live)


x = np.ones((4, 128, 128), np.float32)
copy_planes[(1,)](x, np.zeros_like(x), 4, 128, 128, 1 if FIXED else 2, 128)

"""Point 3: grids and multi-buffering."""

import sys

import numpy as np
import triton
import triton.language as tl
from arrays import close, floats

CASES = {}


@triton.jit
def negate(x, out, n, STEP: tl.constexpr, SHARED: tl.constexpr):
    first, stride = tl.program_id(0) * STEP, tl.num_programs(0) * STEP if SHARED else STEP
    for start in range(first, n, stride):  # here: slow_3_idle slow_3_multibuffer
        at = start + tl.arange(0, STEP)
        tl.store(out + at, -tl.load(x + at, mask=at < n), mask=at < n)


def negated(programs, shared, **options):
    x, out = floats(330_000), floats(330_000)
    negate[(programs,)](x, out, len(x), 2048, shared, **options)
    close(out, -x)


CASES |= {
    "slow_3_idle": lambda: negated(1, False),
    "improved_3_idle": lambda: negated(48, True),
    "slow_3_multibuffer": lambda: negated(40, True, multibuffer=False),
    "improved_3_multibuffer": lambda: negated(40, True),
}


@triton.jit
def normalise_heads(x, live, D: tl.constexpr):
    token, head = tl.program_id(0), tl.program_id(1)  # here: slow_3_grid
    if token >= live:
        return
    p = x + (token * tl.num_programs(1) + head) * D + tl.arange(0, D)
    v = tl.load(p)
    tl.store(p, v / tl.sqrt(tl.sum(v * v)))


def slow_3_grid():
    x = floats(40, 6, 64)
    expected = np.concatenate([x[:39] / np.linalg.norm(x[:39], axis=2, keepdims=True), x[39:]])
    normalise_heads[(40, 6)](x, 39, 64, fold_grid=False)
    close(x, expected)


CASES["slow_3_grid"] = slow_3_grid


CASES[sys.argv[1]]()

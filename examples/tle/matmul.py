"""A matrix product whose loop is pipelined: SME copies fill a ring of shared slots while the matrix unit works.

tiletick run matmul.py --target ivcore11 -- --stages 3
"""

import argparse

import numpy as np
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

TILE, STEP = 64, 32


@triton.jit
def matmul(a, b, c, n, k, TILE: tl.constexpr, STEP: tl.constexpr, STAGES: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in tle.gpu.pipeline(0, k, STEP, num_stages=STAGES):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * k + inner[None, :])
        right = tl.load(b + inner[:, None] * n + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stages", type=int, default=3)
    for name, size in (("--m", 256), ("--n", 256), ("--k", 1024)):
        parser.add_argument(name, type=int, default=size)
    arguments = parser.parse_args()
    m, n, k = arguments.m, arguments.n, arguments.k
    if min(m, n, k) < 1 or m % TILE or n % TILE or k % STEP:
        parser.error(f"--m and --n must be multiples of {TILE}, and --k of {STEP}")
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = np.empty((m, n), np.float32)
    matmul[m // TILE, n // TILE](a, b, c, n, k, TILE, STEP, arguments.stages, num_warps=4)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), rtol=1e-3, atol=1e-2)
    print(f"the product of {m} x {k} and {k} x {n} matches numpy")


if __name__ == "__main__":
    main()

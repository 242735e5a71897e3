"""Kernels with different kinds of reuse, each as a function from a seed to a fresh launch and its arrays."""

import numpy as np
from triton_kernels import launch_of

from tiletick.frontends.triton.jit import jit
from tiletick.frontends.triton.language import MODULES

tl = MODULES["triton.language"]


@jit
def grouped_matmul(out, a, b, bias, m, n, k, TILE: tl.constexpr):
    per_group = 3 * tl.cdiv(n, TILE)
    first, within = tl.program_id(0) // per_group * 3, tl.program_id(0) % per_group
    height = min(tl.cdiv(m, TILE) - first, 3)
    down = (first + within % height) * TILE + tl.arange(0, TILE)[:, None]
    across = within // height * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        inner = start + tl.arange(0, TILE)
        left = tl.load(a + down % m * k + inner[None, :], mask=inner[None, :] < k, other=0.0)
        right = tl.load(b + inner[:, None] * n + across, mask=(inner[:, None] < k) & (across < n), other=0.0)
        total += tl.dot(left, right)
    total += tl.load(bias + across, mask=across < n)
    tl.store(out + down * n + across, total, mask=(down < m) & (across < n))


@jit
def batched_rows(out, x, w, scale, steps, TILE: tl.constexpr):
    """Loads that stay the same across the outer loop, the inner one, and each axis of the grid."""
    lanes, row = tl.arange(0, TILE), tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    for outer in range(3):
        total = tl.zeros((TILE,), tl.float32)
        for inner in range(1, 2 * steps, 2):
            mine = tl.load(x + (tl.program_id(0) * 2 * steps + inner) * TILE + lanes)
            total = total * 0.5 + mine * tl.load(w + (tl.program_id(1) * 3 + outer) * TILE + lanes)
        tl.store(out + (row * 3 + outer) * TILE + lanes, total * tl.load(scale + lanes))


@jit
def causal_sums(out, x, w, TILE: tl.constexpr):
    lanes = tl.arange(0, TILE)
    this, that = tl.load(w + lanes), tl.zeros((TILE,), tl.float32)
    for step in range(tl.program_id(0) + 1):
        this, that = that + tl.load(x + (tl.program_id(1) * 16 + step) * TILE + lanes), this
    if tl.sum(this) > 0:
        that += tl.load(w + TILE + lanes)
    tl.store(out + (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * TILE + lanes, this - that)


@jit
def looked_up(out, table, rows, TILE: tl.constexpr):
    lanes, mine = tl.arange(0, TILE), tl.program_id(0) * 4 + tl.arange(0, 4)
    first = tl.load(table + tl.load(rows + tl.program_id(0)) * TILE + lanes)
    found = tl.load(table + tl.load(rows + mine)[:, None] * TILE + lanes[None, :])
    tl.store(
        out + mine[:, None] * TILE + lanes[None, :],
        tl.load(out + mine[:, None] * TILE + lanes[None, :]) + found * first,
    )


@jit
def recurrence(out, w, TILE: tl.constexpr):
    mine = out + tl.program_id(0) * 4 * TILE + tl.arange(0, TILE)
    for step in range(3):
        tl.store(mine + (step + 1) * TILE, tl.load(mine + step * TILE) * tl.load(w + tl.arange(0, TILE)))


@jit
def locked_sum(out, x, lock, TILE: tl.constexpr):
    lanes = tl.arange(0, TILE)
    mine = tl.load(x + tl.program_id(0) * TILE + lanes)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out + lanes, tl.load(out + lanes) + mine)
    tl.atomic_xchg(lock, 0)


@jit
def unrolled(out, x, TILE: tl.constexpr):
    total = tl.zeros((TILE,), tl.float32)
    for step in tl.static_range(36):
        total = total * 0.5 + tl.load(x + (tl.program_id(0) + step) * TILE + tl.arange(0, TILE))
    tl.store(out + tl.program_id(0) * TILE + tl.arange(0, TILE), total)


@jit
def counted_down(out, x, TILE: tl.constexpr):
    left, total = tl.program_id(0) % 3, tl.zeros((TILE,), tl.float32)
    while left >= 0:
        total += tl.load(x + left * TILE + tl.arange(0, TILE))
        left -= 1
    tl.store(out + tl.program_id(0) * TILE + tl.arange(0, TILE), total)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def matmul_case(m=100, n=70, k=40, tile=16):
    arguments = [floats(m, n), floats(m, k), floats(k, n), floats(n), m, n, k]
    return grouped_matmul, arguments, (-(-m // tile) * -(-n // tile),), tile


CASES = {
    "matmul": matmul_case,
    "batched_rows": lambda: (
        batched_rows,
        [floats(35, 3, 8), floats(7, 4, 8), floats(5, 3, 8), floats(8), 2],
        (7, 5),
        8,
    ),
    "causal_sums": lambda: (causal_sums, [floats(5, 7, 8), floats(5, 16, 8), floats(2, 8)], (7, 5), 8),
    "looked_up": lambda: (looked_up, [floats(80, 8), floats(9, 8), np.arange(80, dtype=np.int32) * 7 % 9], (20,), 8),
    "recurrence": lambda: (recurrence, [floats(29, 4, 8), floats(8)], (29,), 8),
    "locked_sum": lambda: (locked_sum, [floats(8), floats(14, 8), np.zeros(1, np.int32)], (14,), 8),
    "counted_down": lambda: (counted_down, [floats(21, 8), floats(3, 8)], (21,), 8),
    "unrolled": lambda: (unrolled, [floats(5, 8), floats(41, 8)], (5,), 8),
}


def launch_and_output(case):
    kernel, arguments, grid, tile = case
    return launch_of(kernel, arguments, grid, TILE=tile), arguments[0]

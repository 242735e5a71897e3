"""Points 1, 2, 12 and 13: constants, and the axes and sizes of tiles."""

import sys

import numpy as np
import triton
import triton.language as tl
from arrays import close, floats

CASES = {}


@triton.jit
def by_channel(x, scale, out, pixels, TILE: tl.constexpr):  # here: slow_1_divisor
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + i, tl.load(x + i) * tl.load(scale + i // pixels))


@triton.jit
def by_channel_known(x, scale, out, pixels: tl.constexpr, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + i, tl.load(x + i) * tl.load(scale + i // pixels))


def scale_channels(kernel):
    x, scale, out = floats(512, 16), floats(512), floats(512, 16)
    kernel[(4,)](x, scale, out, 16, 2048)
    close(out, x * scale[:, None])


CASES |= {
    "slow_1_divisor": lambda: scale_channels(by_channel),
    "improved_1_divisor": lambda: scale_channels(by_channel_known),
}


@triton.jit
def column_sums(x, out, stride, M: tl.constexpr):
    column = tl.load(x + tl.program_id(0) + stride * tl.arange(0, M))  # here: slow_2_columns
    tl.store(out + tl.program_id(0), tl.sum(column))


@triton.jit
def column_sums_by_rows(x, out, stride, M: tl.constexpr, N: tl.constexpr):
    columns = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + columns, tl.sum(tl.load(x + columns[None, :] + stride * tl.arange(0, M)[:, None]), 0))


def slow_2_columns():
    x, out = floats(128, 256), floats(256)
    column_sums[(256,)](x, out, 256, 128)
    close(out, x.sum(0))


CASES["slow_2_columns"] = slow_2_columns


def improved_2_columns():
    x, out = floats(128, 256), floats(256)
    column_sums_by_rows[(4,)](x, out, 256, 128, 64)
    close(out, x.sum(0))


CASES["improved_2_columns"] = improved_2_columns


@triton.jit
def turn(x, out, m, n, T: tl.constexpr, ON_CHIP: tl.constexpr):
    i, j = tl.program_id(0) * T + tl.arange(0, T), tl.program_id(1) * T + tl.arange(0, T)
    tile = tl.load(x + i[:, None] * n + j[None, :])
    if ON_CHIP:
        tl.store(out + j[:, None] * m + i[None, :], tl.trans(tile))
    else:
        tl.store(out + j[None, :] * m + i[:, None], tile)  # here: slow_2_transpose


def transpose(on_chip):
    x, out = floats(128, 128), floats(128, 128)
    turn[(2, 2)](x, out, 128, 128, 64, on_chip)
    close(out, x.T)


CASES |= {"slow_2_transpose": lambda: transpose(False), "improved_2_transpose": lambda: transpose(True)}


@triton.jit
def in_patches(x, out, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    at = rows[:, None] * n + columns[None, :]
    tl.store(out + at, tl.load(x + at) + 1)  # here: slow_2_tall


def patches(rows, columns):
    x, out = floats(256, 256), floats(256, 256)
    in_patches[256 // rows, 256 // columns](x, out, 256, rows, columns)
    close(out, x + 1)


CASES |= {"slow_2_tall": lambda: patches(256, 8), "improved_2_tall": lambda: patches(8, 256)}


@triton.jit
def product(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):  # here: slow_12_matmul
    across = tl.cdiv(n, BN)
    i = tl.program_id(0) // across * BM + tl.arange(0, BM)[:, None]
    j = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    left, right = a + i * k + tl.arange(0, BK)[None, :], b + tl.arange(0, BK)[:, None] * n + j
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(tl.cdiv(k, BK)):
        total += tl.dot(tl.load(left), tl.load(right))
        left += BK
        right += BK * n
    tl.store(c + i * n + j, total)


def multiply(kernel, **tile):
    a, b, c = floats(128, 128, dtype=np.float16), floats(128, 128, dtype=np.float16), floats(128, 128)
    kernel[lambda meta: (128 // meta["BM"] * (128 // meta["BN"]),)](a, b, c, 128, 128, 128, **tile)
    close(c, a.astype(np.float32) @ b.astype(np.float32))


CONFIGS = [triton.Config({"BM": 64, "BN": 64, "BK": depth}) for depth in (32, 128)]
CASES |= {
    "slow_12_matmul": lambda: multiply(product, BM=32, BN=32, BK=16),
    "improved_12_matmul": lambda: multiply(triton.autotune(CONFIGS, key=["m"])(product)),
}


@triton.jit
def twice(x, out, n):
    for start in range(tl.program_id(0) * 128, n, 4 * 128):
        at = start + tl.arange(0, 128)  # here: slow_13_literal
        tl.store(out + at, tl.load(x + at, mask=at < n) * 2, mask=at < n)


@triton.jit
def twice_in_steps(x, out, n, STEP: tl.constexpr):  # here: slow_13_loop
    for start in range(tl.program_id(0) * STEP, n, tl.num_programs(0) * STEP):
        at = start + tl.arange(0, STEP)
        tl.store(out + at, tl.load(x + at, mask=at < n) * 2, mask=at < n)


def doubled(kernel, *step):
    x, out = floats(30_000), floats(30_000)
    kernel[(4,)](x, out, len(x), *step)
    close(out, x * 2)


CASES |= {
    "slow_13_literal": lambda: doubled(twice),
    "slow_13_loop": lambda: doubled(twice_in_steps, 128),
    "improved_13_loop": lambda: doubled(twice_in_steps, 8192),
}


CASES[sys.argv[1]]()

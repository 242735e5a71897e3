"""Point 7: several passes over the same bytes."""

import sys

import numpy as np
import triton
import triton.language as tl
from arrays import close, floats

CASES = {}


@triton.jit
def layer_norm(X, Y, N, B: tl.constexpr, MERGED: tl.constexpr):
    X += tl.program_id(0) * N
    Y += tl.program_id(0) * N
    sums, squares = tl.zeros([B], tl.float32), tl.zeros([B], tl.float32)
    for off in range(0, N, B):
        cols = off + tl.arange(0, B)
        a = tl.load(X + cols, mask=cols < N, other=0.0)
        sums += a
        squares += a * a if MERGED else 0.0
    mean = tl.sum(sums) / N
    if MERGED:
        variance = tl.sum(squares) / N - mean * mean
    else:
        for off in range(0, N, B):
            cols = off + tl.arange(0, B)
            a = tl.load(X + cols, mask=cols < N, other=0.0)  # here: slow_7_long slow_7_short
            a = tl.where(cols < N, a - mean, 0.0)
            squares += a * a
        variance = tl.sum(squares) / N
    for off in range(0, N, B):
        cols = off + tl.arange(0, B)
        a = tl.load(X + cols, mask=cols < N)
        tl.store(Y + cols, (a - mean) / tl.sqrt(variance), mask=cols < N)


def normalise(n, block, merged):
    x, out = floats(2, n), floats(2, n)
    layer_norm[(2,)](x, out, n, block, merged)
    close(out, (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True))


CASES |= {
    "slow_7_long": lambda: normalise(70_000, 4096, False),
    "improved_7_long": lambda: normalise(70_000, 4096, True),
    "slow_7_short": lambda: normalise(3000, 512, False),
}


@triton.jit
def unit_rows(x, out, n, R: tl.constexpr, C: tl.constexpr):
    at, scale = tl.arange(0, R)[:, None] * n + tl.arange(0, C)[None, :], tl.zeros([R], tl.float32)
    for start in range(0, n, C):
        tile = tl.load(x + at + start)
        scale += tl.sum(tile * tile, 1) / n  # here: slow_5_scaled
    for start in range(0, n, C):
        tile = tl.load(x + at + start)  # here: slow_7_rows
        tl.store(out + at + start, tile * tl.rsqrt(scale)[:, None])


def unit():
    x, out = floats(4, 2048), floats(4, 2048)
    unit_rows[(1,)](x, out, 2048, 4, 256)
    close(out, x / np.sqrt((x * x).mean(1, keepdims=True)))


CASES |= {"slow_5_scaled": unit, "slow_7_rows": unit}


@triton.jit
def triple(x, out, R: tl.constexpr, C: tl.constexpr, AGAIN: tl.constexpr):
    at = (tl.program_id(0) * R + tl.arange(0, R))[:, None] * C + tl.arange(0, C)[None, :]
    tile = tl.load(x + at)
    again = tl.load(x + at) if AGAIN else tile  # here: slow_7_straight
    tl.store(out + at, (tile + again) * 1.5)


def tripled(again):
    x, out = floats(16, 2048), floats(16, 2048)
    triple[(2,)](x, out, 8, 2048, again)
    close(out, x * 3)


CASES |= {"slow_7_straight": lambda: tripled(True), "improved_7_straight": lambda: tripled(False)}


@triton.jit
def piece(x, start, B: tl.constexpr):
    return tl.load(x + start + tl.arange(0, B))  # here: slow_7_helper


@triton.jit
def centre(x, out, n, B: tl.constexpr):
    total = tl.zeros([B], tl.float32)
    for start in range(0, n, B):
        total += piece(x, start, B)
    for start in range(0, n, B):
        tl.store(out + start + tl.arange(0, B), piece(x, start, B) - tl.sum(total) / n)


def slow_7_helper():
    x, out = floats(4096), floats(4096)
    centre[(1,)](x, out, 4096, 1024)
    close(out, x - x.mean())


CASES["slow_7_helper"] = slow_7_helper


CASES[sys.argv[1]]()

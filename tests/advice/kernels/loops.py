"""Points 8, 10 and 11: short, repeated and badly ordered transfers in loops."""

import sys

import triton
import triton.language as tl
from arrays import close, floats, random

CASES = {}


@triton.jit
def channel_sums(x, out, N, C, H, W: tl.constexpr):
    c, total = tl.program_id(0), tl.zeros([W], tl.float32)
    for n in range(N):
        for h in range(H):  # here: slow_8_batch
            total += tl.load(x + ((n * C + c) * H + h) * W + tl.arange(0, W))
    tl.store(out + c, tl.sum(total))


@triton.jit
def channel_sums_flat(x, out, N, C, HW, B: tl.constexpr):
    c, total = tl.program_id(0), tl.zeros([B], tl.float32)
    for n in range(N):
        for start in range(0, HW, B):
            at = start + tl.arange(0, B)
            total += tl.load(x + (n * C + c) * HW + at, mask=at < HW, other=0.0)
    tl.store(out + c, tl.sum(total))


def batch_sums(kernel, *sizes):
    x, out = floats(3, 4, 32, 32), floats(4)
    kernel[(4,)](x, out, 3, 4, *sizes)
    close(out, x.sum((0, 2, 3)))


CASES |= {
    "slow_8_batch": lambda: batch_sums(channel_sums, 32, 32),
    "improved_8_batch": lambda: batch_sums(channel_sums_flat, 1024, 1024),
    "improved_8_small_block": lambda: batch_sums(channel_sums_flat, 1024, 128),
}


@triton.jit
def scale_planes(x, scale, out, C, H, W, B: tl.constexpr):
    for c in range(C):
        factor = tl.load(scale + c)
        for h in range(H):
            for start in range(0, W, B):  # here: slow_8_planes
                w = start + tl.arange(0, B)
                at = (c * H + h) * W + w
                tl.store(out + at, tl.load(x + at, mask=w < W) * factor, mask=w < W)


def scaled_planes(*sizes):
    x, scale, out = floats(6, 14, 14), floats(6, 1, 1), floats(6, 14, 14)
    scale_planes[(1,)](x, scale, out, 6, *sizes)
    close(out, x * scale)


CASES |= {"slow_8_planes": lambda: scaled_planes(14, 14, 16), "improved_8_planes": lambda: scaled_planes(1, 196, 196)}


@triton.jit
def weigh(x, weights, out, groups, chunks, B: tl.constexpr, HOISTED: tl.constexpr):
    for group in range(groups):
        if HOISTED:
            weight = tl.load(weights + group * B + tl.arange(0, B))
        for chunk in range(chunks):
            if not HOISTED:
                weight = tl.load(weights + group * B + tl.arange(0, B))  # here: slow_10_inner
            at = (group * chunks + chunk) * B + tl.arange(0, B)
            tl.store(out + at, tl.load(x + at) * weight)


def weighed(hoisted):
    x, weights, out = floats(3, 24, 2048), floats(3, 1, 2048), floats(3, 24, 2048)
    weigh[(1,)](x, weights, out, 3, 24, 2048, hoisted)
    close(out, x * weights)


CASES |= {"slow_10_inner": lambda: weighed(False), "improved_10_inner": lambda: weighed(True)}


@triton.jit
def update_slots(a, cache, slots, out, heads, D: tl.constexpr, EARLY: tl.constexpr):
    lanes = tl.arange(0, D)
    for i in range(heads):
        if EARLY:
            fresh = tl.load(a + i * D + lanes)
        p = cache + tl.load(slots + i) * D + lanes
        held = tl.load(p)
        if not EARLY:
            fresh = tl.load(a + i * D + lanes)  # here: slow_11_slots
        tl.store(out + i * D + lanes, fresh * held)
        tl.store(p, held + fresh)


def update(early):
    a, cache, slots, out = floats(16, 4096), floats(16, 4096), random.permutation(16), floats(16, 4096)
    expected = a * cache[slots]
    update_slots[(1,)](a, cache, slots, out, 16, 4096, early)
    close(out, expected)


CASES |= {"slow_11_slots": lambda: update(False), "improved_11_slots": lambda: update(True)}


@triton.jit
def scale_rows(x, w, out, ROWS: tl.constexpr, B: tl.constexpr, AGAIN: tl.constexpr):
    weights = tl.load(w + tl.arange(0, B))
    for row in tl.static_range(ROWS):
        if AGAIN:
            weights = tl.load(w + tl.arange(0, B))  # here: slow_10_unrolled
        at = row * B + tl.arange(0, B)
        tl.store(out + at, tl.load(x + at) * weights)  # here: slow_8_unrolled


def scaled_rows(width, again):
    x, w, out = floats(8, width), floats(width), floats(8, width)
    scale_rows[(1,)](x, w, out, 8, width, again)
    close(out, x * w)


CASES |= {
    "slow_8_unrolled": lambda: scaled_rows(64, False),
    "slow_10_unrolled": lambda: scaled_rows(4096, True),
    "improved_10_unrolled": lambda: scaled_rows(4096, False),
}


CASES[sys.argv[1]]()

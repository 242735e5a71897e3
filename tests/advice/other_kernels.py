"""Further slow and improved kernels, written unlike the examples. The argument names the one to launch.

A name gives the point and whether it is slow. `# here` marks a line that the advice must name.
"""

import sys

import numpy as np
import triton
import triton.language as tl
from triton.language.extra.cann import libdevice

random = np.random.default_rng(1)
CASES = {}


def case(function):
    CASES[function.__name__] = function


def floats(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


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


@case
def slow_2_columns():
    x, out = floats(128, 256), floats(256)
    column_sums[(256,)](x, out, 256, 128)
    close(out, x.sum(0))


@case
def improved_2_columns():
    x, out = floats(128, 256), floats(256)
    column_sums_by_rows[(4,)](x, out, 256, 128, 64)
    close(out, x.sum(0))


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


@case
def slow_3_grid():
    x = floats(40, 6, 64)
    expected = np.concatenate([x[:39] / np.linalg.norm(x[:39], axis=2, keepdims=True), x[39:]])
    normalise_heads[(40, 6)](x, 39, 64, fold_grid=False)
    close(x, expected)


@triton.jit
def take_along(x, index, out, n, k, N: tl.constexpr, K: tl.constexpr, IN_UB: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, K)
    at = tl.load(index + row * k + lanes, mask=lanes < k, other=0)
    if IN_UB:
        picked = tl.gather(tl.load(x + row * n + tl.arange(0, N)), at.to(tl.int32), 0)
    else:
        picked = tl.load(x + (row * n + at), mask=lanes < k, other=0.0)  # here: slow_4_rows
    tl.store(out + row * k + lanes, picked, mask=lanes < k)


def take(in_ub):
    x, index, out = floats(8, 1024), random.integers(0, 1024, (8, 200)), floats(8, 200)
    take_along[(8,)](x, index, out, 1024, 200, 1024, 256, in_ub)
    close(out, np.take_along_axis(x, index, 1))


CASES |= {"slow_4_rows": lambda: take(False), "improved_4_rows": lambda: take(True)}


@triton.jit
def take_singly(x, index, out, n):
    for i in range(n):
        value = tl.load(x + tl.load(index + i))  # here: slow_4_scalars
        tl.store(out + i, value)


@case
def slow_4_scalars():
    x, index, out = floats(4096), random.integers(0, 4096, 128, np.int32), floats(128)
    take_singly[(1,)](x, index, out, 128)
    close(out, x[index])


@triton.jit
def means(x, out, n, B: tl.constexpr, VECTOR: tl.constexpr):
    x += tl.program_id(0) * n
    total = tl.zeros([B], tl.float32) if VECTOR else 0.0
    for start in range(0, n, B):
        at = start + tl.arange(0, B)
        part = tl.load(x + at, mask=at < n, other=0.0).to(tl.float32)
        total += part if VECTOR else tl.sum(part, 0)  # here: slow_5_accumulator
    tl.store(out + tl.program_id(0), (tl.sum(total, 0) if VECTOR else total) / n)


def mean(vector):
    x, out = floats(4, 30_000, dtype=np.float16), floats(4)
    means[(4,)](x, out, 30_000, 1024, vector)
    close(out, x.astype(np.float32).mean(1))


CASES |= {"slow_5_accumulator": lambda: mean(False), "improved_5_accumulator": lambda: mean(True)}


@triton.jit
def leaky_singly(x, out, count):
    x += tl.program_id(0) * count
    out += tl.program_id(0) * count
    for _ in range(count):  # here: slow_5_pointers
        v = tl.load(x)
        if v < 0:
            tl.store(out, v * 0.1)
        else:
            tl.store(out, v)
        x += 1
        out += 1


@triton.jit
def leaky(x, out, COUNT: tl.constexpr):
    at = tl.program_id(0) * COUNT + tl.arange(0, COUNT)
    v = tl.load(x + at)  # here: slow_5_programs
    tl.store(out + at, tl.where(v < 0, v * 0.1, v))


def rectify(kernel, programs):
    x, out = floats(256), floats(256)
    kernel[(programs,)](x, out, 256 // programs)
    close(out, np.where(x < 0, x * 0.1, x))


CASES |= {
    "slow_5_pointers": lambda: rectify(leaky_singly, 2),
    "improved_5_pointers": lambda: rectify(leaky, 2),
    "slow_5_programs": lambda: rectify(leaky, 256),
}


@triton.jit
def leaky_unrolled(x, out, COUNT: tl.constexpr):
    for i in tl.static_range(COUNT):
        v = tl.load(x + tl.program_id(0) * COUNT + i)  # here: slow_5_unrolled
        tl.store(out + tl.program_id(0) * COUNT + i, tl.where(v < 0, v * 0.1, v))


CASES["slow_5_unrolled"] = lambda: rectify(leaky_unrolled, 16)


@triton.jit
def shifted(x, out, B: tl.constexpr, TYPE: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + at).to(TYPE)
    tl.store(out + at, tl.maximum(v * 3 + 7, 100))  # here: slow_6_wide


def shift(kind):
    x, out = random.integers(0, 1000, 4096), np.zeros(4096, np.int64)
    shifted[(4,)](x, out, 1024, kind)
    close(out, np.maximum(x * 3 + 7, 100))


CASES |= {"slow_6_wide": lambda: shift(tl.int64), "improved_6_wide": lambda: shift(tl.int32)}


@triton.jit
def running(x, out, AXIS: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(out + at, tl.cumsum(tl.load(x + at), AXIS))  # here: slow_6_scan


def scan(axis):
    x, out = floats(64, 64), floats(64, 64)
    running[(1,)](x, out, axis)
    close(out, x.cumsum(axis))


CASES |= {"slow_6_scan": lambda: scan(1), "improved_6_scan": lambda: scan(0)}


@triton.jit
def below(x, out, limit, B: tl.constexpr, TYPE: tl.constexpr):
    lanes = tl.arange(0, B)
    tl.store(out + lanes, tl.where(tl.load(x + lanes).to(TYPE) < limit.to(TYPE), 1.0, 0.0))  # here: slow_6_compare


def compare(kind):
    x, out = random.integers(0, 1000, 2048, np.int32), floats(2048)
    below[(1,)](x, out, 500, 2048, kind)
    close(out, x < 500)


CASES |= {"slow_6_compare": lambda: compare(tl.int16), "improved_6_compare": lambda: compare(tl.float32)}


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
def own_tanh(v):
    e = tl.exp(-2 * tl.abs(v))  # here: slow_9_tanh
    magnitude = (1 - e) / (1 + e)
    return tl.where(v < 0, -magnitude, magnitude)


@triton.jit
def gelu(x, out, B: tl.constexpr, OWN: tl.constexpr):
    v = tl.load(x + tl.arange(0, B))
    inner = 0.7978845608 * (v + 0.044715 * v * v * v)
    tl.store(out + tl.arange(0, B), 0.5 * v * (1 + (own_tanh(inner) if OWN else libdevice.tanh(inner))))


def activate(own):
    x, out = floats(8192), floats(8192)
    gelu[(1,)](x, out, 8192, own)
    close(out, 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))))


CASES |= {"slow_9_tanh": lambda: activate(True), "improved_9_tanh": lambda: activate(False)}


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


@triton.jit
def in_patches(x, out, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    at = rows[:, None] * n + columns[None, :]
    tl.store(out + at, tl.load(x + at) + 1)  # here: slow_2_tall


def patches(rows, columns):
    x, out = floats(256, 256), floats(256, 256)
    in_patches[256 // rows, 256 // columns](x, out, 256, rows, columns)
    close(out, x + 1)


@triton.jit
def energy(x, out, planes, n, B: tl.constexpr, VECTOR: tl.constexpr):
    total = tl.zeros([B], tl.float32) if VECTOR else 0.0
    for plane in range(planes):
        for start in range(0, n, B):
            v = tl.load(x + plane * n + start + tl.arange(0, B))
            total -= 0.5 * (v * v if VECTOR else tl.sum(v * v))  # here: slow_5_subtracted
    tl.store(out, tl.sum(total) if VECTOR else total)


def energies(vector):
    x, out = floats(32, 512), floats(1)
    energy[(1,)](x, out, 32, 512, 512, vector)
    close(out, -0.5 * (x * x).sum())


@triton.jit
def count_up(x, out, TYPE: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 2048)).to(TYPE)))  # here: slow_6_sum


def counts(kind):
    x, out = random.integers(0, 99, 2048, np.int32), np.zeros(1, np.int32)
    count_up[(1,)](x, out, kind)
    assert out == x.sum()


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


@case
def slow_7_helper():
    x, out = floats(4096), floats(4096)
    centre[(1,)](x, out, 4096, 1024)
    close(out, x - x.mean())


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
    "slow_2_tall": lambda: patches(256, 8),
    "improved_2_tall": lambda: patches(8, 256),
    "slow_5_subtracted": lambda: energies(False),
    "improved_5_subtracted": lambda: energies(True),
    "slow_6_sum": lambda: counts(tl.int64),
    "improved_6_sum": lambda: counts(tl.int32),
    "slow_8_unrolled": lambda: scaled_rows(64, False),
    "slow_10_unrolled": lambda: scaled_rows(4096, True),
    "improved_10_unrolled": lambda: scaled_rows(4096, False),
}

CASES[sys.argv[1]]()

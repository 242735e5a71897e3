"""Points 4, 5 and 6: work that is done one element at a time."""

import sys

import numpy as np
import triton
import triton.language as tl
from arrays import close, floats, random

CASES = {}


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


def slow_4_scalars():
    x, index, out = floats(4096), random.integers(0, 4096, 128, np.int32), floats(128)
    take_singly[(1,)](x, index, out, 128)
    close(out, x[index])


CASES["slow_4_scalars"] = slow_4_scalars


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


CASES |= {"slow_5_subtracted": lambda: energies(False), "improved_5_subtracted": lambda: energies(True)}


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
def count_up(x, out, TYPE: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 2048)).to(TYPE)))  # here: slow_6_sum


def counts(kind):
    x, out = random.integers(0, 99, 2048, np.int32), np.zeros(1, np.int32)
    count_up[(1,)](x, out, kind)
    assert out == x.sum()


CASES |= {"slow_6_sum": lambda: counts(tl.int64), "improved_6_sum": lambda: counts(tl.int32)}


CASES[sys.argv[1]]()

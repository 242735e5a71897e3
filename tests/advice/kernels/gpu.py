"""Kernels with and without each fault of a GPU. The arguments name the fault, and say `slow` or `improved`."""

import sys

import numpy as np
import triton
import triton.experimental.tle.language as tle
import triton.language as tl


@triton.jit
def copy(x, out, SLOW: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + (at * 32 if SLOW else at)))  # here: coalescing


@triton.jit
def staged(x, out, SLOW: tl.constexpr):
    lanes = tl.arange(0, 256)
    places = tle.gpu.local_ptr(tle.gpu.alloc([16384], tl.float32), (lanes * (64 if SLOW else 63),))
    values = tl.load(x + lanes)
    for _ in range(16):
        tl.store(places, values)  # here: banks
        values += tl.load(places)
    tl.store(out + tl.program_id(0) * 256 + lanes, values)


@triton.jit
def total(x, out, SLOW: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if SLOW:
        tl.atomic_add(out + at * 0, tl.load(x + at))  # here: atomics
    else:
        tl.atomic_add(out, tl.sum(tl.load(x + at)))


@triton.jit
def chain(x, out):  # here: occupancy
    at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    values = tl.load(x + at)
    for _ in range(8):
        values = values * 0.5 + 1
    tl.store(out + at, values)


fault, slow = sys.argv[1], sys.argv[2] == "slow"
x, out = np.ones(1 << 20, np.float32), np.zeros(1 << 16, np.float32)
if fault == "occupancy":
    chain[(4,)](x, out, num_warps=1 if slow else 32)
else:
    {"coalescing": copy, "banks": staged, "atomics": total}[fault][(8,)](x, out, slow)

"""Point 9: functions that the library has."""

import sys

import numpy as np
import triton
import triton.language as tl
from arrays import close, floats
from triton.language.extra.cann import libdevice

CASES = {}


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


CASES[sys.argv[1]]()

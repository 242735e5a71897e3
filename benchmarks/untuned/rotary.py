"""Rotary position embedding of every head of one token."""

import triton
import triton.language as tl


@triton.jit
def rotary(x, cosines, sines, out, length, HEADS: tl.constexpr, HALF: tl.constexpr):
    token, features = tl.program_id(0), tl.arange(0, HALF)[None, :]
    angles = token % length * HALF + features
    cosine, sine = tl.load(cosines + angles), tl.load(sines + angles)
    places = (token * HEADS + tl.arange(0, HEADS)[:, None]) * 2 * HALF + features
    first, second = tl.load(x + places), tl.load(x + places + HALF)
    tl.store(out + places, first * cosine - second * sine)
    tl.store(out + places + HALF, second * cosine + first * sine)

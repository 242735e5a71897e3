"""Kernels that use control flow, pointers and memory."""

from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl
from kernels_common import floats, integers, recorder

CASES = {}
case = recorder(CASES)
X, Y, M = floats(64), floats(64, seed=1), floats(20, 24)
N = integers(64, low=0, high=8)
GAIN = tl.constexpr(3)


@case(X, 50, expected=np.where(np.arange(64) < 50, X, -1), grid=(4,))
@triton.jit
def masked_load(out, x, n):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + at, tl.load(x + at, mask=at < n, other=-1))


@case(X, expected=np.where(X > 0, X, 0))
@triton.jit
def masked_by_data(out, x):
    at = tl.arange(0, 64)
    v = tl.load(x + at)
    tl.store(out + at, v, mask=v > 0)


@case(X, expected=np.concatenate([X[:16] + 1, X[16:32] * 2, -X[32:48], X[48:] * 0]), grid=(4,))
@triton.jit
def branches_and_early_return(out, x):
    block = tl.program_id(0)
    if block == 3:
        return
    at = block * 16 + tl.arange(0, 16)
    v = tl.load(x + at)
    if block == 0:
        v += 1
    elif block == 1 and tl.num_programs(0) > 2:
        v *= 2
    else:
        v = -v
    tl.store(out + at, v)


@triton.jit
def sign_and_size(v, scale=2, FLIP: tl.constexpr = False):
    if FLIP:
        v = -v
    if v < 0:
        return -1, -v * scale
    return 1, v * scale


@case(X, expected=X[:8] * -6, grid=(8,))
@triton.jit
def nested_calls(out, x):
    sign, size = sign_and_size(tl.load(x + tl.program_id(0)), FLIP=True)
    tl.store(out + tl.program_id(0), sign * size * GAIN)


@case(X, Y, expected=np.concatenate([X[:16], Y[:16]]), grid=(2,))
@triton.jit
def chosen_pointer(out, x, y):
    source = x if tl.program_id(0) == 0 else y
    tl.store(out + tl.program_id(0) * 16 + tl.arange(0, 16), tl.load(source + tl.arange(0, 16)))


@case(X, Y, expected=np.where(np.arange(16) % 3 == 0, X[:16], Y[:16]))
@triton.jit
def pointers_chosen_by_lane(out, x, y):
    at = tl.arange(0, 16)
    tl.store(out + at, tl.load(tl.where(at % 3 == 0, x + at, y + at)))


@case(X, np.zeros(1, "i8"), expected=X[8:24])
@triton.jit
def pointer_through_memory(out, x, table):
    tl.store(table, (x + 8).to(tl.int64))
    source = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.arange(0, 16), tl.load(source + tl.arange(0, 16)))


@case(X, expected=X.view("u2")[4:36])
@triton.jit
def narrower_pointer(out, x):
    at = tl.arange(0, 32)
    tl.store(out + at, tl.load((x + 2).to(tl.pointer_type(tl.uint16)) + at))


@case(X > 0, expected=X <= 0)
@triton.jit
def bools_in_memory(out, x):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at) == 0)


@case(X, 4, expected=X.reshape(4, 16).sum(0))
@triton.jit
def carried_pointers(out, x, steps):
    pointers, total = x + tl.arange(0, 16), tl.zeros([16], tl.float32)
    for _ in tl.range(steps, num_stages=2):
        total += tl.load(pointers)
        pointers += 16
    tl.store(out + tl.arange(0, 16), total)


@case(X, expected=X[:16] + X[:32:2] + X[:48:3])
@triton.jit
def offsets_that_widen(out, x):
    at = tl.arange(0, 16)
    pointers, total = x + at, tl.zeros([16], tl.float32)
    for _ in range(3):
        total += tl.load(pointers)
        pointers += at.to(tl.int64)
    tl.store(out + at, total)


@case(9, expected=np.array([963, 55, 19], "i4"))
@triton.jit
def scalar_loops(out, n):
    digits = 0
    for digit in range(n, 0, -3):
        digits = digits * 10 + digit
    a, b = 0, 1
    for _ in range(n + 1):
        a, b = b, a + b
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    tl.store(out, digits)
    tl.store(out + 1, a)
    tl.store(out + 2, steps)


@case(X, expected=X[:16] + 2 * X[32:48])
@triton.jit
def unrolled(out, x):
    total = tl.zeros((16,), tl.float32)
    for row in tl.static_range(0, 4):
        WEIGHT: tl.constexpr = row // 2 + 1
        if row % 2 == 0:
            total += tl.load(x + row * 16 + tl.arange(0, 16)) * WEIGHT
    tl.store(out + tl.arange(0, 16), total)


class Moments(NamedTuple):
    total: tl.tensor
    squares: tl.tensor


@case(X, expected=(X + X * X).reshape(4, 16).sum(0))
@triton.jit
def carried_tuple(out, x):
    state = Moments(tl.zeros((16,), tl.float32), tl.zeros((16,), tl.float32))
    for row in range(4):
        v = tl.load(x + row * 16 + tl.arange(0, 16))
        state = Moments(state.total + v, state.squares + v * v)
    tl.store(out + tl.arange(0, 16), state.total + state.squares)


@case(X.astype("f2"), expected=X.astype("f2").astype("f4") * np.float32(0.1))
@triton.jit
def named_number_is_a_tensor(out, x):
    tenth = 0.1
    tl.store(out + tl.arange(0, 64), tl.load(x + tl.arange(0, 64)) * tenth)


@case(M, 20, 24, expected=np.pad(M, ((0, 12), (0, 8))).reshape(32, 2, 16).sum(1), grid=(2,), upstream=False)
@triton.jit
def block_pointers(out, x, rows, columns):
    first = tl.program_id(0) * 16
    source = tl.make_block_ptr(x, (rows, columns), (columns, 1), (first, 0), (16, 16), (1, 0))
    total = tl.zeros((16, 16), source.dtype.element_ty)
    for _ in range(tl.cdiv(columns, 16)):
        total += tl.load(source, boundary_check=(0, 1), padding_option="zero")
        source = tl.advance(source, (0, 16))
    tl.store(tl.make_block_ptr(out, (32, 16), (16, 1), (first, 0), (16, 16), (1, 0)), total)


@case(M, 20, 24, expected=M - np.pad(M, ((1, 0), (0, 0)))[:-1], grid=(2, 2))
@triton.jit
def descriptors(out, x, rows, columns):
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [16, 16])
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [16, 16])
    row, column = tl.program_id(0) * 16, tl.program_id(1) * 16
    target.store([row, column], source.load([row, column]) - source.load([row - 1, column]))


@case(X, N, expected=np.bincount(N, X).astype("f4"), grid=(2,))
@triton.jit
def colliding_atomics(out, x, bins):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.atomic_add(out + tl.load(bins + at), tl.load(x + at))


@case(X, expected=np.concatenate([X.reshape(4, 16).max(0).clip(0), X.reshape(4, 16).min(0).clip(None, 0)]), grid=(4,))
@triton.jit
def atomic_extremes(out, x):
    v = tl.load(x + tl.program_id(0) * 16 + tl.arange(0, 16))
    tl.atomic_max(out + tl.arange(0, 16), v)
    tl.atomic_min(out + 16 + tl.arange(0, 16), v)


@case(expected=np.array([9, 5, 4, 7, 5, 5, 15], "i4"), initial=np.full(7, 5, "i4"))
@triton.jit
def atomics_return_the_old_value(out):
    first = tl.atomic_cas(out, 5, 9)
    second = tl.atomic_cas(out + 1, 6, 9)
    tl.atomic_and(out + 2, 6)
    tl.atomic_or(out + 3, 6)
    tl.atomic_xor(out + 4, 6, mask=first == 0)
    tl.store(out + 6, first + second + tl.atomic_xchg(out + 5, 5))


@case(expected=np.array([[0, 2, 4, 6], [1, 3, 5, 7], [8, 10, 12, 14], [9, 11, 13, 15]], "i4"), grid=(4, 4))
@triton.jit
def swizzled_grid(out):
    row, column = tl.swizzle2d(tl.program_id(0), tl.program_id(1), 4, 4, 2)
    tl.store(out + row * 4 + column, tl.program_id(0) * 4 + tl.program_id(1))


# Random123's known answer for Philox-4x32-10, on the digits of pi.
@case(expected=np.repeat(np.array([0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1], "u4"), 8))
@triton.jit
def philox_known_answer(out):
    at, zero = tl.arange(0, 8), tl.zeros((8,), tl.uint32)
    words = tl.philox(0x299F31D0A4093822, zero + 0x243F6A88, zero + 0x85A308D3, zero + 0x13198A2E, zero + 0x03707344)
    for word in tl.static_range(4):
        tl.store(out + word * 8 + at, words[word])


CODES, SCALES = integers(16, 16, low=0, high=256, dtype="u1"), integers(16, 1, low=125, high=130, dtype="u1")
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
DECODED = E2M1[np.stack([CODES & 15, CODES >> 4], -1).reshape(16, 32)] * 2.0 ** (SCALES.astype(int) - 127)


@case(CODES, SCALES, expected=(DECODED @ DECODED.T).astype("f4"), upstream=False)
@triton.jit
def scaled_dot(out, codes, scales):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    a, scale = tl.load(codes + at), tl.load(scales + tl.arange(0, 16)[:, None])
    tl.store(out + at, tl.dot_scaled(a, scale, "e2m1", a.T, scale, "e2m1"))

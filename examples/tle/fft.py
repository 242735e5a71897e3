"""A radix-4 FFT of each row of a real matrix, in three ways.

    tiletick run fft.py --target ivcore11 -- --variant corex --m 4096 --n 256

triton  One lane for each point. It computes a whole butterfly and keeps one output. Passes go through global scratch.
tle     The same through shared memory; at exactly 256 points, in registers with `tl.gather`.
corex   One lane for each butterfly, in place, in swizzled shared memory, with the number of warps autotuned.

As a torch wrapper would, the run also zeroes the imaginary input and interleaves the complex result.
"""

import argparse

import numpy as np
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

COLUMNS = tl.constexpr(64)


@triton.jit
def zero_fill(out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 0.0, mask=at < count)


@triton.jit
def interleave(re, im, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    pairs = tl.interleave(tl.load(re + at, mask=at < count), tl.load(im + at, mask=at < count))
    to = tl.program_id(0) * 2 * BLOCK + tl.arange(0, 2 * BLOCK)
    tl.store(out + to, pairs, mask=to < 2 * count)


@triton.jit
def times(a_re, a_im, b_re, b_im):
    return a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re


@triton.jit
def twiddle(table, at, mask):
    return tl.load(table[0] + at, mask=mask, other=1.0), tl.load(table[1] + at, mask=mask, other=0.0)


@triton.jit
def radix2(x0, x1, table, j, mask):
    w_re, w_im = twiddle(table, j, mask)
    t_re, t_im = times(x1[0], x1[1], w_re, w_im)
    return (x0[0] + t_re, x0[1] + t_im), (x0[0] - t_re, x0[1] - t_im)


@triton.jit
def radix4(x0, x1, x2, x3, table, j, q, mask):
    u_re, u_im = twiddle(table, q - 1 + j, mask)
    v_re, v_im = twiddle(table, 2 * q - 1 + j, mask)
    s_re, s_im = times(x1[0], x1[1], u_re, u_im)
    t_re, t_im = times(x3[0], x3[1], u_re, u_im)
    a_re, a_im, b_re, b_im = x0[0] + s_re, x0[1] + s_im, x0[0] - s_re, x0[1] - s_im
    c_re, c_im = times(x2[0] + t_re, x2[1] + t_im, v_re, v_im)
    d_re, d_im = times(x2[0] - t_re, x2[1] - t_im, v_im, -v_re)
    return (
        (a_re + c_re, a_im + c_im),
        (b_re + d_re, b_im + d_im),
        (a_re - c_re, a_im - c_im),
        (b_re - d_re, b_im - d_im),
    )


@triton.jit
def fetch(row, at, mask, PLACE: tl.constexpr):
    """A row is a pair, of its real and its imaginary part."""
    if PLACE == "registers":
        re, im = tl.gather(row[0], at, 0), tl.gather(row[1], at, 0)
    else:
        re = tl.load(locate(row[0], at, PLACE), mask=mask, other=0.0)
        im = tl.load(locate(row[1], at, PLACE), mask=mask, other=0.0)
    return re, im


@triton.jit
def put(row, at, x, mask, PLACE: tl.constexpr):
    tl.store(locate(row[0], at, PLACE), x[0], mask=mask)
    tl.store(locate(row[1], at, PLACE), x[1], mask=mask)


@triton.jit
def locate(part, at, PLACE: tl.constexpr):
    if PLACE == "global":
        pointers = part + at
    elif PLACE == "shared":
        pointers = tle.gpu.local_ptr(part, (at,))
    else:
        pointers = tle.gpu.local_ptr(part, (at // COLUMNS, at % COLUMNS))
    return pointers


@triton.jit
def choose(condition, x, y):
    return tl.where(condition, x[0], y[0]), tl.where(condition, x[1], y[1])


@triton.jit
def point_pass(row, table, point, mask, Q: tl.constexpr, PLACE: tl.constexpr):
    """Each lane's point after one pass. Q is 0 for the radix-2 pass."""
    if Q == 0:
        j = point % 2
        x0, x1 = fetch(row, point - j, mask, PLACE), fetch(row, point - j + 1, mask, PLACE)
        y0, y1 = radix2(x0, x1, table, point * 0, mask)
        result = choose(j == 0, y0, y1)
    else:
        place = point % (4 * Q)
        j = place % Q
        first = point - place + j
        x0, x1 = fetch(row, first, mask, PLACE), fetch(row, first + Q, mask, PLACE)
        x2, x3 = fetch(row, first + 2 * Q, mask, PLACE), fetch(row, first + 3 * Q, mask, PLACE)
        y0, y1, y2, y3 = radix4(x0, x1, x2, x3, table, j, Q, mask)
        result = choose(place < 2 * Q, choose(place < Q, y0, y1), choose(place < 3 * Q, y2, y3))
    return result


@triton.jit
def own_row(pair, n):
    return pair[0] + tl.program_id(0) * n, pair[1] + tl.program_id(0) * n


@triton.jit
def reversed_row(x, order, point, mask, n):
    return fetch(own_row(x, n), tl.load(order + point, mask=mask, other=0), mask, "global")


@triton.jit
def fft_triton(x, order, table, ping, pong, n, N: tl.constexpr, PASSES: tl.constexpr):
    point = tl.arange(0, N)
    mask = point < n
    rows = own_row(ping, n), own_row(pong, n)
    put(rows[0], point, reversed_row(x, order, point, mask, n), mask, "global")
    tl.debug_barrier()
    for number in tl.static_range(len(PASSES)):
        y = point_pass(rows[number % 2], table, point, mask, PASSES[number], "global")
        put(rows[1 - number % 2], point, y, mask, "global")
        tl.debug_barrier()


@triton.jit
def fft_tle(x, order, table, out, n, N: tl.constexpr, PASSES: tl.constexpr):
    point = tl.arange(0, N)
    mask = point < n
    ping_re = tle.gpu.alloc([N], tl.float32, nv_mma_shared_layout=False)
    ping_im = tle.gpu.alloc([N], tl.float32, nv_mma_shared_layout=False)
    pong_re = tle.gpu.alloc([N], tl.float32, nv_mma_shared_layout=False)
    pong_im = tle.gpu.alloc([N], tl.float32, nv_mma_shared_layout=False)
    rows = (ping_re, ping_im), (pong_re, pong_im)
    put(rows[0], point, reversed_row(x, order, point, mask, n), mask, "shared")
    tl.debug_barrier()
    for number in tl.static_range(len(PASSES)):
        y = point_pass(rows[number % 2], table, point, mask, PASSES[number], "shared")
        put(rows[1 - number % 2], point, y, mask, "shared")
        tl.debug_barrier()
    put(own_row(out, n), point, fetch(rows[len(PASSES) % 2], point, mask, "shared"), mask, "global")


@triton.jit
def fft_registers(x, order, table, out, n, N: tl.constexpr, PASSES: tl.constexpr):
    point = tl.arange(0, N)
    mask = point < n
    row = reversed_row(x, order, point, mask, n)
    for number in tl.static_range(len(PASSES)):
        row = point_pass(row, table, point, mask, PASSES[number], "registers")
    put(own_row(out, n), point, row, mask, "global")


@triton.jit
def butterfly_pass(row, table, n, N: tl.constexpr, Q: tl.constexpr):
    if Q == 0:
        first = 2 * tl.arange(0, N // 2)
        mask = first < n
        x0, x1 = fetch(row, first, mask, "swizzled"), fetch(row, first + 1, mask, "swizzled")
        y = radix2(x0, x1, table, first * 0, mask)
    else:
        butterfly = tl.arange(0, N // 4)
        j = butterfly % Q
        first = (butterfly - j) * 4 + j
        mask = first < n
        x0, x1 = fetch(row, first, mask, "swizzled"), fetch(row, first + Q, mask, "swizzled")
        x2, x3 = fetch(row, first + 2 * Q, mask, "swizzled"), fetch(row, first + 3 * Q, mask, "swizzled")
        y = radix4(x0, x1, x2, x3, table, j, Q, mask)
    for number in tl.static_range(len(y)):
        put(row, first + number * max(Q, 1), y[number], mask, "swizzled")


@triton.autotune([triton.Config({}, num_warps=warps, num_stages=1) for warps in (1, 2, 4, 8, 16)], key=["N"])
@triton.jit
def fft_corex(x, order, table, out, n, N: tl.constexpr, PASSES: tl.constexpr, LAYOUT: tl.constexpr):
    point = tl.arange(0, N)
    mask = point < n
    re = tle.gpu.alloc([max(N // COLUMNS, 1), COLUMNS], tl.float32, layout=LAYOUT, nv_mma_shared_layout=False)
    im = tle.gpu.alloc([max(N // COLUMNS, 1), COLUMNS], tl.float32, layout=LAYOUT, nv_mma_shared_layout=False)
    put((re, im), point, reversed_row(x, order, point, mask, n), mask, "swizzled")
    tl.debug_barrier()
    for number in tl.static_range(len(PASSES)):
        butterfly_pass((re, im), table, n, N, PASSES[number])
        tl.debug_barrier()
    put(own_row(out, n), point, fetch((re, im), point, mask, "swizzled"), mask, "global")


def fft(signal, variant):
    m, n = signal.shape
    bits = n.bit_length() - 1
    passes = (0,) * (bits % 2) + tuple(1 << shift for shift in range(bits % 2, bits, 2))
    order = np.array([int(f"{point:0{bits}b}"[::-1], 2) for point in range(n)], np.int32)
    roots = np.concatenate([np.exp(-1j * np.pi * np.arange(1 << shift) / (1 << shift)) for shift in range(bits)])
    table = roots.real.astype(np.float32), roots.imag.astype(np.float32)
    x, out = (signal, np.empty_like(signal)), (np.empty_like(signal), np.empty_like(signal))
    elementwise = (triton.cdiv(m * n, 1024),)

    zero_fill[elementwise](x[1], m * n, BLOCK=1024)
    if variant == "triton":
        scratch = out, (np.empty_like(signal), np.empty_like(signal))
        fft_triton[(m,)](x, order, table, *scratch, n, N=n, PASSES=passes, num_warps=4, num_stages=1)
        out = scratch[len(passes) % 2]
    elif variant == "tle":
        kernel = fft_registers if n == 256 else fft_tle
        kernel[(m,)](x, order, table, out, n, N=n, PASSES=passes, num_warps=4, num_stages=1)
    else:
        layout = tle.gpu.swizzled_shared_layout.make_default(2)
        layout.maxPhase = max(n // 64, 1)
        fft_corex[(m,)](x, order, table, out, n, N=n, PASSES=passes, LAYOUT=layout)
    result = np.empty((m, 2 * n), np.float32)
    interleave[elementwise](*out, result, m * n, BLOCK=1024)
    return result.view(np.complex64)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variant", choices=["triton", "tle", "corex"], default="corex")
    parser.add_argument("--m", type=int, default=64, help="rows")
    parser.add_argument("--n", type=int, default=256, help="points in a row")
    arguments = parser.parse_args()
    m, n = arguments.m, arguments.n
    if m < 1 or n < 4 or n & (n - 1):
        parser.error("--m must be positive, and --n a power of two from 4")
    signal = np.random.default_rng(0).standard_normal((m, n), np.float32)
    np.testing.assert_allclose(fft(signal, arguments.variant), np.fft.fft(signal), rtol=1e-3, atol=1e-3)
    print(f"{arguments.variant}: the FFT of {m} rows of {n} matches numpy")


if __name__ == "__main__":
    main()

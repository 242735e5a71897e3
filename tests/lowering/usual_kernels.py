"""A Triton script with the kernels that people write first. It takes the launch options as JSON."""

import json
import sys

import numpy as np
import triton
import triton.language as tl


@triton.jit
def grouped_matmul(a, b, c, M, N, K, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr, GROUP: tl.constexpr):
    across = GROUP * tl.cdiv(N, TN)
    first = tl.program_id(0) // across * GROUP
    height = min(tl.cdiv(M, TM) - first, GROUP)
    rows = (first + tl.program_id(0) % across % height) * TM + tl.arange(0, TM)
    columns = tl.program_id(0) % across // height * TN + tl.arange(0, TN)
    k = tl.arange(0, TK)
    left = a + (rows % M)[:, None] * K + k[None, :]
    right = b + k[:, None] * N + (columns % N)[None, :]
    total = tl.zeros((TM, TN), tl.float32)
    for step in range(tl.cdiv(K, TK)):
        remaining = K - step * TK
        total = tl.dot(tl.load(left, k[None, :] < remaining, 0.0), tl.load(right, k[:, None] < remaining, 0.0), total)
        left += TK
        right += TK * N
    tl.store(
        c + rows[:, None] * N + columns[None, :], total.to(tl.float16), (rows[:, None] < M) & (columns[None, :] < N)
    )


@triton.jit
def attend(total, mass, peak, query, k, v, rows, start, stop, D: tl.constexpr, TN: tl.constexpr, MASKED: tl.constexpr):
    for first in range(start, stop, TN):
        keys = first + tl.arange(0, TN)
        at = keys[:, None] * D + tl.arange(0, D)[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + at))) * 0.25
        if MASKED:
            scores += tl.where(rows[:, None] >= keys[None, :], 0, -1.0e6)
        top = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.math.exp2(scores - top[:, None])
        fade = tl.math.exp2(peak - top)
        mass = mass * fade + tl.sum(weights, 1)
        total = tl.dot(weights.to(tl.float16), tl.load(v + at), total * fade[:, None])
        peak = top
    return total, mass, peak


@triton.jit
def causal_attention(q, k, v, out, log_mass, D: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr):
    start = tl.program_id(0) * TM
    rows = start + tl.arange(0, TM)
    at = rows[:, None] * D + tl.arange(0, D)[None, :]
    query = tl.load(q + at)
    total, mass = tl.zeros((TM, D), tl.float32), tl.zeros((TM,), tl.float32)
    peak = tl.full((TM,), float("-inf"), tl.float32)
    total, mass, peak = attend(total, mass, peak, query, k, v, rows, 0, start, D, TN, False)
    total, mass, peak = attend(total, mass, peak, query, k, v, rows, start, start + TM, D, TN, True)
    tl.store(log_mass + rows, peak + tl.math.log2(mass))
    tl.store(out + at, (total / mass[:, None]).to(tl.float16))


@triton.jit
def sum_rows_under_locks(x, sums, locks, N, GROUPS: tl.constexpr, BLOCK: tl.constexpr):
    """How a layer norm's backward pass gathers the gradient of its weights."""
    columns, group = tl.arange(0, BLOCK), tl.program_id(0) % GROUPS
    part = tl.load(x + tl.program_id(0) * N + columns, columns < N, 0.0)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    if tl.load(locks + GROUPS + group) == 0:
        tl.atomic_xchg(locks + GROUPS + group, 1)
    else:
        part += tl.load(sums + group * N + columns, columns < N)
    tl.store(sums + group * N + columns, part, columns < N)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


def main(kernel, options):
    rng = np.random.default_rng(0)
    if kernel == "matmul":
        a, b = (rng.uniform(-1, 1, shape).astype(np.float16) for shape in ((150, 200), (200, 100)))
        c = np.zeros((150, 100), np.float16)
        grouped_matmul[(6,)](a, b, c, 150, 100, 200, 64, 64, 32, 2, **options)
        np.testing.assert_allclose(c, a.astype("f4") @ b.astype("f4"), atol=0.02)
    elif kernel == "attention":
        q, k, v = rng.uniform(-1, 1, (3, 384, 64)).astype(np.float16)
        out, log_mass = np.zeros_like(q), np.zeros(384, np.float32)
        causal_attention[(3,)](q, k, v, out, log_mass, 64, 128, 32, **options)
        weights = np.tril(np.exp2(q.astype("f4") @ k.astype("f4").T * 0.25))
        np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=0.004)
        np.testing.assert_allclose(log_mass, np.log2(weights.sum(1)), atol=0.004)
    else:
        x, sums = rng.uniform(-1, 1, (12, 100)).astype(np.float32), np.zeros((2, 100), np.float32)
        sum_rows_under_locks[(12,)](x, sums, np.zeros(4, np.int32), 100, 2, 128, **options)
        np.testing.assert_allclose(sums, x.reshape(6, 2, 100).sum(0), atol=1e-5)


main(sys.argv[1], json.loads(sys.argv[2]))

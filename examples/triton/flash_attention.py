"""Attention with a running softmax: a mixed kernel, whose products run on cube cores and the rest on vector cores.

tiletick run examples/triton/flash_attention.py --target Ascend910B3 -o out
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def attention(q, k, v, out, length, scale, QUERIES: tl.constexpr, KEYS: tl.constexpr, DEPTH: tl.constexpr):
    head = tl.program_id(1) * length * DEPTH
    features = tl.arange(0, DEPTH)[None, :]
    own = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES))[:, None] * DEPTH + features
    queries = tl.load(q + own)
    peak = tl.full((QUERIES,), float("-inf"), tl.float32)
    mass = tl.zeros((QUERIES,), tl.float32)
    mixture = tl.zeros((QUERIES, DEPTH), tl.float32)
    for start in range(0, length, KEYS):
        others = head + (start + tl.arange(0, KEYS))[:, None] * DEPTH + features
        scores = tl.dot(queries, tl.trans(tl.load(k + others))) * scale
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - higher[:, None])
        fade = tl.exp(peak - higher)
        mass = mass * fade + tl.sum(weights, 1)
        mixture = mixture * fade[:, None] + tl.dot(weights.to(tl.float16), tl.load(v + others))
        peak = higher
    tl.store(out + own, (mixture / mass[:, None]).to(tl.float16))


if __name__ == "__main__":
    heads, length, depth = 2, 256, 64
    q, k, v = np.random.default_rng(0).standard_normal((3, heads, length, depth)).astype(np.float16)
    out = np.zeros_like(q)
    attention[length // 64, heads](q, k, v, out, length, depth**-0.5, QUERIES=64, KEYS=64, DEPTH=depth)
    weights = np.exp(q.astype(np.float64) @ k.astype(np.float64).swapaxes(1, 2) * depth**-0.5)
    np.testing.assert_allclose(out, weights / weights.sum(2, keepdims=True) @ v, atol=2e-3)
    print("attention matches numpy")

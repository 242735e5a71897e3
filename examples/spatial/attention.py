"""Flash attention. The programs of one head all read its keys and values.

tiletick map examples/spatial/attention.py --launch examples/spatial/attention.json --target wormhole
"""

import triton
import triton.language as tl


@triton.jit
def attention(q, k, v, out, length, scale, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    mine = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]) * WIDTH
    queries = tl.load(q + mine)
    peak = tl.full((QUERIES,), float("-inf"), tl.float32)
    mass = tl.zeros((QUERIES,), tl.float32)
    total = tl.zeros((QUERIES, WIDTH), tl.float32)
    for start in range(0, length, KEYS):
        theirs = head + (start + tl.arange(0, KEYS)[:, None]) * WIDTH
        scores = tl.dot(queries, tl.trans(tl.load(k + theirs))) * scale
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(v.dtype.element_ty), tl.load(v + theirs), total * decay[:, None])
        peak = higher
    tl.store(out + mine, (total / mass[:, None]).to(out.dtype.element_ty))

"""Causal flash attention over a prompt, with the grouped heads of Qwen2.5-7B.

tiletick run prefill_attention.py [-- TOKENS KV_HEADS]
"""

import sys
import time

import torch
import triton
import triton.language as tl

TOKENS, KV_HEADS = map(int, sys.argv[1:] or (2000, 4))
GROUP, HEAD_SIZE, TILE = 7, 128, 64


@triton.jit
def attention(out, q, k, v, tokens, scale, GROUP: tl.constexpr, HEAD_SIZE: tl.constexpr, TILE: tl.constexpr):
    tile, head = tl.program_id(0), tl.program_id(1)
    rows, features = tile * TILE + tl.arange(0, TILE), tl.arange(0, HEAD_SIZE)[None, :]
    places = (head * tokens + rows[:, None]) * HEAD_SIZE + features
    query = tl.load(q + places, mask=rows[:, None] < tokens, other=0.0)
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    weighted = tl.zeros((TILE, HEAD_SIZE), tl.float32)
    for start in range(0, (tile + 1) * TILE, TILE):
        columns = start + tl.arange(0, TILE)
        cached = (head // GROUP * tokens + columns[:, None]) * HEAD_SIZE + features
        key = tl.load(k + cached, mask=columns[:, None] < tokens, other=0.0)
        value = tl.load(v + cached, mask=columns[:, None] < tokens, other=0.0)
        scores = tl.where(columns[None, :] <= rows[:, None], tl.dot(query, tl.trans(key)) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        weighted = weighted * decay[:, None] + tl.dot(weights.to(value.dtype), value)
        peak = new_peak
    tl.store(out + places, (weighted / total[:, None]).to(out.dtype.element_ty), mask=rows[:, None] < tokens)


torch.manual_seed(0)
half = {"dtype": torch.float16, "device": "npu"}
q = torch.randn(KV_HEADS * GROUP, TOKENS, HEAD_SIZE, **half)
k, v = (torch.randn(KV_HEADS, TOKENS, HEAD_SIZE, **half) for _ in range(2))
out = torch.empty_like(q)
print("ready after", time.process_time())
attention[triton.cdiv(TOKENS, TILE), len(q)](out, q, k, v, TOKENS, HEAD_SIZE**-0.5, GROUP, HEAD_SIZE, TILE)

expected = torch.nn.functional.scaled_dot_product_attention(*(each[-1:].float() for each in (q, k, v)), is_causal=True)
torch.testing.assert_close(out[-1:].float(), expected, atol=3e-3, rtol=1e-2)

"""One decoding step of grouped-query attention over a paged KV cache, with the heads of Llama-3-8B.

tiletick run paged_attention.py [-- BATCH CONTEXT]
"""

import sys
import time

import torch
import triton
import triton.language as tl

BATCH, CONTEXT = map(int, sys.argv[1:] or (32, 4096))
HEADS, KV_HEADS, HEAD_SIZE, PAGE = 32, 8, 128, 128


@triton.jit
def paged_attention(
    out,
    queries,
    keys,
    values,
    page_table,
    lengths,
    scale,
    pages_per_sequence,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    PADDED_GROUP: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    PAGE: tl.constexpr,
):
    sequence, kv_head = tl.program_id(0), tl.program_id(1)
    heads, slots, features = tl.arange(0, PADDED_GROUP), tl.arange(0, PAGE), tl.arange(0, HEAD_SIZE)
    rows = ((sequence * KV_HEADS + kv_head) * GROUP + heads)[:, None] * HEAD_SIZE + features[None, :]
    is_head = heads[:, None] < GROUP
    query = tl.load(queries + rows, mask=is_head, other=0.0)
    length = tl.load(lengths + sequence)
    peak = tl.full((PADDED_GROUP,), float("-inf"), tl.float32)
    total = tl.zeros((PADDED_GROUP,), tl.float32)
    weighted = tl.zeros((PADDED_GROUP, HEAD_SIZE), tl.float32)
    for step in range(tl.cdiv(length, PAGE)):
        page = tl.load(page_table + sequence * pages_per_sequence + step)
        places = ((page * PAGE + slots[:, None]) * KV_HEADS + kv_head) * HEAD_SIZE + features[None, :]
        is_token = step * PAGE + slots < length
        key = tl.load(keys + places, mask=is_token[:, None], other=0.0)
        value = tl.load(values + places, mask=is_token[:, None], other=0.0)
        scores = tl.where(is_token[None, :], tl.dot(query, tl.trans(key)) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        weighted = weighted * decay[:, None] + tl.dot(weights.to(value.dtype), value)
        peak = new_peak
    tl.store(out + rows, (weighted / total[:, None]).to(out.dtype.element_ty), mask=is_head)


torch.manual_seed(0)
pages, group = triton.cdiv(CONTEXT, PAGE), HEADS // KV_HEADS
half = {"dtype": torch.float16, "device": "npu"}
queries = torch.randn(BATCH, KV_HEADS, group, HEAD_SIZE, **half)
keys = torch.randn(BATCH * pages, PAGE, KV_HEADS, HEAD_SIZE, **half)
values = torch.randn(BATCH * pages, PAGE, KV_HEADS, HEAD_SIZE, **half)
page_table = torch.randperm(BATCH * pages, dtype=torch.int32, device="npu").view(BATCH, pages)
lengths = torch.full((BATCH,), CONTEXT, dtype=torch.int32, device="npu")
out = torch.empty_like(queries)
scale = HEAD_SIZE**-0.5
print("ready after", time.process_time())
paged_attention[BATCH, KV_HEADS](
    out, queries, keys, values, page_table, lengths, scale, pages, KV_HEADS, group, 16, HEAD_SIZE, PAGE
)

for sequence in (0, BATCH - 1):
    key, value = (cache[page_table[sequence].long()].flatten(0, 1)[:CONTEXT].float() for cache in (keys, values))
    weights = (torch.einsum("hgd,thd->hgt", queries[sequence].float(), key) * scale).softmax(-1)
    expected = torch.einsum("hgt,thd->hgd", weights, value)
    torch.testing.assert_close(out[sequence].float(), expected, atol=2e-3, rtol=1e-2)

"""FlagGems' fused residual add and RMS norm, and then its rotary embedding, on a prompt of Llama-3-8B.

tiletick run norm_and_rope.py [-- TOKENS]
"""

import sys
import time

import torch
from flag_gems.fused import apply_rotary_pos_emb, fused_add_rms_norm

(TOKENS,) = map(int, sys.argv[1:] or (2048,))
HEADS, KV_HEADS, HEAD_SIZE = 32, 8, 128
HIDDEN = HEADS * HEAD_SIZE

torch.manual_seed(0)
half = {"dtype": torch.bfloat16, "device": "npu"}
x, residual, weight = (
    torch.randn(TOKENS, HIDDEN, **half),
    torch.randn(TOKENS, HIDDEN, **half),
    torch.rand(HIDDEN, **half),
)
keys = torch.randn(1, TOKENS, KV_HEADS, HEAD_SIZE, **half)
angles = torch.rand(TOKENS, HEAD_SIZE // 2, device="npu") * 6
cos, sin = angles.cos().bfloat16(), angles.sin().bfloat16()
last = x[-1].float() + residual[-1].float()
print("ready after", time.process_time())
normed, _ = fused_add_rms_norm(x, residual, [HIDDEN], weight, 1e-5)
queries, _ = apply_rotary_pos_emb(normed.view(1, TOKENS, HEADS, HEAD_SIZE), keys, cos, sin)

low, high = (last * torch.rsqrt(last.square().mean() + 1e-5) * weight).view(HEADS, HEAD_SIZE).chunk(2, -1)
expected = torch.cat([low * cos[-1] - high * sin[-1], high * cos[-1] + low * sin[-1]], -1)
torch.testing.assert_close(queries[0, -1].float(), expected, atol=4e-2, rtol=2e-2)

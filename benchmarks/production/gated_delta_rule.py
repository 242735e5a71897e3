"""The forward pass of flash-linear-attention's chunked gated delta rule, with the heads of Qwen3-Next.

tiletick run gated_delta_rule.py [-- TOKENS HEADS]
"""

import sys
import time

import torch
from fla.ops.gated_delta_rule import chunk_gated_delta_rule

TOKENS, HEADS = map(int, sys.argv[1:] or (4096, 16))
HEAD_SIZE = 128

torch.manual_seed(0)
q, k, v = torch.randn(3, 1, TOKENS, HEADS, HEAD_SIZE, device="npu").bfloat16()
q, k = (torch.nn.functional.normalize(each, dim=-1) for each in (q, k))
gate = torch.nn.functional.logsigmoid(torch.rand(1, TOKENS, HEADS, device="npu"))
beta = torch.rand(1, TOKENS, HEADS, device="npu").sigmoid().bfloat16()
print("ready after", time.process_time())
out, _ = chunk_gated_delta_rule(q, k, v, gate, beta)

# The recurrence itself, on the last head.
q, k, v, gate, beta, out = (each[0, :, -1].cpu().float().numpy() for each in (q, k, v, gate.exp(), beta, out))
state = torch.zeros(HEAD_SIZE, HEAD_SIZE).numpy()
for token in range(TOKENS):
    state *= gate[token]
    state += k[token, :, None] * (beta[token] * (v[token] - k[token] @ state))
    assert abs(q[token] @ state * HEAD_SIZE**-0.5 - out[token]).max() < 2e-3, token

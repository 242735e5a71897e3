"""FlagGems' fused mixture of experts: sorting the tokens, two grouped products and the weighted sum.

tiletick run fused_moe.py [-- TOKENS EXPERTS HIDDEN INTERMEDIATE]
"""

import sys
import time

import torch
from flag_gems.fused import fused_moe

TOKENS, EXPERTS, HIDDEN, INTERMEDIATE = map(int, sys.argv[1:] or (256, 8, 2048, 768))
TOP_K = 4

# In torch, since tiletick's first release cannot run FlagGems' generated pointwise kernels.
fused_moe._silu_and_mul_kernel = lambda x, y, out0: out0.copy_(torch.nn.functional.silu(x.float()) * y)

torch.manual_seed(0)
half = {"dtype": torch.bfloat16, "device": "npu"}
tokens = torch.randn(TOKENS, HIDDEN, **half)
up = torch.empty(EXPERTS, 2 * INTERMEDIATE, HIDDEN, **half).uniform_(-0.04, 0.04)
down = torch.empty(EXPERTS, HIDDEN, INTERMEDIATE, **half).uniform_(-0.06, 0.06)
weights, chosen = torch.randn(TOKENS, EXPERTS, device="npu").softmax(-1).topk(TOP_K)
weights /= weights.sum(-1, keepdim=True)
print("ready after", time.process_time())
out = fused_moe.fused_experts_impl(tokens, up, down, weights, chosen.int())

for token in (0, TOKENS - 1):
    expected = torch.zeros(HIDDEN, device="npu")
    for weight, expert in zip(weights[token], chosen[token]):
        gate, linear = (up[expert].float() @ tokens[token].float()).chunk(2)
        expected += weight * (down[expert].float() @ (torch.nn.functional.silu(gate) * linear))
    torch.testing.assert_close(out[token].float(), expected, atol=2e-2, rtol=2e-2)

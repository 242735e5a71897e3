"""An autograd function with a kernel for each direction, on `npu` tensors. It needs the extra `torch`.

tiletick run examples/triton/torch_swish.py --target Ascend910B3
"""

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def swish_forward(x, out, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + places, mask=places < n)
    tl.store(out + places, value * tl.sigmoid(value), mask=places < n)


@triton.jit
def swish_backward(x, incoming, outgoing, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + places, mask=places < n)
    gate = tl.sigmoid(value)
    slope = gate * (1 + value * (1 - gate))
    tl.store(outgoing + places, tl.load(incoming + places, mask=places < n) * slope, mask=places < n)


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        out = torch.empty_like(x)
        swish_forward[(triton.cdiv(x.numel(), BLOCK),)](x, out, x.numel(), BLOCK)
        context.save_for_backward(x)
        return out

    @staticmethod
    def backward(context, incoming):
        (x,) = context.saved_tensors
        outgoing = torch.empty(x.shape, device="npu")
        swish_backward[(triton.cdiv(x.numel(), BLOCK),)](x, incoming.contiguous(), outgoing, x.numel(), BLOCK)
        return outgoing


if __name__ == "__main__":
    torch.manual_seed(0)
    x = torch.randn(50, 301, device="npu", requires_grad=True)
    ours, theirs = Swish.apply(x), torch.nn.functional.silu(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(result.sum(), x) for result in (ours, theirs)))
    print("swish and its gradient match torch")

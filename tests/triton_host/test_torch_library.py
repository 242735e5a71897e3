"""Operators that host code registers for the device are called, as torch's dispatcher would call them."""

import pytest
from triton_host.scripts import passes

pytestmark = pytest.mark.torch

SETUP = """
import torch
device = triton.runtime.driver.active.get_active_torch_device()
key = {"npu": "PrivateUse1", "cuda": "CUDA"}[device.type]
library, calls = torch.library.Library("aten", "IMPL"), []

def launching(a, b, out=None):
    out = torch.empty(a.shape, device=a.device) if out is None else out
    add[(1,)](a.contiguous(), b.contiguous(), out, a.numel(), 8)
    return out

def spy(name, key=key):
    '''Records the call, and computes on the host.'''
    packet, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
    def kernel(*args):
        calls.append(name)
        return operator(*(x.cpu() if isinstance(x, torch.Tensor) else x for x in args)).to(device)
    library.impl(name, kernel, key)

a, b = torch.arange(8.0, device=device), torch.ones(8, device=device)
launching(a, b)
"""


@pytest.mark.parametrize("target", ["Ascend910B3", "ivcore11"])
def test_every_form_of_a_call(tmp_path, target):
    body = """
library.impl("mul.Tensor", launching, key)
library.impl("mul_.Tensor", lambda a, b: launching(a, b, a), key)
library.impl(torch.ops.aten.mul.out, launching, key)
sums = list(range(1, 9))
for got in (a * b, a.mul(b), torch.mul(a, b), torch.multiply(a, b), a.clone().mul_(b), torch.ops.aten.mul(a, b),
            torch.mul(a, b, out=torch.empty_like(a))):
    assert got.tolist() == sums and got.device == device
with torch.inference_mode():
    assert torch.multiply(a, b).tolist() == sums
assert (a.cpu() * b.cpu()).tolist() == a.tolist()
library._destroy()
assert (a * b).tolist() == a.tolist()
library = torch.library.Library("aten", "IMPL", key)
library.impl("mul.Tensor", launching)
assert (a * b).tolist() == sums
del library
assert (a * b).tolist() == a.tolist()
"""
    assert len(passes(tmp_path, SETUP + body, target=target).timelines) == 10


def test_composites_constructors_and_backward(tmp_path):
    body = """
for name in ("mm", "sub.Tensor", "isclose", "cos"):
    spy(name)
ones = lambda size, device, **rest: calls.append(device.type) or torch.full(size, 1.0, device=device)
library.impl("ones", ones, key)
square = torch.ones(2, 2, device=device).half()
assert (square @ square).dtype == torch.half and (1 - a)[3] == -2 and torch.isclose(a, b)[1]
assert calls == ["npu", "mm", "sub.Tensor", "isclose"], calls
calls.clear()
host = torch.ones(2, 2, requires_grad=True)
torch.isclose(1 - host @ host, host)
(host @ host).sin().sum().backward()
torch.nn.TransformerEncoderLayer(2, 1, 4)(host[None]).square().mean().backward()
assert not calls and host.grad.is_cpu and torch.sub(host, host, alpha=b[0]).is_cpu and not calls
host.to(device).sin().cpu().sin().sum().backward()
assert calls == ["cos"] and host.grad.is_cpu, calls
a.requires_grad_().sin().cpu().sum().backward()
assert calls == ["cos", "cos"] and a.grad.device == device and torch.equal(a.grad.cpu(), a.cpu().cos())
"""
    passes(tmp_path, SETUP + body)


@pytest.mark.parametrize("key", ["AutogradPrivateUse1", "AutogradNPU"])
def test_an_autograd_key_brings_its_own_gradient(tmp_path, key):
    body = f"""
class Twice(torch.autograd.Function):
    forward = staticmethod(lambda context, x: launching(x, x))
    backward = staticmethod(lambda context, gradient: launching(gradient, gradient))

library.impl("exp", Twice.apply, "{key}")
a.requires_grad_().exp().sum().backward()
assert a.grad.tolist() == [2] * 8
host = torch.zeros(1, requires_grad=True)
host.exp().sum().backward()
assert host.grad == 1
"""
    assert len(passes(tmp_path, SETUP + body).timelines) == 3


def test_custom_operators(tmp_path):
    body = """
@torch.library.custom_op("ours::total", mutates_args=(), device_types="npu")
def total(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return launching(a, b)

total.register_kernel("cpu")(lambda a, b: a - b)
total.register_autograd(lambda context, gradient: (launching(gradient, gradient), None))

@torch.library.triton_op("ours::wrapped", mutates_args=())
def wrapped(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    out = torch.empty(8, device="npu")
    torch.library.wrap_triton(add)[(1,)](a, b, out, 8, 8)
    return out

ours = torch.library.Library("ours", "FRAGMENT")
for name, kind in (("one", "npu"), ("two", "NPU"), ("three", "PrivateUse1")):
    ours.define(f"{name}(Tensor a, Tensor b) -> Tensor")
    torch.library.impl(f"ours::{name}", kind, launching, lib=ours)
for operator in (total, wrapped, torch.ops.ours.one, torch.ops.ours.two, torch.ops.ours.three):
    assert operator(a, b)[7] == 8
assert total(a.cpu(), b.cpu())[7] == 6
total(a.requires_grad_(), b).sum().backward()
assert a.grad[0] == 2
library.impl("neg", lambda x: x, "CUDA")
assert (-b)[0] == -1
"""
    passes(tmp_path, SETUP + body)


def test_torchs_own_operators_are_unchanged_beside_a_registered_one(tmp_path):
    body = """
spy("erf")
library.impl("fmod.Tensor", lambda a, b: torch.fmod(a.cpu(), torch.as_tensor(b).cpu()).to(device), "AutogradNPU")
for dtype in torch.int32, torch.float16, torch.float32:
    for call in (
        lambda x: x % 3, lambda x: 7 % (x + 1), lambda x: x.fmod(2.5), lambda x: 2**x, lambda x: x // 2 + 0.5,
        lambda x: x.int() << 1 | 1, lambda x: x.copysign(-1), lambda x: x.xlogy(2), lambda x: x.where(x < 5, 0),
        lambda x: x[x > 3], lambda x: torch.stack([x, x]).T.flip(0), lambda x: torch.nn.functional.pad(x, (1, 2)),
    ):
        torch.testing.assert_close(call(a.to(dtype)).cpu(), call(a.cpu().to(dtype)))
"""
    passes(tmp_path, SETUP + body)

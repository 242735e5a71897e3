import sys

import pytest
from triton_host.scripts import command, passes, write

import tiletick


@pytest.mark.torch
@pytest.mark.parametrize("device", ["cuda", "npu"])
def test_tensors_behave_as_on_a_device(tmp_path, device):
    body = f"""
        import torch, torch_npu
        kind, module = "{device}", torch.{device}
        assert module.is_available() == (kind == "npu") and module.get_device_properties(0).multi_processor_count == 48
        torch.manual_seed(0)
        host = torch.randn(100)
        a, b = host.{device}(), torch.ones(100, dtype=torch.bfloat16, device=torch.device(kind))
        assert (host.device.type, a.device.type, (a + 1).device.type, a.cpu().device.type) == ("cpu", kind, kind, "cpu")
        assert a.is_{device} and not host.is_{device} and a.to(kind) is a and a.device == b.device
        before = a.cpu()
        start, end = module.Event(enable_timing=True), module.Event(enable_timing=True)
        start.record()
        with module.device(a.device):
            add[(2,)](a[4:], b, a[4:], 96, 64)
        end.record()
        module.synchronize()
        assert start.elapsed_time(end) > 0 and torch.equal(before, host)
        torch.testing.assert_close(a[4:].cpu(), host[4:] + 1)
        torch.rand(3, device=a.device, generator=torch.Generator(device=kind).manual_seed(1))
        assert torch.empty(2, device=triton.runtime.driver.active.get_active_torch_device()).is_{device}

        layer = torch.nn.Linear(100, 2).to(kind)
        assert layer.weight.is_{device} and torch.nn.Linear(2, 2).{device}().bias.is_{device}
        layer(a).sum().backward()
        torch.optim.Adam(layer.parameters()).step()
        print(a, layer.weight.grad)
        assert isinstance(a.device, torch.device) and torch.accelerator.is_available()
        with torch.device(kind), torch.autocast(kind):
            assert torch.zeros(1).is_{device} and layer(a).dtype == torch.float16
        assert torch.zeros(1).is_cpu
        torch.set_default_device(kind)
        assert torch.zeros(1).is_{device}
    """
    passes(tmp_path, body)
    torch = sys.modules["torch"]
    assert not hasattr(torch, "npu")
    assert "torch_npu" not in sys.modules
    assert torch.zeros(1).device.type == "cpu"


@pytest.mark.torch
def test_torch_npu_may_come_first(tmp_path):
    body = "import torch_npu, torch\nadd[(2,)](*torch.ones(3, 100).npu(), 100, 64)\ntorch_npu.npu_moe_init_routing"
    done = command("run", write(tmp_path, body))
    assert done.returncode == 2
    assert "`torch_npu.npu_moe_init_routing` is not supported" in done.stderr


def test_missing_torch_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(tiletick.InputError, match=r"tiletick\[torch\]"):
        tiletick.simulate(write(tmp_path, "import torch"))


@pytest.mark.torch
def test_reference_operators_and_the_profiler(tmp_path):
    body = """
        import torch, torch_npu
        from torch.nn import functional
        q, k, v = torch.randn(3, 2, 4, 8, 16, device="npu")
        later = torch.ones(8, 8, dtype=torch.bool).triu(1).npu()
        expected = functional.scaled_dot_product_attention(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True)
        for mode, mask in ((0, later), (2, torch.ones(2048, 2048))):
            turned = [x.transpose(1, 2) for x in (q, k[:, :2], v[:, :2])]
            got = torch_npu.npu_fusion_attention(*turned, 4, "BSND", atten_mask=mask, scale=0.25, sparse_mode=mode)
            torch.testing.assert_close(got[0].transpose(1, 2), expected)
        weight = v[0, 0, 0]
        normed = functional.rms_norm(q + k, [16], weight, 1e-6)
        torch.testing.assert_close(torch_npu.npu_add_rms_norm(q, k, weight)[0], normed)
        torch.testing.assert_close(torch_npu.npu_swiglu(q), functional.silu(q[..., :8]) * q[..., 8:])
        rows, scale = torch.randn(2000, 16).half().npu(), torch.ones(16).half().npu().requires_grad_()
        functional.layer_norm(rows, [16], scale).sum().backward()
        torch.testing.assert_close(scale.grad, functional.layer_norm(rows.float(), [16]).sum(0).half())
        assert torch.compile(mode="any")(len) is len and torch.get_autocast_dtype("npu")
        with torch_npu.profiler.profile(activities=[torch_npu.profiler.ProfilerActivity.NPU]) as profile:
            add[(2,)](x, y, out, 100, 64)
            profile.step()
    """
    passes(tmp_path, body)

"""What libraries find when they ask which machine they are on."""

import sys

import pytest
from triton_host.scripts import passes

LAUNCH = "add[(1,)](x, y, out, 64, 64)\n"


def test_an_ascend_has_cann_and_triton_ascend(tmp_path):
    body = """
import acl
from importlib.metadata import version
from tbe.common.platform import get_soc_spec
from triton.backends.ascend.compiler import NPUOptions
assert (acl.get_soc_name(), get_soc_spec("UB_SIZE"), get_soc_spec("CORE_NUM")) == ("Ascend910B3", 192 << 10, 20)
assert triton.__version__ == version("triton") == version("triton_ascend") == "3.6.0"
assert NPUOptions.__dataclass_fields__["set_workspace_multibuffer"].init
"""
    passes(tmp_path, LAUNCH + body, target="Ascend910B3")
    assert "tbe" not in sys.modules


@pytest.mark.vendor
@pytest.mark.parametrize(("compiler", "version"), [("2.1.0", "3.6.0"), ("1.2.0", "3.2.0")])
def test_the_version_is_that_of_the_release_in_use(tmp_path, compiler, version):
    passes(tmp_path, f"{LAUNCH}assert triton.__version__ == '{version}'", compiler=compiler)


@pytest.mark.torch
def test_an_ascend_has_no_cuda_until_it_is_transferred(tmp_path):
    body = """
import torch
assert torch.npu.is_available() and not torch.cuda.is_available() and torch.cuda.device_count() == 0
ones = torch.ones(1, device=torch.accelerator.current_accelerator())
torch.device("cuda")
assert ones.device.type == "npu" and not ones.is_cuda
assert torch.ones(1, device="cuda").is_cuda
from torch_npu.contrib import transfer_to_npu
assert torch.cuda.is_available() and torch.ones(1).cuda().device.type == "npu"
"""
    passes(tmp_path, LAUNCH + body)


@pytest.mark.torch
def test_a_gpu_has_no_npu_but_runs_a_script_that_names_one(tmp_path):
    body = """
import torch
from importlib.util import find_spec
assert torch.cuda.is_available() and not hasattr(torch, "npu") and not any(map(find_spec, ("torch_npu", "tbe", "acl")))
try:
    import torch_npu
    raise AssertionError("a probe found torch_npu")
except ImportError:
    pass
import torch_npu
assert not torch.npu.is_available() and torch.ones(1).npu().is_npu
"""
    passes(tmp_path, LAUNCH + body, target="ivcore11")


@pytest.mark.parametrize("compiler", ["own", pytest.param("2.1.0", marks=pytest.mark.vendor)])
@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_scale_of_either_sign_is_e8m0(tmp_path, compiler, dtype):
    body = f"""
        import ml_dtypes

        @triton.jit
        def scaled(a, scales, out):
            i, j = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
            tile = tl.load(a + i * 32 + j)
            tl.store(out + i * 32 + j, tl.dot_scaled(tile, tl.load(scales + i), "bf16", tile, None, "bf16"))

        scales, out = np.array([0, 1, 2, 126, 127, 128, 129, 254] * 4, "u1"), np.zeros((32, 32), "f4")
        scaled[(1,)](np.eye(32).astype(ml_dtypes.bfloat16), scales.view("{dtype}"), out)
        assert (out.diagonal() == scales.view(ml_dtypes.float8_e8m0fnu).astype("f4")).all()
    """
    passes(tmp_path, body, compiler=compiler)


@pytest.mark.torch
def test_a_second_stream_is_not_called_clean(tmp_path):
    body = f"import torch\nwith torch.npu.stream(torch.npu.{{}}()):\n    {LAUNCH}"
    assert "streams" in passes(tmp_path, body.format("Stream")).unchecked[0]
    assert not passes(tmp_path, body.format("current_stream")).unchecked

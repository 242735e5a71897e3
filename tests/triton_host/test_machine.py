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

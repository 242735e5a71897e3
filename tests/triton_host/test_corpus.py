"""The corpus's kernels, from their Python source, by both compilers."""

import ast
import json

import numpy as np
import pytest
from triton_host.scripts import faults

import tiletick
from tiletick.sim.launch_file import parse_launch

pytestmark = pytest.mark.shared

KERNELS = """add_tail argmax_rows atomic_accumulate atomic_xor_lock axpy_loop branch_in_loop column_sum cumsum_rows
exp_then_matmul flash_attention gather_elements layernorm matmul_bias_relu matmul_kloop quantize_cast select_nested
softmax_rows swiglu transpose_tiles while_halve"""


@pytest.mark.parametrize("compiler", ["own", pytest.param("vendor", marks=pytest.mark.vendor)])
@pytest.mark.parametrize("name", KERNELS.split())
def test_corpus_kernel(shared, name, compiler):
    folder = shared / "hivm" / "corpus" / name
    launch = json.loads((folder / "launch.json").read_text())
    result = tiletick.simulate(folder / "kernel.py", launch=folder / "launch.json", compiler=compiler, exact=True)
    assert [finding.message for finding in faults(result)] == []
    arguments = parse_launch(launch).arguments
    inputs = {f"a{key}": value.contents() if hasattr(value, "contents") else value for key, value in arguments.items()}
    for key, expression in launch["expect"].items():
        expected = eval(expression, {"np": np, **inputs})
        np.testing.assert_allclose(result.outputs[key], expected, rtol=launch["tolerance"], atol=launch["tolerance"])


def test_a_launch_file_made_from_the_launch_dict(shared):
    folder = shared / "hivm" / "corpus" / "softmax_rows"
    launch = ast.literal_eval((folder / "kernel.py").read_text().partition("LAUNCH = ")[2])
    result = tiletick.simulate(folder / "kernel.py", launch=launch)
    np.testing.assert_allclose(result.outputs["out"].sum(1), 1, rtol=1e-5)
    assert result.cycles == tiletick.simulate(folder / "kernel.py", launch=folder / "launch.json").cycles

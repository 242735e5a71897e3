"""The table of kernels that covers the language, through the Ascend lowering."""

import pytest
from lowering.raw_streams import ascend, faults
from triton_kernels import all_cases, assert_same, output_of

from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError

CASES, TARGET = all_cases(), ascend()
GPU_ONLY = ["gpu_pipe_with_two_readers"]


def simulate(launch):
    assert [finding.message for finding in faults(TARGET.simulate(TARGET.lower(launch), Settings(values=True)))] == []


@pytest.mark.parametrize("name", [name for name in CASES if name not in GPU_ONLY])
def test_kernel_gives_numpys_values(name):
    case = CASES[name]
    assert_same(output_of(case, simulate), case.expected, case.tolerance)


@pytest.mark.parametrize("name", GPU_ONLY)
def test_a_gpu_feature_is_refused_by_name(name):
    with pytest.raises(InputError, match=r"kernels_extensions.py:\d+:\d+: .* is a GPU feature"):
        output_of(CASES[name], simulate)

"""The shared table of kernels against numpy, through the interpreter."""

import pytest
from triton_kernels import all_cases, assert_same, output_of

CASES = all_cases()


@pytest.mark.parametrize("name", CASES)
def test_kernel_gives_numpys_values(name):
    case = CASES[name]
    assert_same(output_of(case), case.expected, case.tolerance)

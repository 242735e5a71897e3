"""The shared table of kernels, lowered, simulated and checked on each machine."""

from functools import cache

import pytest
from triton_kernels import all_cases, assert_same, output_of

from tiletick.plugins import Plugins
from tiletick.sim.engine.settings import Settings
from tiletick.traces.checks import check_timeline

CASES = all_cases()

# For each target, the beginnings of the names of the kernels that it has no hardware for.
TARGETS = {"wormhole": ("gpu_pipe",), "Ascend910B3": ("gpu_",), "ivcore11": ()}


@cache
def target_named(name):
    return Plugins().target(name)


@pytest.mark.parametrize(
    ("target", "name"), [(target, name) for target in TARGETS for name in CASES if not name.startswith(TARGETS[target])]
)
def test_kernel_gives_numpys_values_and_no_error(target, name):
    machine, case = target_named(target), CASES[name]

    def run(launch):
        findings = check_timeline(machine.simulate(machine.lower(launch), Settings()), notes=False).findings
        assert [finding.message for finding in findings if finding.severity == "error"] == []

    assert_same(output_of(case, run), case.expected, case.tolerance)

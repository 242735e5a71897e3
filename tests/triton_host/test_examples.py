from pathlib import Path

import pytest
from triton_host.scripts import faults

import tiletick

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "triton").glob("*.py"))


def cases():
    for path in EXAMPLES:
        yield pytest.param(path, "own", marks=[pytest.mark.torch] * ("torch" in path.stem), id=path.stem)
        if "torch" not in path.stem and "dsa" not in path.stem:  # triton-ascend has no TLE
            yield pytest.param(path, "vendor", marks=pytest.mark.vendor, id=f"{path.stem}-vendor")


@pytest.mark.parametrize(("path", "compiler"), list(cases()))
def test_example(path, compiler, capsys):
    result = tiletick.simulate(path, target="Ascend910B3", compiler=compiler)
    assert [finding.message for finding in faults(result)] == []
    assert " match" in capsys.readouterr().out
    assert result.cycles > 0

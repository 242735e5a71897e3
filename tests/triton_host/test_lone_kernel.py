"""`--launch` on a Python file."""

import numpy as np
import pytest
from triton_host.scripts import faults, write

import tiletick

BUFFER = {"dtype": "float32", "shape": [100], "role": "in"}
OUT = {**BUFFER, "role": "out"}
BROKEN_MAIN = """
import no_such_package, math
SCALE = tl.constexpr(math.sqrt(9))
raise RuntimeError("the main part")
if __name__ == "__main__":
    SCALE = no_such_package.scale

@triton.jit
def scaled(value):
    return value * SCALE

@triton.autotune([triton.Config({"N": 1 << 17}), triton.Config({"N": 128})], key=[])
@triton.jit
def apply(x, out, n, N: tl.constexpr, F: tl.constexpr, KIND: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, F(tl.load(x + i, mask=i < n)).to(KIND), mask=i < n)
"""


@pytest.fixture
def source(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(100, dtype="f4") / 2)
    return {"file": str(tmp_path / "x.npy"), "role": "in"}


@pytest.mark.parametrize("keys", [("x", "y", "out", "n"), "0123"])
def test_by_name_or_position(tmp_path, source, keys):
    launch = {"grid": [2], "args": dict(zip(keys, [source, source, OUT, 100])), "constexpr": {"BLOCK": 64}}
    result = tiletick.simulate(write(tmp_path, ""), launch=launch)
    assert not faults(result)
    assert {key: array.tolist() for key, array in result.outputs.items()} == {keys[2]: list(range(100))}


@pytest.mark.parametrize("chosen", [{}, {"N": 256}])
def test_the_rest_of_the_file_need_not_work(tmp_path, source, chosen):
    constexpr = {"F": "scaled", "KIND": "tl.int32", **chosen}
    launch = {"kernel": "apply", "args": {"x": source, "out": OUT, "n": 100}, "constexpr": constexpr}
    result = tiletick.simulate(write(tmp_path, BROKEN_MAIN), launch=launch)
    assert not faults(result)
    assert result.outputs["out"].tolist() == [3 * n // 2 for n in range(100)]


def test_options_reach_the_lowering_and_vary_finds_the_overrun(tmp_path):
    launch = {"grid": [2], "args": {"x": BUFFER, "y": BUFFER, "out": OUT, "n": 100}, "constexpr": {"BLOCK": 64}}
    path = write(tmp_path, "")
    result = tiletick.check(path, launch=launch, vary={"n": range(99, 102)})
    assert {(f.kind, repr(f.details["values"])) for f in faults(result)} == {("bounds", "[{'n': 101}]")}
    result = tiletick.check(path, launch={**launch, "options": {"autosync": "off"}})
    assert "race" in {finding.kind for finding in result.findings}


@pytest.mark.parametrize(
    ("launch", "said"),
    [
        ({}, "one of add, scaled, apply"),
        ({"kernel": "sub"}, "no kernel `sub`"),
        ({"kernel": "add", "args": {"x": BUFFER}}, "also needs y, out, n, BLOCK"),
        ({"kernel": "add", "args": {"z": 1}}, "no argument 'z'"),
        ({"kernel": "add", "constexpr": {"SIZE": 1}}, "no argument 'SIZE'"),
        ({"kernel": "add", "constexpr": [64]}, "must be an object"),
    ],
)
def test_a_launch_file_that_does_not_fit(tmp_path, launch, said):
    with pytest.raises(tiletick.InputError, match=said):
        tiletick.simulate(write(tmp_path, BROKEN_MAIN), launch=launch)

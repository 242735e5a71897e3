"""Our language against upstream Triton's interpreter, which runs in a child process."""

import subprocess
import sys

import numpy as np
import pytest
from triton_kernels import FOLDER, assert_same, output_of, table

from tiletick.frontends.triton.jit import CompilationError
from tiletick.frontends.triton.language import MODULES

pytestmark = pytest.mark.upstream


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    path = tmp_path_factory.mktemp("upstream") / "results.npz"
    child = subprocess.run([sys.executable, FOLDER / "upstream_child.py", path], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    with np.load(path) as results:
        return dict(results)


def difference(case, theirs):
    refused = theirs.dtype.kind == "U"
    try:
        ours = output_of(case)
    except CompilationError as error:
        return None if refused else f"only we refuse it: {error}"
    if refused:
        return f"only upstream refuses it: {theirs}"
    try:
        assert_same(ours, theirs, case.tolerance)
    except AssertionError as error:
        return str(error)
    return None


@pytest.mark.parametrize("name", ["expressions", "programs", "differential"])
def test_values_types_and_refusals_agree(upstream, name):
    found = {key: difference(case, upstream[key]) for key, case in table(name).items() if case.upstream}
    assert {key: text for key, text in found.items() if text} == {}


@pytest.mark.parametrize("where", ["tl", "tensor", "libdevice"])
def test_every_public_name_is_served_or_refused_by_name(upstream, where):
    tl = MODULES["triton.language"]
    # A tensor finds its rarer methods when they are asked for, so its class lacks them.
    ours = {"tl": [tl], "tensor": [tl.tensor, object.__new__(tl.tensor)], "libdevice": [tl.extra.libdevice]}[where]
    names = upstream[f"names of {where}"].tolist()
    assert [name for name in names if not any(hasattr(each, name) for each in ours)] == []

"""Each op, on random shapes and views, against libggml's CPU backend. TILETICK_SEED picks other shapes."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from ggml import libggml_cases

import tiletick
from tiletick.frontends.ggml.backend import REWRITES
from tiletick.frontends.ggml.ops import OPS

pytestmark = pytest.mark.llama

SEED = int(os.environ.get("TILETICK_SEED", "0"))
BACKENDS = [{}, {"cann": "off"}, {"pr21204": "before"}]
REWRITTEN = frozenset().union(*REWRITES.values())
# ggml's own limits are 1e-7, and 5e-4 for products. Its GELUs read an F16 table.
LOOSE = {"MUL_MAT": 5e-4, "FLASH": 5e-4, "OUT_PROD": 5e-4, "GELU": 1e-6, "GEGLU": 1e-6, "ROPE F16": 1e-6}


@pytest.fixture(scope="module")
def expected(llama_prefix):
    seeds = [str(len(BACKENDS) * SEED + number) for number in range(len(BACKENDS))]
    child = subprocess.run([sys.executable, libggml_cases.__file__, llama_prefix, *seeds], capture_output=True)
    assert child.returncode == 0, child.stderr.decode()[-2000:]
    return json.loads(child.stdout)


@pytest.mark.parametrize("name", libggml_cases.CASES)
def test_an_op_agrees_with_libggml(name, expected):
    limit = next((limit for start, limit in LOOSE.items() if name.startswith(start)), 1e-7)
    for backend, case in zip(BACKENDS if name.split()[0] in REWRITTEN else BACKENDS[:2], expected[name]):
        result = tiletick.simulate(text=case["dump"], backend=backend)
        assert [finding.message for finding in result.findings] == []
        want, got = np.array(case["values"], np.float64), result.outputs["out"].astype(np.float64).ravel()
        assert ((got - want) ** 2).sum() <= limit * (want**2).sum(), backend


def test_every_op_has_a_case():
    # TOP_K leaves the order of its results open, and shares ARGSORT's kernel.
    assert OPS.keys() - {name.split()[0] for name in libggml_cases.CASES} == {"TOP_K"}

"""The corpus's kernels, from their Python source, by our lowering and by each release of the vendor's compiler."""

import ast
import json
from itertools import product

import numpy as np
import pytest
from triton_host.scripts import faults

import tiletick
from tiletick.sim.io.launch_file import parse_launch

pytestmark = pytest.mark.shared

KERNELS = """add_tail argmax_rows atomic_accumulate atomic_xor_lock axpy_loop branch_in_loop column_sum cumsum_rows
exp_then_matmul flash_attention gather_elements layernorm matmul_bias_relu matmul_kloop quantize_cast select_nested
softmax_rows swiglu transpose_tiles while_halve"""
WITH_PRODUCTS = ("exp_then_matmul", "flash_attention", "matmul_bias_relu", "matmul_kloop")
RELEASES = ("2.1.0", "1.2.0", "1.1.0")

# Each variant's launch options, and the flags that have no option in 3.2.0.
VARIANTS = {
    "default": ({}, []),
    "mb_off": ({"multibuffer": False}, []),
    "inject": ({"sync_solver": False}, ["--enable-hivm-cross-core-gss=false"]),
    "barrier_all": ({"inject_barrier_all": True}, []),
    "mb_all": ({"limit_auto_multi_buffer_of_local_buffer": "no-limit"}, ["--limit-auto-multi-buffer-buffer=no-limit"]),
}
CUBE_VARIANTS = {
    "block_all": ({"inject_block_all": True}, []),
    "unit_flag": ({"unit_flag": True}, []),
    "preload": ({}, ["--enable-preload=true"]),
    "no_sub_block": ({"enable_auto_bind_sub_block": False}, []),
}
MIXED = ("exp_then_matmul", "flash_attention", "matmul_bias_relu")
# Real faults of the compilers, read from their output. Each shows as a race.
MISCOMPILED = {
    ("2.1.0", "atomic_xor_lock", "inject"),  # no flags at all
    # A scalar load follows a reduction with no barrier between.
    *((release, "softmax_rows", "barrier_all") for release in RELEASES[1:]),
    # In a pipelined loop, flags are set for the other kind of core, which never waits for them.
    *(("1.2.0", name, "block_all") for name in MIXED[:2]),
}
# Both vector cores store the same tile, which changes no result.
STORED_TWICE = set(product(RELEASES[1:], MIXED, ["no_sub_block"]))
NOT_COMPILED = {("1.2.0", "exp_then_matmul", "preload"), *product(["1.1.0"], WITH_PRODUCTS, ["preload"])}


def run(shared, name, options=None, **choices):
    folder = shared / "hivm" / "corpus" / name
    launch = json.loads((folder / "launch.json").read_text()) | {"options": options or {}}
    return tiletick.simulate(folder / "kernel.py", launch=launch, exact=True, notes=False, **choices), launch


def assert_right(result, launch):
    assert [finding.message for finding in faults(result)] == []
    arguments = parse_launch(launch).arguments
    inputs = {f"a{key}": value.contents() if hasattr(value, "contents") else value for key, value in arguments.items()}
    for key, expression in launch["expect"].items():
        expected = eval(expression, {"np": np, **inputs})
        np.testing.assert_allclose(result.outputs[key], expected, rtol=launch["tolerance"], atol=launch["tolerance"])


@pytest.mark.parametrize("name", KERNELS.split())
def test_our_lowering(shared, name):
    assert_right(*run(shared, name, compiler="own"))


def compilations():
    for release, name in product(RELEASES, KERNELS.split()):
        variants = VARIANTS | (CUBE_VARIANTS if name in WITH_PRODUCTS else {})
        yield from ((release, name, variant) for variant in variants)


@pytest.mark.vendor
@pytest.mark.parametrize(("release", "name", "variant"), list(compilations()))
def test_each_release_and_variant(shared, release, name, variant):
    options, flags = (VARIANTS | CUBE_VARIANTS)[variant]
    if (release, variant) == ("2.1.0", "mb_all"):
        options, flags = {"multibuffer_mode": {"gm": 4, "l1": 2, "l0c": 2, "ub": 2}}, []
    target = "Ascend910_9391" if variant == "mb_off" else "Ascend910B3"
    choices = {"compiler": release, "compiler_flags": flags, "target": target}
    if (release, name, variant) in NOT_COMPILED:
        with pytest.raises(tiletick.InputError, match="bishengir-compile failed"):
            run(shared, name, options, **choices)
        return
    result, launch = run(shared, name, options, **choices)
    assert release in result.to_json()["compiler"][0]["release"]
    if (release, name, variant) in MISCOMPILED:
        assert "race" in {finding.kind for finding in faults(result)}
    elif (release, name, variant) in STORED_TWICE:
        assert {(finding.kind, finding.severity) for finding in faults(result)} == {("race", "warning")}
    else:
        assert_right(result, launch)


def test_a_launch_file_made_from_the_launch_dict(shared):
    folder = shared / "hivm" / "corpus" / "softmax_rows"
    launch = ast.literal_eval((folder / "kernel.py").read_text().partition("LAUNCH = ")[2])
    result = tiletick.simulate(folder / "kernel.py", launch=launch)
    np.testing.assert_allclose(result.outputs["out"].sum(1), 1, rtol=1e-5)
    assert result.cycles == tiletick.simulate(folder / "kernel.py", launch=folder / "launch.json").cycles

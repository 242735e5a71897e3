"""Whole Triton kernels, under every option."""

import ast
import json
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from triton_host.scripts import passes

import tiletick

OPTIONS = [{}, {"multibuffer": False}, {"unit_flag": True}, {"num_stages": 3}, {"autosync": "barrier_all"}]


def faults(result):
    return [finding.message for finding in result.findings if finding.severity != "note"]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("kernel", ["matmul", "attention", "locks"])
def test_usual_kernels_are_right_and_clean(kernel, options):
    script = Path(__file__).with_name("usual_kernels.py")
    result = tiletick.simulate(script, script_arguments=[kernel, json.dumps(options)], exact=True)
    assert faults(result) == []
    assert len(result.timelines) == 1


def corpus_launch(folder, rng, directory):
    """The kernel's own launch, with its inputs saved so that the expected outputs can be worked out."""
    launch = ast.literal_eval((folder / "kernel.py").read_text().partition("LAUNCH =")[2].strip())
    inputs = {}
    for name, argument in launch["args"].items():
        inputs[name] = argument
        if isinstance(argument, dict):
            draw = rng.integers if np.dtype(argument["dtype"]).kind in "iu" else rng.uniform
            inputs[name] = draw(*argument.get("range", (-1, 1)), argument["shape"]).astype(argument["dtype"])
            argument["file"] = str(directory / f"{folder.name}_{name}.npy")
            np.save(argument["file"], inputs[name])
    names = {name: f"inputs[{name!r}]" for name in inputs}
    scope = {"np": np, "inputs": inputs}
    expected = {name: eval(formula.format(**names), scope) for name, formula in launch["expect"].items()}
    return {**launch, "kernel": folder.name}, expected


@pytest.mark.shared
def test_the_corpus_is_right_and_about_as_fast_as_the_vendors(shared, tmp_path):
    errors = []
    for folder in sorted((shared / "hivm/corpus").iterdir()):
        launch, expected = corpus_launch(folder, np.random.default_rng(0), tmp_path)
        for options in reversed(OPTIONS):
            result = tiletick.simulate(folder / "kernel.py", launch={**launch, "options": options}, exact=True)
            assert faults(result) == [], (folder.name, options)
            for name, values in expected.items():
                got, tolerance = result.outputs[name], launch.get("tolerance", 0)
                np.testing.assert_allclose(
                    got, np.reshape(values, got.shape), tolerance, tolerance, err_msg=folder.name
                )
        vendor = tiletick.simulate(folder / "mb_on.mlir", launch=folder / "launch.json")
        errors.append(abs(result.cycles / vendor.cycles - 1))
    assert len(errors) == 20
    assert median(errors) < 0.2


def test_both_vector_cores_see_what_the_first_stored(tmp_path):
    body = """
        @triton.jit
        def halves(a, scratch, out):
            at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
            tl.store(scratch + at, tl.dot(tl.load(a + at), tl.load(a + at)))
            own = tl.sub_vec_id() * 128 + tl.arange(0, 128)
            tl.store(out + own, tl.load(scratch + own) + 1)

        a, scratch, out = np.random.default_rng(0).integers(0, 4, (3, 16, 16)).astype("f4")
        halves[(1,)](a, scratch, out)
        assert (out == a @ a + 1).all()
    """
    passes(tmp_path, body)


def test_matrices_behind_a_table_of_addresses_stay_on_the_cube(tmp_path):
    body = """
        @triton.jit
        def squares(table):
            at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
            a, c = (tl.load(table + n).to(tl.pointer_type(tl.float32)) for n in (0, 1))
            tl.store(c + at, tl.dot(tl.load(a + at), tl.load(a + at)))

        a, c = np.arange(256, dtype="f4").reshape(16, 16) % 5, np.zeros((16, 16), "f4")
        squares[(1,)](np.array([a.ctypes.data, c.ctypes.data]))
        assert (c == a @ a).all()
    """
    assert list(passes(tmp_path, body).timelines[0].streams) == ["cube"]

"""No output replaces an input, or a file that is not an earlier output."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from inputs.commands import HALVE, MAPPED, PRODUCT, run
from inputs.test_outputs import contents

import tiletick

ACCUMULATOR = Path(__file__).parents[2] / "examples" / "hivm" / "accumulator.mlir"
SWEEP = "--vary num_stages=2 -j 1"


@pytest.fixture
def no_work(monkeypatch):
    def fail(*args, **kwargs):
        raise AssertionError("the work began")

    for work in (
        "driver.job.Job.run",
        "tools.sweep.search.Search.run",
        "cli.calibrate.calibrate",
        "cli.validate.validate",
    ):
        monkeypatch.setattr(f"tiletick.{work}", fail)


@pytest.mark.parametrize(
    ("copies", "command"),
    [
        ({"other.mlir": "halve.mlir"}, "check --write-baseline halve.mlir other.mlir"),
        ({}, "check --write-baseline halve.mlir"),
        ({}, f"check {HALVE} --write-baseline halve.json"),
        ({}, f"check {HALVE} --write-baseline product.py"),
        ({}, "run trace.json -o ."),
        ({}, f"run {HALVE} -o ."),  # trace.json is a NoC trace
        ({"o/result.json": "halve.json"}, f"check {HALVE} -o o"),
        ({"o/report.html": "product.py"}, f"advise {HALVE} -o o"),
        ({"o/timeline.npz": "ascend.npz"}, "check o/timeline.npz -o o"),
        ({"o/timeline.npz": "x.npy"}, f"run {HALVE} -o o"),
        ({"sweep.json": "product.json"}, f"sweep product.py --launch sweep.json {SWEEP} -o ."),
        ({"o/best.json": "product.json"}, f"sweep product.py --launch o/best.json {SWEEP} -o o"),
        ({"o/best.json": "product.json"}, f"sweep {PRODUCT} {SWEEP} -o o"),
        ({"o/points.jsonl": "graph.jsonl"}, f"sweep {PRODUCT} {SWEEP} --fresh -o o"),
        ({"o/sweep.csv": "op_summary.csv"}, f"sweep {PRODUCT} {SWEEP} -o o"),
        ({}, "export ascend.npz -o . --format msprof"),
        ({}, "export ascend.npz -o . --format trace"),
        ({}, "view ascend.npz --no-open -o halve.mlir"),
        ({}, "view ascend.npz --no-open -o ascend.npz"),
        ({"photo.png": "x.npy"}, "diff ascend.npz ascend.npz -o photo.png"),
        ({}, f"fix {ACCUMULATOR} -o halve.mlir"),
        ({}, f"fix {HALVE} -o x.npy"),
        ({}, "calibrate op_summary.csv --target Ascend910B3 -o target.toml"),
        ({"o/accuracy.json": "halve.json"}, "validate . -o o"),
    ],
)
@pytest.mark.usefixtures("no_work")
def test_it_is_refused_before_the_work(copies, command):
    Path("o").mkdir()
    for name, original in copies.items():
        shutil.copy(original, name)
    before = contents()
    status, _, err = run(command)
    assert (status, contents()) == (2, before)
    assert "is also an input" in err or "is left as it is" in err


def halving_in_place(file):
    launch = json.loads(Path("halve.json").read_text())
    launch["args"]["x"] = launch["args"].pop("0") | {"file": file, "role": "inout"}
    Path("halve.json").write_text(json.dumps(launch))


@pytest.mark.parametrize("name", ["x.npy", "link.npy", "twin.npy"])
@pytest.mark.usefixtures("no_work")
def test_an_input_array_under_any_name(name):
    os.symlink("x.npy", "link.npy")
    os.link("x.npy", "twin.npy")
    halving_in_place(name)
    before = contents()
    assert ("is also an input" in run(f"run {HALVE} --save-outputs .").err, contents()) == (True, before)


def test_the_api_guards_what_its_run_has_read():
    halving_in_place("x.npy")
    result, before = tiletick.simulate("halve.mlir", launch="halve.json"), contents()
    with pytest.raises(tiletick.InputError, match="is also an input"):
        result.save_outputs(".")
    assert contents() == before


def test_a_file_that_only_a_script_reads():
    assert run(f"run {HALVE} -o o").status == 1
    Path("script.py").write_text("open('o/result.json').close()")
    before = contents()
    assert (run("run script.py -o o").status, contents()) == (2, before)


def test_a_redirected_input():
    before = contents()
    with open("baseline.json") as file:
        command = [sys.executable, "-m", "tiletick", "check", "--write-baseline", "baseline.json"]
        assert "is also an input" in subprocess.run(command, stdin=file, capture_output=True, text=True).stderr
    assert contents() == before


@pytest.mark.parametrize(
    "commands",
    [
        [f"run {HALVE} -o o --save-outputs o", "export o", "view o --no-open", f"check {HALVE} -o o", "export o"],
        [f"check {HALVE} --baseline baseline.json --write-baseline baseline.json"] * 2,
        [f"fix {HALVE} -o fixed.mlir", f"fix {ACCUMULATOR} -o fixed.mlir", f"fix {HALVE} -o fixed.mlir"],
        pytest.param([f"run {MAPPED} -o o", f"run {MAPPED} -o o --mapping o/mapping.json"], marks=pytest.mark.long),
        pytest.param([f"sweep {PRODUCT} {SWEEP} -o o {more}" for more in ("", "", "--fresh")], marks=pytest.mark.long),
    ],
)
def test_running_again_keeps_working(commands):
    for command in commands:
        outcome = run(command)
        assert outcome.status != 2, (command, outcome.err)


def test_a_repair_from_elsewhere_is_known_by_its_text(tmp_path, monkeypatch):
    assert run(f"fix {ACCUMULATOR} -o fixed.mlir").status == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another"))
    assert run(f"fix {ACCUMULATOR} -o fixed.mlir").status == 0


def test_an_empty_file_is_no_loss():
    Path("new").touch()
    assert run(f"check {HALVE} --write-baseline new").status == 0


def test_earlier_arrays_are_replaced():
    Path("o").mkdir()
    np.save("o/y.npy", np.zeros(3))
    assert run(f"run {HALVE} --save-outputs o").status == 1
    assert np.load("o/y.npy").size > 3


def test_a_real_simulator_profile_is_not_cleared_away():
    core = Path("o/simulator/core7.veccore0")
    core.mkdir(parents=True)
    (core / "trace.json").write_text('{"displayTimeUnit":"ns","profilingType":"op","traceEvents":[]}')
    before = contents()
    assert (run("export ascend.npz --format insight -o o").status, contents()) == (2, before)

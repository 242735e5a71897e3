"""Tables for `validate` and profiles for `calibrate`, from an installed plugin outside tiletick."""

import json
import os
import subprocess
import sys

import pytest

import tiletick

PLUGIN = """
from typing import NamedTuple
from tiletick import kit

def copy(size):
    b = kit.TileBuilder("copy")
    x, lanes = b.pointer("x", kit.F32), b.arange(size)
    b.store(x, lanes, b.load(x, lanes) + 1.0)
    return b.finish()

class Copies:
    name = "copies"

    def accepts(self, request):
        return request.name.endswith(".copy")

    def load(self, request):
        return [kit.workload(copy(int(request.text)), request)]

def predict(row, bench):
    if row["chip"] not in bench.target_names:
        raise kit.NotModelled("no such chip")
    if row["size"] == "none":
        return None
    time = bench.simulate("k.copy", row["size"], bench.target(row["chip"])).time_us
    return kit.Prediction(row["chip"], "copies", row["size"], row.microseconds(), time, "us", False)

class Copy(NamedTuple):
    size: int

    def time_us(self, runner):
        kit.workload(copy(self.size), kit.Request("k.copy", b"")).run(runner, {})
        return runner.timelines[0].time_us

@kit.hookimpl
def tiletick_frontends():
    return [Copies()]

@kit.hookimpl
def tiletick_measurements():
    return [kit.MeasurementTable("my_copies*.csv", predict)]

@kit.hookimpl
def tiletick_profile(name, data):
    if name.endswith(".log"):
        return [(Copy(int(size)), float(time)) for size, time in map(bytes.split, data.splitlines())]
"""
SIZES = [64 << n for n in range(9)]


@pytest.fixture
def outside(tmp_path):
    """Runs a command in a process that finds the plugin as it would after pip. Its workers must find it too."""
    (tmp_path / "outside.py").write_text(PLUGIN)
    (metadata := tmp_path / "outside-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: outside\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[tiletick]\noutside = outside\n")
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    def run(*words):
        command = [sys.executable, "-m", "tiletick", *words, "--json"]
        ended = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, capture_output=True)
        return ended.returncode, json.loads(ended.stdout)

    return run


def times(**figures):
    plugin = type(sys)("copies")
    exec(PLUGIN, vars(plugin))
    options = {"target": "Ascend910B3", "plugins": [plugin], "figures": figures}
    return [tiletick.simulate("k.copy", text=str(size), **options).time_us for size in SIZES]


def test_a_plugins_table_is_scored_under_the_users_figures(outside, tmp_path):
    rows = [f"Ascend910B3;{size};{time * 2}\n" for size, time in zip(SIZES, times(clock_mhz=900))]
    (tmp_path / "My_Copies.csv").write_text("".join(["Chip;Size;Value\n", *rows, "Z80;1;1\n"]))
    status, found = outside("validate", ".", "-j2", "--set", "clock_mhz=900")
    assert (status, [row["error"] for row in found["rows"]]) == (0, [-0.5] * len(SIZES))
    assert found["left_out"] == [{"table": "My_Copies.csv", "reason": "no such chip", "rows": 1}]


def test_a_table_that_breaks_names_its_plugin(outside, tmp_path):
    (tmp_path / "my_copies.csv").write_text("chip,size,value\nAscend910B3,none,1\n")
    status, found = outside("validate", ".")
    assert status == 2
    assert "the plugin outside failed in predicting my_copies.csv:2: it gave NoneType" in found["error"]


def test_a_plugins_profile_is_fitted_to(outside, tmp_path):
    (tmp_path / "p.log").write_text("".join(f"{size} {time}\n" for size, time in zip(SIZES, times(clock_mhz=900))))
    status, found = outside("calibrate", "p.log", "--target=Ascend910B3", "--fit=clock_mhz", "-j1", "-o", "mine.toml")
    assert (status, found["figures"]["clock_mhz"]["after"]) == (0, pytest.approx(900, rel=0.05))

"""Points have the times of single runs, and only valid ones win."""

import csv
import json
from pathlib import Path

import pytest

import tiletick
from tiletick.cli import main

ADD = ("add.py", "--launch", "add.json")
TOTAL = """
import triton, triton.language as tl
@triton.jit
def total(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr = 1):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, SCALE * tl.sum(tl.load(x + i, mask=i < n, other=0.0)))
"""
SCALE_2D = """
import triton, triton.language as tl
@triton.jit
def scale(x, y, BLOCK_M: tl.constexpr, BN: tl.constexpr):
    i = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    j = tl.program_id(1) * BN + tl.arange(0, BN)
    at, inside = i[:, None] * 256 + j, (i[:, None] < 128) & (j < 256)
    tl.store(y + at, 2 * tl.load(x + at, inside), inside)
"""


def statuses(result):
    return {tuple(point["values"].values()): point["status"] for point in result["points"]}


def test_points_equal_single_runs_and_the_files_agree(sweep):
    axes = "--vary", "BLOCK=512,2048", "--vary", "hbm.latency=x4,100", "--vary", "target=ascend910b3"
    result = sweep(*ADD, *axes, "--grid", "cdiv(x.size, BLOCK)", drawn=True)
    launch = json.loads(Path("add.json").read_text())
    latency = tiletick.plugins.Plugins().target("Ascend910B3").figures["hbm.latency"]
    times = [tiletick.simulate("add.py", launch=launch).time_us]
    for block, grid in ((512, 10), (2048, 3)):
        for figure in (4 * latency, 100):
            chosen = launch | {"grid": grid, "constexpr": {"BLOCK": block}}
            options = {"launch": chosen, "target": "Ascend910B3", "figures": {"hbm.latency": figure}}
            times.append(tiletick.simulate("add.py", **options).time_us)
    assert [point["time_us"] for point in result["points"]] == pytest.approx(times)
    assert result["best"]["time_us"] == pytest.approx(min(times))
    with open("sweep-out/sweep.csv") as file:
        assert [float(row["time_us"]) for row in csv.DictReader(file)] == pytest.approx(times)
    assert json.loads(Path("sweep-out/sweep.json").read_text())["points"] == result["points"]
    assert Path("sweep-out/sweep.png").read_bytes().startswith(b"\x89PNG")
    best = {"launch": "sweep-out/best.json", "target": "Ascend910B3", "figures": result["best"]["figures"]}
    assert tiletick.simulate("add.py", **best).time_us == pytest.approx(min(times))


def test_faster_invalid_points_do_not_win(sweep):
    result = sweep(*ADD, "--vary", "BLOCK=64,1024,65536,-1", "--vary", "autosync=graph,off")
    found = statuses(result)
    assert [found[size, "graph"] for size in (64, 1024, 65536, -1)] == ["incomplete", "ok", "overflow", "cannot run"]
    assert found[1024, "off"] == "race"
    assert result["best"]["base"]
    assert min(point["time_us"] or 99 for point in result["points"]) < result["best"]["time_us"]


def test_hivm_grids_and_scalars(sweep):
    result = sweep("axpy.mlir", "--launch", "axpy.json", "--vary", "grid=1..3", "--vary", "6=2.5")
    assert list(statuses(result).values()) == ["ok", "incomplete", "ok", "out of bounds"]


def test_no_valid_point(sweep):
    words = "axpy.mlir", "--launch", "axpy.json", "--set", "capacity.UB=1024", "--vary", "UB=x2"
    assert sweep(*words, status=1, drawn=True)["best"] is None


@pytest.mark.parametrize(("more", "cause"), [((), "differs"), (("--no-values",), "incomplete")])
def test_a_reduction_that_leaves_work_out(sweep, more, cause):
    Path("total.py").write_text(TOTAL)
    buffers = {"x": {"dtype": "float32", "shape": [4096], "range": [1, 9]}, "out": {"dtype": "float32", "shape": [1]}}
    Path("l.json").write_text(json.dumps({"grid": 4, "constexpr": {"BLOCK": 1024}, "args": buffers | {"n": 4096}}))
    result = sweep("total.py", "--launch", "l.json", "--vary", "BLOCK=512,2048", *more)
    assert statuses(result) == {(1024,): "ok", (512,): cause, (2048,): "ok"}


def test_each_problem_has_its_own_base(sweep):
    words = *ADD, "--grid", "cdiv(n, BLOCK)", "--vary", "BLOCK=2048"
    assert statuses(sweep(*words, "--vary", "n=100,5000"))[2048, 100, "1"] == "incomplete"
    assert statuses(sweep(*words, "--vary", "n=100,5000", "--no-compare"))[2048, 100, "1"] == "ok"
    assert [point["values"]["n"] for point in sweep(*words, "--each", "n=100,5000")["points"] if point["best"]] == [
        100,
        5000,
    ]


def test_block_sizes_double_until_they_overflow(sweep):
    found = statuses(sweep(*ADD, "--scale-block", "--vary", "UB=x0.25,x1"))
    for memory, limit in (("x0.25", 8192), ("x1", 32768)):
        ladder = {block: status for (ub, block, _), status in found.items() if ub == memory}
        assert ladder == {1024 << n: "ok" for n in range(6) if 1024 << n < limit} | {limit: "overflow"}
    assert all(int(grid) * block >= 5000 for _, block, grid in found)


def test_each_block_size_finds_its_own_axis_of_the_grid(sweep):
    Path("k.py").write_text(SCALE_2D)
    buffer = {"dtype": "float32", "shape": [128, 256]}
    launch = {"grid": [2, 2], "constexpr": {"BLOCK_M": 64, "BN": 128}, "args": {"x": buffer, "y": buffer}}
    Path("k.json").write_text(json.dumps(launch))
    found = statuses(sweep("k.py", "--launch", "k.json", "--scale-block"))
    assert found[128, 128, "1x2"] == found[64, 256, "2"] == "ok"
    assert max(m * n for (m, n, _), status in found.items() if status == "ok") * 4 <= 196608
    assert set(found.values()) == {"ok", "overflow"}


def test_a_script_takes_values_in_its_arguments(sweep):
    host = """
import sys, numpy as np
x, block = np.ones(5000, np.float32), int(sys.argv[1])
print("noise")
out = np.zeros_like(x)
add[(5,)](x, x, out, 5000, block)
assert block > 256
"""
    Path("script.py").write_text(Path("add.py").read_text() + host)
    result = sweep("script.py", "--vary", "B=1024,512,256", "--", "{B}")
    assert statuses(result) == {(1024,): "ok", (512,): "incomplete", (256,): "script"}


def test_the_terminal_names_the_best_and_an_idle_axis(here, capsys):
    assert main(["sweep", *ADD, "--vary", "option.num_ctas=1,=2", "--vary", "clock_mhz=x2", "-j", "1"]) == 0
    printed = capsys.readouterr().out
    assert "option.num_ctas changed nothing" in printed
    assert "best: option.num_ctas=1 clock_mhz=x2" in printed
    assert "'=2" in (here / "sweep-out/sweep.csv").read_text()


@pytest.mark.vendor
def test_compiler_flags(sweep):
    result = sweep(*ADD, "--compiler", "vendor", "--vary", "flag.enable-hivm-inject-barrier-all-sync=true,maybe")
    assert [point["status"] for point in result["points"]] == ["ok", "ok", "cannot run"]

"""The point that wins has been checked in full."""

import json

import pytest

from tiletick.cli import main

KERNELS = """
import triton, triton.language as tl
@triton.jit
def seam(x, out, S, R: tl.constexpr, W: tl.constexpr):
    rows = tl.program_id(0) * S + tl.program_id(1) * R + tl.arange(0, R)
    at = rows[:, None] * W + tl.arange(0, W)[None, :]
    inside = rows[:, None] < 2 * S
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.program_id(0), mask=inside)

@triton.jit
def hasty(x, out, S, R: tl.constexpr, W: tl.constexpr):
    at = tl.program_id(0) * R * W + tl.arange(0, R * W)
    tl.store(out + at, tl.load(x + at) + (R > 2))

@triton.jit
def twice(x, out, S, R: tl.constexpr, W: tl.constexpr):
    tl.store(out + tl.arange(0, W), tl.load(x + tl.arange(0, W)))
"""


def prepare(folder, kernel, grid, rows):
    """An unused part of `x` makes the launch too large for `run` to compute its values."""
    x, out = ({"dtype": "float32", "shape": [size]} for size in (17 << 20, rows * 8))
    arguments = {"x": x | {"role": "in"}, "out": out | {"role": "out"}, "S": rows // 2}
    launch = {"kernel": kernel, "grid": grid, "constexpr": {"R": 1, "W": 8}, "args": arguments}
    (folder / "k.py").write_text(KERNELS)
    (folder / "k.json").write_text(json.dumps(launch))
    return "k.py", "--launch", "k.json"


def outcomes(result):
    return [(point["values"]["R"], point["status"], point["checked"]) for point in result["points"]]


@pytest.mark.long
def test_a_race_outside_the_sample_keeps_a_point_from_winning(sweep, here):
    words = prepare(here, "seam", [2, 1001], 2002)
    result = sweep(*words, "--vary", "R=1,2", "--grid", "2, cdiv(S, R)", "--set", "cores.vector=2", "--no-values")
    assert [status for _, status, _ in outcomes(result)] == ["ok", "race"]
    assert (result["best"]["values"]["R"], result["best"]["checked"]) == (1, "no values")


def test_a_winner_with_wrong_values_falls_and_the_next_is_checked(sweep, here, capsys):
    words = (*prepare(here, "hasty", [128], 128), "--vary", "R=1,2,4,8", "--grid", "128 // R")
    result = sweep(*words, "--set", "cores.vector=2")
    assert outcomes(result) == [(1, "ok", "full"), (2, "ok", "full"), (4, "differs", "full"), (8, "differs", "full")]
    assert result["best"]["values"]["R"] == 2
    assert main(["sweep", *words, "--set", "cores.vector=2", "-j", "1"]) == 0
    assert "checked in full, with values" in capsys.readouterr().out


def test_the_winners_warnings_are_shown(here, capsys):
    assert main(["sweep", *prepare(here, "twice", [2], 2), "--vary", "R=1,2", "-j", "1"]) == 0
    assert "      warning: write-after-write race between blocks on out" in capsys.readouterr().out

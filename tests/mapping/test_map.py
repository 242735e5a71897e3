"""`tiletick map`, and mapping files."""

import base64
import json
import math
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

import tiletick
from tiletick.cli import main
from tiletick.cli.host import Host
from tiletick.hw.spatial.mapper.run import map_kernel

EXAMPLES = Path(__file__).parents[2] / "examples/spatial"
MATMUL = EXAMPLES / "matmul.py"
TWO_BY_TWO = {"cores.columns": 2, "cores.rows": 2}


def matmul_launch(m, n, k, tile):
    shapes = {"a": [m, k], "b": [k, n], "c": [m, n]}
    buffers = {name: {"dtype": "float16", "shape": shape} for name, shape in shapes.items()}
    blocks = {"ROWS": tile, "COLUMNS": tile, "DEPTH": tile, "GROUP": 2}
    return {"grid": [m // tile * (n // tile)], "constexpr": blocks, "args": {**buffers, "m": m, "n": n, "k": k}}


def mapping(**changes):
    loads = {"a": {"source": "row"}, "b": {"source": "column"}}
    return {"format": 1, "kernel": "matmul", "rows": {"i": 2}, "columns": {"j": 4}, "loads": loads, **changes}


def test_the_winner_is_saved_drawn_and_runs_again_in_the_same_time(tmp_path, capsys):
    (tmp_path / "launch.json").write_text(json.dumps(matmul_launch(256, 256, 128, 64)))
    common = [str(MATMUL), "--launch", str(tmp_path / "launch.json"), "--target", "wormhole", "--json"]
    assert main(["map", *common, "--trials", "4", "-o", str(tmp_path), "--save-outputs", str(tmp_path)]) == 0
    found = json.loads(capsys.readouterr().out)
    cycles = [each["cycles"] for each in found["mappings"]]
    assert cycles == sorted(cycles)
    assert cycles[0] == found["cycles"] < found["baseline"]["cycles"]
    assert found["baseline"]["dram_bytes"] == 2 * (16 * 2 * 64 * 128 + 256 * 256) > found["mappings"][0]["dram_bytes"]
    a, b, c = (np.load(tmp_path / f"{name}.npy").astype(np.float32) for name in "abc")
    np.testing.assert_allclose(c, a @ b, atol=0.02)
    assert (tmp_path / "mapping.png").read_bytes().startswith(b"\x89PNG")
    blobs = re.findall(r">\s*(e[A-Za-z0-9+/=]{200,})\s*<", (tmp_path / "report.html").read_text())
    assert b"Why this mapping" in b"".join(zlib.decompress(base64.b64decode(blob)) for blob in blobs)
    assert main(["run", *common, "--mapping", str(tmp_path / "mapping.json")]) == 0
    assert json.loads(capsys.readouterr().out)["cycles"] == found["cycles"]


def test_an_edit_is_followed():
    launch, own = matmul_launch(128, 256, 64, 32), {"a": {"source": "row"}}
    moved = [
        tiletick.simulate(MATMUL, launch=launch, target="wormhole", mapping=given).to_json()["dram_bytes"]
        for given in (mapping(), mapping(loads=own))
    ]
    assert moved[1] - moved[0] == 2 * 2 * 64 * 256  # b is read for each of 4 rows of tiles, and not for each pair


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "has format 2"),
        ({"kernel": "softmax"}, "is for the kernel 'softmax'"),
        ({"rows": {"i": 9}}, "uses 9 rows of cores"),
        ({"rows": {"m": 2}}, "this launch has i, j or else program"),
        ({"rows": {"i": 0}}, "whole number from 1"),
        ({"colums": {}}, 'there is no "colums"'),
        ({"loads": {"a": {"source": "column"}}}, "those cores do not read the same tiles"),
        ({"loads": {"a": {"hoist": 7}}}, '"hoist" of 3 at most'),
        ({"loads": {"a": {"depth": "2"}}}, '"depth" must be a whole number'),
        ({"loads": {"a": {"depth": 200}}}, "bytes of L1"),
        ({"loads": {"c": {}}}, "there are: a, b"),
    ],
)
def test_a_bad_edit_is_refused_with_its_line(tmp_path, changes, cause):
    path = tmp_path / "mapping.json"
    path.write_text("\ufeff" + json.dumps(mapping(**changes), indent=1).replace("\n", "\r\n"))
    with pytest.raises(tiletick.InputError, match=cause) as raised:
        tiletick.simulate(MATMUL, launch=matmul_launch(256, 512, 64, 64), target="wormhole", mapping=path)
    assert raised.value.site.file == str(path)
    assert raised.value.site.line


def test_a_product_keeps_off_cores_that_have_no_matrix_unit():
    figures = {"cores.kinds": ["0001"] * 4, "matrix.flops": [2048, 0]}
    result = tiletick.simulate(MATMUL, launch=matmul_launch(256, 256, 64, 64), target="mesh", figures=figures)
    assert math.prod(result.details["mapping"]["columns"].values()) <= 3


def test_a_target_that_is_no_array_is_refused():
    with pytest.raises(tiletick.InputError, match="not an array of cores"):
        map_kernel(Host(), MATMUL, launch=matmul_launch(64, 64, 64, 32), target="Ascend910B1")


COUNT = """
import triton
import triton.language as tl

@triton.jit
def count(out, table, indices):
    mine = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + mine, tl.load(out + mine) + tl.load(table + tl.load(indices + mine)))
"""


def test_irregular_addresses_fall_back_to_the_baseline_and_trials_leave_no_trace():
    buffer = {"dtype": "int32", "shape": [128]}
    launch = {"grid": [8], "args": dict.fromkeys(("out", "table", "indices"), buffer)}
    result = map_kernel(Host(), "count.py", text=COUNT, launch=launch, values=True)
    assert result.details["mappings"] == [result.details["baseline"]]
    np.testing.assert_array_equal(
        result.outputs["out"], tiletick.simulate("count.py", text=COUNT, launch=launch).outputs["out"]
    )


@pytest.mark.shared
@pytest.mark.parametrize(("shape", "figures"), [((256, 128, 64, 64), TWO_BY_TWO), ((256, 256, 128, 64), {})])
def test_pruning_loses_under_three_percent(shape, figures):
    options = {"launch": matmul_launch(*shape), "figures": figures, "values": False}
    pruned, whole = (map_kernel(Host(), MATMUL, exhaustive=exhaustive, **options) for exhaustive in (False, True))
    assert len(pruned.details["mappings"]) < len(whole.details["mappings"]) / 2
    assert pruned.cycles <= 1.03 * whole.cycles


@pytest.mark.shared
@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_the_examples_move_under_a_third_of_the_baselines_bytes(name):
    launch = json.loads((EXAMPLES / f"{name}.json").read_text())
    launch["args"] = {key: {**x, "role": "inout"} if isinstance(x, dict) else x for key, x in launch["args"].items()}
    result = map_kernel(Host(), EXAMPLES / f"{name}.py", launch=launch, values=True, trials=1)
    best, baseline = result.details["mappings"][0], result.details["baseline"]
    assert best["dram_bytes"] <= 0.3 * baseline["dram_bytes"]
    assert best["cycles"] < baseline["cycles"]
    assert [finding.message for finding in result.findings if finding.severity != "note"] == []
    *given, found = (array.astype(np.float32) for array in result.outputs.values())
    if name == "attention":
        weights = np.exp(given[0] @ given[1].swapaxes(1, 2) * launch["args"]["scale"])
        given = weights / weights.sum(-1, keepdims=True), given[2]
    np.testing.assert_allclose(found, given[0] @ given[1], rtol=2e-3, atol=2e-3)

"""The files in `format1` are as the first release wrote or read them. Never change one: all releases open them."""

import codecs
import json
import re
from pathlib import Path

import numpy as np
import pytest
from inputs.commands import HALVE, MAPPED, PRODUCT, run

import tiletick
from tiletick.frontends.ggml.dump import input_bytes, read_graphs
from tiletick.plugins import Plugins
from tiletick.traces.file import load_recording, save_recording

READ_BY = {
    "halve.mlir": f"run {HALVE}",
    "halve.json": f"run {HALVE}",
    "product.py": f"run {PRODUCT} --target ivcore11",
    "target.toml": f"run {HALVE} --target target.toml",
    "mapping.json": f"run {MAPPED}",
    "baseline.json": f"run {HALVE} --baseline baseline.json",
    "graph.jsonl": "run graph.jsonl",
    "trace.json": "run trace.json",
    "op_summary.csv": "run op_summary.csv",
}


def test_launch_files_give_their_arguments():
    halved = tiletick.simulate("halve.mlir", launch="halve.json").outputs["y"]
    np.testing.assert_array_equal(halved, np.arange(1024) / 2)
    product = tiletick.simulate("product.py", launch="product.json", target="ivcore11").outputs["c"]
    np.testing.assert_array_equal(product, np.full((64, 64), 1 * 3 * 64))


def test_target_files_give_their_figures():
    figures = Plugins().target("target.toml").figures
    assert (figures.name, figures["clock_mhz"], figures["capacity.UB"]) == ("RoomyB3", 1000, 393216)
    assert figures.table["hbm.bandwidth"] == (1200, "GB/s", "measured", "our own bench: a long copy")
    assert figures["cores.cube"] == Plugins().target("Ascend910B3").figures["cores.cube"]
    assert Plugins().target("array.toml").figures.value("noc.flit") == [32, 16]


def test_a_mapping_is_followed():
    assert json.loads(run(f"run {MAPPED} --json").out)["mapping"] == json.loads(Path("mapping.json").read_text())


def test_a_baseline_still_hides_its_findings():
    assert [run(f"check {HALVE} {more}").status for more in ("", "--baseline baseline.json")] == [1, 0]


def test_a_graph_gives_its_nodes():
    (graph,) = read_graphs("graph.jsonl", Path("graph.jsonl").read_bytes())
    assert [node.op for node in graph.nodes] == ["NONE", "RMS_NORM", "NONE", "MUL_MAT", "VIEW", "SILU"]
    assert (graph.tokens, graph.past, graph.nodes[4].offset) == (2, 3, 128)
    assert input_bytes(graph.nodes[0]) == np.ones(64, np.float32).tobytes()


def holds(new, old):
    """Later releases may add keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize(("name", "status"), [("ascend.npz", 1), ("gpu.npz", 0), ("array.npz", 0)])
def test_a_timeline_opens_whole(name, status):
    recording = load_recording(name)
    save_recording(recording, "again.npz")
    with np.load(name) as old, np.load("again.npz") as new:
        assert holds(*(json.loads(each["tiletick"].tobytes()) for each in (new, old)))
        for column in old.keys() - {"tiletick"}:
            np.testing.assert_array_equal(new[column], old[column], column)
    assert run(f"check {name}").status == status
    assert run(f"view {name} --no-open").status == 0


@pytest.mark.parametrize("name", ["halve.json", "target.toml", "mapping.json", "baseline.json", "graph.jsonl"])
def test_a_newer_format_is_refused(name):
    text = Path(name).read_text()
    Path(name).write_text(re.sub(r"(format\D+)1", r"\g<1>2", text, count=1))
    line = text[: text.index("format")].count("\n") + 1
    status, _, err = run(READ_BY[name])
    assert (status, err) == (
        2,
        f"{name}:{line}: error: has format 2, and this release reads up to 1; upgrade tiletick\n",
    )


@pytest.mark.parametrize("name", READ_BY)
def test_a_copy_saved_on_windows_reads_the_same(name):
    text, expected = Path(name).read_text().replace("\n", "\r\n"), run(f"{READ_BY[name]} --json")
    assert expected.status != 2
    for data in (codecs.BOM_UTF8 + text.encode(), text.encode("utf-16")):
        Path(name).write_bytes(data)
        assert run(f"{READ_BY[name]} --json") == expected


@pytest.mark.parametrize("name", ["halve.json", "mapping.json", "graph.jsonl", "trace.json"])
def test_whole_numbers_may_have_a_point(name):
    expected = run(f"{READ_BY[name]} --json")
    Path(name).write_text(re.sub(r"(?<=[ \[])(\d+)(?=[,\]}\n])", r"\1.0", Path(name).read_text()))
    assert run(f"{READ_BY[name]} --json") == expected


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{"grid": [1],\n}', "2:1: error: not valid JSON: JSON allows no comma"),
        ("{'grid': 1}", "1:2: error: not valid JSON: text goes in plain double quotes"),
        ('{"grid": 1 // one\n}', "1:12: error: not valid JSON: JSON has no comments"),
        ('{"grid": 1}\n{}', "2: error: not valid JSON: more text follows"),
        ('{"entry": "y",\n"args": {"x": {"file": "y"}}}', "2: error: y cannot be read"),
    ],
)
def test_a_slip_in_json_is_named(text, error):
    Path("halve.json").write_text(text)
    assert run(f"run {HALVE}").err.startswith(f"halve.json:{error}")


def test_a_profile_may_lie_among_log_lines():
    clean = run("run op_summary.csv --json").out
    Path("op_summary.csv").write_text(Path("op_summary.csv").read_text() + "[INFO] Profiling finished.\n")
    assert json.loads(run("run op_summary.csv --json").out)["launches"] == json.loads(clean)["launches"]


def test_a_constexpr_among_the_options_is_refused_at_its_line():
    Path("product.json").write_text(Path("product.json").read_text().replace("num_warps", "BLOCK"))
    assert run(f"run {PRODUCT}").err.startswith("product.json:6: error: product has no argument 'BLOCK'")


def test_an_exported_trace_is_not_taken_for_a_launch_file():
    run("export ascend.npz --format trace -o out")
    assert "give the timeline.npz" in run("run out/trace.json").err


def test_a_measured_gemm_without_its_tiling_is_left_out():
    header = "device,kernel,implementation,shape,dtype,value,unit,note"
    Path("iluvatar_other.csv").write_text(f"{header}\nBI-V150,gemm,,1024^3,fp16,0.1,ms,kernel only\n")
    assert "its tiling is not" in "".join(run("validate iluvatar_other.csv -j 1")[1:])


@pytest.mark.parametrize(("table", "key"), [("pipes", "queue"), ("flag_rules", "limit")])
def test_a_timeline_with_an_absurd_depth_is_refused(table, key):
    with np.load("ascend.npz") as archive:
        members = dict(archive)
    header = json.loads(members["tiletick"].tobytes())
    header["hardware"][0][table][0][key] = 1 << 40
    np.savez("ascend.npz", **members | {"tiletick": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    status, _, err = run("check ascend.npz")
    assert status == 2
    assert "limit is out of range" in err

import codecs
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tiletick
from tiletick.cli import commands


def test_the_demo_tells_its_story(cli):
    status, out, _ = cli("demo")
    assert status == 0
    assert "missing_flag.mlir:24:5: error:" in out
    assert float(out.split("Ping-pong is ")[1].split()[0]) > 1.3


def test_json_has_the_promised_keys_and_repeats_exactly(cli):
    outcome = cli("run ping_pong.mlir --launch launch.json --json --target ascend910b3")
    data = outcome.json
    assert (outcome.status, data["target"], data["exact"], data["findings"]) == (0, "Ascend910B3", True, [])
    assert data["launches"] == [{"name": "ping_pong", "cycles": data["cycles"], "time_us": data["time_us"]}]
    assert data["time_us"] > data["cycles"] / 1800
    assert data["instructions"] == 16 * 9 + 5
    assert cli("run ping_pong.mlir --launch launch.json --json --target Ascend910B3").out == outcome.out
    assert tiletick.simulate("ping_pong.mlir", launch="launch.json", target="Ascend910B3").to_json() == data


def test_outputs_are_saved_under_their_keys(cli):
    x = np.arange(131072, dtype=np.float32)
    np.save("x.npy", x)
    launch = json.loads(Path("launch.json").read_text())
    launch["args"]["x"]["file"] = "x.npy"
    Path("launch.json").write_bytes(codecs.BOM_UTF8 + json.dumps(launch, indent=1).replace("\n", "\r\n").encode())
    assert cli("run ping_pong.mlir --launch launch.json --save-outputs saved").status == 0
    assert [file.name for file in Path("saved").iterdir()] == ["y.npy"]
    assert np.array_equal(np.load("saved/y.npy"), x / 2)


def test_a_saved_timeline_gives_the_same_findings(cli):
    ran = cli("run missing_flag.mlir --launch launch.json -o out --json")
    written = {"result.json", "timeline.npz", "trace.json", "timeline.png", "report.html"}
    assert {file.name for file in Path("out").iterdir()} == written
    Path("missing_flag.mlir").unlink()
    again = cli("check out/timeline.npz --json")
    assert (ran.status, again.status) == (1, 1)
    assert again.json["findings"] == ran.json["findings"] == json.loads(Path("out/result.json").read_text())["findings"]


def test_a_run_without_values_says_what_it_left_out(cli):
    with_values, without = (
        cli(f"run ping_pong.mlir --launch launch.json --json {flag}").json for flag in ("", "--no-values")
    )
    assert without["cycles"] == with_values["cycles"]
    assert not with_values["unchecked"]
    assert "undefined bytes" in without["unchecked"][0]
    assert "in what was checked" in cli("run ping_pong.mlir --launch launch.json --no-values").out


def test_figures_can_be_overridden_by_flag_or_file(cli):
    Path("small.toml").write_text('extends = "Ascend910B3"\n[capacity]\nUB = 40000\n')
    for target in ("--target small.toml", "--set capacity.UB=40000"):
        findings = cli(f"run ping_pong.mlir --launch launch.json --json {target}").json["findings"]
        assert [finding["kind"] for finding in findings] == ["capacity"]


@pytest.mark.parametrize(
    ("files", "command", "message"),
    [
        ({}, "run absent.mlir", "absent.mlir: error: cannot be read"),
        ({"k.txt": "hello"}, "run k.txt", "k.txt: error: no frontend"),
        ({"k.mlir": "func.func @k() {\n  %a = what.ever\n}"}, "check k.mlir", "k.mlir:2:"),
        ({"l.json": '{\n"grid": [0]}'}, "run ping_pong.mlir --launch l.json", 'l.json:2: error: "grid"'),
        (
            {"l.json": '{"args":\n{"x": {"dtype": "f9", "shape": [1]}}}'},
            "run ping_pong.mlir --launch l.json",
            "l.json:2: error: argument x",
        ),
        ({"l.json": "{,}"}, "run ping_pong.mlir --launch l.json", "l.json:1:2: error: not valid JSON"),
        ({"l.json": '{"grid": [99999999]}'}, "run ping_pong.mlir --launch l.json", "--max-blocks"),
        (
            {"t.toml": 'extends = "Ascend910B1"\n[capacity]\nUBB = 1'},
            "run ping_pong.mlir --target t.toml",
            "t.toml:3: error: there is no figure",
        ),
        ({"t.toml": 'extends = "t.toml"'}, "run ping_pong.mlir --target t.toml", "nor another file"),
        ({}, "run ping_pong.mlir --target Ascend950", "Ascend910B1"),
        ({}, "run ping_pong.mlir --set cores.vector=0", "at least 1"),
        (
            {},
            "run ping_pong.mlir --launch launch.json --max-instructions 50",
            "ping_pong.mlir:18:3: error: this launch, which may never end, is past the limit of 50 ",
        ),
        ({"out": ""}, "run ping_pong.mlir -o out", "out: error: cannot be written"),
        ({}, "check ping_pong.mlir --vary nothing=0..3", "no argument 'nothing'"),
        ({}, "check ping_pong.mlir --vary tiles=3..0", "lower end first"),
        ({}, "check ping_pong.mlir --vary tiles=0..99999999999", "combinations"),
        ({"b.json": "[]"}, "check ping_pong.mlir --baseline b.json", "not a baseline"),
    ],
)
def test_unusable_input_exits_2_with_its_place_and_cause(cli, files, command, message):
    for name, text in files.items():
        Path(name).write_text(text)
    status, out, err = cli(command)
    assert (status, out) == (2, "")
    assert message in err


def test_a_failed_save_leaves_the_earlier_outputs(cli, monkeypatch):
    cli("run ping_pong.mlir --launch launch.json -o out")
    before = {file.name: file.read_bytes() for file in Path("out").iterdir()}

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tiletick.traces.plots.write_figure", full)
    assert cli("run single_buffer.mlir --launch launch.json -o out").status == 2
    assert {file.name: file.read_bytes() for file in Path("out").iterdir()} == before


@pytest.mark.parametrize("command", commands())
def test_every_command_has_help_with_examples(cli, command):
    status, out, _ = cli(f"{command} --help")
    assert status == 0
    assert f"  tiletick {command}" in out


def test_checking_imports_nothing_heavy(cli):
    code = "import sys; from tiletick.cli import main; main(['check', 'ping_pong.mlir']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "simpy" in modules
    assert not {"matplotlib", "rich", "torch", "ml_dtypes"} & set(modules)


@pytest.mark.parametrize(
    "loop",
    [
        "scf.for %i = %c0 to %many step %c1 {\n}",
        """%r = scf.while (%i = %c0) : (index) -> index {
        %go = arith.cmpi sge, %i, %c0 : index
        scf.condition(%go) %i : index
        } do {
        ^bb0(%j: index):
        %next = arith.addi %j, %c1 : index
        scf.yield %next : index
        }""",
    ],
    ids=["for", "while"],
)
def test_an_endless_loop_is_refused_long_before_the_launch_limit(cli, loop):
    constants = [f"%{name} = arith.constant {n} : index" for name, n in (("c0", 0), ("c1", 1), ("many", 1 << 40))]
    Path("k.mlir").write_text("\n".join(["func.func @k() {", *constants, loop, "return", "}"]))
    status, _, err = cli("run k.mlir")
    assert status == 2
    assert err.startswith("k.mlir:5:")
    assert "iterations" in err
    assert "--max-instructions" in err

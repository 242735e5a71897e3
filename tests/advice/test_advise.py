"""The command, the hook, and what advice must never do."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tiletick
from tiletick import kit
from tiletick.cli import main
from tiletick.traces.file import load_recording
from tiletick.traces.viewer.advice import advice_sections

EXAMPLES = Path(__file__).parents[2] / "examples"
SLOW = EXAMPLES / "advice" / "04_discrete_slow.py"
HEAD = "import numpy as np, triton, triton.language as tl\n"
ADD = """
@triton.jit
def increment(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < n) + 1, mask=at < n)
"""


def advised(tmp_path, text, **options):
    (tmp_path / "k.py").write_text(HEAD + text)
    return tiletick.advise(tmp_path / "k.py", **options)


def test_json_report_and_saved_timeline(tmp_path, capsys):
    assert main(["advise", str(SLOW), "--json", "-o", str(tmp_path)]) == 0
    advice = json.loads(capsys.readouterr().out)["advice"]
    assert {"point", "lines", "message", "speedup", "bound"} <= advice[0].keys()
    assert advice == json.loads((tmp_path / "result.json").read_text())["advice"]
    assert advice == tiletick.check(tmp_path / "timeline.npz").to_json()["advice"]
    [section] = advice_sections(load_recording(tmp_path).timelines)
    assert "point 4, discrete access" in section.body
    assert "tl.gather" in section.body


def test_terminal(capsys):
    assert main(["advise", str(SLOW)]) == 0
    assert "| found = tl.load(table + wanted)" in capsys.readouterr().out
    assert main(["advise", str(EXAMPLES / "triton" / "add.py")]) == 0
    assert capsys.readouterr().out.endswith("no point is left: nothing that was tried gains 2%\n")


def test_run_gives_no_advice():
    assert "advice" not in tiletick.simulate(SLOW).to_json()


def test_the_script_runs_once_and_its_memory_is_changed_once(tmp_path, capsys):
    kept = SimpleNamespace(arrays=[])
    text = ADD + "x = np.zeros(9000, np.float32)\nincrement[(141,)](x, 9000, 64)\nprint('ran')\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np, "kept", kept, raising=False)
        result = advised(tmp_path, text + "np.kept.arrays.append(x)")
    speedups = [advice.speedup for advice in result.advice]
    assert len(speedups) > 1
    assert speedups == sorted(speedups, reverse=True)
    assert capsys.readouterr().out == "ran\n"
    assert (kept.arrays[0] == 1).all()


def test_the_block_size_for_a_launch_file_fits_and_gains_what_is_said(tmp_path):
    def launch(block):
        arguments = {"x": {"dtype": "float32", "shape": [1 << 16]}, "n": 1 << 16}
        return {"grid": [(1 << 16) // block], "constexpr": {"BLOCK": block}, "args": arguments}

    figures = {"capacity.UB": 4096}
    result = advised(tmp_path, ADD, launch=launch(256), figures=figures)
    [advice] = [each for each in result.advice if each.point == 13]
    assert advice.change == "Set BLOCK to 1024, on a grid of 64."
    better, too_large = (tiletick.simulate(tmp_path / "k.py", launch=launch(n), figures=figures) for n in (1024, 2048))
    assert (better.ok, too_large.ok) == (True, False)
    assert advice.speedup == pytest.approx(result.time_us / better.time_us)


def test_a_constant_that_changes_the_values_is_no_tile_size(tmp_path):
    text = """
@triton.jit
def centre(x, out, GROUP: tl.constexpr):
    at = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    tl.store(out + at, tl.load(x + at) - tl.max(tl.load(x + at)))
x = np.random.default_rng(0).random(128 * 32, np.float32)
centre[(128,)](x, np.zeros_like(x), 32)
"""
    assert [advice.point for advice in advised(tmp_path, text).advice if advice.point] == []


def test_a_loop_whose_iterations_store_to_one_place_is_not_split(tmp_path):
    text = """
@triton.jit
def fill(x, out):
    for i in range(64):
        tl.store(out + tl.arange(0, 4096), tl.load(x + i * 4096 + tl.arange(0, 4096)))
fill[(1,)](np.ones(64 * 4096, np.float32), np.zeros(4096, np.float32))
"""
    assert 3 not in [advice.point for advice in advised(tmp_path, text).advice]


def test_an_argument_that_varies_is_not_to_be_compiled_in(tmp_path):
    text = (EXAMPLES / "advice" / "01_constexpr_slow.py").read_text() + "    channel[(48,)](x, out, 2, BLOCK=512)\n"
    assert [advice.point for advice in advised(tmp_path, text).advice] == [2]


def test_errors_come_first(tmp_path, capsys):
    (tmp_path / "k.py").write_text(HEAD + ADD + "increment[(200,)](np.zeros(100, np.float32), 9000, 64)")
    assert main(["advise", str(tmp_path / "k.py")]) == 1
    out = capsys.readouterr().out
    assert "it has errors" in out
    assert "no point is left" not in out


def test_hivm():
    [advice] = tiletick.advise(EXAMPLES / "hivm" / "axpy.mlir", launch=EXAMPLES / "hivm" / "axpy.json").advice
    assert (advice.point, advice.bound) == (3, True)


def test_programs_of_one_short_row_are_told_to_take_several(tmp_path):
    text = """
@triton.jit
def centre(x, out, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + at)
    tl.store(out + at, row - tl.max(row))
x = np.random.default_rng(0).random(384 * 64, np.float32)
centre[(384,)](x, np.zeros_like(x), 64)
"""
    [rows] = advised(tmp_path, text).advice  # and not to loop, which the compiler does by itself
    assert rows.topic == "several rows in a tile"


def test_a_folded_grid_is_told_that_one_stage_means_one_slot(tmp_path):
    text = """
@triton.jit
def twice(x, out):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at) * 2)
x = np.ones(480 * 1024, np.float32)
twice[(480,)](x, np.zeros_like(x), num_stages={})
"""
    one, two = (advised(tmp_path, text.format(stages)) for stages in (1, 2))
    [advice] = [each for each in one.advice if each.point == 3]
    assert advice.change == "Launch with `num_stages=2`."
    assert advice.speedup == pytest.approx(one.time_us / two.time_us)
    assert 3 not in [each.point for each in two.advice]


def test_only_triton_is_told_to_autotune():
    b = kit.TileBuilder("copy")
    x, y = b.pointer("x", kit.F32), b.pointer("y", kit.F32)
    at = b.program_id() * 64 + b.arange(64)
    b.store(y, at, b.load(x, at))
    program, arrays = b.finish(), {name: np.arange(6144, dtype=np.float32) for name in "xy"}
    frontend = SimpleNamespace(
        name="built",
        accepts=lambda _: True,
        load=lambda given: [kit.workload(program, given, grid=96, arguments=arrays)],
    )
    plugin = SimpleNamespace(tiletick_frontends=kit.hookimpl(lambda: [frontend]))
    advice = tiletick.advise(text="", plugins=[plugin]).advice
    assert 13 in [each.point for each in advice]
    assert not any("triton" in each.change for each in advice)


def test_a_plugins_advice():
    class House:
        @tiletick.hookimpl
        def tiletick_advice(self, study):
            sites = [form.site for form in study.timeline.forms if form.name == "gather"]
            yield tiletick.Advice(None, sites, "It gathers.", "Do not.", study.bound(sites), bound=True)
            yield tiletick.Advice(None, sites, "It is there.", "Hardly worth it.", 1.01)

    first, second = tiletick.advise(SLOW, plugins=[House()]).advice
    assert (first.change, second.point) == ("Do not.", 4)


def test_a_plugin_can_try_a_change_as_our_own_advisors_do():
    @kit.hookimpl
    def tiletick_advice(study):
        one_program = study.changed(grid=(1, 1, 1))
        fewer = study.attempt(one_program)
        verdict = f"sound: {study.is_sound(fewer)}, best: {study.best(one_program)}"
        yield kit.Advice(None, [study.timeline.form(0).site], verdict, "", fewer.speedup, topic="fewer")

    result = tiletick.advise(
        SLOW.with_name("13_block_slow.py"), plugins=[SimpleNamespace(tiletick_advice=tiletick_advice)]
    )
    assert [each.evidence for each in result.advice if each.topic == "fewer"] == ["sound: False, best: None"]


def test_buffers_that_are_as_large_as_their_use_get_advice():
    b = kit.TileBuilder("double")
    x, y = b.pointer("x", kit.F32), b.pointer("y", kit.F32)
    at = b.program_id() * 16384 + b.arange(16384)
    b.store(y, at, b.load(x, at) * 2)
    frontend = SimpleNamespace(
        name="double", accepts=lambda request: True, load=lambda request: [kit.workload(b.finish(), request, grid=4)]
    )
    plugin = SimpleNamespace(tiletick_frontends=kit.hookimpl(lambda: [frontend]))
    result = tiletick.advise("a.double", text="", plugins=[plugin])
    assert not result.unchecked
    assert any(advice.point == 3 and not advice.bound for advice in result.advice)

import re
from pathlib import Path

import pytest
from inputs.commands import HALVE, PRODUCT, run

import tiletick
from tiletick.sim.io import limits
from tiletick.sim.io.source import InputError


@pytest.mark.parametrize(
    ("command", "option", "low", "enough"),
    [
        (f"run {HALVE}", "--max-file-size", "1K", "1MiB"),
        (f"run {HALVE}", "--max-file-size", "16K", "1e6"),
        ("check ascend.npz", "--max-file-size", "1k", "1M"),
        ("diff gpu.npz gpu.npz", "--max-file-size", "1k", "1M"),
        (f"run {HALVE}", "--max-nesting", "1", "8"),
        (f"run {HALVE}", "--max-operations", "10", "100"),
        ("run graph.jsonl", "--max-operations", "5", "1k"),
        ("run trace.json", "--max-operations", "5", "6"),
        ("run op_summary.csv", "--max-operations", "1", "1k"),
        (f"run {HALVE}", "--max-buffer-size", "4095", "1M"),
        (f"check {HALVE}", "--max-buffer-size", "4K", "1M"),
        (f"run {PRODUCT} --target ivcore11", "--max-blocks", "3", "4"),
        (f"run {PRODUCT} --target mesh", "--max-blocks", "3", "4"),
        (f"run {HALVE}", "--max-instructions", "20", "1k"),
    ],
)
def test_a_refusal_names_the_option_that_lifts_it(command, option, low, enough):
    status, _, err = run(f"{command} {option} {low}")
    assert status == 2
    assert re.search(f"past the limit of .*; raise it with {option}", err)
    assert run(f"{command} {option} {enough}").status != 2


def test_nesting_can_be_raised_to_its_highest():
    depth = limits.NESTING.highest - 2
    text = "func.func @k(%c: i1) {\n" + "scf.if %c {\n" * depth + "}\n" * depth + "return\n}"
    with pytest.raises(InputError, match=r"<text>:50:.*--max-nesting"):
        tiletick.check(text=text)
    assert tiletick.check(text=text, max_nesting=limits.NESTING.highest).ok
    assert limits.NESTING.default == limits.NESTING.value


@pytest.mark.parametrize("depth", [60, 100_000])
@pytest.mark.parametrize(
    ("name", "text", "command"),
    [("halve.json", '{"x": %s}', f"run {HALVE}"), ("t.toml", "x = %s", f"run {HALVE} --target t.toml")],
)
def test_deep_data_is_refused(name, text, command, depth):
    Path(name).write_text(text % ("[" * depth + "]" * depth))
    assert "--max-nesting" in run(command).err


def test_limits_reach_the_workers_of_a_sweep():
    assert "--max-operations" in "".join(run(f"sweep {HALVE} --vary tiles=1 -j 1 --max-operations 10")[1:])
    assert "--max-instructions" in "".join(run(f"sweep {HALVE} --vary tiles=1,4 -j 1 --max-instructions 20")[1:])


def test_a_huge_buffer_is_timed_but_not_computed():
    huge = {"dtype": "float32", "shape": [1 << 33]}
    launch = {"args": {"x": huge, "y": huge, "tiles": 4}}
    assert tiletick.simulate("halve.mlir", launch=launch).cycles > 0
    with pytest.raises(InputError, match=r"with its values computed.*4 GiB.*--max-buffer-size"):
        tiletick.check("halve.mlir", launch=launch)


def test_a_huge_tile_is_judged_without_its_values():
    Path("halve.mlir").write_text(Path("halve.mlir").read_text().replace("256", "200000000"))
    status, out, _ = run(f"check {HALVE}")
    assert status == 1
    assert "UB overflows" in out
    assert re.search(r"halve.mlir:24:5: an operand of 200000000xf32 that does not fit .*--max-buffer-size", out)


@pytest.mark.parametrize(
    ("target", "setting"),
    [
        ("Ascend910B1", "queue.FIX=1e15"),
        ("Ascend910B1", "capacity.UB=1e10"),
        ("Ascend910B1", "hbm.bandwidth=0"),
        ("Ascend910B1", "hbm.bandwidth=-1"),
        ("Ascend910B1", "hbm.latency=nan"),
        ("ivcore11", "sm.lanes=1e15"),
        ("ivcore11", "clock_mhz=inf"),
        ("mesh", "dram.read_rate=1e-300"),
    ],
)
def test_an_absurd_figure_is_refused_by_name(target, setting):
    status, _, err = run(f"run {PRODUCT} --target {target} --set {setting}")
    assert status == 2
    assert f"the figure `{setting.partition('=')[0]}` must be a number from" in err


def test_a_memref_is_no_event_and_no_offset():
    text = Path("halve.mlir").read_text()
    for old, new in (("<PIPE_V>, %id]", "<PIPE_V>, %slot]"), ("offset: [%offset]", "offset: [%slot]")):
        with pytest.raises(InputError, match=r"takes a scalar as \w+, and %slot is memref"):
            tiletick.check(text=text.replace(old, new))


def test_the_manual_states_each_limit():
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    for limit in limits.LIMITS:
        assert f"| `{limit.option}` | {limit.spelled(limit.default)} |" in manual


def test_a_huge_operand_on_top_of_another_is_an_overflow():
    huge = f"memref<{1 << 40}xf32, #hivm.address_space<ub>>"
    Path("huge.mlir").write_text(f"""func.func @k() {{
      %first = arith.constant 0 : i64  %second = arith.constant 32 : i64
      %a = hivm.hir.pointer_cast(%first) : {huge}  %b = hivm.hir.pointer_cast(%second) : {huge}
      hivm.hir.vexp ins(%b : {huge}) outs(%a : {huge})
      return
    }}""")
    assert "UB overflows" in run("check huge.mlir").out

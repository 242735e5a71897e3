"""A machine from outside tiletick: examples/plugins/dsp, which imports only the kit."""

import json

import numpy as np
import pytest
from kit.pages import ROOT

import tiletick
from tiletick import kit

FOLDER = ROOT / "examples/plugins/dsp"
SCALE = (FOLDER / "scale.dsp").read_text()
MOVE, MULTIPLY = 100 + 256 * 4 // 16, 256 // 8


@pytest.fixture(autouse=True)
def _installed(install):
    install(FOLDER, {"dsp": "dsp_plugin"})


def durations(result):
    return {(row.name, row.pipe, row.end - row.start) for row in kit.rows(result.timelines[0]) if row.kind == "work"}


def errors(text, **options):
    result = tiletick.check("k.dsp", text=text, notes=False, **options)
    return sorted((finding.kind, finding.lines) for finding in result.findings)


def test_its_ops_give_the_values_and_the_time():
    result = tiletick.simulate(FOLDER / "scale.dsp")
    assert (result.target, result.findings, result.unchecked) == ("Dsp4", [], [])
    np.testing.assert_array_equal(result.outputs["x"], 3 * np.arange(2048))
    assert durations(result) == {("fetch", "IN", MOVE), ("scale", "ALU", MULTIPLY), ("put", "OUT", MOVE)}
    chain = 2 * MOVE + MULTIPLY
    assert 2 * chain <= result.cycles < 2 * chain + 40  # eight blocks on four cores, and the dispatcher's cycles


def test_its_figures_can_be_overridden_and_its_file_extended(tmp_path):
    assert ("scale", "ALU", 256) in durations(tiletick.simulate(FOLDER / "scale.dsp", figures={"alu.lanes": 1}))
    (tmp_path / "Small.toml").write_text('extends = "Dsp4"\ncapacity.SRAM = 512')
    assert [kind for kind, _ in errors(SCALE, target=tmp_path / "Small.toml")] == ["capacity"]


def test_the_checks_judge_its_programs():
    assert errors(SCALE.replace("set IN ALU\nwait IN ALU", "\n")) == [("race", [2, 5]), ("race", [2, 8])]
    assert errors(SCALE.replace("set IN ALU\nwait IN ALU", "barrier ALL\n")) == []
    assert "deadlock" in dict(errors(SCALE.replace("set IN ALU", "")))
    assert "uninitialised" in dict(errors(SCALE.replace("fetch", "")))


def test_the_commands_work_on_it(cli):
    assert "Dsp4" in cli("targets")[1]
    assert cli("advise", FOLDER / "scale.dsp", "-o", "out")[0] == 0
    status, out, _ = cli("check", "out/timeline.npz", "--json")
    assert (status, json.loads(out)["target"]) == (0, "Dsp4")


def test_what_does_not_suit_the_machine_is_refused():
    with pytest.raises(kit.InputError, match=r"k\.dsp:1: a dsp core has no pipe V"):
        errors("barrier V")
    with pytest.raises(kit.InputError, match="not a program for Dsp4"):
        tiletick.simulate(ROOT / "examples/hivm/axpy.mlir", target="Dsp4")
    b = kit.TileBuilder("k")
    b.store(b.pointer("x", kit.F32), b.arange(8), b.full([8], 1, kit.F32))
    with pytest.raises(kit.InputError, match="Dsp4 runs only its own instructions"):
        kit.simulate(b.finish(), target="Dsp4")


@pytest.mark.parametrize("target", ["Ascend910B1", "ivcore11", "wormhole"])
def test_our_machines_refuse_its_programs(target):
    with pytest.raises(kit.InputError) as refusal:
        tiletick.simulate(FOLDER / "scale.dsp", target=target)
    assert "the plugin" not in refusal.value.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('machine = "dsp"\nclock_mhz = 1', "needs a `\\[structure\\]`"),
        ('extends = "Dsp4"\nstructure.pipes.IN.no_barrier = true', "does not model `no_barrier`"),
    ],
)
def test_a_structure_that_it_cannot_model_is_refused(text, cause, tmp_path):
    (tmp_path / "odd.toml").write_text(text)
    with pytest.raises(kit.InputError, match=cause):
        errors(SCALE, target=tmp_path / "odd.toml")


class Sum(kit.PipeOp, name="sum"):
    pipe = "ALU"
    source = kit.Operand(kit.Mode.READ)
    start = kit.Operand()
    total = kit.Operand(kit.Mode.WRITE)

    def cycles(self, figures, source, start, total):
        return source.shape[0]

    def compute(self, source, start):
        return start + source.sum()


def test_an_op_may_take_numbers_and_change_shapes_in_a_loop():
    b = kit.MachineBuilder("sums", "dsp")
    x, y = b.pointer("x", kit.I32), b.pointer("y", kit.I32)
    with b.loop(0, 3) as loop:
        b.instruction(Sum, b.view(x, loop.index * 4, [4]), loop.index, b.view(y, loop.index, [1]))
    with pytest.raises(kit.InputError, match="`sum` takes source, start, total"):
        b.instruction(Sum, x)
    data = np.arange(12, dtype=np.int32)
    result = kit.simulate(b.finish(), arguments={"x": data, "y": np.zeros(3, np.int32)}, target="Dsp4")
    assert result.findings == []
    np.testing.assert_array_equal(result.outputs["y"], data.reshape(3, 4).sum(1) + np.arange(3))

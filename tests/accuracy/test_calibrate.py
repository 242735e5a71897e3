"""A profile is made on a chip with known figures, and the fit must find them again."""

import json
import random
from pathlib import Path

import pytest

import tiletick
from tiletick.cli import main
from tiletick.plugins import Plugins

TRUE = {"hbm.bandwidth": 150, "library.lean_cycles": 3000}
# Four cores keep it quick.
SMALL = 'extends = "Ascend910B3"\ncores.vector = 4\ncores.cube = 2\nhbm.bandwidth = 250\nlibrary.cached_share = 0\n'
ROWS = [1, 2, 4, 8, 32, 64, 96, 128, 160, 192, 224, 256]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each op is launched three times, with 2% of noise. One is five times slower than any model would say."""
    folder = tmp_path_factory.mktemp("profile")
    (folder / "small.toml").write_text(SMALL)
    lines = [f'Add,"{rows},4096;{rows},4096",FLOAT16;FLOAT16' for rows in ROWS]
    header = "OP Type,Input Shapes,Input Data Types"
    result = tiletick.simulate("p.csv", text="\n".join([header, *lines]), target=folder / "small.toml", figures=TRUE)
    chance, times = random.Random(0), [entry.time_us for entry in result.launches]
    times[3] *= 5
    measured = [f"{line},{time * chance.uniform(0.98, 1.02)}" for line, time in zip(lines, times)] * 3
    (folder / "op_summary.csv").write_text("\n".join([f"{header},Task Duration(us)", *measured, "Mystery,4,INT8,7"]))
    (folder / "short.csv").write_text("\n".join([f"{header},Task Duration(us)", *measured[:3]]))
    return folder


@pytest.fixture
def calibrate(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(*words, status=0):
        assert main(["calibrate", "--target", "small.toml", "-o", "new/mine.toml", "-j1", "--json", *words]) == status
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.long
def test_known_figures_are_recovered(calibrate):
    found = calibrate("op_summary.csv", "--fit", ",".join([*TRUE, "library.cube_cycles"]))
    figures = Plugins().target("new/mine.toml").figures
    assert {key: figures[key] for key in TRUE} == pytest.approx(TRUE, rel=0.05)
    assert {figures.table[key].basis for key in TRUE} == {"fitted"}
    assert figures["cores.vector"] == 4
    assert "cube_cycles" not in Path("new/mine.toml").read_text()
    assert found["notes"] == ["library.cube_cycles is kept: these ops hardly depend on it"]
    assert found["held_out"]["after"]["median"] < 0.03 < 0.2 < found["held_out"]["before"]["median"]
    assert (found["fitted"]["after"]["rows"], found["held_out"]["after"]["rows"]) == (8, 4)
    assert sum(found["left_out"].values()) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["short.csv"], "a fit needs 6"),
        (["absent.csv"], "cannot be read"),
        (["small.toml", "-o", "other.toml"], "not a profile"),
        (["op_summary.csv", "--fit", "hbm.bandwith"], "did you mean `hbm.bandwidth`"),
        (["op_summary.csv", "--fit", "l2.warm"], "is 0"),
        (["op_summary.csv", "-o", "small.toml"], "is also an input"),
    ],
)
def test_bad_input(calibrate, words, cause):
    assert cause in calibrate(*words, status=2)["error"]

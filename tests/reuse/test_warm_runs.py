"""A warm run equals a cold one and one that never used the cache, and whatever matters makes it miss."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ggml.dumps import layers

import tiletick
from tiletick.driver.job import Job
from tiletick.driver.reuse import Reuse
from tiletick.frontends.library import calls
from tiletick.sim.timeline.findings import Finding
from tiletick.traces.file import Recording, save_recording
from tiletick.traces.packed import PackedTimeline, pack

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = "Name,Type,Input Shapes,Input Data Types,Duration(us)\n"
ADD = 'a,Add,"64,512;64,512",FLOAT16;FLOAT16,4\n'
PROFILE = HEADER + ADD + 'm,MatMul,"32,256;256,64",FLOAT16;FLOAT16,9\nx,Unknown,1,FLOAT16,1\n' + ADD
INPUTS = {"p.csv": PROFILE, "g.jsonl": layers(2, np.ones((4, 64), np.float32)).text()}


@pytest.fixture
def made(monkeypatch):
    """The keys of the timings that were simulated."""
    keys, make = [], Reuse._made
    monkeypatch.setattr(
        Reuse, "_made", lambda self, timing, *rest: keys.append(timing.key) or make(self, timing, *rest)
    )
    monkeypatch.setenv("TILETICK_JOBS", "1")
    return keys


def add(text=HEADER + ADD, **options):
    return tiletick.simulate("p.csv", text=text, **options)


def everything(timelines, tmp_path):
    save_recording(Recording(timelines), tmp_path / "timeline.npz")
    return (tmp_path / "timeline.npz").read_bytes()


@pytest.mark.parametrize("target", ["Ascend910B3", "ivcore11", "wormhole"])
@pytest.mark.parametrize("name", INPUTS)
def test_warm_cold_and_plain_runs_are_equal(name, target, made, monkeypatch, tmp_path):
    def run():
        result = tiletick.simulate(name, text=INPUTS[name], target=target)
        return result.to_json(), result.sources, everything(result.timelines, tmp_path)

    cold, count = run(), len(made)
    assert run() == cold
    assert len(made) == count > 0
    monkeypatch.setattr(Job, "_is_private", lambda *_: False)
    assert run() == cold


@pytest.mark.long
def test_saved_files_are_equal(tmp_path):
    for run in ("cold", "warm"):
        add(PROFILE).save(tmp_path / run)
    for file in (tmp_path / "cold").iterdir():
        assert file.read_bytes() == (tmp_path / "warm" / file.name).read_bytes(), file.name


def test_an_op_is_found_again_on_another_line_of_another_profile(made):
    add()
    (timeline,) = tiletick.simulate("q.csv", text=HEADER + "x,Unknown,1,FLOAT16,1\n" + ADD).timelines
    assert len(made) == 1
    assert {each.site[:2] for each in timeline.allocations if each.space == "GM"} == {("q.csv", 3)}


def test_damaged_entries_are_made_again(folder, made):
    cold = add().to_json()
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-20])
    assert add().to_json() == add().to_json() == cold
    assert len(made) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"target": "Ascend910B1"},
        {"figures": {"hbm.latency": 999}},
        {"exact": True},
        {"max_instructions": 1_000_000},
        {"text": HEADER + ADD.replace("FLOAT16", "FLOAT")},
        {"text": HEADER + ADD.replace("512", "513")},
        {"text": HEADER + ADD.replace("Add", "Mul")},
    ],
    ids=str,
)
def test_what_matters_is_in_the_key(change, made):
    add(target="Ascend910B3")
    add(**{"target": "Ascend910B3", **change})
    assert len(made) == 2


@pytest.mark.parametrize("name", ["TILETICK_CACHE_MB", "TILETICK_JOBS"])
@pytest.mark.parametrize("text", ["-1", "1G", "1.5", "off", "9" * 5000], ids=lambda text: text[:4])
def test_a_bad_variable_is_refused_and_not_blamed_on_a_row(name, text, monkeypatch):
    monkeypatch.setenv(name, text)
    with pytest.raises(tiletick.InputError, match=f"{name} must be a whole number"):
        add()


def test_an_edited_target_file_misses(tmp_path, made):
    times = []
    for mhz in (1000, 1500):
        (tmp_path / "chip.toml").write_text(f'extends = "Ascend910B3"\nclock_mhz = {mhz}\n')
        times.append(add(target=tmp_path / "chip.toml").time_us)
    assert times[0] > times[1]


def test_a_plugin_that_is_passed_in_turns_the_cache_off_and_its_checks_run(made, folder):
    class Rule:
        @tiletick.hookimpl
        def tiletick_check(self, timeline):
            return [Finding("house", "warning", f"{len(timeline.rows.thread)} rows")]

    rows = add().instructions
    assert [finding.message for finding in add(plugins=[Rule()]).findings] == [f"{rows} rows"]
    assert (len(made), len(list(folder.iterdir()))) == (2, 1)


def test_a_dump_of_the_program_is_printed_every_time(capsys):
    add()
    add(dump_ir=True)
    assert capsys.readouterr().err


def test_a_fault_in_a_library_kernel_is_reported_from_the_cache_too(monkeypatch, made):
    monkeypatch.setitem(calls._OPTIONS, "autosync", "off")
    cold, warm = add(), add()
    assert (cold.ok, len(made)) == (False, 1)
    assert warm.to_json() == cold.to_json()


def test_a_key_refuses_what_it_cannot_spell():
    values = [1, 1.0, True, "1", (1,), ((1,),), None, 0.0, -0.0]
    assert len(set(map(calls._spelled, values))) == len(values)
    with pytest.raises(TypeError):
        calls._spelled((1, object()))


def test_packing_keeps_every_field_and_every_bit(tmp_path):
    (timeline,) = tiletick.simulate(EXAMPLES / "hivm/axpy.mlir", launch=EXAMPLES / "hivm/axpy.json").timelines
    address = np.random.default_rng(0).integers(-(1 << 63), 1 << 63, len(timeline.accesses.row))
    timeline = replace(timeline, accesses=timeline.accesses._replace(address=address))
    packed = PackedTimeline.of(pack(timeline, is_clean=False))
    assert len(packed) == len(timeline)
    assert everything([replace(packed)], tmp_path) == everything([timeline], tmp_path)
    assert [column.dtype for column in packed.rows] == [column.dtype for column in timeline.rows]


RUN = f"""
import sys, time, tiletick.api
if sys.argv[1:]:
    time.sleep(0.05)  # file times are coarse
    open(sys.argv[1], "a").write("# edited while loaded\\n")
tiletick.simulate("p.csv", text={HEADER + ADD!r})
"""


@pytest.mark.long
def test_edited_code_misses(tmp_path, folder):
    site = tmp_path / "site"
    shutil.copytree(Path(tiletick.__file__).parent, site / "tiletick", ignore=shutil.ignore_patterns("__pycache__"))
    (site / "mine").mkdir()
    (site / "mine/__init__.py").write_text("import tiletick\n@tiletick.hookimpl\ndef tiletick_options(): return []\n")
    (site / "mine/helper.py").touch()
    (site / "mine-1.dist-info").mkdir()
    (site / "mine-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text("[tiletick]\nmine = mine\n")

    def entries(*edited):
        subprocess.run([sys.executable, "-c", RUN, *edited], env=os.environ | {"PYTHONPATH": str(site)}, check=True)
        return len(list(folder.iterdir()))

    assert (entries(), entries()) == (1, 1)
    for count, file in enumerate(("tiletick/sim/engine/core.py", "mine/helper.py"), 1):
        assert entries(site / file) == count  # which code it has loaded cannot be told, so it stores nothing
        assert entries() == count + 1

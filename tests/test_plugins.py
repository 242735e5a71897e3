"""Each hook, as a plugin outside tiletick uses it. tests/kit/test_broken_plugins.py has the ways to fail."""

import csv
import json
import runpy
import sys
from importlib.metadata import EntryPoint
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tiletick
from tiletick import kit
from tiletick.cli import main
from tiletick.plugins import Plugins, hookspecs, registry

ROOT = Path(__file__).parents[1]
AXPY = ROOT / "examples/hivm/axpy.mlir"
HOOKS = [name for name in vars(hookspecs) if name.startswith("tiletick_")]
RULES = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/plugins/house_rules.py")))


@pytest.fixture
def installed(monkeypatch):
    entries = [*registry.entry_points(group="tiletick"), EntryPoint("rules", "house_rules", "tiletick")]
    monkeypatch.setitem(sys.modules, "house_rules", RULES)
    monkeypatch.setattr(registry, "entry_points", lambda group: entries)


def one_op(size, compute):
    b = kit.StreamBuilder("one_op", autosync=True)
    x, tile = b.view(b.pointer("x", kit.F32), 0, [size]), b.buffer("tile", [size], kit.F32)
    b.load(x, tile)
    compute(b, tile)
    b.store(tile, x)
    return b.finish()


class Streams:
    """A frontend whose language is a pipe's name on each line, or `divide`."""

    name = "streams"

    @kit.hookimpl
    def tiletick_frontends(self):
        return [self]

    def accepts(self, request):
        return request.name.endswith(".json")

    def load(self, request):
        b = kit.StreamBuilder("barriers")
        for number, word in enumerate(request.text.split(), 1):
            b.site = kit.Site(request.name, number)
            if word == "divide":
                tile = b.buffer("tile", [16384], kit.F32)
                b.vector("vdiv", tile, tile, out=tile)
            else:
                b.pipe_barrier(word)
        return [kit.workload(b.finish(), request, target="Ascend910B3")]


@pytest.mark.parametrize("hook", HOOKS)
def test_every_hook_has_a_test(hook):
    others = "".join(file.read_text() for file in ROOT.glob("tests/kit/test_*_hooks.py"))
    is_there = f"def {hook}(" in others or f"{hook.removeprefix('tiletick_')}=lambda" in others
    assert is_there or any(name.startswith(f"test_{hook}_") for name in globals())


def test_our_own_plugins_use_the_same_hooks():
    assert {hook for plugin in Plugins().all for hook in plugin.hooks} == set(HOOKS) - {"tiletick_custom_op"}


def test_tiletick_frontends_get_the_machine_and_the_checks():
    result = tiletick.simulate("k.json", text="V\nMTE2", plugins=[Streams()])
    assert (result.instructions, result.target, result.sources) == (2, "Ascend910B3", {"k.json": "V\nMTE2"})
    assert [(finding.kind, finding.lines) for finding in result.findings] == [("redundant-sync", [n]) for n in (1, 2)]


def test_a_frontend_may_read_what_begins_like_a_saved_timeline():
    with pytest.raises(kit.InputError, match="no pipe 'PK'"):
        tiletick.simulate("k.json", text="PK", plugins=[Streams()])


def test_tiletick_targets_bring_their_own_files():
    program = one_op(60_000, lambda b, tile: None)
    assert [finding.kind for finding in kit.simulate(program, target="Ascend910B3").findings] == ["capacity"]
    roomy = kit.simulate(program, target="ROOMYB3", plugins=[RULES])
    assert (roomy.target, roomy.ok) == ("RoomyB3", True)


def test_tiletick_custom_op_gives_values_and_cycles():
    program, x = one_op(1024, lambda b, tile: b.custom("user.softsign", tile, out=tile)), np.arange(1024, dtype="f")
    result = kit.simulate(program, arguments={"x": x}, plugins=[RULES])
    np.testing.assert_allclose(result.outputs["x"], x / (1 + x))
    assert [row.end - row.start for row in kit.rows(result.timelines[0]) if row.name == "user.softsign"] == [40 + 64]
    assert "has no plugin" in kit.simulate(program).unchecked[0]


def test_tiletick_check_runs_on_launches_and_on_saved_timelines(tmp_path):
    program = one_op(64, lambda b, tile: None)
    (finding,) = kit.simulate(program, grid=1, plugins=[RULES], notes=False).findings
    assert (finding.kind, finding.message) == ("small-load", "loads only 256 bytes")
    assert "b.load(x, tile)" in Path(__file__).read_text().split("\n")[finding.lines[0] - 1]
    assert kit.simulate(program, plugins=[RULES], notes=False, ignore=["small-load"]).suppressed == 1
    kit.simulate(program).save(tmp_path)
    (again,) = tiletick.check(tmp_path / "timeline.npz", plugins=[RULES], notes=False).findings
    assert again.identity == finding.identity


def test_a_saved_finding_outlives_the_plugin_that_made_it(tmp_path):
    kit.simulate(one_op(64, lambda b, tile: None), plugins=[RULES]).save(tmp_path)
    for plugins in ([], [RULES]):
        findings = tiletick.check(tmp_path / "timeline.npz", plugins=plugins, notes=False).findings
        assert [(finding.kind, finding.count) for finding in findings] == [("small-load", 1)]


def test_tiletick_advice_is_ranked_with_ours():
    result = tiletick.advise("k.json", text="divide", plugins=[Streams(), RULES])
    (advice,) = (each for each in result.to_json()["advice"] if each["title"] == "division")
    assert (advice["lines"], advice["bound"], advice["speedup"] > 1.02) == ([1], True, True)


@pytest.mark.usefixtures("installed")
def test_tiletick_exporters_are_offered_by_export(tmp_path, capsys):
    result = tiletick.simulate(AXPY)
    result.save(tmp_path)
    assert main(["export", str(tmp_path), "--format", "rows"]) == 0
    with open(tmp_path / "rows.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == result.instructions
    assert {row["pipe"] for row in rows if row["op"] == "load"} == {"MTE2"}
    with pytest.raises(SystemExit):
        main(["export", "--help"])
    assert "rows.csv, with a line" in capsys.readouterr().out


@pytest.mark.usefixtures("installed")
def test_plugins_lists_what_each_offers(capsys):
    assert main(["plugins", "--json"]) == 0
    listed = {plugin["name"]: plugin for plugin in json.loads(capsys.readouterr().out)["plugins"]}
    assert (listed["rules"]["targets"], listed["rules"]["formats"]) == (["RoomyB3"], ["rows"])
    assert (listed["hivm"]["package"], listed["hivm"]["frontends"]) == ("tiletick", ["hivm"])
    page = (ROOT / "docs/plugins.md").read_text()
    assert [key for key in listed["hivm"] if f"`{key}`" not in page] == []


@pytest.mark.usefixtures("installed")
def test_a_plugin_that_is_both_installed_and_passed_runs_once():
    assert kit.simulate(one_op(64, lambda b, tile: None), plugins=[RULES], notes=False).findings[0].count == 1

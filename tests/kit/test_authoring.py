"""The template, the tutorial, and what the docs promise."""

import csv
import json
import re
import subprocess
import sys

import pytest
from kit.pages import ROOT, write_tutorial

import tiletick
from tiletick import kit
from tiletick.cli.plugins import TEMPLATES

BUILDERS, PLUGINS = ((ROOT / "docs" / f"{name}.md").read_text() for name in ("builders", "plugins"))


def pytest_in(folder):
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.long
def test_a_new_plugin_passes_its_tests(cli, install_project, tmp_path):
    assert cli("plugins", "new", "My_Lang")[0] == 0
    install_project(tmp_path / "My_Lang", tmp_path / "My_Lang/src")
    listed = json.loads(cli("plugins", "--json")[1])["plugins"][-1]
    assert (listed["package"], listed["frontends"]) == ("tiletick-my_lang", ["my_lang"])
    assert listed["file"] == str(tmp_path / "My_Lang/src/tiletick_my_lang/__init__.py")
    pytest_in(tmp_path / "My_Lang")
    varied = ("--vary", "grid=1,8", "--vary", "multibuffer=false,true")
    status, _, error = cli("sweep", "My_Lang/examples/example.my_lang", *varied, "-j", "1", "-o", "swept")
    assert status == 0, error
    with open("swept/sweep.csv", newline="") as table:
        times = {(row["grid"], row["multibuffer"].lower()): float(row["time_us"]) for row in csv.DictReader(table)}
    assert times["1", "false"] > times["1", "true"] > times["8", "true"]


@pytest.mark.parametrize(
    "name", ["", ".", "../up", "1st", "a b", "a.b", "a-", "é", "hivm", "json", "x" * 41, "no/such"]
)
def test_a_bad_name_is_refused(cli, name, tmp_path):
    assert cli("plugins", "new", name)[0] == 2
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten(cli, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/README.md").write_text("precious")
    status, _, error = cli("plugins", "new", "mine")
    assert (status, "exists already" in error) == (2, True)
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["precious"]


@pytest.mark.long
def test_the_tutorial_leads_to_a_timeline(cli, install_project, tmp_path):
    printed = ""
    for program, *words in write_tutorial(tmp_path):
        if program == "pip":
            install_project(tmp_path, tmp_path)
        elif program == "pytest":
            pytest_in(tmp_path)
        else:
            status, out, _ = cli(*words)
            assert status == 0
            printed += out
    assert "frontends: poly" in printed
    assert (tmp_path / "out/report.html").is_file()
    saved = tiletick.check("out/timeline.npz").timelines[0]
    assert {row.site[:2] for row in kit.rows(saved) if row.name == "vadd"} >= {("cubic.poly", 4), ("cubic.poly", 5)}
    assert json.loads((tmp_path / "out/result.json").read_text())["ping_pong"][0]["overlap"] > 0.5


def test_the_examples_in_the_docs_run():
    ping_pong, softmax = re.findall(r"^```python\n(.*?)^```", BUILDERS, re.S | re.M)
    assert ping_pong == (ROOT / "examples/plugins/ping_pong.py").read_text()
    exec(softmax, {})


def test_no_example_needs_an_internal_import():
    files = [*TEMPLATES.iterdir(), *(ROOT / "examples/plugins").glob("*.py"), ROOT / "docs/tutorial.md"]
    imported = {name for file in files for name in re.findall(r"(?:from|import) tiletick\.(\w+)", file.read_text())}
    assert imported <= {"kit", "testing"}


def test_check_does_not_import_the_kit_or_the_exporters():
    code = "import sys, tiletick; tiletick.check(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, ROOT / "examples/hivm/axpy.mlir"], text=True).split()
    assert "tiletick.traces.plugin" in modules
    assert {"tiletick.kit", "tiletick.traces.exports.chrome", "matplotlib", "pytest"}.isdisjoint(modules)

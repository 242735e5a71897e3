"""What a user gets: tiletick in a new environment, far from the checkout, with core dependencies only."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from kit.pages import INPUTS, MACHINES, ROOT, shell_commands, write_tutorial

pytestmark = pytest.mark.release

RUNS = [
    ("hivm", [ROOT / "examples/hivm/axpy.mlir", "--launch", ROOT / "examples/hivm/axpy.json"]),
    ("triton", [ROOT / "examples/triton/add.py"]),
    ("ggml", [INPUTS / "layers.jsonl"]),
    ("msprof", [INPUTS / "op_summary.csv"]),
    ("noc-trace", [INPUTS / "reads.json"]),
]


@pytest.fixture(scope="session")
def verified_passes():
    """Takes the place of conftest's, since no pass runs in this process."""


def run(*words, cwd):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "PYTEST", "GIT_"))}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{words}\n{done.stdout}\n{done.stderr}"
    assert "tiletick: warning" not in done.stderr
    return done.stdout


class Environment:
    def __init__(self, folder, *requirements):
        self.folder = folder
        run(sys.executable, "-m", "venv", "venv", cwd=folder)
        self("pip", "install", "-q", "--no-compile", *requirements)

    def __call__(self, program, *words, cwd=None):
        return run(self.folder / "venv/bin" / program, *words, cwd=cwd or self.folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout's files as they are now, committed afresh, so that no build leaves anything in the checkout."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    run("git", "init", "-q", cwd=copy)
    run("git", "add", "-A", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Release", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", repository, cwd=folder)
    return next(folder.glob("tiletick-*.whl"))


def test_the_wheel_holds_every_file_of_the_packages(repository, wheel):
    files = run("git", "ls-files", "src", "sim", "hw", "frontends", "traces", cwd=repository).splitlines()
    files = [name for name in files if not (repository / name).is_symlink()]
    wanted = {name.removeprefix("src/") if name.startswith("src/") else f"tiletick/{name}" for name in files}
    with zipfile.ZipFile(wheel) as archive:
        assert sorted(wanted - set(archive.namelist())) == []


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_every_frontend_run(source, request, repository, tmp_path):
    requirement = request.getfixturevalue("wheel") if source == "wheel" else f"git+{repository.as_uri()}"
    venv = Environment(tmp_path, requirement)
    plugins = json.loads(venv("tiletick", "plugins", "--json"))["plugins"]
    assert [plugin for plugin in plugins if plugin["failures"] or tmp_path not in Path(plugin["file"]).parents] == []
    assert sorted(name for plugin in plugins for name in plugin["frontends"]) == sorted(name for name, _ in RUNS)
    assert "times as fast" in venv("tiletick", "demo", "-o", "demo")
    for name, words in RUNS:
        assert json.loads(venv("tiletick", "run", *words, "--json", "-o", name))["time_us"] > 0
        assert "<script" in (tmp_path / name / "report.html").read_text()
    for target in MACHINES:
        venv("tiletick", "run", INPUTS / "add.py", "--launch", INPUTS / "add.json", "--target", target)


@pytest.fixture(scope="module")
def from_path(repository, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("author"), repository, "pytest")


def test_a_generated_plugin_installs_passes_its_tests_and_runs_on_every_machine(from_path, tmp_path):
    from_path("tiletick", "plugins", "new", "my-lang", cwd=tmp_path)
    folder = tmp_path / "my-lang"
    from_path("pip", "install", folder, "--report", tmp_path / "report.json")
    installed = json.loads((tmp_path / "report.json").read_text())["install"]
    assert [each["metadata"]["name"] for each in installed] == ["tiletick-my-lang"]
    for target in MACHINES:
        words = ("run", folder / "examples/example.my-lang", "--target", target, "--json")
        result = json.loads(from_path("tiletick", *words))
        assert (result["target"], result["cycles"] > 0) == (target, True)
        assert [finding for finding in result["findings"] if finding["severity"] != "note"] == []
    for command in shell_commands((folder / "README.md").read_text()):
        from_path(*command, cwd=folder)


def test_the_tutorial_runs_as_written(from_path, tmp_path):
    for command in write_tutorial(tmp_path):
        from_path(*command, cwd=tmp_path)
    assert (tmp_path / "out/report.html").is_file()

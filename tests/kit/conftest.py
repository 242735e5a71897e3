import os
import sys
import tomllib
from itertools import count

import pytest


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package's modules and entry points on the path, as pip would. test_release.py uses pip itself."""
    numbers, packages = count(), []

    def install(code, entry_points, project="example"):
        site = tmp_path / f"site{next(numbers)}"
        (metadata := site / f"{project.replace('-', '_')}-1.0.dist-info").mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Name: {project}\nVersion: 1.0\n")
        lines = [f"{name} = {module}\n" for name, module in entry_points.items()]
        (metadata / "entry_points.txt").write_text("[tiletick]\n" + "".join(lines))
        monkeypatch.syspath_prepend(site)
        monkeypatch.syspath_prepend(code)
        monkeypatch.setenv("PYTHONPATH", f"{site}{os.pathsep}{code}", prepend=os.pathsep)
        packages.extend(entry_points.values())

    yield install
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


@pytest.fixture
def install_project(install):
    def install_project(folder, code):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        assert not any("tiletick" in each for each in project.get("dependencies", ()))
        install(code, project["entry-points"]["tiletick"], project["name"])

    return install_project


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    from tiletick.cli import main

    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(list(map(str, words))), *capsys.readouterr())

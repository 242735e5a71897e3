"""Finding, adding and choosing compilers, with stand-ins for the vendor's programs and packages."""

import json
import os
import sys
import venv
from pathlib import Path

import pytest
from triton_host.scripts import passes, write

import tiletick
from tiletick.cli import main
from tiletick.frontends.hivm import installing, releases
from tiletick.frontends.triton.vendor.launcher import launched_grid
from tiletick.sim.io import cache

TORCH = Path(__file__).parents[2] / "examples" / "torch_mlir" / "gate.mlir"
OVERFLOW = 'loc("k.mlir":4:1): error: cbuf overflow, requires 4194312 bits while 4194304 bits available!'


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def build(folder, version="2.1.0", log=""):
    """A folder of programs that print `log`, and count their runs."""
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / "bishengir-compile"
    program.write_text(
        f"#!/bin/sh\n[ $1 = --version ] && echo bishengir-compile {version} && exit\n"
        f"echo run >> {folder}/runs\necho '{log}' >&2\nexit 1\n"
    )
    program.chmod(0o755)
    return folder


def environment(folder, triton, version):
    """One with the metadata of triton-ascend, and none of its code."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / f"triton_ascend-{triton}.dist-info").mkdir()
    (packages / f"triton_ascend-{triton}.dist-info/METADATA").write_text(f"Name: triton-ascend\nVersion: {triton}\n")
    build(packages / "triton/backends/ascend/bishengir/bin", version)
    return folder


def listing(capsys, *words):
    assert main(["compilers", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_with_no_compiler_ours_runs_and_says_what_that_means(tmp_path, capsys):
    assert listing(capsys) == {"compilers": [], "available": ["2.1.0", "1.2.0", "1.1.0"]}
    path = write(tmp_path, "add[(1,)](x, y, out, 100, 128)")
    assert main(["check", str(path), "-o", str(tmp_path / "out")]) == 0
    assert main(["check", str(tmp_path / "out" / "timeline.npz")]) == 0
    said = capsys.readouterr().out
    assert said.count("UB fit and sync are this lowering's") == said.count("tiletick compilers add") == 2
    (entry,) = tiletick.simulate(path, target="ivcore11").to_json()["compiler"]
    assert (entry["kernel"], entry["name"], entry["caveat"]) == ("add", "own", "")


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ("vendor", "tiletick compilers add latest"),
        ("3.6", "tiletick compilers add 2.1.0"),
        ("1.1.0", "tiletick compilers add 1.1.0"),
        ("vendr", "did you mean `?vendor"),
        (".", "holds no bishengir-compile"),
    ],
)
def test_a_compiler_that_is_not_there(tmp_path, choice, said):
    with pytest.raises(tiletick.InputError, match=said):
        tiletick.simulate(write(tmp_path, ""), compiler=choice)


def test_torch_mlir_is_recognised_with_no_compiler():
    with pytest.raises(tiletick.InputError, match=r"gate.mlir:3: this is Torch-MLIR.*compilers add"):
        tiletick.check(TORCH)


def test_the_newest_added_release_is_the_default_and_a_build_borrows_the_closest_front_end(tmp_path, capsys):
    for name, triton in (("1.1.0", "3.2.0"), ("2.1.0", "3.6.0"), ("1.2.0", "3.2.0")):
        environment(releases.data_folder() / name, triton, name)
    found = listing(capsys)["compilers"]
    assert [(each["name"], each["default"]) for each in found] == [("2.1.0", True), ("1.2.0", False), ("1.1.0", False)]
    assert releases.find_compiler("3.2.0").title == "triton-ascend 3.2.0 with AscendNPU IR 1.2.0"
    own_build = releases.find_compiler(build(tmp_path / "build" / "bin", "1.2.7").parent)
    assert own_build.title == "triton-ascend 3.2.0 with AscendNPU IR 1.2.7"
    assert own_build.python.is_relative_to(releases.data_folder() / "1.2.0")
    assert listing(capsys, "remove", "2.1.0")["available"] == ["2.1.0"]
    assert sorted(os.listdir(releases.data_folder())) == ["1.1.0", "1.2.0"]


def test_a_broken_install_is_named_and_auto_goes_on_without_it(tmp_path):
    environment(releases.data_folder() / "2.1.0", "3.6.0", "2.1.0")
    (entry,) = passes(tmp_path, "add[(1,)](x, y, out, 100, 128)").to_json()["compiler"]
    assert entry["name"] == "own"
    assert "does not load" in entry["caveat"]
    with pytest.raises(tiletick.InputError, match="does not load"):
        passes(tmp_path, "add[(1,)](x, y, out, 100, 128)", compiler="2.1.0")


@pytest.mark.long
def test_a_failed_install_leaves_nothing(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    release = releases.RELEASES[0]
    with pytest.raises(tiletick.InputError, match=r"(?s)nothing was added.*No matching distribution"):
        installing.install(release, sys.executable, lambda *progress: None)
    assert os.listdir(releases.data_folder()) == []


def test_an_overflow_is_a_finding_and_is_compiled_once_for_each_build(tmp_path):
    folder = build(tmp_path / "build", log=OVERFLOW)

    def runs():
        (finding,) = tiletick.check("k.mlir", text=TORCH.read_text(), compiler=folder).findings
        assert (finding.kind, finding.severity, finding.lines) == ("capacity", "error", [4])
        assert finding.details.items() >= {"space": "L1", "needed": 524289, "capacity": 524288}.items()
        return (folder / "runs").read_text().count("run")

    assert (runs(), runs()) == (1, 1)
    (entry,) = cache.cache_folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-9] + b"\0" + entry.read_bytes()[-8:-1])
    assert (runs(), runs()) == (2, 2)
    build(folder, "2.1.0.1", OVERFLOW)
    assert runs() == 3


def test_a_merged_grid_that_does_not_divide_is_refused():
    changes = {"program_grid_transforms": None, "coalesce_factor": 4, "coalesce_axis": 1}
    assert launched_grid((3, 10, 1), changes | {"coalesce_grid_ceil_div": True}, 48) == (3, 3, 1)
    with pytest.raises(tiletick.InputError, match="merged every 4 programs"):
        launched_grid((3, 10, 1), changes | {"coalesce_grid_ceil_div": False}, 48)

"""The fuzzer against stand-ins for the compiler, and against the real one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tiletick
from tiletick.cli import main
from tiletick.frontends.hivm import vendor
from tiletick.fuzz import Compiler
from tiletick.fuzz.generate import generate
from tiletick.fuzz.kernels import FORMS, Branch, Buffer, Loop, Step, render, walk
from tiletick.fuzz.shrink import shrink, well_formed

SERIALISE = r"sed -E 's/^.*(hir\.[a-zA-Z0-9]+ .*ins|memref\.load).*$/&\nhivm.hir.pipe_barrier[<PIPE_ALL>]/'"


@pytest.fixture
def fuzz(tmp_path, capsys):
    def run(script, *options):
        words = ["fuzz", "--json", "-o", str(tmp_path / "found"), *options]
        if script:
            (tmp_path / "opt").write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / "opt").chmod(0o755)
            words += ["--bishengir-opt", str(tmp_path / "opt")]
        return main(words), json.loads(capsys.readouterr().out)

    return run


def test_kernels_repeat_and_vary():
    bodies = [generate(5, number) for number in range(200)]
    assert bodies[7] == generate(5, 7) != generate(6, 7)
    assert all(map(well_formed, bodies))
    parts = [part for body in bodies for part in walk(body)]
    assert {part.form for part in parts if isinstance(part, Step)} == set(FORMS)
    assert {len(part.addresses) for part in parts if isinstance(part, Buffer)} == {1, 2, 3, 4}
    assert {type(part.upper) for part in parts if isinstance(part, Loop)} == {int, str}
    assert {bool(part.otherwise) for part in parts if isinstance(part, Branch)} == {False, True}


def test_kernels_lack_nothing_but_sync():
    assert all(Compiler(Path(), "graph-solver").is_sound(generate(2, number)) for number in range(8))


def test_shrinking_keeps_only_what_fails():
    def fails(body):
        loops = [part for part in walk(body) if isinstance(part, Loop)]
        return any(isinstance(part, Step) and part.form == "store" for loop in loops for part in walk(loop.body))

    failing = list(filter(fails, (generate(0, number) for number in range(30))))[:8]
    assert len(failing) == 8
    for body in failing:
        small = shrink(body, fails)
        assert sorted(part.form for part in walk(small) if isinstance(part, Step)) == ["fill", "store"]
        assert sum(isinstance(part, Loop | Branch) for part in walk(small)) == 1


def test_a_right_compiler_passes(fuzz, tmp_path):
    status, report = fuzz(SERIALISE, "--count", "4")
    assert (status, report["verdicts"], report["failures"]) == (0, {"clean": 4}, [])
    assert not (tmp_path / "found").exists()


def test_a_fault_is_shrunk_and_saved_with_its_command(fuzz):
    status, report = fuzz("cat", "--stop-after", "1")
    (failure,) = report["failures"]
    assert (status, failure["verdict"], failure["kind"]) == (1, "fault", "race")
    assert failure["input_lines"] < render(generate(0, failure["kernel"])).count("\n")
    assert failure["command"] in Path(failure["input"]).read_text()
    assert failure["message"].split(", with")[0] in tiletick.check(failure["output"]).findings[0].message


def test_crashes_are_told_from_faults_and_counted_once(fuzz):
    script = f'text=$(cat); case "$text" in *scf.for*) kill -SEGV $$;; esac; echo "$text" | {SERIALISE}'
    status, report = fuzz(script, "--count", "5")
    (failure,) = report["failures"]
    assert (status, failure["verdict"], failure["message"]) == (1, "crash", "killed by SIGSEGV")
    assert failure["count"] == report["verdicts"]["crash"] > 1
    assert "hivm.hir" not in Path(failure["input"]).read_text()


@pytest.mark.parametrize("script", ["echo 'error: unknown flag' >&2; exit 1", "echo hello"])
def test_a_tool_that_is_no_compiler_is_refused(fuzz, script):
    status, report = fuzz(script)
    assert status == 2
    assert "no usable HIVM" in report["error"]


def test_a_tool_that_hangs_is_stopped():
    done = vendor.run_tool(Path("/bin/sh"), ["-c", "sleep 600; true"], timeout=0.05)
    assert (done.status, done.crashed) == (None, False)


def test_a_missing_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ascendnpuir", None)
    with pytest.raises(tiletick.InputError, match=r"pip install 'tiletick\[vendor\]'"):
        vendor.find_tool()
    with pytest.raises(tiletick.InputError, match="is not a program"):
        vendor.find_tool(given=tmp_path)


@pytest.mark.vendor
def test_it_finds_a_race_in_the_released_compiler(fuzz):
    status, report = fuzz(None, "--stop-after", "1", "--time", "300")
    (failure,) = report["failures"]
    assert (status, failure["kind"]) == (1, "race")
    assert failure["input_lines"] <= 30
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    again = subprocess.run(failure["command"], shell=True, capture_output=True, text=True, env={"PATH": path})
    assert again.returncode == 1
    assert "race" in again.stdout

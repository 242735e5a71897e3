"""The fuzzer against stand-ins for the compiler, and against the real one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tiletick
from tiletick.cli import main
from tiletick.cli.host import Host
from tiletick.frontends.hivm import vendor
from tiletick.frontends.hivm.fuzz.compiler import Compiler
from tiletick.frontends.hivm.fuzz.generate import generate
from tiletick.frontends.hivm.fuzz.kernels import FORMS, Branch, Buffer, DataOp, ForLoop, Scalar, render, walk
from tiletick.frontends.hivm.fuzz.shrink import shrink, well_formed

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
    assert {part.form for part in parts if isinstance(part, DataOp)} == set(FORMS)
    assert {len(part.addresses) for part in parts if isinstance(part, Buffer)} == {1, 2, 3, 4}
    assert {type(part.upper) for part in parts if isinstance(part, ForLoop)} == {int, str}
    assert {part.form for part in parts if isinstance(part, Scalar)} >= {"block", "loaded", "divsi", "subi"}
    assert {bool(part.otherwise) for part in parts if isinstance(part, Branch)} == {False, True}


def test_kernels_lack_nothing_but_sync():
    assert all(Compiler(Host(), Path(), "graph-solver").is_sound(generate(2, number)) for number in range(8))


def test_shrinking_keeps_only_what_fails():
    def fails(body):
        loops = [part for part in walk(body) if isinstance(part, ForLoop)]
        return any(isinstance(part, DataOp) and part.form == "store" for loop in loops for part in walk(loop.body))

    failing = list(filter(fails, (generate(0, number) for number in range(30))))[:8]
    assert len(failing) == 8
    for body in failing:
        small = shrink(body, fails)
        assert sorted(part.form for part in walk(small) if isinstance(part, DataOp)) == ["fill", "store"]
        assert sum(isinstance(part, ForLoop | Branch) for part in walk(small)) == 1


def test_a_right_compiler_passes(fuzz, tmp_path):
    status, report = fuzz(SERIALISE, "--count", "4")
    assert (status, report["verdicts"], report["failures"]) == (0, {"clean": 4}, [])
    assert (report["proved"], report["passed"], report["failed"]) == (4, 0, 0)
    assert not (tmp_path / "found").exists()


def test_kernels_share_a_call_of_the_compiler(fuzz, tmp_path):
    fuzz(f"echo >> {tmp_path}/calls; {SERIALISE}", "--count", "4")
    assert (tmp_path / "calls").read_text() == "\n" * 2  # the first tests the tool itself


def test_a_race_on_a_global_buffer_is_found_although_the_proof_leaves_it_out(tmp_path):
    (tmp_path / "opt").write_text("#!/bin/sh\nsed '/hir.vbrc/a hivm.hir.pipe_barrier[<PIPE_ALL>]'\n")
    (tmp_path / "opt").chmod(0o755)
    buffers = Buffer("%x", "ub", (0,)), Buffer("%y", "ub", (1024,))
    ops = DataOp("fill", ("%x",)), DataOp("store", ("%x", "%scratch")), DataOp("load", ("%scratch", "%y"))
    run = Compiler(Host(), tmp_path / "opt", "graph-solver").run((*buffers, *ops))
    assert (run.verdict, [symptom.kind for symptom in run.symptoms]) == ("fault", ["race"])


def test_a_fault_is_shrunk_and_saved_with_its_command(fuzz):
    status, report = fuzz("cat", "--stop-after", "1")
    (failure,) = report["failures"]
    assert (status, failure["verdict"], failure["kind"]) == (1, "fault", "race")
    assert failure["input_lines"] < render(generate(0, failure["kernel"])).count("\n")
    assert failure["command"] in Path(failure["input"]).read_text()
    again = [finding.message.split(", with")[0] for finding in tiletick.check(failure["output"]).findings]
    assert failure["message"].split(", with")[0] in again
    replayed = tiletick.simulate(failure["output"], launch=failure["launch"])
    assert "race" in {finding.kind for finding in replayed.findings}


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


def test_a_run_that_could_not_check_its_kernels_fails(fuzz):
    novel = "sed 's/^ *scf.if/hivm.hir.pipe_barrier[<PIPE_ALL>] {novel}\\n&/'"
    status, report = fuzz(f"{SERIALISE} | {novel}", "--count", "8")
    assert report["verdicts"]["clean"] > 0 < report["verdicts"]["unchecked"]
    assert (status, report["failures"]) == (2, [])
    assert "`novel`" in report["error"]


def test_so_does_one_in_which_the_compiler_refused_many(fuzz):
    script = f'text=$(cat); case "$text" in *scf.for*) echo "error: no" >&2; exit 1;; esac; echo "$text" | {SERIALISE}'
    status, report = fuzz(script, "--count", "8")
    assert status == 2
    assert "refused: error: no" in report["error"]


@pytest.mark.parametrize(
    ("choice", "advice"), [("2.1.0", "tiletick compilers add 2.1.0"), ("own", "vendor's compiler")]
)
def test_a_compiler_that_cannot_be_fuzzed_is_refused(fuzz, choice, advice):
    status, report = fuzz(None, "--compiler", choice)
    assert status == 2
    assert advice in report["error"]


@pytest.mark.vendor
@pytest.mark.parametrize(("release", "kind"), [("1.2.0", "race"), ("2.1.0", "deadlock")])
def test_it_finds_the_fault_of_each_release(fuzz, release, kind):
    status, report = fuzz(None, "--compiler", release, "--stop-after", "1", "--time", "300")
    (failure,) = report["failures"]
    assert (status, failure["kind"]) == (1, kind)
    assert report["compiler_title"].endswith(release)
    assert set(report["verdicts"]) <= {"clean", "fault"}
    assert failure["input_lines"] <= 32
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    again = subprocess.run(failure["command"], shell=True, capture_output=True, text=True, env={"PATH": path})
    assert again.returncode == 1
    assert kind in again.stdout

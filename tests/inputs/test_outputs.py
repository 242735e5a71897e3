"""Whatever stops a command, its outputs are whole or as they were."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from inputs.commands import HALVE, run

from tiletick.driver.parallel import Pool
from tiletick.sim.io.output import whole_file, whole_folder
from tiletick.sim.io.source import InputError
from tiletick.tools.sweep.journal import Journal


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "command",
    [
        f"run {HALVE} -o out",
        "run halve.mlir --launch small.json --save-outputs out",
        f"check {HALVE} --write-baseline out/known.json",
        f"fix {HALVE} -o out/fixed.mlir",
        "export ascend.npz --format insight --format trace -o out",
        "view ascend.npz --no-open -o out/report.html",
    ],
)
def test_a_full_disk_leaves_the_earlier_output(command, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python would keep a cache that was cut short
    small = {"dtype": "float32", "shape": [256]}
    Path("small.json").write_text(json.dumps({"args": {"x": small, "y": small, "tiles": 1}}))
    assert run(command).status != 2
    before = contents()
    with room_for(200):
        status, _, err = run(command)
    assert (status, contents()) == (2, before)
    assert "cannot be written" in err
    assert ".part" not in err


def test_a_full_disk_leaves_no_part_of_a_sweep_s_point():
    journal = Journal(Path("out"))
    journal.add({"n": 1}, {"status": "ok"}, [])
    before = contents()
    with room_for(len(before[Path("out/points.jsonl")]) + 10), pytest.raises(InputError, match="cannot be written"):
        journal.add({"n": 2}, {"status": "ok"}, [])
    journal.close()
    assert contents() == before


def write(*names):
    with whole_folder("out") as draft:
        for name in names:
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(" ".join(names))


def test_nothing_moves_if_something_is_in_the_way():
    write("a", "z/inner")
    before = contents()
    with pytest.raises(InputError, match="z is a folder, and is in the way"):
        write("a", "z")
    assert contents() == before


def test_ctrl_c_waits_until_all_files_have_moved(monkeypatch):
    write("a", "sub/b")
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (signal.raise_signal(signal.SIGINT), replace(*paths)))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt):
        write("a", "sub/b", "z")
    signal.signal(signal.SIGINT, before)
    assert [path.read_text() for path in Path("out").rglob("*") if path.is_file()] == ["a sub/b z"] * 3


def test_a_file_keeps_its_mode_and_its_links():
    Path("link").symlink_to("halve.json")
    Path("halve.json").chmod(0o600)
    with whole_file("link") as file:
        file.write(b"new")
    assert (Path("halve.json").read_text(), Path("halve.json").stat().st_mode & 0o777) == ("new", 0o600)


def test_a_read_only_file_is_not_replaced(monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "baseline.json")  # root may write anything
    before = contents()
    assert "read-only" in run(f"check {HALVE} --write-baseline baseline.json").err
    assert contents() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_draft_and_no_new_folder(stop, monkeypatch):
    monkeypatch.setattr("tiletick.traces.file._pack", lambda *rest: signal.raise_signal(stop))
    files, before = contents(), signal.signal(signal.SIGINT, signal.default_int_handler)
    outcome = run(f"run {HALVE} -o new/out")
    signal.signal(signal.SIGINT, before)
    assert (outcome, contents()) == ((128 + stop, "", "tiletick: interrupted\n"), files)


def test_closing_a_pool_ends_workers_in_the_middle_of_their_items(monkeypatch):
    pool, started, start = Pool(2), [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    answers = pool.map(time.sleep, [0, *[600] * 9])
    next(answers)
    pool.close()
    assert [process.poll() for process in started] == [-signal.SIGKILL] * 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_standard_streams_may_be_full_or_closed():
    def ending(redirections, **streams):
        command = f'"$0" -m tiletick run {HALVE} --json {redirections}'
        done = subprocess.run(["sh", "-c", command, sys.executable], stderr=subprocess.PIPE, text=True, **streams)
        return done.returncode, done.stderr

    assert ending(">/dev/full") == (2, "tiletick: error: the output cannot be written: No space left on device\n")
    assert ending("<&- >&- 2>&-") == (1, "")
    reader, writer = os.pipe()
    os.close(reader)
    assert ending("", stdout=writer) == (141, "")
    os.close(writer)

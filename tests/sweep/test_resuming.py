"""Parallel runs, interruptions, dead workers, and inputs that change."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from tiletick.driver.parallel import Worker
from tiletick.tools.sweep.cluster import measure_elsewhere
from tiletick.tools.sweep.workers import measure_with

# Stands in for a kernel's host: it does what its argument says, and then launches.
HOST = """
import os, sys, time, numpy as np
if sys.argv[1] == "die" or (sys.argv[1] == "once" and not os.path.exists("died")):
    os.makedirs("died", exist_ok=True)
    os.kill(os.getpid(), 9)
while sys.argv[1] == "hang" and not os.path.exists("go"):
    os.makedirs(f"hanging/{os.getpid()}", exist_ok=True)
    time.sleep(0.02)
if sys.argv[1] == "edit":
    time.sleep(0.02)
    os.utime(__file__)
x = np.ones(64, np.float32)
add[(1,)](x, x, x.copy(), 64, 64)
"""


def host(*steps):
    Path("host.py").write_text(Path("add.py").read_text() + HOST)
    return ["host.py", "--vary", f"step={','.join(steps)}", "--", "{step}"]


def test_parallel_equals_serial(sweep, scattered):
    for jobs in "13":
        sweep(*scattered, "--vary", "BLOCK=256,2048,65536", "--vary", "autosync=graph,off", "-j", jobs, "-o", jobs)
    for name in ("sweep.json", "sweep.csv", "best.json"):
        assert Path("1", name).read_bytes() == Path("3", name).read_bytes()


@pytest.mark.long
def test_points_are_reused_until_any_file_changes(sweep, scattered):
    def counts(values="1024"):
        result = sweep(*scattered, "--vary", f"BLOCK={values}")
        return result["simulated"], result["reused"]

    assert counts() == (1, 0)
    with open("sweep-out/points.jsonl", "a") as journal:
        journal.write('\n[]\n{"format": 1, "key": "cut sho')
    assert counts("1024,2048") == (1, 1)
    assert counts("1024,2048") == (0, 2)
    for name in ("parts/k.py", "parts/helper.py", "parent.toml"):
        Path(name).write_text(Path(name).read_text() + "# changed\n")
        assert counts() == (1, 0), name
    np.save("x.npy", np.ones(5000, np.float32))
    assert counts() == (1, 0)
    assert sweep(*scattered, "--vary", "BLOCK=1024", "--fresh")["reused"] == 0


def test_an_input_that_changes_under_the_sweep_is_refused(sweep):
    assert "changed during the sweep" in sweep(*host("a", "edit"), status=2)["error"]


@pytest.mark.long
def test_a_killed_worker_is_replaced(sweep):
    assert [point["status"] for point in sweep(*host("once", "die", "b"))["points"]] == ["ok", "cannot run", "ok"]


@pytest.mark.long
def test_ctrl_c_keeps_finished_points_and_leaves_no_worker(here):
    command = [sys.executable, "-m", "tiletick", "sweep", "-j1", "--json", *host("a", "b", "hang", "c")]
    # A shell's background jobs inherit an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed) as child:
        journal = Path("sweep-out/points.jsonl")
        while child.poll() is None and not (list(Path().glob("hanging/*")) and journal.read_text().count("\n") == 2):
            time.sleep(0.02)
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.communicate(timeout=120)[1]
    assert child.returncode == 130
    assert [pid for pid in os.listdir("hanging") if Path("/proc", pid).exists()] == []
    assert os.listdir("sweep-out") == ["points.jsonl"]
    Path("go").mkdir()
    result = json.loads(subprocess.check_output(command))
    assert (result["simulated"], result["reused"]) == (2, 2)


def test_a_case_runs_where_its_files_are_not(here, scattered):
    launch = json.loads(Path("parts/k.json").read_text())
    launch["args"]["x"]["file"] = str(here / "x.npy")
    options = {"launch": launch, "target": str(here / "chip.toml")}
    case = {"input": "parts/k.py", "options": options, "scalars": {}, "exact": False, "values": None}
    worker = Worker()
    answer = measure_with(worker, case)
    worker.close()
    files = {path: Path(path).read_bytes() for path in answer["files"]}
    assert {Path(path).name for path in files} == {"k.py", "helper.py", "x.npy", "chip.toml", "parent.toml"}
    shutil.rmtree("parts")
    for name in ("x.npy", "chip.toml", "parent.toml"):
        os.remove(name)
    assert answer["status"] == "ok"
    assert measure_elsewhere(json.dumps(case), files, str(here), version("tiletick")) == answer

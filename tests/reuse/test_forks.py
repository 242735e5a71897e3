"""Work on several cores gives what one process gives. Each case has its own process: pytest may have threads."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

EXAMPLES = Path(__file__).parents[2] / "examples"
PRELUDE = """
import json, os, signal, sys, threading, time
import tiletick
from tiletick.driver import parallel
from tiletick.driver.parallel import ForkQueue, fork_count, share_out
parallel.WORTH_SECONDS = 0
forks, PARENT = [], os.getpid()
os.register_at_fork(after_in_parent=lambda: forks.append(1))
"""


def start(code, **variables):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    variables = os.environ | {"TILETICK_JOBS": "3", "TILETICK_CACHE_MB": "0"} | variables
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def printed(code, **variables):
    run = start(code, **variables)
    out, errors = run.communicate(timeout=120)
    assert (run.returncode, errors) == (0, "")
    return json.loads(out)


def test_every_item_is_done_and_only_by_a_process_that_may_fork():
    code = """
        print("[", end="")  # what is still buffered must be written once
        squares = share_out(lambda n: n * n, range(1000))
        inside = set(share_out(lambda n: time.sleep(0.01) or (os.getpid() == PARENT, fork_count()), range(30)).values())
        del os.environ["TILETICK_JOBS"]
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        pinned = fork_count()
        os.sched_setaffinity(0, cores)
        threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
        print(json.dumps([squares == {n: n * n for n in range(1000)}, sorted(inside), pinned, fork_count()])[1:])
    """
    assert printed(code) == [True, [[False, 1], [True, 3]], 1, 1]


def test_a_child_that_fails_is_made_up_for():
    code = """
        def work(fate):
            if os.getpid() != PARENT and fate == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if fate == "raises":
                raise ValueError("mine")
            return os.getpid() == PARENT

        queue = ForkQueue(lambda: None, may_fork=True)
        waits = [queue.start(lambda _, fate=fate: work(fate)) for fate in ("well", "killed", "raises", "well", "well")]
        answers = []
        for wait in waits:
            try:
                answers.append(wait())
            except ValueError as error:
                answers.append(str(error))
        def refuse():
            raise BlockingIOError
        os.fork = refuse
        print(json.dumps([*answers, queue.start(lambda _: work("well"))(), len(share_out(abs, range(9)))]))
    """
    assert printed(code) == [False, True, "mine", False, False, True, 9]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_a_run_that_is_stopped(stop):
    run = start("share_out(lambda n: os.write(1, b'%d\\n' % os.getpid()) and time.sleep(100), range(3))")
    processes = {int(run.stdout.readline()) for _ in range(3)}
    for process in processes if stop == signal.SIGINT else [run.pid]:  # Ctrl-C reaches them all
        with suppress(ProcessLookupError):
            os.kill(process, stop)
    _, errors = run.communicate(timeout=60)  # the pipes close when the last of them has ended
    assert errors.count("KeyboardInterrupt") == (stop == signal.SIGINT)


COMPARED = """
    def run(jobs):
        os.environ["TILETICK_JOBS"] = jobs
        result = {}
        return result.to_json(), [[column.tolist() for column in each.rows] for each in result.timelines]
    serial, before = run("1"), len(forks)
    print(json.dumps([run("3") == serial, before, len(forks) > 0, serial[0]]))
"""


@pytest.mark.parametrize(
    "arguments",
    [
        "'p.csv', text='Type,Input Shapes,Input Data Types' + ''.join(f'\\nExp,{n},FLOAT' for n in (8, 9, 99, 8, 999))",
        pytest.param(repr(str(EXAMPLES / "profiles/op_summary.csv")), marks=pytest.mark.long),
        pytest.param("'ggml:qwen2.5-0.5b', prompt=0, compare_rewrites=True", marks=pytest.mark.long),
    ],
)
def test_launches_side_by_side_equal_those_in_turn(arguments):
    assert printed(COMPARED.format(f"tiletick.simulate({arguments})"))[:3] == [True, 0, True]


TUNED = """
import numpy as np, triton, triton.language as tl
calls = []
sizes = (256, 64, 1 << 20, 100, 512, 384 + 128, 1024, 128)
configs = [triton.Config({"BLOCK": size}, pre_hook=lambda named: calls.append(named["BLOCK"])) for size in sizes]

@triton.autotune(configs, key=["n"])
@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 100)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at + (BLOCK == 128), 2 * tl.load(x + at, at < n), at < n)

x, y = np.arange(4096, dtype=np.float32), np.zeros(4096, np.float32)
double[lambda meta: (triton.cdiv(4096, meta["BLOCK"]),)](x, y, 4096)
assert calls == [*sizes, double.best_config.kwargs["BLOCK"]]
open(__file__ + ".log", "a").write(repr(double.configs_timings) + "\\n")
"""


def test_trials_side_by_side_equal_those_in_turn(tmp_path):
    (script := tmp_path / "tuned.py").write_text(TUNED)
    *equal, result = printed(COMPARED.format(f"tiletick.simulate({str(script)!r}, compiler='own')"))
    assert equal == [True, 0, True]
    (finding,) = (each for each in result["findings"] if each["severity"] == "error")
    assert (finding["kind"], "BLOCK: 128" in finding["message"]) == ("bounds", True)
    serial, parallel = (tmp_path / "tuned.py.log").read_text().splitlines()
    assert serial == parallel

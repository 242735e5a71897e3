import dataclasses
import json
import subprocess
import sys

from toy_timelines import random_timeline, simulate, wait_flag, work

from tiletick.traces.summary import summarise


def test_shares_worked_out_by_hand():
    summary = summarise([simulate([work("in", 49, 50), work("alu", 25)], blocks=2, groups=2)])
    assert summary.to_json()["cores"] == {
        "left": {
            "used": 2,
            "present": 4,
            "pipes": {
                "issue": {"busy": 0.02, "critical": 1},
                "in": {"busy": 0.99, "critical": 99},
                "alu": {"busy": 0.25, "critical": 0},
                "out": {"busy": 0, "critical": 0},
            },
        }
    }
    lines = summary.text(False).splitlines()
    assert lines[0] == "toy on toy: 100 cycles, 1.10 us (1.00 to launch), 4 instructions"
    assert lines[5].split() == ["alu", "#" * 8 + "." * 22, "25%", "0%"]


def test_launches_add_up_by_kernel():
    short, long = simulate([work("in", 99)], name="short"), simulate([work("alu", 8999)], name="long")
    summary = summarise([short, long, short, short])
    assert [(k.name, k.launches, k.cycles) for k in summary.kernels] == [("long", 1, 9000), ("short", 3, 300)]
    assert summary.cores["left"].share("in") == 297 / 9300
    assert "long: alu-bound" in summary.text(False)


def test_nothing_and_deadlocks():
    assert summarise([]).text(False) == "Nothing was launched."
    assert "Nothing ran" in summarise([simulate([])]).text(False)
    assert "Deadlocked" in summarise([simulate([wait_flag("in", "alu")], blocks=3)]).text(False)
    for seed in range(30):
        summary = summarise([random_timeline(seed)])
        assert (
            sum(json.loads(json.dumps(summary.to_json(), allow_nan=False))["critical_path"].values()) == summary.cycles
        )


def test_only_we_colour_the_terminal():
    summary = summarise([simulate([work("in", 9)], name="\x1b[2Jk")])
    assert "\x1b" not in summary.text(False)
    assert "\x1b[36m" in summary.text(True)
    assert "\x1b[2J" not in summary.text(True)


def test_nothing_heavy_is_imported():
    modules = "tiletick.traces.summary, tiletick.traces.plots"
    code = f"import sys, {modules}; sys.exit(any(name in sys.modules for name in ('matplotlib', 'rich')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_extrapolated_run_gives_its_whole_time_and_the_shares_of_its_sample():
    sample = dataclasses.replace(simulate([work("in", 99)]), skipped_cycles=900, time_us=2.0)
    text = summarise([sample]).text(False)
    assert "1,000 cycles, 2.00 us (1.00 to launch)" in text
    assert "extrapolated from 100" in text
    assert " 99%   99%" in text

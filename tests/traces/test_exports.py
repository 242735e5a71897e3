import csv
import dataclasses
import json
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from toy_timelines import demo, random_timeline, simulate, work
from viewer import kernels

from tiletick.cli import main
from tiletick.traces.exports.chrome import write_trace
from tiletick.traces.exports.tables import write_csv
from tiletick.traces.file import Recording, save_recording


def events(path):
    return json.loads(path.read_text())["traceEvents"]


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def span(event, scale=1000):
    return round(event["ts"] * scale), round(event["ts"] * scale) + round(event["dur"] * scale)


def check_trace(timelines, path):
    write_trace(timelines, path)
    tracks, flows, marks = defaultdict(list), defaultdict(dict), {}
    for event in (found := events(path)):
        if event["ph"] == "X" and event["name"] != "released":
            tracks[event["pid"], event["tid"]].append(span(event))
        if event.get("cat") == "flag":
            marks[event["tid"], event["ts"]] = event
        elif event["ph"] in "sf":
            assert event["ph"] not in flows[event["id"]]
            flows[event["id"]][event["ph"]] = marks[event["tid"], event["ts"]]
    assert all(a[1] <= b[0] for spans in tracks.values() for a, b in pairwise(sorted(spans)))
    stalls = [e for e in found if e.get("cat") == "stall" and e["name"].startswith("wait") and e["dur"] > 0.001]
    assert sorted((e["tid"], span(e)[1]) for e in stalls) == sorted(
        (f["f"]["tid"], span(f["f"])[1]) for f in flows.values()
    )
    assert all(flow["s"]["ts"] <= flow["f"]["ts"] and flow["s"]["name"].endswith("fires") for flow in flows.values())
    assert sum("row" in event.get("args", ()) for event in found) == sum(map(len, timelines))
    assert {(e["pid"], e["tid"]) for e in found if e["name"] == "thread_name"} == tracks.keys()
    assert sum(round(e["dur"] * 1000) for e in found if e.get("cat") == "critical") == sum(t.cycles for t in timelines)
    return found


def test_every_row_is_a_slice_none_overlap_and_flows_pair_up(tmp_path):
    check_trace([], tmp_path / "trace.json")
    check_trace([*map(random_timeline, range(60)), simulate([])], tmp_path / "trace.json")


def test_threads_that_share_a_core_get_tracks_apart(tmp_path):
    timeline = simulate([work("in", 50)], blocks=2, groups=2, stagger=7)
    timeline.threads.core[:] = 0
    names = {event["args"].get("name") for event in check_trace([timeline], tmp_path / "trace.json")}
    assert {"in", "in #2"} <= names


def test_counters(tmp_path):
    counters = defaultdict(list)
    for event in check_trace([demo("ping_pong")], tmp_path / "trace.json"):
        for key, level in event["args"].items() if event["ph"] == "C" else ():
            counters[event["name"], key].append(level)
    assert max(counters["live bytes", "UB"]) == 65536
    assert max(counters["flags", "up"]) > 0
    assert max(counters["queued", "MTE2"]) <= demo("ping_pong").hardware.pipes[1].queue
    assert all(levels[-1] == 0 for levels in counters.values())


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setenv("TILETICK_DEBUG", "1")

    def run(timelines, options=""):
        save_recording(Recording(timelines), tmp_path / "timeline.npz")
        return main(["export", str(tmp_path), *options.split()])

    return run


def test_msprof_tables(export, tmp_path):
    timeline = demo("ping_pong")
    assert export([dataclasses.replace(timeline, name="=1+1"), timeline], "-f msprof") == 0
    first, second = table(tmp_path / "op_summary.csv")
    assert (first["Op Name"], first["Task Type"], first["Block Dim"]) == ("'=1+1", "AI_VECTOR_CORE", "1")
    assert float(second["Task Start Time(us)"]) == float(first["Task Duration(us)"]) == pytest.approx(timeline.time_us)
    assert (first["aiv_total_cycles"], first["aic_total_cycles"]) == (str(timeline.cycles), "0")
    multiplies = [row for row in range(len(timeline)) if timeline.form(row).name == "vmul"]
    busy = {cycle for row in multiplies for cycle in range(timeline.rows.start[row], timeline.rows.done[row])}
    assert float(first["aiv_vec_ratio"]) == pytest.approx(len(busy) / timeline.cycles, abs=1e-6)
    [block] = table(tmp_path / "PipeUtilization.csv")
    assert (block["sub_block_id"], block["aic_cube_ratio"]) == ("vector0", "NA")
    moved = float(block["aiv_mte2_active_bw(GB/s)"]) * float(block["aiv_mte2_time(us)"]) * 1000
    assert moved == pytest.approx(16 * 32768, rel=1e-5)


def test_the_insight_layout(export, tmp_path):
    timeline = demo("ping_pong")
    assert export([timeline], "-f insight") == export([timeline], "-f insight") == 0
    merged, core = tmp_path / "simulator/trace.json", tmp_path / "simulator/core0.veccore0"
    assert merged.read_text().startswith('{"displayTimeUnit": "ns", "profilingType": "op"')
    phases = Counter(event["ph"] for event in events(merged))
    assert phases == {"X": len(timeline), "s": len(timeline.releases.wait), "t": len(timeline.releases.wait)}
    assert "MTE2ToVECTOR" in {event.get("cat") for event in events(merged)}
    lanes = defaultdict(list)
    for event in events(core / "trace.json"):
        lanes[event["pid"], event["tid"] if event["ph"] == "X" else 0] += [event] * (event["ph"] == "X")
    assert {pid for pid, _ in lanes} == {10, 30, 60, 70}
    assert all(a["ts"] + a["dur"] <= b["ts"] + 2e-6 for lane in lanes.values() for a, b in pairwise(lane))
    instructions = table(core / "core0.veccore0_instr_exe.csv")
    assert "PIPE:MTE2,TRIGGERPIPE:VEC,FLAGID:0," in {row["detail"] for row in instructions}
    for rows in (instructions, table(core / "core0.veccore0_code_exe.csv")):
        assert sum(int(row["call_count"]) for row in rows) == len(timeline)

    (core / "notes.txt").write_text("mine")
    assert export([timeline], "-f insight") == 2
    assert (core / "notes.txt").exists()


def test_other_machines_get_only_the_formats_that_fit(export, tmp_path, capsys):
    timelines = [simulate([work("in", 9)])]
    assert export(timelines, "-f trace -f msprof") == 2
    assert "describes Ascend cores" in capsys.readouterr().err
    assert export(timelines, "--launch-number 2") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["timeline.npz"]
    assert export(timelines) == 0
    assert {path.suffix for path in tmp_path.iterdir()} == {".npz", ".json", ".png", ".svg", ".pdf"}


def test_text_never_becomes_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", ["a"], [["@SUM(1)"], ["\t=1"], ["x;-2"], ['a,"b"\nc'], [-2], [100.0]])
    assert [row["a"] for row in table(tmp_path / "t.csv")] == ["'@SUM(1)", "' =1", "x;'-2", 'a,"b" c', "-2", "100"]


@pytest.mark.parametrize("blocks", [1, 6])
def test_a_long_run_is_traced_in_part_and_says_so(blocks, tmp_path, monkeypatch, caplog):
    (timeline,) = kernels.simulate(grid=blocks).timelines
    monkeypatch.setattr("tiletick.traces.exports.chrome.MAX_INSTRUCTIONS", len(timeline) // 2)
    cut = tmp_path / "part.json"
    write_trace([timeline], cut)
    write_trace([timeline], tmp_path / "whole.json", whole=True)
    part, whole = (
        [(e["pid"], e["name"], *span(e)) for e in events(path) if "row" in e.get("args", ())]
        for path in (cut, tmp_path / "whole.json")
    )
    assert len(whole) == len(timeline)
    assert len(whole) // 3 <= len(part) <= len(whole) // 2
    assert not Counter(part) - Counter(whole)
    (launch,) = (e["name"] for e in events(cut) if e.get("cat") == "launch")
    assert f"{len(part)} of {len(whole)} instructions are drawn: {max(blocks // 2, 1)} of {blocks} core" in launch
    assert ("up to cycle" in launch) == (blocks == 1)
    assert len(caplog.messages) == 1


def test_very_many_repeats_are_one_slice(tmp_path):
    first, second = (kernels.simulate(grid=blocks).timelines[0] for blocks in (1, 2))
    write_trace([first] * 30_000 + [second, first], tmp_path / "trace.json")
    launches = [event for event in events(tmp_path / "trace.json") if event.get("cat") == "launch"]
    assert [event["name"] for event in launches] == [first.name, "29,999 launches", second.name, first.name]
    assert span(launches[-1])[1] == 30_001 * first.cycles + second.cycles

import json

from toy_timelines import demo, random_timeline, simulate, wait_flag, work

from tiletick.cli import main
from tiletick.traces.diff import compare
from tiletick.traces.file import Recording, save_recording
from tiletick.traces.line_matching import Line, match_lines


def test_a_slower_line_is_the_one_reported():
    diff = compare([simulate([work("in", 10), work("in", 20)])], [simulate([work("in", 10), work("in", 70)])])
    [line] = diff.lines
    assert (line.a.line, line.b.line, line.critical, line.work) == (2, 2, (20, 70), (20, 70))
    assert "B takes 50 cycles more than A" in diff.text()


def test_changes_add_up_to_the_change_in_cycles():
    for seed in range(15):
        a, b = [random_timeline(seed)], [random_timeline(seed + 1)] * 2
        data = json.loads(json.dumps(compare(a, b).to_json()))
        assert sum(pipe["critical"]["change"] for pipe in data["pipes"]) == 2 * b[0].cycles - a[0].cycles
        assert sum(reason["change"] for reason in data["critical_path"].values()) == data["cycles"]["change"]
        assert compare(a, a).lines == []


def test_lines_are_matched_through_insertions_and_renumbering():
    def lines(*texts):
        return [Line("k", number, text) for number, text in enumerate(texts, 1)]

    a = lines("load(%1)", "%2 = vadd(%1) : 64", "barrier", "store(%2) loc(#loc3)")
    b = lines("wait[0]", "load(%7)", "%9 = vadd(%7) : 128", "store(%9) loc(#loc8)")
    pairs = [(old and old.line, new and new.line) for old, new in match_lines(a, b, {*a, *b} - {a[2], b[0]})]
    assert pairs == [(None, 1), (1, 2), (2, 3), (3, None), (4, 4)]


def test_a_deadlock_is_not_called_faster():
    text = compare([simulate([work("in", 99)])], [simulate([wait_flag("in", "alu")])]).text()
    assert "B deadlocked" in text
    assert "fewer" not in text


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("single_buffer", "ping_pong"):
        save_recording(Recording([demo(name)]), f"{name}/timeline.npz")
    assert main(["diff", "single_buffer", "ping_pong/timeline.npz", "--json", "-o", "both.svg"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["cycles"]["change"] < 0
    assert data["stalls"]["flag"]["change"] < 0
    [store] = [line for line in data["lines"] if "hir.store" in (line["a"] or line["b"])["text"]]
    assert store["a"]["line"] != store["b"]["line"]
    assert "single_buffer: single_buffer on" in (tmp_path / "both.svg").read_text()
    assert main(["diff", "single_buffer", "absent"]) == main(["diff", "ping_pong", "ping_pong", "-o", "x.gif"]) == 2

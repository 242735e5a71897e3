"""The file itself, read without a browser."""

import base64
import json
import re
import zlib
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from viewer import kernels

from tiletick.cli import main
from tiletick.traces.analysis.usage import find_seats
from tiletick.traces.file import Recording, save_recording
from tiletick.traces.viewer import Section, table, write_report
from tiletick.traces.viewer.packing import pack


def unpack(blob):
    data = zlib.decompress(base64.b64decode(blob))
    offset = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:offset])
    for name, column, length, stored, _ in header["columns"]:
        steps = np.frombuffer(data, f"<{stored}", length, offset)
        header["facts"].setdefault(name, {})[column] = np.cumsum(steps.astype(np.int64))
        offset += -(-steps.nbytes // 8) * 8
    return header["facts"]


def report(tmp_path, timelines, findings=(), **options):
    write_report(timelines, findings, tmp_path / "report.html", **options)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    return text, {name: unpack(blob) for name, blob in re.findall(r'type="text/plain" id="(.*?)">(.*?)<', text)}


def tags(text):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(text)
    return found


@pytest.mark.parametrize("bits", [0, 7, 8, 15, 16, 31, 32, 50])
def test_columns_survive_packing(bits):
    column = np.random.default_rng(bits).integers(-(1 << bits), 1 << bits, 101, endpoint=True)
    tables = unpack(pack({}, {"t": {"a": column, "none": column[:0], "b": column[:3]}}))["t"]
    assert [tables[name].tolist() for name in tables] == [column.tolist(), [], column[:3].tolist()]


def test_users_text_adds_no_element_and_the_page_refers_to_nothing(tmp_path):
    plain = kernels.simulate().timelines[0]
    awkward = replace(plain, name=kernels.AWKWARD, sources={"kernel.mlir": kernels.AWKWARD + "\ud800"})
    section = Section(kernels.AWKWARD, table([kernels.AWKWARD], [[kernels.AWKWARD]]))
    text, blobs = report(tmp_path, [awkward], sections=[section])
    assert tags(text) == tags(report(tmp_path, [plain], sections=[Section("", "")])[0])
    assert not any(attributes.keys() & {"src", "href"} for _, attributes in tags(text))
    assert blobs["index"]["files"][0]["text"] == kernels.AWKWARD + "\ud800"
    assert not {"img", "script"} & {tag for tag, _ in tags(blobs["index"]["sections"][0]["html"])}


def test_slots_alternate_in_every_block(tmp_path):
    timeline = kernels.simulate(grid=3).timelines[0]
    launch = report(tmp_path, [timeline])[1]["launch-0"]
    for name in ("load", "vmul", "store"):
        assert launch["rows"]["slot"][kernels.rows_named(timeline, name)].tolist() == [0, 1] * 24
    assert set(launch["rows"]["slot"][kernels.rows_named(timeline, "set_flag")]) == {-1}
    assert (launch["lives"]["slot"] == launch["lives"]["low"] // 32768).all()


def test_threads_that_share_a_core_get_seats_of_their_own():
    timeline = kernels.simulate(grid=4).timelines[0]
    times = {"start": np.array([0, 5, 10, 12]), "end": np.array([10, -1, 20, 30])}
    threads = timeline.threads._replace(core=np.zeros(4, np.int64), **times)
    crowded = replace(timeline, threads=threads, rows=timeline.rows._replace(end=timeline.rows.end * 0))
    assert find_seats(crowded).tolist() == [0, 1, 0, 2]


def test_a_repeated_launch_is_stored_once_and_a_finding_keeps_its_launch(tmp_path):
    clean, racy = kernels.simulate(), kernels.simulate(kernels.RACE)
    timelines = [*clean.timelines * 3, *racy.timelines]
    blobs = report(tmp_path, timelines, racy.findings)[1]
    assert set(blobs) == {"index", "launch-0", "launch-1"}
    index = blobs["index"]
    assert index["order"] == [0, 0, 0, 1]
    assert index["findings"][0]["launch"] == 3
    assert index["files"][index["findings"][0]["labels"][0]["file"]]["text"] == kernels.RACE


def test_a_finding_of_another_run_marks_no_instruction(tmp_path):
    blobs = report(tmp_path, kernels.simulate().timelines, kernels.simulate(kernels.RACE).findings)[1]
    assert {label["row"] for label in blobs["index"]["findings"][0]["labels"]} == {-1}


def test_view_writes_the_report_and_opens_it(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    save_recording(Recording(kernels.simulate(kernels.RACE).timelines), tmp_path / "timeline.npz")
    assert main(["view", str(tmp_path / "timeline.npz"), "-o", str(tmp_path / "other.html"), "--no-open"]) == 0
    assert main(["view", str(tmp_path)]) == 0
    assert opened == [(tmp_path / "report.html").as_uri()]
    assert (tmp_path / "other.html").read_bytes() == (tmp_path / "report.html").read_bytes()
    index = re.search(r'id="index">(.*?)<', (tmp_path / "report.html").read_text(encoding="utf-8"))[1]
    assert unpack(index)["findings"][0]["kind"] == "race"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.npz"], "cannot be read"),
        (["kernel.mlir"], "is not a timeline"),
        (["cut.npz"], "truncated"),
        (["timeline.npz", "-o", "timeline.npz"], "is also an input"),
        (["timeline.npz", "-o", "kernel.mlir/report.html"], "cannot be written"),
    ],
)
def test_view_refuses(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    save_recording(Recording(kernels.simulate().timelines), "timeline.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "timeline.npz").read_bytes()[:900])
    (tmp_path / "kernel.mlir").write_text(kernels.PING_PONG)
    assert main(["view", *words, "--no-open"]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "report.html").exists()


def test_lines_that_never_ran_are_listed(tmp_path):
    text = kernels.PING_PONG.replace("to %tiles", "to %c0")
    index = report(tmp_path, kernels.simulate(text).timelines)[1]["index"]
    assert index["partial"]
    assert f"never ran: {kernels.line_of('%id]')}, {kernels.line_of('hir.load')}," in index["sections"][0]["html"]


@pytest.mark.parametrize("sections", [[], [Section("Model", "7 tokens/s")]])
def test_view_keeps_only_a_report_that_it_could_not_write_itself(tmp_path, capsys, sections):
    result = kernels.simulate()
    save_recording(Recording(result.timelines, []), tmp_path / "timeline.npz")
    write_report(result.timelines, [], tmp_path / "report.html", sections=sections)
    assert main(["view", str(tmp_path), "--no-open"]) == 0
    assert capsys.readouterr().out.startswith("kept" if sections else "wrote")

import dataclasses
import io
import json
import random
import zipfile

import numpy as np
import pytest
from toy_timelines import demo, random_timeline, simulate, work

from tiletick import Finding, InputError
from tiletick.sim.io.source import Site
from tiletick.sim.timeline.findings import Label
from tiletick.traces.analysis import Analysis
from tiletick.traces.diff import compare
from tiletick.traces.exports.chrome import write_trace
from tiletick.traces.file import Recording, is_recording, load_recording, save_recording
from tiletick.traces.file_schema import COLUMNS, TABLES
from tiletick.traces.summary import summarise

FUZZED = 200


@pytest.fixture
def path(tmp_path):
    save_recording(Recording([demo("missing_flag")]), tmp_path / "t.npz")
    return tmp_path / "t.npz"


def opened(path):
    with np.load(path, allow_pickle=False) as archive:
        columns = dict(archive)
    return json.loads(columns.pop("tiletick").tobytes()), columns


def rewrite(path, header, columns):
    np.savez(path, tiletick=np.frombuffer(json.dumps(header).encode(), np.uint8), **columns)


def test_everything_comes_back(tmp_path):
    timelines = [demo("ping_pong"), *map(random_timeline, range(20)), simulate([]), demo("ping_pong")]
    findings = [Finding("script", "error", "é <b>", [Label(Site("a.py", 3), "here")], details={"n": [1, None]})]
    save_recording(Recording(timelines, findings), tmp_path / "timeline.npz")
    loaded = load_recording(tmp_path)
    assert loaded.findings == findings
    assert loaded.timelines[0] is loaded.timelines[-1]
    for before, after in zip(timelines, loaded.timelines, strict=True):
        for name, value in vars(before).items():
            if name in TABLES:
                for old, new in zip(value, getattr(after, name), strict=True):
                    np.testing.assert_array_equal(old, new, strict=True)
            elif name == "hardware":
                assert json.dumps(dataclasses.asdict(value)) == json.dumps(dataclasses.asdict(after.hardware))
            else:
                assert getattr(after, name) == value


def test_no_launch_at_all(tmp_path):
    save_recording(Recording([]), tmp_path / "t.npz")
    assert load_recording(tmp_path / "t.npz").timelines == []


def test_columns_are_narrow_and_files_repeat(path, tmp_path):
    columns = opened(path)[1]
    assert columns.keys() >= COLUMNS.keys()
    assert (columns["rows.thread"].dtype, columns["rows.iteration"].dtype) == (np.uint8, np.int8)
    save_recording(load_recording(path), tmp_path / "again.npz")
    assert (tmp_path / "again.npz").read_bytes() == path.read_bytes()


def test_older_and_later_files_of_one_version_open(path, monkeypatch):
    header, columns = opened(path)
    launch = header["launches"][0]
    launch["mood"] = "new"
    del launch["printed"], columns["rows.contention"]
    for form in launch["forms"]:
        del form["blocking"]
    monkeypatch.delitem(COLUMNS, "rows.contention")
    rewrite(path, header, {**columns, "rows.energy": columns["rows.end"]})
    [timeline] = load_recording(path).timelines
    assert (timeline.printed, timeline.rows.contention.tolist()) == ([], [0] * len(timeline))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda h, c: h.update(version=2), "has format 2"),
        (lambda h, c: h.update(order=[1]), "order is out of range"),
        (lambda h, c: h["launches"][0].pop("forms"), "Timeline.forms is missing"),
        (lambda h, c: h["launches"][0].update(cycles="7"), "Timeline.cycles"),
        (lambda h, c: h["launches"][0].update(rows=10**12), "entries, not"),
        (lambda h, c: h["hardware"][0].update(clock_mhz=0), "clock"),
        (lambda h, c: c.pop("rows.end"), "rows.end is missing"),
        (lambda h, c: c["rows.form"].put(0, 255), "rows.form is out of range"),
        (lambda h, c: c["rows.end"].put(5, 0), "times are out of order"),
        (lambda h, c: c["iterations.parent"].put(0, 0), "inside a later one"),
        (lambda h, c: c.update({"rows.pipe": c["rows.pipe"] + np.int64(256)}), "rows.pipe holds values"),
        (lambda h, c: c.update({"rows.pipe": c["rows.pipe"].astype(object)}), "not a column of numbers"),
    ],
)
def test_an_inconsistent_file_is_refused_with_the_cause(path, spoil, words):
    header, columns = opened(path)
    spoil(header, columns)
    rewrite(path, header, columns)
    with pytest.raises(InputError, match=words):
        load_recording(path)


def test_truncated_foreign_and_missing_files(path, tmp_path):
    data = path.read_bytes()
    assert is_recording(data[:64])
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match="truncated"):
        load_recording(path)
    foreign = io.BytesIO()
    np.savez(foreign, weights=np.ones(3))
    for content in (foreign.getvalue(), b"", b"func.func @k() {}"):
        path.write_bytes(content)
        assert not is_recording(content)
        with pytest.raises(InputError, match="not a timeline"):
            load_recording(path)
    with pytest.raises(InputError, match="cannot be read"):
        load_recording(tmp_path / "absent.npz")


def test_a_bomb_is_refused_but_a_repetitive_run_is_not(path):
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.more.npy", bytes(20 << 20))
    with pytest.raises(InputError, match="would unpack"):
        load_recording(path)
    timeline = dataclasses.replace(simulate([work("in", 1)]), sources={"k": " " * (20 << 20)})
    save_recording(Recording([timeline]), path)
    assert load_recording(path).timelines[0].sources == timeline.sources


def use_everything(path):
    try:
        timelines = load_recording(path).timelines
    except InputError:
        return False
    for analysis in map(Analysis, timelines):
        assert sum(analysis.path_by_reason.values()) == analysis.timeline.cycles
        assert None not in (analysis.roofline, analysis.overlap)
    json.dumps(summarise(timelines).to_json(), allow_nan=False)
    compare(timelines, timelines).text()
    write_trace(timelines, path.with_suffix(".json"))
    return True


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_fuzzed_files_are_refused_or_usable(path):
    rng, usable = random.Random(0), 0
    originals = [path.read_bytes()]
    save_recording(Recording([random_timeline(5), random_timeline(8)]), path)
    originals.append(path.read_bytes())
    odd = [None, -1, 0, 1, 2**62 - 1, -(2**62), 10**30, 1e-320, float("nan"), "", "\ud800", [], [[]], {}, True]
    for _ in range(FUZZED):
        data = bytearray(rng.choice(originals))
        if rng.random() < 0.25:
            for _ in range(rng.randint(1, 3)):
                data[-rng.randrange(1, rng.choice([3000, len(data)]))] = rng.randrange(256)
            path.write_bytes(data)
        else:
            header, columns = opened(io.BytesIO(data))
            if rng.random() < 0.5:
                holder, key = rng.choice(list(places(header)))
                holder[key] = rng.choice(odd)
            else:
                name = rng.choice([name for name, column in columns.items() if len(column)])
                column = columns[name] = columns[name].astype(np.int64)
                column[rng.randrange(len(column))] = rng.choice([-1, 0, 1, 4, 1 << 30, rng.choice(column)])
            rewrite(path, header, columns)
        usable += use_everything(path)
    assert FUZZED / 10 < usable < FUZZED * 0.9

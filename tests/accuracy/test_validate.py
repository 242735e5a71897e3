"""The command, on tables whose errors are known because they were made from the simulator's own times."""

import csv
import json

import pytest

import tiletick
from tiletick.cli import main

COLUMNS = ["chip", "op", "shapes", "dtype", "metric", "value", "kind", "id", "family", "out_shapes", "note"]
ERRORS = [0.1, -0.2, 0.3, 0.05, -0.5, 0.4, 0.0, 0.25, -0.15]


def write(path, header, rows, encoding="utf-8", **dialect):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([header, *rows])


@pytest.fixture(scope="module")
def rows():
    shapes = [f"{n}x256;{n}x256" for n in range(1, 10)]
    profile = "OP Type,Input Shapes,Input Data Types\n" + "".join(f"Add,{each},fp16;fp16\n" for each in shapes)
    times = [entry.time_us for entry in tiletick.simulate("p.csv", text=profile, target="Ascend910B3").launches]
    return [
        ["910B3", "Add", shape, "fp16;fp16", "task_duration", time / (1 + error), "silicon", f"U{n}", "adds", "", ""]
        for n, (shape, time, error) in enumerate(zip(shapes, times, ERRORS))
    ]


@pytest.fixture
def validate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert main(["validate", *(words or [".", "-j1"]), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


def test_errors_the_peer_and_what_is_left_out(rows, validate, tmp_path, capsys):
    first = rows[0]
    others = [["950", *first[1:]], [first[0], "Mystery", *first[2:]], [*first[:6], "spec", *first[7:]]]
    write(tmp_path / "m/kernels_library.csv", COLUMNS, rows + others)
    peer = [[row[7], row[1], row[2], row[5] * 2] for row in rows[:3]]
    write(tmp_path / "m/peer_tilesim.csv", ["id", "op", "shapes", "predicted_us"], peer)
    write(tmp_path / "m/notes.csv", ["a"], [])
    found = validate()
    assert [row["error"] for row in found["rows"]] == pytest.approx(ERRORS, abs=1e-5)
    [group] = found["groups"]
    assert group["fitted"]["rows"] == 0, "no figure was fitted to a user's rows"
    assert group["unfitted"] == pytest.approx({"rows": 9, "median": 0.2, "p90": 0.42}, abs=1e-5)
    assert (group["tilesim"]["median"], group["on_tilesim_rows"]["median"]) == pytest.approx((1, 0.2), abs=1e-5)
    assert {each["reason"]: each["rows"] for each in found["left_out"]} == {
        "there is no target for the 950": 1,
        "the op type is not modelled": 1,
        "not measured on silicon": 1,
    }
    assert "notes.csv" in found["unscored_files"]
    assert (tmp_path / "validate-out/accuracy.png").read_bytes().startswith(b"\x89PNG")
    assert main(["validate", "m", "-j2", "-o", "parallel"]) == 0
    assert "20.0% | 42.0%" in capsys.readouterr().out
    assert json.loads((tmp_path / "parallel/accuracy.json").read_text()) == found


def test_a_spreadsheets_copy_a_sample_and_other_figures(rows, validate, tmp_path):
    write(tmp_path / "kernels_library_mine.CSV", COLUMNS, [*rows, []], "utf-8-sig", delimiter=";")
    found = validate(".", "--sample", "2", "--set", "launch.overhead=100")
    assert [row["predicted"] > 100 for row in found["rows"]] == [True, True]
    assert found["left_out"][0]["rows"] == 7


def test_a_table_with_a_title_decimal_commas_other_units_and_few_columns(rows, validate, tmp_path):
    header = ["Unit", "Value", "Chip", "op", "shapes", "dtype", "mine", ""]
    body = [["ms", f"{row[5] / 1000:.9f}".replace(".", ","), "ascend910b3", *row[1:4]] for row in rows]
    body += [header, ["us", "N/A", *body[0][2:]], ["GB/s", *body[0][1:]]]
    write(tmp_path / "kernels_library.csv", ["My adds", "", ""], [[], header, *body], "utf-16", delimiter="\t")
    found = validate()
    assert [row["error"] for row in found["rows"]] == pytest.approx(ERRORS, abs=1e-4)
    assert [row["line"] for row in found["rows"]] == list(range(4, 13))
    assert [each["reason"] for each in found["left_out"]] == [
        "the row gives no `value`",
        "its unit is not ns, us, ms or s",
    ]


def test_a_kernel_follows_the_counts_in_its_row(validate, tmp_path):
    header = ["chip", "op", "shapes", "dtype", "tiling", "block_dim", "value"]
    body = [["910B3", "scalar_peak", "1.0", "fp32", f"iterations={n}", 1, 1] for n in (100_000, 300_000)]
    write(tmp_path / "kernels_micro.csv", header, body)
    few, many = (row["predicted"] for row in validate()["rows"])
    assert many - few == pytest.approx(200_000 * 6 / 1800)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, row: (header, [*row[:5], "soon", *row[6:]]), "csv:2: `value` must be a positive number"),
        (lambda header, row: (header, [*row, "more"]), "csv:2: this row has 12 cells"),
        (lambda header, row: (header[1:], row[1:]), "no column `chip`"),
        (lambda header, row: (header, []), "has no rows"),
    ],
)
def test_bad_tables(rows, validate, tmp_path, change, cause):
    header, row = change(COLUMNS, rows[0])
    write(tmp_path / "kernels_library.csv", header, [row])
    assert cause in validate(status=2)["error"]
    assert not (tmp_path / "validate-out").exists()


def test_bad_usage(validate):
    assert "holds no table" in validate(status=2)["error"]
    assert "not a folder" in validate("absent", status=2)["error"]
    assert "no target has" in validate(".", "--set", "hbm.speed=1", status=2)["error"]

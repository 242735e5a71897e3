import csv
import io
import json
import random

import pytest

import tiletick
from tiletick.cli import main
from tiletick.frontends.msprof.operators import MODELS
from tiletick.frontends.msprof.table import read_rows
from tiletick.sim.io.source import InputError

HEADER = ["Op Name", "OP Type", "Task Duration(us)", "Input Shapes", "Input Data Types", "Output Shapes"]
ROWS = [
    ["add", "Add", "1234.5\t", '"8,128;128"', "FLOAT16;FLOAT16", '"8,128"'],
    ["sum", "hcom_allReduce_", "40", "N/A", "N/A", "N/A"],
    ["exp", "Exp", "N/A", '"2048"', "DT_BF16", '"2048"'],
    ["again", "Add", "2.5", '"8,128;128"', "FLOAT16;FLOAT16", '"8,128"'],
]


def saved(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def predicted(*ops, **options):
    """Each op is its type, input shapes and types, and output shapes."""
    result = tiletick.simulate("p.csv", text=saved([["op", op[0], "", *op[1:]] for op in ops]), **options)
    assert [finding.message for finding in result.findings if finding.severity != "note"] == []
    return result.to_json()["launches"]


def test_one_entry_for_each_row_in_order():
    result = tiletick.simulate("op_summary.csv", text=saved(ROWS)).to_json()
    add, left_out, exp, again = result["launches"]
    assert [entry["name"] for entry in result["launches"]] == ["add", "sum", "exp", "again"]
    assert (left_out["time_us"], left_out["measured_us"], left_out["line"]) == (None, 40, 3)
    assert "communication" in left_out["reason"]
    assert add["time_us"] == again["time_us"] > 0
    assert again["error"] == pytest.approx(again["time_us"] / 2.5 - 1, abs=1e-4)
    assert exp["measured_us"] is exp["error"] is None
    assert result["time_us"] == pytest.approx(2 * add["time_us"] + exp["time_us"], abs=1e-5)
    assert "1 of 4 rows are not modelled" in result["unchecked"][0]


def test_measurements_do_not_feed_the_prediction():
    without = saved([row[:2] + row[3:] for row in ROWS], HEADER[:2] + HEADER[3:])
    first, second = (tiletick.simulate("p.csv", text=text).launches for text in (saved(ROWS), without))
    assert [entry.time_us for entry in first] == [entry.time_us for entry in second]


def with_commas(rows):
    return [[*row[:2], row[2].replace("1234.5", "1.234,5").replace("2.5", "2,5"), *row[3:]] for row in rows]


@pytest.mark.parametrize(
    "data",
    [
        saved(ROWS).encode("utf-8-sig"),
        saved(ROWS, delimiter="\t").encode("utf-16"),
        ("sep=;\r\n" + saved(with_commas(ROWS), delimiter=";")).encode("cp1252"),
        (
            "Step 3,,\n\n" + saved([[*row, "", ""] for row in ROWS], quoting=csv.QUOTE_ALL) + ",,,,,\nTotal,,9,,,"
        ).encode(),
        saved([row[::-1] for row in ROWS], [name.upper() for name in HEADER[::-1]]).encode(),
        saved([[cell.strip('"') for cell in row] for row in ROWS]).replace("1234.5\t", '"1,234.5"').encode(),
        saved(ROWS, ["Name", "Type", "Duration(us)", *HEADER[3:]], lineterminator="\r").encode(),
    ],
    ids=["bom", "unicode text", "semicolons", "title", "reordered", "thousands", "kernel details"],
)
def test_a_spreadsheet_changes_nothing(data):
    assert [row[1:] for row in read_rows("p.csv", data)] == [
        row[1:] for row in read_rows("p.csv", saved(ROWS).encode())
    ]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a,b\n1,2\n", 1, "lacks the columns"),
        ("Name,Type,Duration(us)\nx,Add,3\n", 1, "profiler level 1"),
        (saved([]), 1, "no rows"),
        (saved(ROWS) + "x,Add,1,8,128;8,128,FLOAT;FLOAT,8,128\n", 6, "lack its quotes"),
        (saved(ROWS) + "x,Add", 6, "has 2 cells"),
        (saved(ROWS[:1]) + 'x,Add,1,"8,FLOAT,8\ny,Add,1,8,FLOAT,8\n', 3, "never closed"),
    ],
)
def test_unusable_files(text, line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        tiletick.simulate("p.csv", text=text)
    assert refusal.value.site.line == line


def test_transposed_weights_are_told_from_the_shapes():
    turned, plain, with_output, no_product = predicted(
        ("MatMulV2", "8,4096;1280,4096", "DT_BF16;DT_BF16", ""),
        ("MatMulV3", "8,4096;4096,1280", "DT_BF16;DT_BF16", ""),
        ("MatMulV2", "8,4096;1280,4096", "DT_BF16;DT_BF16", "8,1280"),
        ("MatMulV2", "8,4096;1280,512", "DT_BF16;DT_BF16", ""),
    )
    reading = 4096 * 1280 * 2 / 1500e3
    assert reading < turned["time_us"] == with_output["time_us"] < reading + 8
    assert reading < plain["time_us"] < 2 * turned["time_us"]
    assert "no side in common" in no_product["reason"]


def test_a_few_rows_for_each_group_take_as_long_as_reading_the_weights():
    [entry] = predicted(("GroupedMatmul", "16,1024;4,1024,2048;4", "DT_BF16;DT_BF16;INT64", ""))
    reading = 4 * 1024 * 2048 * 2 / 1500e3
    assert reading < entry["time_us"] < reading + 9
    assert entry["assumptions"] == ["the rows are spread evenly over 4 groups"]


def test_a_norm_needs_no_weights():
    bare, weighted = predicted(
        ("LayerNormV3", "8,1024", "FLOAT", ""), ("LayerNormV3", "8,1024;1024", "FLOAT;FLOAT", "")
    )
    assert 0.8 * weighted["time_us"] < bare["time_us"] < weighted["time_us"]


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        (("Conv2D", "1,3,8,8", "FLOAT", ""), "Conv2D is not modelled"),
        (("GroupedMatmul", "800,8;2,8,8;2", "FLOAT;FLOAT;INT64", ""), "does not record"),
        (("Add", "-1,8;8", "FLOAT;FLOAT", ""), "not a fixed shape"),
        (("Add", "3,8;5", "FLOAT;FLOAT", ""), "do not broadcast"),
        (("Add", "8;8", "COMPLEX64;COMPLEX64", ""), "COMPLEX64"),
        (("Add", "0,8;8", "FLOAT;FLOAT", ""), "empty"),
        (("Add", "N/A", "N/A", ""), "no shape and type"),
        (("Exp", "9999999,9999999", "FLOAT", ""), "past the limit"),
        (("Transpose", "4,8;2", "FLOAT;INT64", ""), "output's shape"),
    ],
)
def test_rows_that_are_not_modelled_say_why(op, reason):
    [entry] = predicted(op)
    assert entry["time_us"] is None
    assert reason in entry["reason"]


def test_any_shapes_give_a_time_or_a_reason():
    generator = random.Random(0)

    def shapes(count):
        sizes = ([generator.choice("01124468") for _ in range(generator.randrange(5))] for _ in range(count))
        return ";".join(map(",".join, sizes))

    types = ["FLOAT", "FLOAT16", "INT32", "BOOL"]
    ops = [(name, shapes(n), ";".join(generator.choices(types, k=n)), shapes(1)) for name in MODELS for n in (1, 3)]
    entries = predicted(*ops)
    assert all((entry["time_us"] is None) == ("reason" in entry) for entry in entries)
    assert sum(entry["time_us"] is not None for entry in entries) > 40


def test_the_command_writes_a_report_with_names_as_text(tmp_path, capsys):
    (tmp_path / "p.csv").write_text(saved([*ROWS, ["x", "<script>\x1b[2J", "1", "8", "FLOAT", "8"]]))
    assert main(["run", str(tmp_path / "p.csv"), "-o", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr().out
    assert "3 of 5 rows predicted" in printed
    assert "\x1b" not in printed
    assert len(json.loads((tmp_path / "out/result.json").read_text())["launches"]) == 5

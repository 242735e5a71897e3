"""The one CSV reader, behind profiles and tables of measurements."""

import pytest

from tiletick.sim.io.source import InputError
from tiletick.tools.accuracy.rows import read_table


def table(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return read_table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("delimiter", "number"),
    [
        (",", '"1,234.5"'),
        (";", "1.234,5"),
        (";", "1,234.5"),
        ("\t", "1\xa0234,5"),
        ("|", "1'234.5"),
        (",", "1.2345E+03"),
    ],
)
def test_delimiters_titles_and_numbers(tmp_path, delimiter, number):
    header, cells = delimiter.join(["Chip", "M", "Value"]), delimiter.join(["x", "N/A", number])
    [row] = table(tmp_path, f"Report, made 2 May, 2025\n\n{header}\n{cells}\n{header}\n```\n")
    assert (row.line, row["chip"], row["M"], row.number("value")) == (4, "x", "", 1234.5)


@pytest.mark.parametrize(("other", "value"), [("3,25", 12500), ("1.234,5", 12500), ("0,125", 12500), ("3.25", 12.5)])
def test_its_column_says_what_a_point_means(tmp_path, other, value):
    rows = table(tmp_path, f"chip;shapes;value\na;8,16;12.500\nb;8,16;{other}\n")
    assert rows[0].number("value") == value


def test_full_width_digits(tmp_path):
    [row] = table(tmp_path, "chip,op,value\na,b,\uff11\uff12\uff0e\uff15\n")
    assert row.number("value") == 12.5


def test_a_note_may_have_several_lines(tmp_path):
    rows = table(tmp_path, 'chip,value,note\na,1,"warm, mostly\nsee below"\nb,2,\n')
    assert [(row.line, row["note"]) for row in rows] == [(2, "warm, mostly\nsee below"), (4, "")]


@pytest.mark.parametrize("rest", ["b,2,cold\n", 'b,2,"cold"\nc,3,\n'])
def test_a_stray_quote_swallows_no_rows(tmp_path, rest):
    with pytest.raises(InputError, match=r"t\.csv:2: a quote in this row is never closed"):
        table(tmp_path, f'chip,value,note\na,1,"warm\n{rest}')

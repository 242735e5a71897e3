"""The interface to a table of measurements: a function from one `Row` to its `Prediction`, or `NotModelled`."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tiletick.sim.io.limits import OPERATIONS
from tiletick.sim.io.source import InputError, Site, decode, read_bytes

_MISSING = ("", "-", "N/A", "#N/A", "NA", "NAN")
_MICROSECONDS = {"ns": 1e-3, "": 1, "us": 1, "\xb5s": 1, "\u03bcs": 1, "ms": 1e3, "s": 1e6}
_HEADER_LINES = 10


class NotModelled(Exception):
    """Why a row has no prediction. Rows are counted by this text, so it should not quote one."""


class BadTable(InputError):
    """The table is at fault, and not the model."""


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    cells: Mapping[str, str]
    turn: int = 1
    """Its place, from 1, among the table's rows of the same chip, op and metric."""
    decimal_comma: bool = False

    def __getitem__(self, column: str) -> str:
        if column not in self.cells:
            raise BadTable(f"the table has no column `{column}`", Site(str(self.file), self.line))
        return self.cells[column]

    def number(self, column: str) -> float:
        if self[column].upper() in _MISSING:
            raise NotModelled(f"the row gives no `{column}`")
        if not 0 < (number := _number(self[column], self.decimal_comma)) < math.inf:
            cause = f"`{column}` must be a positive number, not {self[column][:40]!r}"
            raise BadTable(cause, Site(str(self.file), self.line))
        return number

    def microseconds(self) -> float:
        """Its `value`, which is a time."""
        if (scale := _MICROSECONDS.get(self.cells.get("unit", "").lower())) is None:
            raise NotModelled("its unit is not ns, us, ms or s")
        return self.number("value") * scale

    def integers(self, column: str) -> list[int]:
        # A spreadsheet takes a lone size for a number, and may write it as 2048.0 or 5.44E+08.
        if (lone := _number(self[column], self.decimal_comma)).is_integer() and "," not in self[column]:
            return [int(lone)]
        return [int(number) for number in re.findall(r"\d+", self[column])]

    def described(self, *columns: str) -> str:
        return " ".join(filter(None, map(self.cells.get, columns)))


class Prediction(NamedTuple):
    chip: str
    family: str
    case: str
    measured: float
    predicted: float
    unit: str
    fitted: bool
    """Whether a figure of the target was taken from this row."""

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


Predictor = Callable[[Row], Prediction]


def _number(text: str, decimal_comma: bool) -> float:
    """NaN if it is none. Thousands may be grouped."""
    if decimal_comma and "," in text:
        text = text.replace(".", "").replace(",", ".")
    elif re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d*)?", text):
        text = text.replace(",", "")
    try:
        return float(text)
    except ValueError:
        return math.nan


def read_table(file: Path) -> list[Row]:
    """Also as a spreadsheet saves it: with other delimiters, titles above the header, and rows cut short or padded."""
    lines = decode(read_bytes(file)).replace("\0", "").split("\n")
    start, delimiter = _find_header(lines[:_HEADER_LINES])
    reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=delimiter)
    rows: list[Row] = []
    turns = Counter[tuple[str | None, ...]]()
    try:
        header = [_heading(name) for name in next(reader, [])]
        for record in reader:
            site, texts = Site(str(file), start + reader.line_num), [cell.strip() for cell in record]
            if not any(texts) or list(map(_heading, texts)) == header:
                continue
            if any(texts[len(header) :]):
                raise BadTable(f"this row has {len(texts)} cells, and the header {len(header)}", site)
            if len(rows) == OPERATIONS.value:
                raise BadTable(OPERATIONS.refusal("the table"), site)
            cells = dict(zip(header, texts + [""] * len(header)))
            turns[series := tuple(map(cells.get, ("chip", "op", "metric")))] += 1
            rows.append(Row(file, site.line, cells, turns[series], delimiter != ","))
    except csv.Error as error:
        raise BadTable(f"cannot be read as CSV: {error}", Site(str(file), start + reader.line_num)) from None
    return rows


def _find_header(lines: Sequence[str]) -> tuple[int, str]:
    """The first line of several names, and what parts them."""
    for number, line in enumerate(lines):
        delimiter = max(",;\t", key=line.count)
        if sum(bool(cell.strip(' "')) for cell in line.split(delimiter)) > 2:
            return number, delimiter
    return 0, ","


def _heading(text: str) -> str:
    """A lone letter keeps its case."""
    return text.strip().lower() if len(text.strip()) > 1 else text.strip()

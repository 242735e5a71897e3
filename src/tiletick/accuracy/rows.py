"""The interface to a table of measurements: a function from one `Row` to its `Prediction`, or `NotModelled`."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tiletick.sim.source import InputError, Site, decode, read_bytes

MAX_ROWS = 1_000_000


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

    def __getitem__(self, column: str) -> str:
        if column not in self.cells:
            raise BadTable(f"this row has no column `{column}`", Site(str(self.file), self.line))
        return self.cells[column]

    def number(self, column: str) -> float:
        try:
            if 0 < (number := float(self[column])) < math.inf:
                return number
        except ValueError:
            pass
        raise BadTable(f"`{column}` must be a positive number, not {self[column]!r}", Site(str(self.file), self.line))

    def integers(self, column: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", self[column])]

    def described(self, *columns: str) -> str:
        return " ".join(filter(None, (self[column] for column in columns)))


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


def read_table(file: Path) -> list[Row]:
    text = decode(read_bytes(file)).replace("\0", "")
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    rows: list[Row] = []
    turns: dict[tuple[str | None, ...], int] = {}
    try:
        header = [name.strip() for name in next(filter(None, reader), [])]
        for record in (record for record in reader if any(map(str.strip, record))):
            if len(record) != len(header) or len(rows) == MAX_ROWS:
                cause = f"this row has {len(record)} cells, and the header {len(header)}"
                cause = f"has more than {MAX_ROWS:,} rows" if len(rows) == MAX_ROWS else cause
                raise BadTable(cause, Site(str(file), reader.line_num))
            cells = dict(zip(header, map(str.strip, record)))
            series = tuple(map(cells.get, ("chip", "op", "metric")))
            turns[series] = turns.get(series, 0) + 1
            rows.append(Row(file, reader.line_num, cells, turns[series]))
    except csv.Error as error:
        raise BadTable(f"cannot be read as CSV: {error}", Site(str(file), reader.line_num)) from None
    return rows

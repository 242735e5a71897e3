"""Reads CSV as a tool writes it, or as a spreadsheet saves it again: with other delimiters, titles and numbers."""

import csv
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tiletick.sim.io.limits import OPERATIONS
from tiletick.sim.io.source import InputError, Site, decode

_HEADER_LINES = 50
_DELIMITERS = ",;\t|"
_WRAPPING = " \t\n\xa0\"'\u201c\u201d\ufeff"
_MISSING = ("N/A", "#N/A", "NA", "NAN")
_DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)[\d.\s]+,\d+")


class Record(NamedTuple):
    line: int
    cells: list[str]
    """Without the blanks and quotes around them, and empty for N/A. There may be fewer than the header has."""


class Notation(NamedTuple):
    """How one column's numbers are written."""

    delimiter: str
    has_decimal_commas: bool
    """Some of them show it, so that the point in 12.500 groups thousands."""

    def positive_number(self, text: str) -> float | None:
        """Of a comma and a point, the later is the decimal mark. A lone one is too, unless it groups thousands."""
        text = re.sub(r"[\s']", "", unicodedata.normalize("NFKC", text))
        commas_group = self.delimiter == "," and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text)
        points_group = self.has_decimal_commas and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text)
        if points_group or (text.rfind(",") > text.rfind(".") and not commas_group):
            text = text.replace(".", "").replace(",", ".")
        try:
            value = float(text.replace(",", ""))
        except ValueError:
            return None
        return value if 0 < value < math.inf else None


class CsvTable:
    def __init__(self, name: str, data: bytes, likeness: Callable[[Sequence[str]], int]) -> None:
        """The header is the first of the top lines whose cells have the highest `likeness`."""
        self.name = name
        self.lines = decode(data).replace("\0", "").rstrip("\x1a").split("\n")
        candidates = [
            (line, delimiter, _cells(text, delimiter))
            for line, text in enumerate(self.lines[:_HEADER_LINES], 1)
            for delimiter in _DELIMITERS
        ]
        best = max(candidates, key=lambda each: (likeness(each[2]), -each[0], len(each[2])))
        self.header_line, self.delimiter, self.header = best

    def records(self) -> Iterator[Record]:
        """The rows below the header that hold something."""
        header, count, most = [cell.lower() for cell in self.header], 0, OPERATIONS.value
        for line, texts in self._parsed():
            cells = list(map(_bare, texts))
            # Tables that were joined repeat their header, and one that was pasted may end in a code fence.
            if [cell.lower() for cell in cells] == header or not any(cell.strip("`") for cell in cells):
                continue
            if len(cells) == 1 < len(header) and " " in cells[0] and self.delimiter not in cells[0]:
                continue  # a line of the log that it was copied from
            if any(cells[len(header) :]):
                cause = f"this row has {len(cells)} cells, and the header {len(header)}; does a cell lack its quotes?"
                raise InputError(cause, Site(self.name, line))
            if (count := count + 1) > most:
                raise InputError(OPERATIONS.refusal("the table"), Site(self.name, line))
            yield Record(line, cells)

    def notation(self, column: Iterable[str]) -> Notation:
        """1,234 shows nothing, since its comma may group thousands."""
        shown = any("," in cell and _DECIMAL_COMMA.fullmatch(cell) for cell in column)
        return Notation(self.delimiter, shown)

    def _parsed(self) -> Iterator[tuple[int, list[str]]]:
        first = self.header_line
        reader = csv.reader((f"{x}\n" for x in self.lines[first:]), delimiter=self.delimiter, skipinitialspace=True)
        line = first + 1
        try:
            for cells in reader:
                last = first + reader.line_num
                if any(self.delimiter in cell and "\n" in cell.strip() for cell in cells):
                    self._require_closed_quotes(line, last)
                yield line, cells
                line = last + 1
        except csv.Error as error:
            raise InputError(f"cannot be read as CSV: {error}", Site(self.name, line)) from None

    def _require_closed_quotes(self, first: int, last: int) -> None:
        """A cell may have several lines. But a stray quote swallows the rows after it, and must not pass for that."""
        try:
            list(csv.reader(self.lines[first - 1 : last], delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise InputError("a quote in this row is never closed", Site(self.name, first)) from None


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        return list(map(_bare, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])))
    except csv.Error:
        return []


def _bare(cell: str) -> str:
    text = cell.strip(_WRAPPING).removeprefix('="')
    return "" if text.upper() in _MISSING else text

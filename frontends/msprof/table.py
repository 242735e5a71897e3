"""Reads `op_summary.csv` and `kernel_details.csv`, as msprof writes them or as a spreadsheet saves them again."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from math import isfinite
from typing import NamedTuple

from tiletick.sim.io.limits import OPERATIONS
from tiletick.sim.io.source import InputError, Site, decode

_HEADER_LINES = 50
_COLUMNS = {
    "name": ("opname", "name"),
    "type": ("optype", "type"),
    "core": ("tasktype", "acceleratorcore"),
    "duration": ("taskdurationus", "durationus", "taskduration", "duration"),
    "input_shapes": ("inputshapes",),
    "input_types": ("inputdatatypes",),
    "input_formats": ("inputformats",),
    "output_shapes": ("outputshapes",),
    "output_types": ("outputdatatypes",),
}
_REQUIRED = {"type": "OP Type (or Type)", "input_shapes": "Input Shapes", "input_types": "Input Data Types"}
_NO_TASK = ("", "total", "sum", "grand total")
"""What stands for the type in a row of totals or units."""
_WRAPPING = " \t\n\xa0\"'\u201c\u201d\ufeff\0"


class Task(NamedTuple):
    """All that a prediction may know of a row."""

    type: str
    core: str
    input_shapes: str
    input_types: str
    input_formats: str
    output_shapes: str
    output_types: str


class Row(NamedTuple):
    line: int
    name: str
    task: Task
    measured_us: float | None


def read_rows(name: str, data: bytes) -> list[Row]:
    lines = decode(data).split("\n")
    start, delimiter, columns = _find_header(name, lines[:_HEADER_LINES])
    header, rows = _cells(lines[start], delimiter), list[Row]()
    needed, most = max(columns[key] for key in _REQUIRED), OPERATIONS.value
    for line, cells in _records(name, lines, start + 1, delimiter):
        # Profiles that were joined repeat their header, and one that was pasted may end in a code fence.
        if cells == header or not any(_bare(cell).strip("`") for cell in cells):
            continue
        if len(cells) == 1 and " " in cells[0].strip() and delimiter not in cells[0]:
            continue  # a line of the log that it was copied from
        if len(cells) <= columns["type"] or (len(cells) <= needed and line >= len(lines)):
            raise InputError(f"this row has {len(cells)} cells, and the header {len(header)}", Site(name, line))
        if any(map(_bare, cells[len(header) :])):
            raise InputError("this row has more cells than the header; is a shape not in quotes?", Site(name, line))
        if len(rows) == most:
            raise InputError(OPERATIONS.refusal("the profile"), Site(name, line))
        found = {key: _bare(cells[at]) for key, at in columns.items() if at < len(cells)}
        task = Task(*(found.get(key, "") for key in Task._fields))
        if task.type.lower() in _NO_TASK and not task.input_shapes and not task.core:
            continue
        rows.append(Row(line, found.get("name") or task.type, task, _duration(found.get("duration", ""), delimiter)))
    if not rows:
        raise InputError("has a header but no rows", Site(name, start + 1))
    return rows


def _find_header(name: str, lines: Sequence[str]) -> tuple[int, str, dict[str, int]]:
    candidates = [
        (number, delimiter, _columns(_cells(line, delimiter)))
        for number, line in enumerate(lines)
        for delimiter in ",;\t|"
    ]
    number, delimiter, columns = max(candidates, key=lambda candidate: len(candidate[2]))
    if missing := [heading for key, heading in _REQUIRED.items() if key not in columns]:
        hint = "; msprof records shapes at profiler level 1 and above" if "type" in columns else ""
        message = f"is not a profile that can be predicted: it lacks the columns {', '.join(missing)}{hint}"
        raise InputError(message, Site(name, number + 1))
    return number, delimiter, columns


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _columns(headings: Sequence[str]) -> dict[str, int]:
    plain = [re.sub("[^a-z]", "", re.sub("[\xb5\u03bc]", "u", heading.lower())) for heading in headings]
    places = {key: [plain.index(each) for each in names if each in plain] for key, names in _COLUMNS.items()}
    return {key: found[0] for key, found in places.items() if found}


def _records(name: str, lines: Sequence[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    text = io.StringIO("\n".join(lines[start:]).rstrip("\x1a"))
    reader, line = csv.reader(text, delimiter=delimiter, skipinitialspace=True), start + 1
    try:
        for cells in reader:
            if any(delimiter in cell and "\n" in cell.strip() for cell in cells):
                raise InputError("a quote in this row is never closed", Site(name, line))
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"cannot be read as CSV: {error}", Site(name, line)) from None


def _bare(cell: str) -> str:
    text = cell.strip(_WRAPPING).removeprefix('="')
    return "" if text.upper() in ("N/A", "#N/A", "NA", "NAN") else text


def _duration(text: str, delimiter: str) -> float | None:
    """Of a comma and a point, the later is the decimal mark. A lone comma is one, unless it groups thousands."""
    text = re.sub(r"[\s']", "", text)
    groups_thousands = delimiter == "," and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text)
    if text.rfind(",") > text.rfind(".") and not groups_thousands:
        text = text.replace(".", "").replace(",", ".")
    try:
        value = float(text.replace(",", ""))
    except ValueError:
        return None
    return value if isfinite(value) and value > 0 else None

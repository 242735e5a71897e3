"""Reads `op_summary.csv` and `kernel_details.csv`, as msprof writes them or as a spreadsheet saves them again."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.table import CsvTable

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
    table = CsvTable(name, data, lambda headings: len(_columns(headings)))
    columns, header_site = _columns(table.header), Site(name, table.header_line)
    if missing := [heading for key, heading in _REQUIRED.items() if key not in columns]:
        hint = "; msprof records shapes at profiler level 1 and above" if "type" in columns else ""
        message = f"is not a profile that can be predicted: it lacks the columns {', '.join(missing)}{hint}"
        raise InputError(message, header_site)
    timed, needed = [], max(columns[key] for key in _REQUIRED)
    for line, cells in table.records():
        is_cut_off = len(cells) <= needed and line >= len(table.lines)
        if is_cut_off or len(cells) <= columns["type"]:
            raise InputError(f"this row has {len(cells)} cells, and the header {len(table.header)}", Site(name, line))
        found = {key: cells[at] for key, at in columns.items() if at < len(cells)}
        task = Task(*(found.get(key, "") for key in Task._fields))
        if task.type.lower() in _NO_TASK and not task.input_shapes and not task.core:
            continue
        timed.append((line, found.get("name") or task.type, task, found.get("duration", "")))
    if not timed:
        raise InputError("has a header but no rows", header_site)
    notation = table.notation(duration for *_, duration in timed)
    return [Row(line, op, task, notation.positive_number(duration)) for line, op, task, duration in timed]


def _columns(headings: Sequence[str]) -> dict[str, int]:
    plain = [re.sub("[^a-z]", "", re.sub("[\xb5\u03bc]", "u", heading.lower())) for heading in headings]
    places = {key: [plain.index(each) for each in names if each in plain] for key, names in _COLUMNS.items()}
    return {key: found[0] for key, found in places.items() if found}

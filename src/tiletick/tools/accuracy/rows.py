"""Reads a table of measurements."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tiletick.sim.io.source import read_bytes
from tiletick.sim.io.table import CsvTable
from tiletick.sim.protocols import Measurement

_NAMES_IN_A_HEADER = 3
"""A line with fewer is a title."""


def read_table(file: Path) -> list[Measurement]:
    table = CsvTable(str(file), read_bytes(file), _likeness)
    header = [name.lower() if len(name) > 1 else name for name in table.header]
    by_line = {line: dict(zip(header, texts + [""] * len(header))) for line, texts in table.records()}
    notations = {name: table.notation(cells[name] for cells in by_line.values()) for name in header}
    rows = []
    turns = Counter[tuple[str | None, ...]]()
    for line, cells in by_line.items():
        series = tuple(map(cells.get, ("chip", "op", "metric")))
        turns[series] += 1
        rows.append(Measurement(file, line, cells, turns[series], notations))
    return rows


def _likeness(cells: Sequence[str]) -> int:
    return min(sum(cell[:1].isalpha() for cell in cells), _NAMES_IN_A_HEADER)

"""A finished sweep as rows: for the terminal, as CSV and as JSON."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from tiletick.sim.io.text import counted, printable
from tiletick.sim.timeline.compilation import Compilation, compiler_json, compiler_lines
from tiletick.tools.sweep.axes import spelled
from tiletick.tools.sweep.search import Point, Problem
from tiletick.tools.sweep.space import Space

FORMAT = 1
_COLUMNS = ("status", "time_us", "cycles", "speedup", "bound", "exact", "base", "best", "why", "checked")
_CHECKED = {"full": "checked in full, with values", "no values": "checked in full, without values"}
_PRINTED_ROWS = 60


class Table:
    def __init__(self, space: Space, problems: Sequence[Problem]) -> None:
        self.space, self.problems = space, problems
        self.names = list(space.kinds)
        self.rows = [row for problem in problems for row in self._rows(problem)]
        entries = (entry for row in self.rows for entry in row["compiler"])
        pairs = ((each["kernel"], Compilation(*map(each.get, Compilation._fields))) for each in entries)
        self._compilers = list(dict.fromkeys(pairs))
        self.best = [row for row in self.rows if row["best"]]
        """One for each problem that has a valid point."""

    def to_json(self) -> dict[str, Any]:
        fastest = min(self.best, key=lambda row: row["time_us"], default=None)
        head = {"format": FORMAT, "input": self.space.path, "axes": self.names}
        head["compiler"] = compiler_json(self._compilers)
        return head | {"points": self.rows, "best": fastest, "notes": list(self._notes())}

    def lines(self) -> Iterator[str]:
        rows = self.rows
        if len(rows) > _PRINTED_ROWS:
            rows = sorted(rows, key=lambda row: (row["status"] != "ok", row["time_us"] or 0))[:_PRINTED_ROWS]
        cells = [[*self.names, "time_us", "speedup", "bound"], *map(self._cells, rows)]
        widths = [max(map(len, column)) for column in zip(*cells)]
        for line, remark in zip(cells, ["", *map(_remark, rows)]):
            yield printable("  ".join([*map(str.rjust, line, widths), remark]).rstrip())
        if len(rows) < len(self.rows):
            yield f"... and {len(self.rows) - len(rows):,} slower or invalid points"
        yield ""
        yield from map(printable, compiler_lines(self._compilers))
        yield from (printable(f"note: {note}") for note in self._notes())
        for row in self.best:
            gain = (
                "the base point" if row["base"] else f"{row['speedup']:.2f}x the base point" if row["speedup"] else ""
            )
            yield printable(f"best: {self.label(row)}: {row['time_us']:.2f} us{', ' * bool(gain)}{gain}")
            if row["checked"] in _CHECKED:
                yield f"      {_CHECKED[row['checked']]}"
            yield from (printable(f"      warning: {text}") for text in row["warnings"])
        if lacking := len(self.problems) - len(self.best):
            yield "no point is valid" + f" for {counted(lacking, 'problem')}" * (len(self.problems) > 1)

    def label(self, row: dict[str, Any], names: Sequence[str] | None = None) -> str:
        return " ".join(f"{name}={spelled(row['values'][name])}" for name in (self.names if names is None else names))

    def _rows(self, problem: Problem) -> Iterator[dict[str, Any]]:
        best, base = problem.best, problem.base
        for point in self._ordered(problem):
            compared = point.valid and base.valid and base.time_us and point.time_us
            yield {
                "values": self.space.shown(point.choices),
                "status": point.status,
                "why": point.why,
                "valid": point.valid,
                **{key: point.answer.get(key) for key in ("time_us", "cycles", "bound", "exact")},
                "speedup": round(base.answer["time_us"] / point.answer["time_us"], 4) if compared else None,
                "base": point is base,
                "best": point is best,
                "figures": point.case["options"]["figures"] if point.case else {},
                "compiler": point.answer.get("compiler", []),
                "checked": point.verdict.get("checked"),
                "warnings": point.verdict.get("warnings", []),
                "unchecked": point.verdict.get("unchecked", []),
            }

    def _ordered(self, problem: Problem) -> list[Point]:
        """In the order of the axes, each ladder of block sizes together."""
        axes = self.space.plan.axes

        def place(point: Point) -> list[int]:
            shown = self.space.shown(point.choices)
            chosen = [point.choices.get(axis.name, ...) for axis in axes]
            places = [axis.values.index(value) if value in axis.values else -1 for axis, value in zip(axes, chosen)]
            return places + [shown[name] for name in self.space.scaled]

        return sorted(problem.points, key=place) if self.space.scaled else problem.points

    def _cells(self, row: dict[str, Any]) -> list[str]:
        time = "" if row["time_us"] is None else f"{row['time_us']:.2f}"
        speedup = f"{row['speedup']:.2f}x" if row["speedup"] else ""
        return [*map(spelled, row["values"].values()), time, speedup, row["bound"] if row["valid"] else ""]

    def _notes(self) -> Iterator[str]:
        timed = [row for row in self.rows if row["time_us"] is not None]
        for axis in self.space.plan.axes:
            others = [name for name in self.names if name != axis.name]
            outcomes: dict[str, set[tuple[Any, ...]]] = {}
            for row in timed:
                outcomes.setdefault(self.label(row, others), set()).add((row["time_us"], row["status"]))
            if len(outcomes) < len(timed) == len(self.rows) and all(len(each) == 1 for each in outcomes.values()):
                yield f"{axis.name} changed nothing" if len(axis.values) > 1 else f"{axis.name} equals the base point's"
        if any(row["status"] in ("incomplete", "differs") for row in self.rows):
            yield "some points do not do the base point's work: --grid makes the grid follow, --each sets a new base"
        if sampled := sum(not row["exact"] for row in timed):
            yield f"{counted(sampled, 'point')} timed on a sample; --exact takes no shortcuts"
        for best in (problem.best for problem in self.problems):
            if best and best.full and best.verdict is not best.full:
                yield f"the best point could not be checked in full: {best.full['why']}"
        unchecked = (
            text for row in self.best for text in row["unchecked"] if row["checked"] != "library" or row["exact"]
        )
        yield from (f"not checked: {text}" for text in dict.fromkeys(unchecked))

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow([*map(_inert, self.names), *_COLUMNS])
        for row in self.rows:
            results = ("" if row[column] is None else _inert(row[column]) for column in _COLUMNS)
            writer.writerow([*map(_inert, row["values"].values()), *results])
        return text.getvalue()

    def best_launch(self) -> dict[str, Any] | None:
        best = self.problems[0].best
        if len(self.problems) > 1 or not best or not best.case or not (launch := best.case["options"]["launch"]):
            return None
        keys = self.space.knobs.keys
        return {**launch, "args": launch.get("args", {}) | {keys.get(n, n): v for n, v in best.case["scalars"].items()}}


def _remark(row: dict[str, Any]) -> str:
    marks = [mark for mark in ("base", "best") if row[mark]]
    return ", ".join(marks + [f"{row['status']}: {printable(row['why'], 160)}"] * (not row["valid"]))


def _inert(value: Any) -> str:
    """A spreadsheet would take some text for a formula."""
    text = printable(spelled(value))
    return f"'{text}" if isinstance(value, str) and text.startswith(("=", "+", "-", "@")) else text

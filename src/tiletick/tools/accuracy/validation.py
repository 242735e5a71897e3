"""Finds the tables in a folder, predicts their rows, and sums up the errors."""

import io
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, redirect_stdout, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiletick.driver.parallel import Pool
from tiletick.plugins import Offer
from tiletick.plugins.contracts import checked_prediction
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.protocols import Measurement, MeasurementTable, NotModelled, Prediction
from tiletick.sim.protocols.measurements import BadTable
from tiletick.tools.accuracy.bench import PLAIN_BENCH, TimingBench, plugins
from tiletick.tools.accuracy.rows import read_table

FORMAT = 1
_MAX_DEPTH = 4
_PEER = "peer_tilesim*.csv"
_NOT_MEASUREMENTS = {
    _PEER: "tilesim's predictions",
    "chips.csv": "specifications",
    "model_parameters.csv": "other models' constants",
    "instr_camodel.csv": "from the vendor's simulator",
    "ascend_optimisation_reports.csv": "its rows state no chip or shape",
}


class Score(NamedTuple):
    table: str
    line: int
    prediction: Prediction
    peer: float | None
    """tilesim's prediction."""

    def to_json(self) -> dict[str, Any]:
        own = self.prediction._asdict() | {"error": round(self.prediction.error, 6), "tilesim": self.peer}
        return {"table": self.table, "line": self.line, **own}


class Errors(NamedTuple):
    """Of the absolute errors, relative to the measurements."""

    rows: int
    median: float | None
    p90: float | None

    @classmethod
    def of(cls, errors: Iterable[float]) -> "Errors":
        sizes = [abs(error) for error in errors]
        median, p90 = np.percentile(sizes, [50, 90]).round(6).tolist() if sizes else (None, None)
        return cls(len(sizes), median, p90)


class Group(NamedTuple):
    chip: str
    family: str
    fitted: Errors
    unfitted: Errors
    tilesim: Errors
    on_tilesim_rows: Errors
    """Ours, on the rows that tilesim predicts."""

    @classmethod
    def of(cls, chip: str, family: str, scores: Sequence[Score]) -> "Group":
        shared = [(score.prediction, score.peer) for score in scores if score.peer is not None]
        return cls(
            chip,
            family,
            Errors.of(score.prediction.error for score in scores if score.prediction.fitted),
            Errors.of(score.prediction.error for score in scores if not score.prediction.fitted),
            Errors.of(peer / own.measured - 1 for own, peer in shared),
            Errors.of(own.error for own, _ in shared),
        )

    def to_json(self) -> dict[str, Any]:
        return {key: value._asdict() if isinstance(value, Errors) else value for key, value in self._asdict().items()}


@dataclass
class Validation:
    scores: list[Score] = field(default_factory=list)
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Rows, by table and reason."""
    unscored: dict[str, str] = field(default_factory=dict)
    """Whole files, and why."""

    @property
    def groups(self) -> list[Group]:
        scores = defaultdict(list)
        for score in self.scores:
            scores[score.prediction.chip, score.prediction.family].append(score)
        return [Group.of(*key, scores[key]) for key in sorted(scores, key=lambda key: (key[0], key[1].lower()))]

    @property
    def against_tilesim(self) -> list[Group]:
        """The rows that both predict, and then those of them that we did not fit to."""
        shared = [score for score in self.scores if score.peer is not None]
        unfitted = [score for score in shared if not score.prediction.fitted]
        return [Group.of("any", name, each) for name, each in (("all", shared), ("unfitted", unfitted)) if each]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "groups": [group.to_json() for group in self.groups],
            "tilesim": {
                group.family: {"tilesim": group.tilesim._asdict(), "tiletick": group.on_tilesim_rows._asdict()}
                for group in self.against_tilesim
            },
            "left_out": [{"table": table, "reason": why, "rows": rows} for (table, why), rows in self.left_out.items()],
            "unscored_files": self.unscored,
            "rows": [score.to_json() for score in self.scores],
        }


def validate(
    path: str | Path,
    *,
    only: Sequence[str] = (),
    sample: int | None = None,
    chosen: Callable[[Measurement], bool] = lambda row: True,
    bench: TimingBench = PLAIN_BENCH,
    jobs: int | None = None,
    progress: Callable[[int, int], None] = lambda finished, total: None,
) -> Validation:
    """`only` are parts of the tables' paths. `sample` limits each table's rows; by default only a long one's."""
    root, found = Path(path), Validation()
    tasks: list[Measurement] = []
    files = _files(root)
    if not (tables := [file for file in files if _kind_of(file)]):
        known = ", ".join(plugins().measurement_tables)
        hint = "A profile from msprof goes to `tiletick run` or `tiletick calibrate`"
        raise InputError(f"holds no table of measurements. They are known by name: {known}. {hint}", Site(str(root)))
    for file in files:
        if only and not any(part in file.as_posix() for part in only):
            continue
        if not (kind := _kind_of(file)):
            if any(file.parent == table.parent for table in tables):
                found.unscored[file.name] = _why_unscored(file)
            continue
        rows = list(filter(chosen, read_table(file)))
        if len(rows) > (limit := sample or (not bench.whole and kind.item.sample) or len(rows)):
            found.left_out[_name(file), "not in the sample; --all takes every row"] = len(rows) - limit
            rows = sorted(random.Random(0).sample(rows, limit), key=lambda row: row.line)
        tasks += rows
    if not tasks:
        named = f" in a table named like {' or '.join(only)}; it holds {', '.join(map(_name, tables))}"
        raise InputError("has no rows to score" + named * bool(only), Site(str(root)))
    peers = {folder: _peer(folder) for folder in {table.parent for table in tables}}
    with closing(Pool(jobs)) as pool:
        for finished, (row, outcome) in enumerate(zip(tasks, pool.map(partial(_predict, bench), tasks)), 1):
            if isinstance(outcome, str):
                found.left_out[_name(row.file), outcome] += 1
            else:
                peer = peers[row.file.parent].get(_identity(row))
                found.scores.append(Score(_name(row.file), row.line, outcome, peer))
            progress(finished, len(tasks))
    return found


def _files(root: Path) -> list[Path]:
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise InputError("is not a folder", Site(str(root)))
    files = (file for depth in range(_MAX_DEPTH) for file in root.glob("*/" * depth + "*.[cC][sS][vV]"))
    return sorted(file for file in files if file.is_file())


def _kind_of(file: Path) -> Offer[MeasurementTable] | None:
    """Ours come first."""
    path = Path(str(file.absolute()).lower())
    return next((kind for pattern, kind in plugins().measurement_tables.items() if path.match(pattern)), None)


def _why_unscored(file: Path) -> str:
    reasons = (reason for pattern, reason in _NOT_MEASUREMENTS.items() if fnmatch(file.name.lower(), pattern))
    return next(reasons, "not a kind of table that is known")


def _name(file: Path) -> str:
    return f"{file.absolute().parent.name}/{file.name}" if file.stem == "index" else file.name


def _peer(folder: Path) -> dict[tuple[str | None, ...], float]:
    rows = (row for file in sorted(folder.iterdir()) if fnmatch(file.name.lower(), _PEER) for row in read_table(file))
    times = {}
    for row in rows:
        with suppress(NotModelled, BadTable):  # where tilesim failed
            times[_identity(row)] = row.number("predicted_us")
    return times


def _identity(row: Measurement) -> tuple[str | None, ...]:
    return tuple(map(row.cells.get, ("id", "op", "shapes")))


def _predict(bench: TimingBench, row: Measurement) -> Prediction | str:
    """A prediction, or why there is none. A worker finds the table among its own plugins."""
    kind = _kind_of(row.file)
    assert kind
    with kind.plugin.blamed(f"predicting {row.file.name}:{row.line}"), redirect_stdout(io.StringIO()):
        try:
            return checked_prediction(kind.item.predict(row, bench))
        except NotModelled as reason:
            return str(reason)
        except BadTable:
            raise
        except InputError as error:
            return f"the simulator refuses it: {error.message}"
        except (ValueError, LookupError, ArithmeticError):
            return "its shapes or tiling are not in a form that is known"

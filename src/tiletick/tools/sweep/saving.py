"""The files of a finished sweep."""

import json
from pathlib import Path

from tiletick.sim.io.output import require_replaceable, whole_folder
from tiletick.sim.io.output_kinds import OutputKind
from tiletick.sim.io.source import InputError
from tiletick.tools.sweep.plot import plot
from tiletick.tools.sweep.table import Table

SAVED_FILES = ("sweep.json", "sweep.csv", "sweep.png")
_BEST = "best.json"
_NEVER = OutputKind("a sweep's best point", lambda head: False)


def require_best_replaceable(folder: Path) -> None:
    """A launch file looks the same whoever wrote it, so it is ours only if it lies beside an earlier sweep."""
    require_replaceable(folder / _BEST, None if (folder / "sweep.json").is_file() else _NEVER)


def _has_own_best(folder: Path) -> bool:
    try:
        require_best_replaceable(folder)
    except InputError:
        return False
    return (folder / _BEST).is_file()


def save(table: Table, folder: Path) -> None:
    launch, stale = table.best_launch(), _has_own_best(folder)
    with whole_folder(folder) as draft:
        (draft / "sweep.json").write_text(json.dumps(table.to_json(), indent=1) + "\n")
        (draft / "sweep.csv").write_text(table.to_csv(), encoding="utf-8", errors="replace", newline="")
        (draft / "sweep.png").write_bytes(plot(table))
        if launch:
            (draft / _BEST).write_text(json.dumps(launch, indent=1) + "\n")
    if stale and not launch:
        (folder / _BEST).unlink()

"""Finished points, a line each. One is reused only with the same case, the same files and the same simulator."""

import hashlib
import json
import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tiletick.sim.io.inputs import note_input
from tiletick.sim.io.source import InputError, Site

FORMAT = 1
NAME = "points.jsonl"
_MAX_HASHED_BYTES = 256 << 20
_NOT_KEPT = ("cannot run", "script")
"""These may come from what is missing, a file or a tool, which no digest shows."""


class Journal:
    def __init__(self, folder: Path, *, fresh: bool = False) -> None:
        self._path = folder / NAME
        self._began = time.time()
        self._digests: dict[str, str] = {}
        self._answers: dict[str, dict[str, Any]] = {}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("w+b" if fresh else "a+b", buffering=0)
            self._file.seek(0)
            lines = self._file.read().split(b"\n")
        except OSError as error:
            raise self._unwritable(error) from None
        for line in lines:
            with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):  # such as a line cut short
                entry = json.loads(line)
                if entry["format"] == FORMAT and entry["sum"] == _sum(entry["answer"]) and self._holds(entry["files"]):
                    self._answers[entry["key"]] = entry["answer"]

    def find(self, case: dict[str, Any]) -> dict[str, Any] | None:
        return self._answers.get(key_of(case))

    def add(self, case: dict[str, Any], answer: dict[str, Any], files: list[str]) -> None:
        for path in files:
            note_input(path)
            with suppress(OSError):
                if self._began < os.stat(path).st_mtime <= time.time():
                    raise InputError("changed during the sweep; run it again", Site(path))
        if answer["status"] in _NOT_KEPT:
            return
        digests = {path: self._digest(path) for path in files}
        entry = {"format": FORMAT, "key": key_of(case), "files": digests, "answer": answer, "sum": _sum(answer)}
        line, end = f"\n{json.dumps(entry)}".encode(), self._file.seek(0, os.SEEK_END)
        try:
            while line:  # a disk that fills takes a part, and fails only on the next write
                line = line[self._file.write(line) :]
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(end)
            raise self._unwritable(error) from None

    def close(self) -> None:
        self._file.close()

    def _holds(self, files: dict[str, str]) -> bool:
        return all(digest and self._digest(path) == digest for path, digest in files.items())

    def _digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = ""
            with suppress(OSError):
                status = os.stat(path)
                if status.st_size > _MAX_HASHED_BYTES:
                    self._digests[path] = f"{status.st_size} bytes at {status.st_mtime_ns}"
                elif os.path.isfile(path):
                    self._digests[path] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
        return self._digests[path]

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(f"cannot be written: {error.strerror}", Site(str(self._path)))


def key_of(case: dict[str, Any]) -> str:
    return _sum([case, os.getcwd(), _simulator()])


def own_folders() -> list[str]:
    """Where tiletick's code is. In a checkout, some of its packages are links."""
    package = Path(__file__).parents[2]
    return [str(package), *(str(child.resolve()) for child in sorted(package.iterdir()) if child.is_symlink())]


@cache
def _simulator() -> str:
    """Our code and targets, and the release of every plugin."""
    from importlib.metadata import entry_points

    digest = hashlib.sha256()
    for folder in own_folders():
        for file in sorted(file for pattern in ("*.py", "*.toml") for file in Path(folder).rglob(pattern)):
            digest.update(file.read_bytes())
    plugins = sorted(
        (entry.value, entry.dist.version if entry.dist else "") for entry in entry_points(group="tiletick")
    )
    return _sum([digest.hexdigest(), plugins])


def _sum(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()

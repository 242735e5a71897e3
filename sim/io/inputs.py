"""Which files a command has read, so that none of them is replaced by an output.

A script may read anything, so they are seen through Python's audit hook for `open`, and not declared by each reader.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

_logs: list[dict[str, bool]] = []
"""One for each `recording` under way: absolute paths, each with whether it was read before it was written."""


class Inputs:
    def __init__(self, paths: Iterable[str]) -> None:
        self._log = dict.fromkeys(paths, True)

    @property
    def paths(self) -> list[str]:
        return [path for path, is_input in self._log.items() if is_input]


@contextmanager
def recording(known: Iterable[str] = ()) -> Iterator[Inputs]:
    """While it lasts, `is_input` holds for the files in `known`, and for every file that is read."""
    _install_hook()
    inputs = Inputs(known)
    _logs.append(inputs._log)
    try:
        yield inputs
    finally:
        _logs[:] = [log for log in _logs if log is not inputs._log]


def note_input(path: str | Path, *, is_read: bool = True) -> None:
    """For a file that is about to be read, or that another process reads for us."""
    with suppress(OSError):  # the working folder may be gone
        absolute = os.path.abspath(path)
        for log in _logs:
            log.setdefault(absolute, is_read)


def is_input(file: str | Path | int) -> bool:
    """Under any name. A number is a file descriptor."""
    wanted = _identity(file)
    paths = {path for log in _logs for path, is_read in log.items() if is_read}
    return wanted is not None and wanted in map(_identity, paths)


def head(path: str | Path, size: int) -> bytes:
    """A file's first bytes, for telling what it is. That does not make it an input."""
    suspended, _logs[:] = _logs[:], []
    try:
        with open(path, "rb") as file:
            return file.read(size)
    finally:
        _logs[:0] = suspended


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(file)).st_mode):
            return status.st_dev, status.st_ino
    return None


@cache
def _install_hook() -> None:
    sys.addaudithook(_note_open)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _logs and not isinstance(arguments[0], int):
        path = os.fsdecode(arguments[0])
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = source_from_cache(path)
        note_input(path, is_read=not arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC))

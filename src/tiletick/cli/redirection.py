"""Keeps standard output for the JSON alone, whatever a user's script prints."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress


@contextmanager
def output_to_stderr(wanted: bool) -> Iterator[None]:
    """Redirects the descriptor too, which is what C code and child processes write to."""
    if not wanted:
        yield
        return
    _flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush()
        os.dup2(saved, 1)
        os.close(saved)


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.__stdout__)):
        stream.flush()
    if ctypes := sys.modules.get("ctypes"):
        with suppress(OSError, TypeError, AttributeError):  # Windows has no C library by this name
            ctypes.CDLL(None).fflush(None)

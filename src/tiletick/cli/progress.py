"""A progress bar that appears only on a terminal, and only once a run has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    began = time.monotonic()
    bar: Any = None

    def update(finished: int, threads: int, instructions: int) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - began > _PATIENCE_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bar.add_task("")
        if bar is not None:
            # While the first blocks are running, nothing says how far there is to go.
            total = threads if finished else None
            bar.update(0, completed=finished, total=total, description=f"simulating: {instructions:,} steps")

    with ExitStack() as stack:
        yield update


@contextmanager
def counting_bar(doing: str) -> Iterator[Callable[[int, int], None]]:
    """For work that is a known number of points or rows."""
    if not sys.stderr.isatty():
        yield lambda finished, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda finished, total: bar.update(task, completed=finished, total=total)

"""A progress bar that appears only on a terminal, and only once a run has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + _PATIENCE_SECONDS
    bar: Any = None

    def update(finished: int, threads: int, instructions: int) -> None:
        nonlocal bar, due
        if time.monotonic() < due:
            return
        due = time.monotonic() + _REFRESH_SECONDS
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            # Refreshing by itself would take a thread, and a process with threads does not fork.
            bar = Progress(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            stack.enter_context(bar)
            bar.add_task("")
        # While the first blocks are running, nothing says how far there is to go.
        total = threads if finished else None
        bar.update(0, completed=finished, total=total, description=f"simulating: {instructions:,} steps", refresh=True)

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

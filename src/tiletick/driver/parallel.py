"""Maps a function over many items on every core."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import TypeVar

from tiletick.sim.io import limits
from tiletick.sim.io.source import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_FEW = 8
"""So few items are not worth starting processes for."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _within(given: dict[str, int], function: Callable[[Item], Answer], item: Item) -> Answer:
    with limits.in_force(given):
        return function(item)


def _start_worker(lifeline: Connection) -> None:
    """It ends, even in the middle of an item, once the parent closes the other end or is killed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback

    def watch() -> None:
        lifeline.poll(None)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


class Pool:
    def __init__(self, jobs: int | None = None) -> None:
        self._jobs = jobs or usable_cores()
        self._executor: ProcessPoolExecutor | None = None

    def map(self, function: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
        """In the items' order."""
        if self._jobs == 1 or len(items) <= _FEW:
            yield from map(function, items)
            return
        if self._executor is None:
            context = multiprocessing.get_context("spawn")
            self._lifeline = context.Pipe(duplex=False)
            self._executor = ProcessPoolExecutor(self._jobs, context, _start_worker, self._lifeline[:1])
        try:
            # Not `map`, which cancels the rest: Python 3.11 prints a traceback for those when the workers then end.
            for future in [self._executor.submit(_within, limits.given(), function, item) for item in items]:
                yield future.result()
        except BrokenProcessPool:
            raise InputError("a worker was killed, perhaps for want of memory; try --jobs 1") from None

    def close(self) -> None:
        if self._executor:
            for end in self._lifeline:
                end.close()
            self._executor.shutdown()

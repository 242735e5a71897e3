"""Maps a function over many items on every core."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeVar

from tiletick.sim import limits
from tiletick.sim.source import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_FEW = 8
"""So few items are not worth starting processes for."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _within(given: dict[str, int], function: Callable[[Item], Answer], item: Item) -> Answer:
    with limits.in_force(given):
        return function(item)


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
            quiet = signal.SIGINT, signal.SIG_DFL  # Ctrl-C ends a worker without a traceback
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(self._jobs, context, initializer=signal.signal, initargs=quiet)
        try:
            yield from self._executor.map(partial(_within, limits.given(), function), items)
        except BrokenProcessPool:
            raise InputError("a worker was killed, perhaps for want of memory; try --jobs 1") from None

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

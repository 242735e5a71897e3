"""Calls functions in child processes, on every core. Run as a module, it is such a child."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import LifoQueue, SimpleQueue
from typing import IO, Any, NoReturn, TypeVar

from tiletick.sim.io import limits
from tiletick.sim.io.source import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_FEW = 8
"""So few items are not worth starting processes for."""
# One thread and one hash seed each: the workers fill the cores, and must agree to the bit.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerDied(Exception):
    """The process ended before it had answered."""


class Worker:
    """One child process, started by the first call and again by the first after its death."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._starting = threading.Lock()

    def call(self, function: Callable[[Item], Answer], item: Item, given: dict[str, int] | None = None) -> Answer:
        """`given` are the limits to put in force. What the function raises is raised here."""
        with self._starting:
            if self._closed:
                raise WorkerDied("it was stopped")
            process = self._process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        try:
            _send((function, item, given or {}), process.stdin)
            answer: Answer
            answer, error = pickle.loads(pickle.load(process.stdout))
        except (OSError, ValueError, EOFError, pickle.UnpicklingError):
            raise WorkerDied(f"status {self._stop()}") from None
        if error:
            raise error
        return answer

    def close(self) -> None:
        """Ends it, even in the middle of a call."""
        with self._starting:
            self._closed = True
        self._stop()

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("TILETICK_DEBUG") else subprocess.DEVNULL,
            cwd=self._folder,
            env=os.environ | _ENVIRONMENT,
        )

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        with suppress(OSError, ValueError), process:
            process.kill()
        return process.wait()


class Pool:
    def __init__(self, jobs: int | None = None) -> None:
        self._workers = [Worker() for _ in range(jobs or usable_cores())]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(self._workers))

    def map(self, function: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
        """In the items' order. With one job or a few items, it works in this process."""
        if len(self._workers) == 1 or len(items) <= _FEW:
            yield from map(function, items)
            return
        given = limits.given()
        try:
            for future in self._submit(lambda worker, item: worker.call(function, item, given), items):
                yield future.result()
        except WorkerDied:
            raise InputError("a worker was killed, perhaps for want of memory; try --jobs 1") from None

    def as_finished(self, use: Callable[[Worker, Item], Answer], items: Sequence[Item]) -> Iterator[tuple[int, Answer]]:
        """Lends `use` an idle worker for each item. Gives each item's position and answer."""
        positions = {future: position for position, future in enumerate(self._submit(use, items))}
        return ((positions[future], future.result()) for future in as_completed(positions))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _submit(self, use: Callable[[Worker, Item], Answer], items: Sequence[Item]) -> list[Future[Answer]]:
        def lend(item: Item) -> Answer:
            worker = self._idle.get()
            try:
                return use(worker, item)
            finally:
                self._idle.put(worker)

        return [self._threads.submit(lend, item) for item in items]


def _send(message: object, stream: IO[bytes]) -> None:
    """Wrapped as bytes, so that receiving it imports nothing, and a message that cannot be made sends no part."""
    pickle.dump(pickle.dumps(message), stream)
    stream.flush()


def _receive(stream: IO[bytes], calls: SimpleQueue[bytes]) -> NoReturn:
    """Ends the child, even in the middle of a call, once the parent is gone."""
    try:
        while True:
            calls.put(pickle.load(stream))
    finally:
        os._exit(0)


def _serve() -> NoReturn:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):  # a script may print, or read
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    calls: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests, calls), daemon=True).start()
    while True:
        reply: tuple[Any, Exception | None]
        try:
            function, item, given = pickle.loads(calls.get())
            with limits.in_force(given):
                reply = function(item), None
        except Exception as error:
            reply = None, error
        _send(reply, answers)


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)  # Python's own way out would wait for the thread that is reading

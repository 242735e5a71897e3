"""Runs cases in child processes. Even a serial sweep does, so that no point can take the sweep down with it."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import LifoQueue
from typing import Any, Protocol

from tiletick.driver.parallel import usable_cores

Answer = dict[str, Any]
"""What `measure` gives, and the `files` that the run read."""

_ATTEMPTS = 3


class Workers(Protocol):
    def run(self, cases: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Answer]]:
        """Each case's position and answer, as it finishes."""

    def close(self) -> None: ...


class Worker:
    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._process: subprocess.Popen[str] | None = None
        self._closed = False

    def measure(self, case: dict[str, Any]) -> Answer:
        """If the process dies, another tries again."""
        status = None
        for _ in range(_ATTEMPTS):
            if self._closed:
                break
            process = self._process = self._process or self._start()
            assert process.stdin
            assert process.stdout
            with suppress(OSError, ValueError):
                print(json.dumps(case), file=process.stdin, flush=True)
                answer: Answer = json.loads(process.stdout.readline())
                return answer
            status = self._stop()
        return died(f"status {status}")

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _start(self) -> "subprocess.Popen[str]":
        # One thread and one hash seed each: the workers fill the cores, and must agree to the bit.
        settings = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "tiletick.tools.sweep.measure"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("TILETICK_DEBUG") else subprocess.DEVNULL,
            cwd=self._folder,
            env=os.environ | settings,
            text=True,
        )

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        with suppress(OSError, ValueError), process:
            process.kill()
        return process.wait()


class LocalWorkers:
    def __init__(self, count: int | None = None) -> None:
        count = count or usable_cores()
        self._workers = [Worker() for _ in range(count)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count)

    def run(self, cases: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Answer]]:
        futures = {self._threads.submit(self._measure, case): position for position, case in enumerate(cases)}
        return ((futures[future], future.result()) for future in as_completed(futures))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _measure(self, case: dict[str, Any]) -> Answer:
        worker = self._idle.get()
        try:
            return worker.measure(case)
        finally:
            self._idle.put(worker)


def died(cause: str) -> Answer:
    return {"status": "cannot run", "why": f"its worker died each time ({cause}); out of memory?", "files": []}

"""Runs cases in child processes. Even a serial sweep does, so that no point can take the sweep down with it."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from tiletick.driver.parallel import Pool, Worker, WorkerDied
from tiletick.tools.sweep.measure import answer

Answer = dict[str, Any]
"""What `measure` gives, and the `files` that the run read."""

_ATTEMPTS = 3


class Workers(Protocol):
    def run(self, cases: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Answer]]:
        """Each case's position and answer, as it finishes."""

    def close(self) -> None: ...


class LocalWorkers:
    def __init__(self, count: int | None = None) -> None:
        self._pool = Pool(count)

    def run(self, cases: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Answer]]:
        return self._pool.as_finished(measure_with, cases)

    def close(self) -> None:
        self._pool.close()


def measure_with(worker: Worker, case: dict[str, Any]) -> Answer:
    """If its process dies, another tries again."""
    for _ in range(_ATTEMPTS):
        try:
            return worker.call(answer, case)
        except WorkerDied as death:
            cause = str(death)
    return died(cause)


def died(cause: str) -> Answer:
    return {"status": "cannot run", "why": f"its worker died each time ({cause}); out of memory?", "files": []}

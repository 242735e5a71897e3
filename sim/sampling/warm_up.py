"""When a sample of a large grid may begin.

Cores start in step, and may then slow each other by reading the same tiles at once. That makes them drift apart, so
the first waves do not stand for the rest. It does not matter to a block that keeps a compute pipe busy.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from tiletick.sim.engine.thread import Thread
from tiletick.sim.machine.hardware import Hardware

_MOST_WAVES = 16
_CROWDED = 0.04
_COMPUTE_BOUND = 0.98
"""A block whose compute pipe is this busy cannot gain enough to matter."""


class WarmUp:
    def __init__(self, hardware: Hardware, crowding: Callable[[], float]) -> None:
        """`crowding` is the share of the traffic, since it was last asked, that such reads have slowed."""
        self._crowding = crowding
        self._compute = [pipe.name for pipe in hardware.pipes if pipe.role == "compute"]
        self._busy: Counter[str] = Counter()
        self._calm: list[bool] = []

    def watch(self, thread: Thread, stream: Iterator[None]) -> Iterator[None]:
        """The same stream. One block's stands for the load on the pipes."""
        for _ in stream:
            for instruction in thread.batch:
                self._busy[instruction.pipe] += instruction.cost.busy
            yield

    def is_over(self, block_cycles: int) -> bool:
        """Asked after each wave, with the time that one of its blocks took."""
        computing = max((self._busy[pipe] for pipe in self._compute), default=0)
        bound = computing >= _COMPUTE_BOUND * block_cycles
        self._calm.append(self._crowding() < _CROWDED)
        return bound or all(self._calm[-2:]) or len(self._calm) == _MOST_WAVES

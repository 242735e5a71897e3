"""Barriers with phases, as an mbarrier has them."""

from collections.abc import Sequence

from tiletick.sim.engine.sync import Semaphore


class PhaseBarrier:
    """Every `expected` arrivals complete a phase. A wait names only a phase's parity, and takes no token from others.

    Arrivals and waits must be made in time order, so each follows an instruction that books a link.
    """

    def __init__(self, expected: int) -> None:
        self.expected = expected
        self.completed = 0
        self._arrived: list[int] = []
        self._time = 0
        self._last: tuple[int, Sequence[int]] = 0, ()
        self._waiting: list[Semaphore] = []

    def post(self, time: int, rows: Sequence[int]) -> None:
        self._arrived += rows
        self._time = max(self._time, time)
        if len(self._arrived) == self.expected:
            self._last, self._arrived = (self._time, self._arrived), []
            self.completed += 1
            while self._waiting:
                self._waiting.pop(0).post(*self._last)

    def wait(self, parity: int, ticket: Semaphore) -> bool:
        """The ticket gets a token once the current phase has the other parity. Returns whether it has to wait."""
        if self.completed & 1 == parity:
            self._waiting.append(ticket)
            return True
        ticket.post(*self._last)
        return False

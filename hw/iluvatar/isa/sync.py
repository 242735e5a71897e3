"""The state of what threads synchronise through: rings (see `pipes`) and words of memory (see `signals`)."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tiletick.hw.iluvatar.chip import EMPTY, FULL
from tiletick.sim.engine.phases import PhaseBarrier
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.ir.layout import MemoryId
from tiletick.sim.machine.instruction import Flag
from tiletick.sim.tile.program_ops import Pipe

Endpoint = tuple[str, str | None]
"""The barriers that it waits on, and a reader's name."""


class Ring:
    def __init__(self, name: str, pipe: Pipe) -> None:
        self.name, self.capacity, self.one_shot = name, pipe.capacity, pipe.one_shot
        expected = {FULL: 1, EMPTY: len(pipe.readers) or 1}
        self.barriers = {side: [PhaseBarrier(count) for _ in range(self.capacity)] for side, count in expected.items()}
        self.closed = [False] * self.capacity
        self.turns: Counter[tuple[Endpoint, int]] = Counter()
        """How often each endpoint has passed each slot on."""
        self.holding: set[tuple[Endpoint, int]] = set()
        self.users: dict[str, dict[Endpoint, int]] = {FULL: {}, EMPTY: {}}
        """The threads that wait on each side, and so arrive on the other."""

    def flag(self, side: str, slot: int) -> Flag:
        return Flag(side, slot, "", self.name, f"the {side} barrier of slot {slot} of {self.name}")


class Word(NamedTuple):
    block: int | None
    """Whose shared memory it is in. None for global memory."""
    memory: MemoryId
    address: int


class Release:
    """One set, for any number of waits."""

    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._token: tuple[int, Sequence[int]] | None = None
        self._tickets: list[Semaphore] = []

    def post(self, time: int, rows: Sequence[int]) -> None:
        self._token = time, rows
        for ticket in self._tickets:
            ticket.post(time, rows)

    def ticket(self) -> Semaphore:
        self._tickets.append(ticket := Semaphore(peers=[self._thread]))
        if self._token:
            ticket.post(*self._token)
        return ticket


@dataclass
class Sleepers:
    """The threads that spin on one word."""

    content: Callable[[], bytes]
    """Reads the word."""
    waiting: list[tuple[Semaphore, bytes, bytes | None]] = field(default_factory=list)
    """Each one's ticket, what it last found, and for a compare-and-swap what it waits for."""

"""Flags inside a core, counting semaphores between threads, and the rendezvous that feeds those."""

from collections import deque
from collections.abc import Callable, Sequence

import simpy


class OwnFlag:
    """A flag between the pipes of one core. Each token says when it can be taken, and which row gave it."""

    __slots__ = ("tokens", "waiters")

    def __init__(self) -> None:
        self.tokens: deque[tuple[int, int]] = deque()
        self.waiters: list[Callable[[], None]] = []
        """Each resumes a pipe at once, with no event."""

    def post(self, time: int, row: int) -> None:
        self.tokens.append((time, row))
        while self.waiters and self.tokens:
            self.waiters.pop(0)()


class Semaphore:
    """A queue of tokens. Each says when it can be taken, and which rows of the timeline gave it."""

    __slots__ = ("feeders", "owner", "peers", "tokens", "waiters")

    def __init__(self, owner: int = -1, peers: Sequence[int] = ()) -> None:
        self.owner = owner
        """The thread that waits on it."""
        self.peers = peers
        """The threads expected to set it."""
        self.tokens: deque[tuple[int, Sequence[int]]] = deque()
        self.waiters: list[simpy.Event] = []
        self.feeders: list[Rendezvous] = []

    def post(self, time: int, rows: Sequence[int]) -> None:
        self.tokens.append((time, rows))
        while self.waiters and self.tokens:
            self.waiters.pop(0).succeed()

    def missing(self) -> Sequence[int]:
        """The threads whose sets a waiter is short of."""
        return [thread for feeder in self.feeders for thread in feeder.missing()] or self.peers


class Rendezvous:
    """A barrier: once every member has arrived, every listener gets a token."""

    def __init__(self, members: Sequence[int], listeners: Sequence[Semaphore]) -> None:
        self.members = members
        self.listeners = listeners
        self.rounds: deque[Round] = deque()
        self._closed = 0
        self._time = 0
        self._arrivals = dict.fromkeys(members, 0)
        for listener in listeners:
            listener.feeders.append(self)

    def arrive(self, member: int) -> "Round":
        """The round of a member's next set. It is chosen at issue, so that no timing can change who meets whom."""
        index = self._arrivals[member] - self._closed
        self._arrivals[member] += 1
        if index == len(self.rounds):
            self.rounds.append(Round(self))
        return self.rounds[index]

    def missing(self) -> list[int]:
        return [member for member, count in self._arrivals.items() if count == self._closed]

    def close_rounds(self) -> None:
        while self.rounds and len(self.rounds[0].rows) == len(self.members):
            complete = self.rounds.popleft()
            self._closed += 1
            self._time = max(self._time, complete.time)
            for listener in self.listeners:
                listener.post(self._time, complete.rows)


class Round:
    def __init__(self, rendezvous: Rendezvous) -> None:
        self.rendezvous = rendezvous
        self.time = 0
        self.rows: list[int] = []

    def post(self, time: int, rows: Sequence[int]) -> None:
        self.time = max(self.time, time)
        self.rows += rows
        self.rendezvous.close_rounds()

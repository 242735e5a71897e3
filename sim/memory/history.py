"""Which bytes of an on-chip memory are defined, as a state machine that is learnt while a launch runs.

The defined bytes follow from the views that have been written since the memory was cleared. Every program of a kernel
writes much the same views in the same order, so what one has worked out byte by byte, the others only look up.
"""

from collections.abc import Hashable

from tiletick.sim.ir.layout import View

_MOST_FACTS = 1 << 15


class History(dict[Hashable, "History"]):
    """One state. It gives the state after a view is written, which is itself if the view is defined already."""

    __slots__ = ("before", "written")

    def __init__(self, before: "History | None" = None, written: View | None = None) -> None:
        """A state without `before` is the first, or stands for bytes that only its own memory knows."""
        self.before = before
        self.written = written


class Histories:
    """All the states of memories that start alike, such as the UB of each core."""

    def __init__(self) -> None:
        self.first = History()
        self._learnt: list[History] = []

    def learn(self, state: History, step: Hashable, after: History) -> None:
        if len(self._learnt) >= _MOST_FACTS:
            while self._learnt:
                self._learnt.pop().clear()
        self._learnt.append(state)
        state[step] = after

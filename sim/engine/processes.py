"""SimPy processes that can resume each other directly. Those of one core do, so that a handover costs no event."""

from collections.abc import Generator
from typing import Any

import simpy

Steps = Generator[simpy.Event | None, None, None]
"""What an `EndlessProcess` runs. It yields the event that it waits for, or None to wait for a call of `resume`."""


class EndlessProcess(simpy.Process):
    """It starts at the first `resume`, never ends, and waits only for events that cannot fail. So it is cheap."""

    def __init__(self, env: simpy.Environment, steps: Generator[Any, None, None]) -> None:
        simpy.Event.__init__(self, env)  # SimPy's own start would take an event
        self._generator = steps

    def resume(self, event: simpy.Event | None = None) -> None:
        if awaited := next(self._generator):
            awaited.callbacks.append(self.resume)


class ReusableEvent(simpy.Event):
    """It counts as triggered from the start, so it can be scheduled, or handed over, any number of times."""

    def __init__(self, env: simpy.Environment) -> None:
        super().__init__(env)
        self._ok, self._value = True, None

    def hand_over(self) -> None:
        """Resumes the process that waits for it, if one does: at once, not through the environment's queue."""
        if self.callbacks:
            self.callbacks.pop()(self)

"""SimPy processes that can resume each other directly. Those of one core do, so that a handover costs no event."""

from collections.abc import Generator
from typing import Any

import simpy

Steps = Generator[simpy.Event | None, None, None]
"""What an `EndlessProcess` runs. It yields the event that it waits for, or None to wait for a call of `resume`."""


class EndlessProcess(simpy.Process):
    """It never ends, and waits only for events that cannot fail. That makes it much cheaper to resume than SimPy's."""

    def __init__(self, env: simpy.Environment, steps: Generator[Any, None, None]) -> None:
        super().__init__(env, steps)

    def resume(self, event: simpy.Event | None = None) -> None:
        if awaited := next(self._generator):
            awaited.callbacks.append(self.resume)

    _resume = resume


class Handover(simpy.Event):
    """Resumes the one process that waits for it at once, not through the environment's queue, and can be used again."""

    def __init__(self, env: simpy.Environment) -> None:
        super().__init__(env)
        self._ok, self._value = True, None

    def succeed(self, value: Any = None) -> "Handover":
        if self.callbacks:
            self.callbacks.pop()(self)
        return self

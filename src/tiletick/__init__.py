"""tiletick: a cycle-level simulator of AI accelerators. docs/api.md lists what is public.

`api` has the functions, and `driver` does their work.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiletick.api import advise, check, simulate
    from tiletick.driver.result import Result
    from tiletick.sim.io.source import InputError
    from tiletick.sim.protocols import hookimpl
    from tiletick.sim.timeline.advice import Advice
    from tiletick.sim.timeline.findings import Finding

__all__ = ["Advice", "Finding", "InputError", "Result", "advise", "check", "hookimpl", "simulate"]

# Imported on first use, so that the command line can configure numpy before it loads.
_HOMES = {
    **dict.fromkeys(("advise", "check", "simulate"), "api"),
    "Advice": "sim.timeline.advice",
    "Finding": "sim.timeline.findings",
    "InputError": "sim.io.source",
    "Result": "driver.result",
    "hookimpl": "sim.protocols",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tiletick' has no attribute {name!r}")
        return getattr(import_module(f"tiletick.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

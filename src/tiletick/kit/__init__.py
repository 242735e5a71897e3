"""All that a plugin needs, in one place. docs/plugins.md and docs/builders.md list what is promised.

Plugins load even for `tiletick --help`. So only what they need to register is imported at once, and the rest, which is
in `exports`, on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiletick.kit.exports import *  # noqa: F403
else:
    from tiletick.sim.protocols import Command, Frontend, Machine, MeasurementTable, Option, Request, Workload, hookimpl  # noqa: F401

    def __getattr__(name: str) -> object:
        exports = import_module("tiletick.kit.exports")
        if name not in (*exports.__all__, "__all__"):
            raise AttributeError(f"module 'tiletick.kit' has no attribute {name!r}")
        globals()[name] = getattr(exports, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})

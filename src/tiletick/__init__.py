"""tiletick: a cycle-level simulator of AI accelerators. docs/api.md lists what is public."""

from tiletick.api import check, simulate
from tiletick.result import Result
from tiletick.sim.findings import Finding
from tiletick.sim.protocols import CustomOp, hookimpl
from tiletick.sim.source import InputError

__all__ = ["CustomOp", "Finding", "InputError", "Result", "check", "hookimpl", "simulate"]

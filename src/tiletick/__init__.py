"""tiletick: a cycle-level simulator of AI accelerators. docs/api.md lists what is public."""

from tiletick.api import advise, check, simulate
from tiletick.result import Result
from tiletick.sim.advice import Advice
from tiletick.sim.findings import Finding
from tiletick.sim.protocols import CustomOp, hookimpl
from tiletick.sim.source import InputError

__all__ = ["Advice", "CustomOp", "Finding", "InputError", "Result", "advise", "check", "hookimpl", "simulate"]

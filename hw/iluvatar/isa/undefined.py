"""Tiles in registers that have undefined lanes."""

from typing import Any

import numpy as np

from tiletick.sim.engine.thread import Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.program import Op


def tainted(result: Any, origins: Any) -> Any:
    if not np.any(origins):
        return result
    return Undefined(result, np.broadcast_to(origins, result.shape) if np.ndim(result) else int(origins))


def defined(thread: Thread, operand: Any, op: Op, use: str, active: Any = True) -> Any:
    """An operand's value, after it has been reported if a lane that counts is undefined."""
    if type(operand) is not Undefined:
        return operand
    if origin := int(np.max(operand.origin * np.asarray(active))):
        thread.run.undefined.used(Undefined(0, origin), use, op.site)
    return operand.value

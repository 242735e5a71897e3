"""The unit flag: a handshake between M and FIX on L0C, in place of explicit flags.

The hardware keeps it for each fractal. Here an op that updates it leaves a hidden set on the bytes that it used, and
the next enabled op of the other pipe on any of those bytes waits for it.
"""

from dataclasses import dataclass

from tiletick.hw.ascend.isa.chip import UNIT_FLAG, Context
from tiletick.hw.ascend.isa.operands import Operands
from tiletick.sim.instruction import Flag, Instruction
from tiletick.sim.layout import View
from tiletick.sim.program import Op
from tiletick.sim.thread import Thread

_OTHER = {"M": "FIX", "FIX": "M"}


@dataclass
class _Pending:
    end: int
    sets: int = 0
    busy: int = 0


def _modes(operands: Operands) -> list[str]:
    """The mode is the first whose condition holds. One spelling of `fixpipe` drops the conditions."""
    modes, conditions = operands.attributes.get("unit_flag_mode") or (), operands.all("unit_flag_cond")
    return [mode for mode, holds in zip(modes, conditions) if holds][:1] if conditions else list(modes)


def enabled(operands: Operands) -> bool:
    return any(mode.startswith("ENABLED") for mode in _modes(operands))


def updates(operands: Operands) -> bool:
    """Whether the op hands its bytes to the other pipe, and does not only wait for its own turn."""
    return any(mode.startswith("ENABLED") and mode != "ENABLED_WITHOUT_UPDATE" for mode in _modes(operands))


class Handshake:
    """One op's side of it."""

    def __init__(self, op: Op, context: Context, pipe: str) -> None:
        self._site, self._context, self._pipe, self._other = op.site, context, pipe, _OTHER[pipe]

    def acquire(self, thread: Thread, view: View) -> tuple[list[Instruction], int]:
        """The waits to put before the op, and the busy cycles of the op that it waits for."""
        start, pattern = view.footprint()
        pending: dict[int, _Pending] = thread.state.setdefault((UNIT_FLAG, self._other), {})
        waits, busy = [], 0
        for address in [a for a, left in pending.items() if a < start + pattern.extent and start < left.end]:
            left = pending.pop(address)
            flag = Flag(UNIT_FLAG, address, self._other, self._pipe)
            waits += [self._context.wait_flag(self._site, flag, hidden=True)] * left.sets
            busy = left.busy
        return waits, busy

    def release(self, thread: Thread, view: View, busy: int = 0) -> Instruction:
        start, pattern = view.footprint()
        left = thread.state.setdefault((UNIT_FLAG, self._pipe), {}).setdefault(start, _Pending(start))
        left.end, left.sets, left.busy = max(left.end, start + pattern.extent), left.sets + 1, busy
        return self._context.set_flag(self._site, Flag(UNIT_FLAG, start, self._pipe, self._other), hidden=True)

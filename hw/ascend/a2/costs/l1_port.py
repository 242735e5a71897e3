"""L1 is not read and written at once, so loads into L0 slow down the transfers that refill it.

This is what holds a well-tuned matmul near 85% of the cube's peak. Reads go first and are never delayed; the cycles
they take during a refill are added to the port's backlog, which the next refill waits for.
"""

from typing import Any

from tiletick.sim.machine.instruction import Transfer

_FREE_AT = "L1 port free at"


def read(busy: int, latency: int, taken: int, thread: Any, start: int) -> tuple[int, int]:
    """A load into L0 that takes `taken` cycles of the port."""
    state = thread.state
    if state.get(_FREE_AT, 0) > start:
        state[_FREE_AT] += taken
    return start + busy, start + busy + latency


def refill(cycles: int, transfer: Transfer, thread: Any, start: int) -> tuple[int, int]:
    """A transfer from global memory that needs the port for `cycles`."""
    end, done = transfer(thread, start)
    written = thread.state[_FREE_AT] = max(start, thread.state.get(_FREE_AT, 0)) + cycles
    return (written, written + done - end) if written > end else (end, done)

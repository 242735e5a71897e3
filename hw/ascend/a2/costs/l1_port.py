"""L1 is not read and written at once, so loads into L0 slow down the transfers that refill it.

This is what holds a well-tuned matmul near 85% of the cube's peak. Reads go first and are never delayed; the cycles
they take during a refill are added to the port's backlog, which the next refill waits for.
"""

from tiletick.sim.engine.thread import Thread
from tiletick.sim.machine.instruction import Transfer


class _Port:
    free_at = 0


def read(busy: int, latency: int, taken: int, thread: Thread, start: int) -> tuple[int, int]:
    """A load into L0 that takes `taken` cycles of the port."""
    port = thread.state[_Port]
    if port.free_at > start:
        port.free_at += taken
    return start + busy, start + busy + latency


def refill(cycles: int, transfer: Transfer, thread: Thread, start: int, shift: int = 0) -> tuple[int, int]:
    """A transfer from global memory that needs the port for `cycles`."""
    end, done = transfer(thread, start, shift)
    port = thread.state[_Port]
    written = port.free_at = (start if start > port.free_at else port.free_at) + cycles
    return (written, written + done - end) if written > end else (end, done)

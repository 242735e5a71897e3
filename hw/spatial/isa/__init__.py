"""The spatial machine's instruction set. `hw.spatial.streams` writes programs in it.

Block n of a launch is the n-th core of the array, row after row: x = n % columns, y = n // columns. A kernel has at
most one stream each of "reader", "compute" and "writer", and they share the core's L1. Any stream may use any op.
Scalars, control flow and views are those of `sim.ir`; `allocate` places a buffer at the same L1 address in every core.

Start at `context`, which has the base class of the ops. Each other module declares one family of them.
"""

from tiletick.hw.spatial.isa import buffers, compute, semaphores, traffic, transfers
from tiletick.hw.spatial.isa.context import SpatialOp

INSTRUCTIONS: dict[str, type[SpatialOp]] = {
    kind.name: kind
    for family in (transfers, buffers, semaphores, compute, traffic)
    for kind in vars(family).values()
    if isinstance(kind, type) and issubclass(kind, SpatialOp) and kind.name
}
"""Those that a frontend may ask for, by name."""

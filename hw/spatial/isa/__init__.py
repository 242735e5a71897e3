"""The spatial machine's instruction set. `hw.spatial.streams` writes programs in it.

Block n of a launch is the n-th core of the array, row after row: x = n % columns, y = n // columns. A kernel has at
most one stream each of "reader", "compute" and "writer", and they share the core's L1. Any stream may use any op.
Operands are written `role:` where they have roles, `?` marks an optional one, and attributes are in braces. Scalars,
control flow and views are those of `sim.ir.program`; `allocate` places a buffer at the same L1 address in every core.

Transfers are asynchronous. {noc} defaults to 0 for the reader and the last network for the others.
    read(src:, dst:, x:?, y:?) {noc, tiled}     from global memory, or from the L1 of the core at x, y
    write(src:, dst:, x:?, y:?) {noc, tiled}    to either. The two views have one element type and one size
    multicast(src:, dst:, x:, y:, x_end:, y_end:) {noc, loopback, linked}
                                                to the cores from x, y to x_end, y_end inclusive; to the sender only
                                                with `loopback`. Its packets are `linked` unless that is False
    read_barrier, write_barrier                 hold the stream until its transfers have landed
A matrix in DRAM is timed as if stored in tiles, unless `tiled` is False (see `hw.spatial.pages`).

A circular buffer is an L1 buffer whose first axis counts its slots. It has one producer and one consumer on each core.
    cb_reserve(buffer, ahead?) -> slot          waits until the slot `ahead` (0) past the last one pushed is free
    cb_push(buffer, count?)
    cb_wait(buffer, ahead?) -> slot             waits until the slot `ahead` past the last one popped is pushed
    cb_pop(buffer, count?)
    cb_back(buffer, ahead?), cb_front(buffer, ahead?) -> slot       the same slots, without waiting

Semaphores count, and each core has its own.
    semaphore_wait(count?) {id, name}           takes so many signals
    semaphore_signal(x:?, y:?, x_end:?, y_end:?) {id, name, noc, loopback}      to this core, another, or a rectangle
A signal follows only those of the stream's earlier writes that went the same way: same network, same cores.

Arithmetic is done before the stream goes on.
    compute(src:..., dst:...) {op, fidelity}    `op` is an Op of `sim.tile.semantics.VALUE_OPS`; without one, a copy.
                                                Sources are L1 views or scalars; results are cast to the views' types
    scalar_load(memref) -> value, scalar_store(value:, memref:)     of a view with one element, in L1 or global memory

For lowered tile programs:
    block_load, block_store, block_atomic (..., dst:?) {indirect, sharded, orders}      as in `sim.tile.addresses`,
                                                with L1 views for tiles, and `dst` for the result
    fresh(dst:)                                 its bytes are undefined from here on
    arguments(row) {table, given} -> numbers    this core's run-time arguments: table[row, block]
    print, assert (program:..., src:...)        as in tile programs

Traffic without data, for traces and microbenchmarks, names routers and not cores.
    place {routers}                             block n sits at the n-th router, and scalar ops are free
    noc_read {router, bytes, count, noc}, noc_write {router, end?, bytes, count, noc, loopback, linked}
                                                `router` may be a list, whose routers take turns; `end` is the far
                                                corner of a multicast. With {gap}, packets are that far apart
    delay {cycles, name}
"""

from tiletick.hw.spatial.isa import blocks, buffers, compute, host, semaphores, traffic, transfers
from tiletick.hw.spatial.isa.context import Context
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op

OPS = {**transfers.OPS, **buffers.OPS, **semaphores.OPS, **compute.OPS, **blocks.OPS, **host.OPS, **traffic.OPS}


class SpatialInstructions:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._scalar = 0 if context.placed else int(context.chip.figures["scalar.op"])

    def behaviour(self, op: Op) -> Handler:
        if op.name not in OPS:
            raise InputError(f"`{op.name}` is not an instruction of {self._context.chip.figures.name}", op.site)
        return OPS[op.name](op, self._context)

    def scalar_cycles(self, op: Op) -> int:
        return self._scalar

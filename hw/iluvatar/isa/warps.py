"""Between the warps of one partition, which the timeline sees as one thread: a global load of what another warp
stored, with no barrier between. Which warp holds a lane is the compiler's choice, so this is only a warning."""

import numpy as np

from tiletick.hw.iluvatar.isa.contents import Lanes
from tiletick.hw.iluvatar.isa.state import Partition, Stream
from tiletick.sim.dtypes import Array
from tiletick.sim.findings import Finding, Label

_REMEMBERED = 4
"""The stores to each buffer that a load is compared with."""


def note_store(lanes: Lanes, low: int, high: int) -> None:
    stores = lanes.thread.state[Partition].stored.setdefault(lanes.view.allocation, [])
    stores[:] = [*stores[1 - _REMEMBERED :], (lanes, low, high)]


def check_load(stream: Stream, lanes: Lanes, low: int, high: int) -> None:
    for store, begin, end in lanes.thread.state[Partition].stored.get(lanes.view.allocation, ()):
        if begin < high and low < end and store.width == lanes.width:
            if np.array_equal(store.elements, lanes.elements):
                continue  # each lane reads its own
            (written, writers), (read, readers) = _by_warp(stream, store), _by_warp(stream, lanes)
            _, stored, loaded = np.intersect1d(written, read, return_indices=True)
            if (writers[stored] != readers[loaded]).any():
                lanes.thread.run.observe(_missing_barrier(store, lanes))


def _by_warp(stream: Stream, lanes: Lanes) -> tuple[Array, Array]:
    positions = np.arange(lanes.elements.size) if lanes.active is None else np.flatnonzero(lanes.active)
    return lanes.elements.ravel()[positions], positions // stream.warps.lanes % stream.warps.count


def _missing_barrier(store: Lanes, load: Lanes) -> Finding:
    name, line = load.view.allocation.name, load.op.site.line
    return Finding(
        "missing-barrier",
        "warning",
        f"line {line} loads from {name} what other warps of the block stored on line {store.op.site.line}, and the "
        "compiler adds no barrier for global memory",
        [Label(load.op.site, f"reads {name}"), Label(store.op.site, f"writes {name}")],
        fix=f"call tl.debug_barrier() before line {line}",
    )

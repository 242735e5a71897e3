"""The tile ops on pointers and on-chip buffers. `retype`, `pointer`, `offset`, `resolve` and `subview` of `ir.views`
apply to them too.

There are no tiles of pointers: an access takes one pointer or buffer, and a tile of offsets in elements. A buffer's
offsets count row-major from its start.
"""

from typing import Any

import numpy as np

from tiletick.sim.columns import sorted_runs
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand
from tiletick.sim.tile.value_ops import COMBINE, TileOp


class Advance(TileOp, name="advance"):
    """Moves a pointer by so many elements."""

    pure = True
    pointer = Operand()
    offset = Operand()


class Access(TileOp):
    """A load, a store or an atomic. Its offsets, its mask and its values have one shape."""

    pointer: Operand
    offsets: OptionalOperand
    mask: OptionalOperand


class LoadHints(TileOp):
    is_async = Attribute(False)
    volatile = Attribute(False)
    unpadded = Attribute(False)
    """The user does not mind what the lanes that are masked off get."""


class AtomicKind(TileOp):
    kind = Attribute[str]()
    """add, max, min, and, or, xor, xchg or cas."""
    semantics = Attribute("acq_rel")


class Load(Access, LoadHints, name="load"):
    pointer = Operand(Mode.READ)
    offsets = OptionalOperand()
    mask = OptionalOperand()
    other = OptionalOperand(data=True)
    """What the lanes that are masked off get, in place of 0. It may be a scalar."""


class Store(Access, name="store"):
    pointer = Operand(Mode.WRITE)
    offsets = OptionalOperand()
    value = Operand(data=True)
    mask = OptionalOperand()


class Atomic(Access, AtomicKind, name="atomic"):
    """Gives the old values."""

    pointer = Operand(Mode.ATOMIC)
    offsets = OptionalOperand()
    value = Operand(data=True)
    compare = OptionalOperand(data=True)
    mask = OptionalOperand()


class Alloc(TileOp, name="alloc"):
    """An on-chip buffer, which the lowering places."""

    layout = Attribute[Any](None)
    """For shared memory: "mma", or a swizzle as (vector, per_phase, max_phase, order)."""


class Read(TileOp, name="read"):
    """A whole buffer, as a tile."""

    buffer = Operand(Mode.READ)


class Write(TileOp, name="write"):
    buffer = Operand(Mode.WRITE)
    value = Operand(data=True)


def update(kind: str, elements: Array, places: Array, values: Array, compare: Array | None = None) -> Array:
    """An atomic op on `elements[places]`, lane after lane. All are flat. Returns what each lane found."""
    old = np.empty(len(places), elements.dtype)
    waiting = np.arange(len(places))
    if kind == "add" and elements.dtype.kind in "iu":  # counters, on which most lanes meet
        order, is_first = sorted_runs(places)
        added = values[order]
        ahead = added.cumsum(dtype=elements.dtype) - added
        old[order] = elements[places[order]] + ahead - ahead[np.maximum.accumulate(waiting * is_first)]
        np.add.at(elements, places, values)
        return old
    while len(waiting):  # each round serves the first lane that waits at each place
        _, first = np.unique(places[waiting], return_index=True)
        lanes, waiting = waiting[first], np.delete(waiting, first)
        found = old[lanes] = elements[places[lanes]]
        new = values[lanes]
        if compare is not None:
            bits = f"u{elements.itemsize}"
            new = np.where(found.view(bits) == compare[lanes].view(bits), new, found)
        elif kind != "xchg":
            new = COMBINE[kind](found, new)
        elements[places[lanes]] = new
    return old

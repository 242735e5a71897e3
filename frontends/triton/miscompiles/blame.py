"""Finds the source lines behind a wrong element, by running both versions of the kernel once more.

The compiler keeps neither the ops of the source nor their layouts, but it keeps most of their values. So for each op
that led to the wrong store we ask whether its values appear anywhere on the compiled kernel's cores. The two part
at the earliest op from which every step to the store has values that are missing.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tiletick.frontends.triton.miscompiles.bounding import BoundingInterpreter, Lanes
from tiletick.frontends.triton.miscompiles.intervals import UNIT, Bounded, Tile, Undecided, range_of, value_of
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.program import Op
from tiletick.sim.tile import memory_ops
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline

_MAX_ELEMENTS = 1 << 24
"""The most values that are kept of either run. Beyond that, only the store is named."""


@dataclass(eq=False)
class Step:
    """One execution of an op, and those that made its operands."""

    op: Op
    tile: Tile
    sources: list["Step"]
    order: int


class Store(NamedTuple):
    step: Step
    block: tuple[int, int, int]


@dataclass
class Sightings:
    """The values that some blocks of the compiled kernel held. Its `add` is a `Settings.probe`."""

    block: int
    parts: list[Array] = field(default_factory=list)
    count: int = 0

    def add(self, block: int, values: Array) -> None:
        if block == self.block and self.count <= _MAX_ELEMENTS:
            self.parts.append(np.unique(values.astype(np.float64)))
            self.count += len(self.parts[-1])


class _Tracer(BoundingInterpreter):
    """Remembers how each value was made, and the last store to one byte."""

    def __init__(self, launch: TileLaunch, contended: dict[int, Array], buffer: int, address: int) -> None:
        super().__init__(launch, contended)
        self.store: Store | None = None
        self._wanted = buffer, address
        self._traced = self.block
        self._steps: dict[int, Step] = {}
        """By the `id` of a tile, which its step keeps alive."""
        self._elements = 0

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        results = super().evaluate(op, operands)
        if self._traced != self.block or self._elements > _MAX_ELEMENTS:
            self._traced, self._steps, self._elements = self.block, {}, 0
        data = operands
        if isinstance(op, memory_ops.Access):
            data = [tile for role, tile in op.by_role(operands).items() if role in ("value", "other")]
        sources = [self._steps[id(tile)] for tile in data if id(tile) in self._steps]
        if isinstance(op, memory_ops.Store | memory_ops.Atomic):
            lanes, (buffer, address) = Lanes.of(op, operands), self._wanted
            width = lanes.pointer.dtype.numpy.itemsize
            if lanes.pointer.number == buffer and ((address - lanes.addresses) // width == 0).any():
                self.store = Store(Step(op, None, sources, len(self._steps)), self.block)
        for tile in results[: len(op.results)]:
            if isinstance(tile, np.ndarray | np.generic | Bounded) and id(tile) not in self._steps:
                self._steps[id(tile)] = Step(op, tile, sources, len(self._steps))
                self._elements += value_of(tile).size
        return results


def reference_store(launch: TileLaunch, contended: dict[int, Array], buffer: int, address: int) -> Store | None:
    """The last store of the reference to a byte."""
    tracer = _Tracer(launch, contended, buffer, address)
    with suppress(Undecided, InputError):
        tracer.run()
    return tracer.store


def compiled_store(timeline: Timeline, names: set[str], address: int) -> int | None:
    """The row of the compiled kernel that last wrote a byte. `names` are those of the buffer's allocations."""
    accesses = timeline.accesses
    ours = np.array([each.given and each.name in names for each in timeline.allocations], bool)
    extent = np.array([pattern.extent for pattern in timeline.patterns], np.int64)[accesses.pattern]
    near = ours[accesses.allocation] & (accesses.address <= address) & (address < accesses.address + extent)
    candidates = np.flatnonzero(near & np.isin(accesses.mode, (Mode.WRITE, Mode.ATOMIC)))
    for access in candidates[np.argsort(-timeline.rows.start[accesses.row[candidates]], kind="stable")]:
        pattern = timeline.patterns[accesses.pattern[access]]
        into = address - accesses.address[access] - pattern.offsets()
        if ((into >= 0) & (into < pattern.run)).any():
            return int(accesses.row[access])
    return None


def first_parting(store: Step, sightings: Sightings) -> Step | None:
    """None if the compiled kernel had every value that the store needs, so that it only misplaced them."""
    if not sightings.parts or sightings.count > _MAX_ELEMENTS:
        return None
    seen = np.unique(np.concatenate(sightings.parts))
    first, visited, waiting = None, set(), deque(store.sources)
    while waiting:
        if (step := waiting.popleft()) in visited:
            continue
        visited.add(step)
        if isinstance(step.op, Constant) or step.op.results[0].dtype.bits == 1:
            waiting += step.sources  # a mask's two values say nothing
        elif _is_missing(step.tile, seen):
            first = step if first is None or step.order < first.order else first
            waiting += step.sources
    return first


def _is_missing(tile: Tile, seen: Array) -> bool:
    low, high = (np.ravel(end) for end in range_of(tile))
    finite = np.isfinite(low) & np.isfinite(high) & ((low > 0) | (high < 0))  # padding need not be held at all
    slack = 4 * UNIT * np.abs(low[finite])
    found = np.searchsorted(seen, high[finite] + slack, "right") > np.searchsorted(seen, low[finite] - slack)
    return not found.all()

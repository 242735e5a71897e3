"""A census of a launch: what each of its programs will do, worked out for all of them at once and without time.

A sample may miss the pattern of uneven work, such as the triangles of causal attention or the empty rows of a padded
batch. The census shows that pattern. It evaluates only what controls a program or places its global accesses.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.engine.launch import Launch, Stream
from tiletick.sim.evaluation.evaluator import Evaluator, Given, LaneValues, trips_of
from tiletick.sim.evaluation.views import ONE, ZERO, Views, uniform
from tiletick.sim.ir.control import ControlOp, ForOp, IfOp, LoopOp
from tiletick.sim.ir.dataflow import inductions
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, Layout, MemoryId, layout
from tiletick.sim.ir.program import Block, MachineOp, Op
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.memory.buffer import Buffer

_MOST_TURNS = 1 << 14
"""Of all inner loops together. After that, one iteration of a loop stands for the rest."""
_MOST_ACCESSES = 1 << 25
"""To keep the addresses of."""


class Transfer(NamedTuple):
    """One global access, as each of the `programs` makes it."""

    memory: MemoryId
    write: bool
    programs: Array
    addresses: Array
    layouts: Sequence[Layout]
    which: Array
    """The place in `layouts` of each."""


@dataclass
class Work:
    """Arrays have an entry for each program. A block, or an iteration of a persistent loop, counts as a program."""

    present: Array
    """False for an iteration that its block does not have."""
    ops: dict[Hashable, Array] = field(default_factory=dict)
    """The target's ops that it runs in each basic block."""
    moved: dict[Hashable, Array] = field(default_factory=dict)
    """The bytes of global memory that each op moves."""
    transfers: list[Transfer] = field(default_factory=list)
    """In program order."""
    complete: bool = True
    """False if a path or an address could not be told."""
    beyond_cache: Array | None = None
    """The bytes that it moves to and from main memory, if the target has worked them out."""

    steps: Array | None = None
    """About when it starts, counted in waves, if that is not simply in its own wave."""

    def timetable(self, width: int) -> Array:
        return np.arange(len(self.present)) // width if self.steps is None else self.steps

    def total(self, parts: dict[Hashable, Array]) -> Array:
        return sum(parts.values(), np.zeros(len(self.present)))

    def totals(self) -> Array:
        """A column for the ops, one for the bytes, and one for the bytes beyond the cache."""
        far = np.zeros(len(self.present)) if self.beyond_cache is None else self.beyond_cache
        return np.column_stack([self.total(self.ops), self.total(self.moved), far])

    def details(self) -> Array:
        """A column for each different way in which programs vary: in a path, in bytes, or in moving none at all."""
        moving = [np.sign(size) for size in self.moved.values()]
        columns = {}
        for column in (*self.ops.values(), *self.moved.values(), *moving):
            if np.ptp(column[self.present]):
                scaled = (column / column.max()).astype(np.float32)
                columns[scaled.tobytes()] = scaled
        return np.column_stack([np.zeros((len(self.present), 0)), *columns.values()])


class Census(Evaluator[LaneValues]):
    """Of one copy of one stream. A target whose ops do not take views of all that they touch makes a subclass."""

    def __init__(self, launch: Launch, stream: Stream, copy: int, blocks: Array, work: Work) -> None:
        """`blocks` has the block of each program."""
        self._body, self._work, self._size = stream.body, work, len(blocks)
        self._sources = DefUse(stream.body).sources_and_controls
        roots = [value for op in stream.body.walk() for value in self._roots(op)]
        super().__init__(reachable(roots, self._sources, lambda value: value.space in (None, GLOBAL)))
        self.trips = np.zeros(len(blocks), np.int64)
        """Of the loop that `count` was given."""
        self._buffers = {buffer.number: buffer for buffer in launch.buffers}
        self._lanes = LaneValues()
        self._lanes.start(stream.body, launch.arguments, [launch.blocks], blocks, uniform(copy), stream.copies)
        self._issued = cache(lambda block: sum(isinstance(op, MachineOp) and self._issues(op) for op in block.ops))
        self._global_operands = cache(_global_operands)
        self._loop: ForOp | None = None
        self._iterations: Array | None = None
        self._counting = True
        self._repeats: Any = 1.0
        """How many iterations the present one stands for."""
        self._turns_left, self._accesses_left = _MOST_TURNS, _MOST_ACCESSES

    def count(self, loop: ForOp | None = None, iterations: Array | None = None) -> "Census":
        """Adds to the work. With a `loop`, each program is one of its `iterations`; with none, it finds the `trips`."""
        self._loop, self._iterations, self._counting = loop, iterations, loop is None
        self.run(self._body, self._lanes, np.ones(self._size, bool))
        return self

    def _roots(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ControlOp):
            return op.control_operands
        return self._placing(op) if isinstance(op, MachineOp) else ()

    def _placing(self, op: MachineOp) -> Sequence[Value]:
        """The operands that decide which bytes of global memory it moves."""
        return [value for value in op.operands if value.space == GLOBAL]

    def _issues(self, op: MachineOp) -> bool:
        """Whether it counts as an instruction."""
        return True

    def _add(self, parts: dict[Hashable, Array], key: Hashable, amount: Array) -> None:
        if self._counting:
            parts[key] = parts.get(key, 0) + amount * self._repeats

    def _buffer(self, views: Views) -> Buffer | None:
        """None unless all programs have the same one."""
        return self._buffers.get(views.memory.item()) if len(views.memory) == 1 else None

    def block(self, block: Block, lanes: LaneValues, active: Array) -> None:
        super().block(block, lanes, active)
        if issued := self._issued(block):
            self._add(self._work.ops, block, active * issued)

    def visits(self, op: Op) -> bool:
        return isinstance(op, (ControlOp, MachineOp))

    def visit(self, op: Op, lanes: LaneValues, active: Array) -> None:
        for value, is_written in self._global_operands(op) if self._counting else ():
            views, bits = lanes[value], value.dtype.bits
            if views is None or (buffer := self._buffer(views)) is None:
                self._work.complete = False
                continue
            shape = [np.maximum(count, 0) for count in views.shape]  # a negative size is the run's to report
            sizes = (prod(shape, start=ONE) * bits + 7) // 8 * active
            self._add(self._work.moved, op, sizes)
            programs = np.flatnonzero(sizes)
            self._accesses_left -= len(programs)
            if self._accesses_left < 0:
                self._work.complete = False
                continue
            backwards = (np.minimum((count - 1) * stride, 0) for count, stride in zip(shape, views.strides))
            lowest = views._replace(offset=sum(backwards, views.offset)).address(bits)
            addresses = np.broadcast_to(lowest, self._size)[programs]
            layouts, which = _layouts(value.dtype, [*shape, *views.strides], programs)
            transfer = Transfer(buffer.allocation.memory, is_written, programs, addresses, layouts, which)
            self._work.transfers.append(transfer)

    def runs_if_unknown(self, op: Op) -> int:
        if not isinstance(op, IfOp) or any(map(_is_costly, inside(op))):
            self._work.complete = False
        return 1

    def may_go_back(self, branch: Op, turns: int) -> bool:
        self._work.complete = False
        return False

    def loop(self, op: LoopOp, lanes: LaneValues, active: Array) -> Given:
        if not isinstance(op, ForOp) or (trips := trips_of(op, lanes)) is None:
            return self.in_turn(op, lanes, active, self._take_turn)
        trips = trips * active
        if op is self._loop:
            self.trips = trips
            if self._iterations is not None:
                self._counting = True
                self._skip_to(op, self._iterations, lanes, self._iterations < trips)
                self._counting = False
        elif trips.max() > self._turns_left:
            self._work.complete = False
            repeats, self._repeats = self._repeats, self._repeats * trips
            self._skip_to(op, trips // 2, lanes, trips > 0)
            self._repeats = repeats
        else:
            self._turns_left -= int(trips.max())
            return self.in_turn(op, lanes, active, lambda *_: True)
        return ()

    def _take_turn(self, number: int, carried: Given, running: Array) -> bool:
        if not self._turns_left:
            return False
        self._turns_left -= 1
        return True

    def _skip_to(self, loop: ForOp, numbers: Array, lanes: LaneValues, active: Array) -> None:
        """Goes straight to one iteration. A carried value that does not grow by a fixed amount stays as it began.

        Such a value only picks a slot or a flag, or else the loop would not be sampled.
        """
        amounts = inductions(loop, self._body)
        invariant = reachable(amounts.values(), self._sources)
        for op, function, _ in self.steps(loop.body):  # the body may be where an amount is computed
            if function and not invariant.isdisjoint(op.results):
                self.compute(op, function, lanes)
        carried = []
        for value, first in zip(loop.arguments, self.passed(loop.initial, lanes)):
            by = lanes[amounts[value]] if value in amounts else None
            carried.append(first if first is None or by is None else (first + numbers * by).astype(first.dtype))
        self.iteration(loop, numbers, carried, lanes, active)


def work_of_blocks(launch: Launch, census: type[Census] = Census) -> Work:
    work = Work(np.ones(launch.blocks, bool))
    for stream in launch.kernel.streams:
        for copy in range(stream.copies):
            census(launch, stream, copy, np.arange(launch.blocks), work).count()
    return work


def work_of_iterations(launch: Launch, loops: Sequence[ForOp]) -> Work | None:
    """`loops` has one for each stream. Iteration `i` of block `b` is the program `i * blocks + b`.

    None if the trip counts cannot be told, or differ between the threads of a block.
    """
    threads = [(s, loop, copy) for s, loop in zip(launch.kernel.streams, loops) for copy in range(s.copies)]
    blocks, unused = np.arange(launch.blocks), Work(np.ones(launch.blocks, bool))
    trips = np.array([Census(launch, s, copy, blocks, unused).count(loop).trips for s, loop, copy in threads])
    if not trips.any() or np.ptp(trips, axis=0).any():
        return None
    iterations, blocks = np.divmod(np.arange(trips.max() * launch.blocks), launch.blocks)
    work = Work(iterations < trips[0, blocks])
    for stream, loop, copy in threads:
        Census(launch, stream, copy, blocks, work).count(loop, iterations)
    # A block with light programs gets ahead of the others.
    totals = work.totals()[:, :2]
    load = (totals / np.maximum(totals[work.present].mean(axis=0), 1e-9)).mean(axis=1).reshape(-1, launch.blocks)
    work.steps = (np.cumsum(load, axis=0) - load).round().astype(np.int64).ravel()
    return work


def _global_operands(op: Op) -> list[tuple[Value, bool]]:
    """Each, and whether it is written."""
    written = {touch.buffer for touch in op.touches() if touch.mode is not Mode.READ}
    return [(value, value in written) for value in op.operands if value.space == GLOBAL]


def _is_costly(op: Op) -> bool:
    """Unlike a flag or a barrier, which has no buffer."""
    return isinstance(op, MachineOp) and any(value.space or value.shape for value in op.operands)


def _layouts(dtype: DType, columns: Sequence[Array], programs: Array) -> tuple[list[Layout], Array]:
    """From sizes and then strides: the distinct layouts that the programs have, and each one's place among them."""
    columns = [column if len(column) == 1 else column[programs] for column in columns]
    which, firsts = np.zeros(len(programs), np.int64), ZERO[: len(programs)]
    for column in columns:
        if len(column) > 1 and (span := int(np.ptp(column))):
            codes = which * (span + 1) + (column - column.min())
            _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
    rows = [tuple(column.item(first if len(column) > 1 else 0) for column in columns) for first in firsts.tolist()]
    rank = len(columns) // 2
    return [layout(dtype, row[:rank], row[rank:]) for row in rows], which

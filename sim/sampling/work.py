"""A census of a launch: what each of its programs will do, worked out for all of them at once and without time.

A sample may miss the pattern of uneven work, such as the triangles of causal attention or the empty rows of a padded
batch. The census shows that pattern. It evaluates only what steers a program or places its global accesses, with a
numpy array in place of each scalar. What it cannot know is None.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch, Stream
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.dataflow import inductions
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.layout import GLOBAL, Layout, View
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import (
    POSITION_OPS,
    SCALAR_OPS,
    VIEW_OPS,
    control_operands,
    is_target_op,
    sources_of,
    tile_function,
)
from tiletick.sim.sampling.view_arrays import Views, view_function

_MOST_TURNS = 1 << 14
"""Of all inner loops together. After that, one iteration of a loop stands for the rest."""
_MOST_ACCESSES = 1 << 25
"""To keep the addresses of."""


class Transfer(NamedTuple):
    """One global access, as each of the `programs` makes it."""

    memory: str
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
    ops: dict[Any, Array] = field(default_factory=dict)
    """The target's ops that it runs in each basic block."""
    moved: dict[Any, Array] = field(default_factory=dict)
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

    def total(self, parts: dict[Any, Array]) -> Array:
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


class Census:
    """Of one copy of one stream. A target whose ops do not take views of all that they touch overrides `_target`."""

    def __init__(self, launch: Launch, stream: Stream, copy: int, blocks: Array, work: Work) -> None:
        """`blocks` has the block of each program."""
        self.trips = np.zeros(len(blocks), np.int64)
        """Of the loop that `count` was given."""
        self._body, self._work, self._size = stream.body, work, len(blocks)
        self._position: dict[str, Any] = {"block_index": blocks, "block_count": launch.blocks}
        self._position |= {"sub_index": copy, "sub_count": stream.copies}
        self._needed = reachable(self._wanted(), sources_of(stream.body, steered=True) | _passed_on(stream.body))
        self._values: dict[Value, Any] = {}
        self._functions: dict[Op, Callable[..., Any]] = {}
        self._loop: Op | None = None
        self._iterations: Array | None = None
        self._counting = True
        self._repeats: Any = 1.0
        """How many iterations the present one stands for."""
        self._turns_left, self._accesses_left = _MOST_TURNS, _MOST_ACCESSES
        for parameter, given in zip(stream.body.entry.arguments, launch.arguments):
            if isinstance(given, View):
                self._values[parameter] = Views.of(given) if given.space == GLOBAL else None
            else:
                self._values[parameter] = np.array(given).astype(parameter.dtype.numpy)

    def count(self, loop: Op | None = None, iterations: Array | None = None) -> "Census":
        """Adds to the work. With a `loop`, each program is one of its `iterations`; with none, it finds the `trips`."""
        self._loop, self._iterations, self._counting = loop, iterations, loop is None
        with np.errstate(all="ignore"):
            self._region(self._body, [], np.ones(self._size, bool))
        return self

    def _wanted(self) -> Iterable[Value]:
        for op in self._body.walk():
            yield from op.operands[:1] if op.name == "cond_branch" else control_operands(op)
            if is_target_op(op):
                yield from (value for value in op.operands if value.space == GLOBAL)

    def _region(self, region: Region, arguments: Sequence[Any], active: Array) -> list[Any]:
        """Returns what it yields. Its basic blocks are taken in order, each by the programs that have reached it."""
        entered = {region.entry: (active, list(arguments))}
        results: list[Any] | None = None
        for number, block in enumerate(region.blocks):
            if block not in entered:
                continue
            active, arguments = entered[block]
            self._values.update(zip(block.arguments, arguments))
            self._ops(block, active)
            last = block.ops[-1] if block.ops else None
            if last and last.successors:
                for successor, taking, passed in self._edges(last, active):
                    self._work.complete &= successor in region.blocks[number + 1 :]
                    others, theirs = entered.get(successor, (False, passed))
                    entered[successor] = others | taking, _chosen(taking, passed, theirs)
            elif last and last.name in ("yield", "condition"):
                given = self._given(last.operands)
                results = given if results is None else _chosen(active, given, results)
        return results or []

    def _edges(self, op: Op, active: Array) -> list[tuple[Block, Array, list[Any]]]:
        if op.name == "branch":
            return [(op.successors[0], active, self._given(op.operands))]
        passed = [self._given(op.group(role)) for role in ("true", "false")]
        return list(zip(op.successors, self._sides(op, active), passed))

    def _sides(self, op: Op, active: Array) -> list[Array]:
        if (condition := self._values.get(op.operands[0])) is None:
            self._work.complete &= not (op.successors or any(map(_is_costly, inside(op))))
            return [active, active]
        return [active & (condition != 0), active & (condition == 0)]

    def _given(self, values: Sequence[Value]) -> list[Any]:
        return [self._values.get(value) for value in values]

    def _ops(self, block: Block, active: Array) -> None:
        issued = 0
        for op in block.ops:
            if op.name in ("for", "if", "while", "scope"):
                results = getattr(self, f"_{op.name}")(op, self._given(op.operands), active)
                self._values.update(zip(op.results, results or [None] * len(op.results)))
            elif is_target_op(op):
                issued += self._issued(op)
                self._target(op, active)
            elif op.results and op.results[0] in self._needed:
                self._values[op.results[0]] = self._pure(op, self._given(op.operands))
        if issued:
            self._add(self._work.ops, block, active * issued)

    def _issued(self, op: Op) -> int:
        return 1

    def _add(self, parts: dict[Any, Array], key: Any, amount: Array) -> None:
        if self._counting:
            parts[key] = parts.get(key, 0) + amount * self._repeats

    def _pure(self, op: Op, operands: Sequence[Any]) -> Any:
        if op.name in POSITION_OPS:
            return np.asarray(self._position[op.name]).astype(op.results[0].dtype.numpy)
        if any(operand is None for operand in operands) or op.name in ("resolve", "allocate"):
            return None
        if op.name == "select" and op.results[0].space:
            return _chosen(operands[0], operands[1:2], operands[2:])[0]
        if op not in self._functions:
            scalar = op.name in SCALAR_OPS or op.name == "constant"
            self._functions[op] = tile_function(op) if scalar or op.name not in VIEW_OPS else view_function(op)
        try:
            return self._functions[op](*operands)
        except (InputError, ArithmeticError, LookupError, ValueError):
            return None  # if a program does reach it, the run reports the fault

    def _target(self, op: Op, active: Array) -> None:
        for value, role in zip(op.operands, op.roles):
            if value.space != GLOBAL or not self._counting:
                continue
            if (views := self._values.get(value)) is None:
                self._work.complete = False
                continue
            sizes = views.by_layout(lambda form: form.nbytes) * active
            self._add(self._work.moved, op, sizes)
            programs = np.flatnonzero(sizes)
            self._accesses_left -= len(programs)
            if self._accesses_left < 0:
                self._work.complete = False
                continue
            addresses, which = (np.broadcast_to(x, self._size)[programs] for x in (views.lowest(), views.which))
            write = role == "dst" or "store" in op.name
            self._work.transfers.append(
                Transfer(views.allocation.memory, write, programs, addresses, views.layouts, which)
            )

    def _scope(self, op: Op, operands: list[Any], active: Array) -> list[Any]:
        return self._region(op.regions[0], operands, active)

    def _if(self, op: Op, operands: list[Any], active: Array) -> list[Any]:
        ways = zip(op.regions, self._sides(op, active))
        given = [self._region(region, [], side) for region, side in ways if region.blocks and side.any()]
        if operands[0] is None or not given:
            return []
        return _chosen(operands[0], *given) if len(given) == 2 else given[0]

    def _for(self, op: Op, operands: list[Any], active: Array) -> list[Any]:
        lower, upper, step, *carried = operands
        if lower is None or upper is None or step is None:
            return self._unknown_loop(op, active)
        trips = np.maximum(-((lower.astype(np.int64) - upper) // np.maximum(step, 1)), 0) * active
        if op is self._loop:
            self.trips = trips
            if self._iterations is not None:
                self._counting = True
                self._iteration(op, operands, self._iterations, self._iterations < trips)
                self._counting = False
            return []
        most = int(trips.max())
        if most > self._turns_left:
            self._work.complete = False
            repeats, self._repeats = self._repeats, self._repeats * trips
            self._iteration(op, operands, trips // 2, trips > 0)
            self._repeats = repeats
            return []
        self._turns_left -= most
        for trip in range(most):
            running = trips > trip
            index = np.asarray(lower + trip * step).astype(lower.dtype)
            given = self._region(op.regions[0], [index, *carried], running)
            carried = given if (running == active).all() else _chosen(running, given, carried)
        return list(carried)

    def _iteration(self, op: Op, operands: list[Any], numbers: Array, active: Array) -> None:
        """Goes straight to one iteration. A carried value that does not grow by a fixed amount stays as it began.

        Such a value only picks a slot or a flag, or else the loop would not be sampled.
        """
        lower, _, step, *initial = operands
        steps = inductions(op, self._body)
        carried = []
        for value, first in zip(op.regions[0].entry.arguments[1:], initial):
            by = self._invariant(steps[value], op) if value in steps else None
            carried.append(first if first is None or by is None else (first + numbers * by).astype(first.dtype))
        self._region(op.regions[0], [(lower + numbers * step).astype(lower.dtype), *carried], active)

    def _invariant(self, value: Value, loop: Op) -> Any:
        """A value that no iteration changes, even if the loop's body is where it is computed."""
        maker = next((op for op in inside(loop) if value in op.results), None)
        if maker is None or maker.regions or is_target_op(maker):
            return self._values.get(value)
        return self._pure(maker, [self._invariant(operand, loop) for operand in maker.operands])

    def _while(self, op: Op, operands: list[Any], active: Array) -> list[Any]:
        running, results = active, None
        while self._turns_left > 0:
            self._turns_left -= 1
            condition, *passed = self._region(op.regions[0], operands, running)
            if condition is None:
                break
            results = passed if results is None else _chosen(running, passed, results)
            running = running & (condition != 0)
            if not running.any():
                return results
            operands = self._region(op.regions[1], passed, running)
        return self._unknown_loop(op, running)

    def _unknown_loop(self, op: Op, active: Array) -> list[Any]:
        self._work.complete = False
        for region in op.regions:
            self._region(region, [None] * len(region.entry.arguments), active)
        return []


def work_of_blocks(launch: Launch, census: type[Census] = Census) -> Work:
    work = Work(np.ones(launch.blocks, bool))
    for stream in launch.kernel.streams:
        for copy in range(stream.copies):
            census(launch, stream, copy, np.arange(launch.blocks), work).count()
    return work


def work_of_iterations(launch: Launch, loops: Sequence[Op]) -> Work | None:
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


def _passed_on(body: Region) -> dict[Value, list[Value]]:
    """What branches give to the arguments of the basic blocks that they go to."""
    sources = defaultdict(list)
    for op in body.walk():
        groups = [op.group("true"), op.group("false")] if op.name == "cond_branch" else [list(op.operands)]
        for successor, values in zip(op.successors, groups):
            for argument, value in zip(successor.arguments, values):
                sources[argument].append(value)
    return sources


def _is_costly(op: Op) -> bool:
    """Unlike a flag or a barrier, which has no buffer."""
    return is_target_op(op) and any(value.space or value.shape for value in op.operands)


def _chosen(condition: Array, these: Sequence[Any], those: Sequence[Any]) -> list[Any]:
    def one(this: Any, that: Any) -> Any:
        if this is that:
            return this
        if this is None or that is None:
            return None
        if isinstance(this, Views):
            return this.where(condition, that)
        lanes = (1,) * (max(this.ndim, that.ndim) - 1)  # a tile's axes follow that of the programs
        return np.where(np.reshape(condition, np.shape(condition) + lanes), this, that)

    return list(map(one, these, those))

"""Looks for colliding lanes in a launch, for machines that carry out a store as whole transfers and see no lanes.

Most stores are cleared at once, because their strides keep the lanes apart. For the others, the part of the program
that makes their addresses is interpreted, on copies of any memory that it changes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arithmetic import ArithOp, Constant
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import all_blocks, with_own_ops
from tiletick.sim.ir.values import Value
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile.addresses import BlockAccess, BlockStore, Index, block_accesses
from tiletick.sim.tile.collisions import Collisions, repeats
from tiletick.sim.tile.interpreter import Interpreter, Pointer
from tiletick.sim.tile.memory_ops import Atomic, Load, Read, Store, Write
from tiletick.sim.tile.program import SHARED, TileLaunch, TileProgram
from tiletick.sim.tile.program_ops import Assert, Barrier, Hint, NumPrograms, Print, ProgramId
from tiletick.sim.tile.tidy import tidy
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.folding import Folding

_MOST_POLLS = 10_000
"""A program that polls more often than this is waiting for a later one, which has not run yet."""
_ANY_BUFFER = "any"
"""Stands for the memory of a pointer that is made from a number."""


class Search(NamedTuple):
    findings: list[Finding]
    unchecked: list[str]


def search_collisions(launch: TileLaunch) -> Search:
    """Call it before the launch changes its buffers."""
    if launch.program not in _stores:
        _stores[launch.program] = _Stores(launch.program)
    if not (suspects := _stores[launch.program].suspects(launch)):
        return Search([], [])
    collisions, programs = Collisions(launch.program.body), prod(launch.grid)
    tracer = _Tracer(launch, suspects, collisions, with_values=False)
    traced = tracer.trace()
    if loaded := {store.site for store in tracer.colliding if collisions.has_loaded_addresses(store)}:
        _Tracer(launch, loaded, collisions, with_values=True).trace()
    lines = ", ".join(map(str, sorted({site.line for site in suspects})))
    left = f"{launch.program.name}: colliding lanes (line {lines}) were looked for in {traced} of {programs} programs"
    return Search(collisions.findings(), [left] * (traced < programs))


class _Stores:
    """The strides of a program's stores."""

    def __init__(self, program: TileProgram) -> None:
        self._body = block_accesses(program).body
        self._accesses = [(op.site, op.access) for op in self._body.walk() if isinstance(op, BlockStore)]

    def suspects(self, launch: TileLaunch) -> set[Site]:
        """The stores whose strides, as this launch has them, do not show that their lanes are apart."""
        numbers = self._constants(launch)
        return {site for site, access in self._accesses if not _keeps_lanes_apart(access, numbers)}

    def _constants(self, launch: TileLaunch) -> dict[Index, int]:
        """The scalars that are the same in every program and iteration."""
        given = zip(self._body.entry.arguments, launch.arguments)
        numbers: dict[Index, Any] = {value: number for value, number in given if not isinstance(number, View)}
        for op in self._body.walk():
            number = None
            if isinstance(op, Constant):
                number = op.value
            elif isinstance(op, NumPrograms):
                number = launch.grid[op.axis]
            elif isinstance(op, ProgramId) and launch.grid[op.axis] == 1:
                number = 0
            elif isinstance(op, ArithOp) and not op.result.shape and all(each in numbers for each in op.operands):
                number = op.fold([numbers[each] for each in op.operands])
            if number is not None:
                numbers[op.results[0]] = number
        return numbers


_stores: WeakKeyDictionary[TileProgram, _Stores] = WeakKeyDictionary()


def _keeps_lanes_apart(access: BlockAccess, numbers: dict[Index, int]) -> bool:
    """Whether each stride is longer than all the shorter ones reach."""
    if prod(access.shape) == 1:
        return True
    if access.lookups:
        return False
    axes = []
    for axis in range(len(access.shape)):
        if (digits := _digits(access, axis, numbers)) is None:
            return False
        axes += [(abs(stride), count) for stride, count in digits if count > 1]
    reach = 0
    for stride, count in sorted(axes):
        if stride <= reach:
            return False
        reach += stride * (count - 1)
    return True


def _digits(access: BlockAccess, axis: int, numbers: dict[Index, int]) -> list[tuple[int, int]] | None:
    """An axis as strides and counts: one pair, or one for each digit if its index is split by `//` and `%`.

    None if they are not the same in every program, or the divisors are no multiples of each other.
    """

    def known(index: Index) -> int | None:
        return numbers.get(index) if isinstance(index, Value) else index

    stride, lower, upper = (known(part[axis]) for part in (access.strides, access.lower, access.upper))
    count = (access.shape[axis] if upper is None else upper) - (lower or 0)
    if count <= 1:
        return []
    steps = [step for step in access.steps if step.axis == axis]
    if stride is None or len({step.start for step in steps}) > 1:
        return None
    jumps = Counter({1: stride})
    for step in steps:
        divisor, jump = known(step.divisor), known(step.jump)
        if divisor is None or jump is None or divisor < 1:
            return None
        jumps[divisor] += jump
    places = sorted(jumps)
    if any(higher % place for place, higher in pairwise(places)):
        return None
    counts = [*(higher // place for place, higher in pairwise(places)), ceil_div(count - 1, places[-1]) + 1]
    strides = [sum(jump * (place // divisor) for divisor, jump in jumps.items()) for place in places]
    return list(zip(strides, counts))


class _Slice:
    """What the addresses and masks of the suspects need of a program, with the writes that those may read."""

    def __init__(self, launch: TileLaunch, suspects: set[Site], with_values: bool) -> None:
        self._program = launch.program.body
        self._suspects, self._with_values = suspects, with_values
        self._sources = DefUse(self._program).sources
        given = zip(self._program.entry.arguments, launch.arguments)
        self._memories = {value: view.allocation.memory for value, view in given if isinstance(view, View)}
        self.read: set[object] = set()
        """The memories that it reads: global ones by their keys, and on-chip buffers."""
        while True:
            self._build()
            loads = (op for op in self.body.walk() if isinstance(op, Load | Read | Atomic))
            if (read := {memory for op in loads for memory in self._reached(op)}) <= self.read:
                break
            self.read |= read
        self.written = {memory for op in self.effective for memory in self._reached(op)}

    def _reached(self, op: Op) -> set[object]:
        pointers = reachable([touch.buffer for touch in op.touches()], self._sources, lambda value: value.space)
        roots = (value for value in pointers if not any(source.space for source in self._sources[value]))
        return {self._memories.get(root, _ANY_BUFFER if root.space == GLOBAL else root) for root in roots}

    def _build(self) -> None:
        self.body: Region = with_own_ops(self._program)
        self.originals = dict(zip(self.body.walk(), self._program.walk()))
        self.effective: set[Op] = set()
        """The writes that are carried out."""
        used = {value for op in self.body.walk() for value in op.operands}
        for block in all_blocks(self.body.entry):
            ops = []
            for op in block.ops:
                if isinstance(op, Store | Atomic | Write) and (
                    self._reached(op) & self.read or not used.isdisjoint(op.results)
                ):
                    self.effective.add(op)
                elif isinstance(op, Store) and op.site in self._suspects and op.offsets:
                    if not self._with_values:  # its offsets stand in, so that the arithmetic of its value is dropped
                        op.value = op.offsets
                elif isinstance(op, Store | Atomic | Write | Print | Assert | Hint | Barrier):
                    continue
                ops.append(op)
            block.ops = ops
        tidy(self.body)


class _Tracer(Interpreter):
    """Runs the slice, a program at a time. It reports collisions, or else compares the values of those reported."""

    def __init__(self, launch: TileLaunch, suspects: set[Site], collisions: Collisions, *, with_values: bool) -> None:
        self._slice = _Slice(launch, suspects, with_values)
        self._suspects, self._collisions, self._with_values = suspects, collisions, with_values
        written = self._slice.written
        buffers = [
            each.snapshot() if written & {each.allocation.memory, _ANY_BUFFER} else each for each in launch.buffers
        ]
        super().__init__(replace(launch, program=replace(launch.program, body=self._slice.body), buffers=buffers))
        self.colliding: set[Store] = set()
        self._polls = self._number = 0

    def trace(self) -> int:
        """Returns how many programs it has been through to their end."""
        with np.errstate(all="ignore"):
            return sum(map(self._run_program, range(prod(self.launch.grid))))

    def _run_program(self, number: int) -> bool:
        """False if the program stops early, at a fault that the run itself will report or to wait for others."""
        x, y, z = map(int, np.unravel_index(number, self.launch.grid[::-1])[::-1])
        self._number, self._polls, self.steps = number, 0, 0
        try:
            return not self._reaches_barrier(self._start((x, y, z)))
        except InputError:
            return False

    def _argument(self, parameter: Value, given: View | int | float) -> Any:
        if isinstance(given, View) and not self._slice.read & {given.allocation.memory, _ANY_BUFFER}:
            # Its bytes may be many, and made only when they are asked for.
            return Pointer(given.allocation.name, np.zeros(0, np.uint8), given.address, parameter.dtype, 0)
        return super()._argument(parameter, given)

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if isinstance(op, Store):
            self._polls = 0
            if op.site in self._suspects:
                self._check(cast(Store, self._slice.originals[op]), **op.by_role(operands))
            if op not in self._slice.effective:
                return ()
        elif isinstance(op, Atomic) or (isinstance(op, Load) and op.volatile):
            self._polls += 1
            if self._polls > _MOST_POLLS:
                raise InputError("it waits for another program", op.site)
        return super().evaluate(op, operands)

    def _check(self, store: Store, pointer: Pointer, value: Any, offsets: Any = 0, mask: Any = True) -> None:
        places, active = np.broadcast_arrays(offsets, mask)
        if not (repeats(places[active]) and (collision := self._collisions.find(store, places, active))):
            return
        self.colliding.add(store)
        if self._with_values:
            self._collisions.compare(store, places[active], np.broadcast_to(value, places.shape)[active])
            return
        element = pointer.byte // pointer.dtype.numpy.itemsize + int(places.flat[collision.lanes[0]])
        space = GLOBAL if store.pointer.space == GLOBAL else SHARED
        program = Folding(self.launch.grid).program_name(self._number)
        self._collisions.report(store, collision, pointer.name, space, element, program)

"""The footprint analysis: which bytes each program of a launch reads and writes, and so who shares what.

Two programs share a load if it gives them the same blocks in the same iterations, however the kernel spells its
indices. A value that depends on memory is unknown, and a load that depends on one is irregular.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tiletick.hw.spatial.lowering.outline import Outline
from tiletick.sim.dtypes import Array
from tiletick.sim.evaluation.evaluator import Evaluator, Given, LaneValues, trips_of
from tiletick.sim.evaluation.views import Views, memory_number
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.control import ControlOp, ForOp, LoopOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import POINTER_SHIFT
from tiletick.sim.tile.addresses.blocks import BlockAccess, BlockAtomic, BlockLoad, BlockStore
from tiletick.sim.tile.program import TileLaunch

_MAX_ITERATIONS = 1 << 13
_MAX_LANE_ITERATIONS = 1 << 26
"""Past either, a loop is taken as unknown."""
_FAR = 1 << 62
_MIX = np.int64(0x2545F4914F6CDD1D)


@dataclass(eq=False)
class Usage:
    """Of one transfer. Arrays have an entry for each program, with x varying fastest."""

    signature: Array
    """Equal for programs to which it gives the same data at the same points."""
    bytes: Array
    low: Array
    high: Array
    """The addresses that it has touched lie between these."""
    regular: bool = True
    written: bool = False
    """For a load: some program may write what it reads."""
    follows: bool = False
    """For a load: it may have to see an earlier store."""


class Footprints(Evaluator[LaneValues]):
    def __init__(self, outline: Outline, launch: TileLaunch) -> None:
        body = Region([outline.body])
        self._placing = {op: _placing(op) for op in outline.transfers}
        roots = [value for op in body.walk() if isinstance(op, ControlOp) for value in op.control_operands]
        roots += [value for values in self._placing.values() for value in values]
        super().__init__({value for value in reachable(roots, DefUse(body).sources_and_controls) if not value.shape})
        self._outline, self._launch = outline, launch
        self.programs = count = prod(launch.grid)
        self.usages = {
            op: Usage(np.zeros(count, np.int64), np.zeros(count), np.full(count, _FAR), np.full(count, -_FAR))
            for op in outline.transfers
        }
        self.runs: dict[Block, Array] = {block: np.zeros(count) for block, _ in outline.places.values()}
        """How often each program runs a block. An unknown loop counts as two trips."""
        self.trips: dict[Op, int | None] = {}
        """Of each `for`, if they are always the same."""
        self._stores = {op: usage for op, usage in self.usages.items() if not isinstance(op, BlockLoad)}
        self._spans: dict[Op, tuple[Any, Any]] = {}
        """The addresses that each store has touched so far."""
        self._point: Any = np.int64(1)
        """Tells the iterations apart. It is None under control flow that is unknown."""
        self._left = min(_MAX_ITERATIONS, _MAX_LANE_ITERATIONS // max(count, 1))
        self._iterations_alias = not launch.options.get("inter_no_alias")
        if count:
            lanes = LaneValues()
            lanes.start(body, launch.arguments, launch.grid, np.arange(count))
            self.run(body, lanes, np.ones(count, bool))
            self._find_written()

    def block(self, block: Block, lanes: LaneValues, active: Array) -> None:
        self.runs[block] += active
        super().block(block, lanes, active)

    def control(self, op: Op, lanes: LaneValues, active: Array) -> Given:
        point = self._point
        results = super().control(op, lanes, active)
        self._point = point
        return results

    def runs_if_unknown(self, op: Op) -> int:
        self._point = None
        # A loop goes round twice, so that its loads meet the stores of the iteration before.
        return 2 if isinstance(op, LoopOp) and self._iterations_alias else 1

    def loop(self, op: LoopOp, lanes: LaneValues, active: Array) -> Given:
        if isinstance(op, ForOp):
            return self._counted_loop(op, lanes, active)
        point = self._point

        def may_iterate(number: int, carried: Given, running: Array) -> bool:
            self._enter(point, number)
            if number:
                self._left -= 1
            return self._left > 0

        return self.in_turn(op, lanes, active, may_iterate)

    def _counted_loop(self, op: ForOp, lanes: LaneValues, active: Array) -> Given:
        trips = trips_of(op, lanes)
        if trips is None or (most := int((trips * active).max())) > self._left:
            self.trips[op] = None
            return self.unknown(op, lanes, active)
        self._left -= most
        is_even = bool((trips * active == most).all())
        self.trips[op] = most if is_even and self.trips.get(op, most) == most else None
        point, before, after = self._point, self._spans, self._spans

        def may_iterate(number: int, carried: Given, running: Array) -> bool:
            nonlocal after
            self._enter(point, number)
            if not self._iterations_alias:
                after, self._spans = _joined(after, self._spans), before
            return True

        results = self.in_turn(op, lanes, active, may_iterate)
        self._spans = _joined(after, self._spans)
        return results

    def _enter(self, point: Any, number: int) -> None:
        """An iteration of a loop that was reached at `point`."""
        self._point = None if point is None else point * _MIX + number + 1

    def visits(self, op: Op) -> bool:
        return isinstance(op, ControlOp) or op in self.usages

    def visit(self, op: Op, lanes: LaneValues, active: Array) -> None:
        usage, access, point = self.usages[op], self._outline.accesses[op], self._point
        low: Any
        high: Any
        known = [_number(value, lanes) for value in self._placing[op]]
        if point is None or any(number is None for number in known):
            usage.regular = False
            size, (low, high) = prod(access.shape) * access.pointer.dtype.bits / 8, self._anywhere(op)
        else:
            signature = usage.signature + point
            for number in known:
                bits = number.astype(np.float64).view(np.int64) if number.dtype.kind not in "iub" else number
                signature = (signature ^ (signature >> 29)) * _MIX + bits.astype(np.int64)
            usage.signature = np.where(active, signature, usage.signature)
            size, low, high = _extent(access, lanes)
        touches = active & (size > 0)
        low, high = np.where(touches, low, _FAR), np.where(touches, high, -_FAR)
        usage.bytes += size * active
        usage.low, usage.high = np.minimum(usage.low, low), np.maximum(usage.high, high)
        if op in self._stores:
            self._spans = _joined(self._spans, {op: (low, high)})
        elif not usage.follows:
            usage.follows = any(((low < end) & (start < high)).any() for start, end in self._spans.values())

    def _anywhere(self, op: Op) -> tuple[int, int]:
        positions = self._outline.arguments_behind(op)
        views = [self._launch.arguments[position] for position in positions or ()]
        bases = [_buffer_address(memory_number(view)) for view in views if isinstance(view, View)]
        return (min(bases), max(bases) + (1 << POINTER_SHIFT - 1)) if bases else (-_FAR + 1, _FAR - 1)

    def _find_written(self) -> None:
        synchronised = synchronises(self._outline)
        spans = [(store.low.min(), store.high.max()) for store in self._stores.values()]
        for op, usage in self.usages.items():
            if op not in self._stores:
                low, high = usage.low.min(), usage.high.max()
                usage.written = any(low < end and start < high for start, end in spans)
                usage.follows |= usage.written and synchronised


def synchronises(outline: Outline) -> bool:
    """Whether programs may hand data to each other, through a lock, a counter or a flag."""
    return any(
        (isinstance(op, BlockLoad) and op.volatile)
        or (isinstance(op, BlockAtomic) and any(map(outline.users.get, op.results)))
        for op in outline.transfers
    )


def _placing(transfer: Op) -> list[Value]:
    """All its operands but the values that it stores."""
    stored = transfer.positions(BlockStore.value.role)
    return [value for position, value in enumerate(transfer.operands) if position not in stored]


def _buffer_address(memory: Any) -> Any:
    """Buffers lie far apart in one space of addresses."""
    return (memory + 1) << POINTER_SHIFT


def _number(value: Value, lanes: LaneValues) -> Any:
    """A scalar, or the address of a pointer."""
    found = lanes[value]
    return _buffer_address(found.memory) + found.address(value.dtype.bits) if isinstance(found, Views) else found


def _extent(access: BlockAccess, lanes: LaneValues) -> tuple[Any, Any, Any]:
    """The bytes that it moves, and addresses that they lie between."""

    def number(index: Index) -> Any:
        return lanes[index].astype(np.int64) if isinstance(index, Value) else np.int64(index)

    firsts, lasts = [number(x) for x in access.lower], [number(x) - 1 for x in access.upper]
    ends = [(first * number(s), last * number(s)) for first, last, s in zip(firsts, lasts, access.strides)]
    for axis, start, divisor, jump in access.steps:
        at = [np.trunc((number(start) + lane) / number(divisor)) for lane in (firsts[axis], lasts[axis])]
        ends.append((at[0].astype(np.int64) * number(jump), at[1].astype(np.int64) * number(jump)))
    low = number(access.base) + sum(np.minimum(*pair) for pair in ends)
    high = number(access.base) + sum(np.maximum(*pair) for pair in ends) + 1
    address, bits = _number(access.pointer, lanes), access.pointer.dtype.bits
    size = prod(last - first + 1 for first, last in zip(firsts, lasts)) * bits / 8
    return size, address + low * bits // 8, address - (-high * bits // 8)


def _joined(these: dict[Op, tuple[Any, Any]], those: dict[Op, tuple[Any, Any]]) -> dict[Op, tuple[Any, Any]]:
    spans = dict(these)
    for op, (low, high) in those.items():
        start, end = spans.get(op, (low, high))
        spans[op] = np.minimum(start, low), np.maximum(end, high)
    return spans

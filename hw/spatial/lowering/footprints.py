"""Evaluates a launch's scalars for all its programs at once, to learn who reads what.

Two programs share a load if it gives them the same blocks in the same iterations, however the kernel spells its
indices. A value that depends on memory is unknown, and a load that depends on one is irregular.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tiletick.hw.spatial.lowering.outline import Outline
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.arithmetic import Function
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import POINTER_SHIFT
from tiletick.sim.legacy import EXITS, SCALAR_OPS, tile_function
from tiletick.sim.tile.addresses import BlockAccess, Index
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


class Footprints:
    def __init__(self, outline: Outline, launch: TileLaunch) -> None:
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
        self._stores = {op: usage for op, usage in self.usages.items() if op.name != "block_load"}
        self._spans: dict[Op, tuple[Any, Any]] = {}
        self._functions: dict[Op, Function] = {}
        self._left = min(_MAX_ITERATIONS, _MAX_LANE_ITERATIONS // max(count, 1))
        self._ids = np.unravel_index(np.arange(count), launch.grid[::-1])[::-1] if count else ()
        self._bases = self._place_buffers()
        self._values: dict[Value, Any] = {}
        for parameter, given in zip(outline.body.arguments, launch.arguments):
            known = self._bases[given.allocation] + given.address if isinstance(given, View) else given
            self._values[parameter] = np.array(known).astype(np.int64 if parameter.space else parameter.dtype.numpy)
        if count:
            with np.errstate(all="ignore"):
                self._block(outline.body, np.ones(count, bool), np.int64(1))
            self._find_written()

    def _place_buffers(self) -> dict[Any, int]:
        allocations = dict.fromkeys(given.allocation for given in self._launch.arguments if isinstance(given, View))
        return {allocation: number + 1 << POINTER_SHIFT for number, allocation in enumerate(allocations)}

    def _block(self, block: Block, active: Array, point: Any) -> list[Any]:
        """`point` tells the iterations and branches apart. It is None under control flow that is unknown."""
        values = self._values
        self.runs[block] += active
        for op in block.ops:
            operands = [values.get(value) for value in op.operands]
            if op.name in EXITS:
                return operands
            if op.regions:
                values.update(zip(op.results, getattr(self, f"_{op.name}")(op, operands, active, point)))
            elif op in self.usages:
                self._transfer(op, active, point)
            elif op.results and not op.results[0].shape:
                values[op.results[0]] = None if any(x is None for x in operands) else self._scalar(op, operands)
        return []

    def _scalar(self, op: Op, operands: Sequence[Any]) -> Any:
        if op.name in SCALAR_OPS or op.name == "constant":
            if op not in self._functions:
                self._functions[op] = tile_function(op)
            return np.asarray(self._functions[op](*operands))
        if op.name == "advance":
            return operands[0] + operands[1].astype(np.int64) * op.results[0].dtype.bits // 8
        if op.name == "program_id":
            return self._ids[op.attributes["axis"]].astype(np.int32)
        if op.name == "num_programs":
            return np.array(self._launch.grid[op.attributes["axis"]], np.int32)
        if op.name in ("sub_index", "sub_count"):
            return np.array(op.name == "sub_count", np.int64)
        return operands[0] if op.name == "retype" else None

    def _for(self, op: Op, operands: list[Any], active: Array, point: Any) -> list[Any]:
        lower, upper, step, *carried = operands
        body, most = op.regions[0].entry, _FAR
        if not (lower is None or upper is None or step is None):
            trips = np.where(active, np.maximum(-((lower.astype(np.int64) - upper) // np.maximum(step, 1)), 0), 0)
            most = int(trips.max())
        if most > self._left:
            self.trips[op] = None
            return self._unknown(op, active)
        self._left -= most
        even = bool((trips == most).all())
        self.trips[op] = most if even and self.trips.get(op, most) == most else None
        before, after = dict(self._spans), dict(self._spans)
        for trip in range(most):
            if self._launch.options.get("inter_no_alias"):
                after, self._spans = _joined(after, self._spans), dict(before)
            self._values.update(zip(body.arguments, [np.asarray(lower + trip * step), *carried]))
            inside = active if even else trips > trip
            given = self._block(body, inside, None if point is None else point * _MIX + trip + 1)
            carried = given if even else _chosen(inside, given, carried)
        self._spans = _joined(after, self._spans)
        return list(carried)

    def _if(self, op: Op, operands: list[Any], active: Array, point: Any) -> list[Any]:
        (condition,) = operands
        if condition is None:
            return self._unknown(op, active)
        sides = [active & (condition != 0), active & (condition == 0)]
        given = [self._block(r.entry, side, point) for r, side in zip(op.regions, sides) if side.any()]
        return _chosen(condition, *given) if len(given) == 2 else given[0] if given else []

    def _while(self, op: Op, operands: list[Any], active: Array, point: Any) -> list[Any]:
        head, body = (region.entry for region in op.regions)
        inside, results = active, None
        for trip in range(1, self._left):
            here = None if point is None else point * _MIX + trip
            self._values.update(zip(head.arguments, operands))
            condition, *passed = self._block(head, inside, here)
            if condition is None or self._left <= 0:
                break
            results = passed if results is None else _chosen(inside, passed, results)
            if not (inside := inside & (condition != 0)).any():
                return results
            self._left -= 1
            self._values.update(zip(body.arguments, passed))
            operands = self._block(body, inside, here)
        return self._unknown(op, active)

    def _unknown(self, op: Op, active: Array) -> list[Any]:
        # A loop goes round twice, so that its loads meet the stores of the iteration before.
        for _ in range(1 if op.name == "if" or self._launch.options.get("inter_no_alias") else 2):
            for region in op.regions:
                self._values.update(dict.fromkeys(region.entry.arguments))
                self._block(region.entry, active, None)
        return [None] * len(op.results)

    def _transfer(self, op: Op, active: Array, point: Any) -> None:
        usage, access = self.usages[op], self._outline.accesses[op]
        low: Any
        high: Any
        known: list[Any] = [self._values.get(value) for value, role in zip(op.operands, op.roles) if role != "value"]
        if point is None or any(number is None for number in known):
            usage.regular = False
            size, (low, high) = prod(access.shape) * access.pointer.dtype.bits / 8, self._anywhere(op)
        else:
            signature = usage.signature + point
            for number in known:
                bits = number.astype(np.float64).view(np.int64) if number.dtype.kind not in "iub" else number
                signature = (signature ^ (signature >> 29)) * _MIX + bits.astype(np.int64)
            usage.signature = np.where(active, signature, usage.signature)
            size, low, high = self._extent(access)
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
        bases = [self._bases[view.allocation] for view in views if isinstance(view, View)]
        return (min(bases), max(bases) + (1 << POINTER_SHIFT - 1)) if bases else (-_FAR + 1, _FAR - 1)

    def _extent(self, access: BlockAccess) -> tuple[Any, Any, Any]:
        """The bytes that it moves, and addresses that they lie between."""

        def number(index: Index) -> Any:
            return self._values[index].astype(np.int64) if isinstance(index, Value) else np.int64(index)

        firsts, lasts = [number(x) for x in access.lower], [number(x) - 1 for x in access.upper]
        ends = [(first * number(s), last * number(s)) for first, last, s in zip(firsts, lasts, access.strides)]
        for axis, start, divisor, jump in access.steps:
            at = [np.trunc((number(start) + lane) / number(divisor)) for lane in (firsts[axis], lasts[axis])]
            ends.append((at[0].astype(np.int64) * number(jump), at[1].astype(np.int64) * number(jump)))
        low = number(access.base) + sum(np.minimum(*pair) for pair in ends)
        high = number(access.base) + sum(np.maximum(*pair) for pair in ends) + 1
        address, bits = self._values[access.pointer], access.pointer.dtype.bits
        size = prod(last - first + 1 for first, last in zip(firsts, lasts)) * bits / 8
        return size, address + low * bits // 8, address - (-high * bits // 8)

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
        op.attributes.get("volatile") or (op.name == "block_atomic" and any(map(outline.users.get, op.results)))
        for op in outline.transfers
    )


def _chosen(condition: Array, these: Sequence[Any], those: Sequence[Any]) -> list[Any]:
    return [None if a is None or b is None else np.where(condition, a, b) for a, b in zip(these, those)]


def _joined(these: dict[Op, tuple[Any, Any]], those: dict[Op, tuple[Any, Any]]) -> dict[Op, tuple[Any, Any]]:
    spans = dict(these)
    for op, (low, high) in those.items():
        start, end = spans.get(op, (low, high))
        spans[op] = np.minimum(start, low), np.maximum(end, high)
    return spans

"""The accesses of tile programs (`sim.tile.addresses.blocks`), with their tiles in L1.

A regular access to global memory is one strided read or write, or one for each stretch between its steps. Any other
goes lane by lane. A load fills the lanes that it leaves out with `other`, or with 0.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from operator import mul, sub
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tiletick.hw.spatial.isa.compute import Compute
from tiletick.hw.spatial.isa.context import ATOMIC, CONTROL, L1, READ, WRITE, Context, SpatialOp
from tiletick.hw.spatial.isa.dram import DramTraffic
from tiletick.hw.spatial.isa.transfers import AsyncRead, AsyncWrite, issue
from tiletick.hw.spatial.pages import scattered
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect, apply
from tiletick.sim.engine.operands import picker
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import GLOBAL, Layout, View, layout, scattered_bytes
from tiletick.sim.machine.instruction import Access, Flag, Instruction, Kind, access
from tiletick.sim.tile.addresses.blocks import BlockAtomic, BlockOp
from tiletick.sim.tile.collisions import repeats
from tiletick.sim.tile.memory_ops import update
from tiletick.sim.tile.undefined import store_origins
from tiletick.sim.tile.value_ops import Gather

_MAX_PLANS = 1024


class _Indices(NamedTuple):
    base: int
    strides: tuple[int, ...]
    lower: tuple[int, ...]
    upper: tuple[int, ...]
    steps: Sequence[tuple[int, ...]]
    scales: tuple[int, ...]

    def jumps(self, axis: int) -> Array:
        """What the steps add to each lane within the bounds."""
        lanes = np.arange(self.lower[axis], self.upper[axis])
        total = np.zeros_like(lanes)
        for along, start, divisor, jump in self.steps:
            if along == axis and divisor:
                total += (start + lanes - np.fmod(start + lanes, divisor)) // divisor * jump
        return total

    def boxes(self) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], int]]:
        """The first lane of each, its sizes, and what the steps add to it."""
        stretches = [[(low, high - low, 0)] for low, high in zip(self.lower, self.upper)]
        for axis in {step[0] for step in self.steps}:
            jumps, low = self.jumps(axis), self.lower[axis]
            edges = [0, *(np.flatnonzero(jumps[1:] != jumps[:-1]) + 1).tolist(), len(jumps)]
            stretches[axis] = [(low + a, b - a, int(jumps[a])) for a, b in pairwise(edges)]
        for box in product(*stretches):
            first, sizes, shifts = zip(*box)
            yield first, sizes, sum(shifts)


class TileAccess(SpatialOp):
    """It has the operands of its tile op, with views of L1 in place of tiles, and `dst` for the result."""

    pointer = Operand()
    run_time_indices = VariadicOperand(role="index")
    offsets = VariadicOperand(Mode.READ)
    masks = VariadicOperand(Mode.READ, role="mask")
    other = OptionalOperand(Mode.READ)
    value = OptionalOperand(Mode.READ, data=True)
    compare = OptionalOperand(Mode.READ)
    dst = OptionalOperand(Mode.WRITE)
    tile_op = Attribute[BlockOp]()
    sharded = Attribute(False)
    """The global buffer lies in the cores' L1 already."""
    orders = Attribute(False)
    """Programs may hand data to each other, so an atomic that is not relaxed acquires and releases."""
    mode: ClassVar[Mode]
    lanewise_name: ClassVar[str]
    """That of its instruction, if it goes lane by lane."""

    def handler(self, context: Context) -> Handler:
        return Handler(_Transfer(self, context).run)


class TileLoad(TileAccess, name="block_load"):
    mode, lanewise_name = Mode.READ, "gather"
    pointer = Operand(mode)


class TileStore(TileAccess, name="block_store"):
    mode, lanewise_name = Mode.WRITE, "scatter"
    pointer = Operand(mode)


class TileAtomic(TileAccess, name="block_atomic"):
    mode, lanewise_name = Mode.ATOMIC, "atomic"
    pointer = Operand(mode)


class _LastAtomics(dict[tuple[str, int | None], Semaphore]):
    """What the latest atomic on each word of a launch sets, by memory and address."""


class _Plan(NamedTuple):
    """What follows from all of an access's operands but its base."""

    fills: bool
    """The result has lanes that the access leaves out."""
    boxes: Sequence[tuple[int, Layout, View]] | None
    """For each strided transfer: its elements past the base, its layout there, and its part of the tile.

    None if the access goes lane by lane.
    """


class _Transfer:
    def __init__(self, op: TileAccess, context: Context) -> None:
        tile_op, kind = op.tile_op, TileAccess
        self._op, self._context, self._shape, self._step_count = op, context, tuple(tile_op.shape), tile_op.step_count
        self._pick = picker(op, kind.pointer, kind.dst, kind.value, kind.other, kind.compare)
        self._loads, self._masked = op.mode is Mode.READ, bool(op.masks)
        positions = iter(kind.run_time_indices.among(op, range(len(op.operands))))
        self._indices: list[tuple[int | None, Any]] = [
            (next(positions) if n is None else None, n) for n in tile_op.indices
        ]
        self._atomic = tile_op if isinstance(tile_op, BlockAtomic) else None
        self._strided = not op.indirect and not self._atomic
        views = {"src": op.pointer, "dst": op.pointer}  # a handler needs only to know where they stand
        move = (AsyncRead if self._loads else AsyncWrite).build(op.site, views)
        self._move = self._in_shard if op.sharded else move.handler(context).run
        self._copy = Compute.build(op.site, views).handler(context).run
        self._base, *rest = self._indices
        self._deciding = [at for at, _ in rest if at is not None]
        self._plans: dict[tuple[Any, ...], _Plan] = {}

    def run(self, thread: Thread, *operands: Any) -> None:
        pointer, result, value, other, _ = self._pick(operands)
        key = (
            pointer.allocation,
            pointer.layout,
            (result or value) if self._strided else None,
            *[operands[at] for at in self._deciding],
        )
        if (plan := self._plans.get(key)) is None:
            plan = self._plan(thread, operands)
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        if plan.fills:
            self._copy(thread, 0 if other is None else other, result)
        if plan.boxes is None:
            self._by_lanes(thread, self._indices_of(operands), operands)
            return
        at, base = self._base
        offset = pointer.offset + (base if at is None else operands[at])
        for shift, form, near in plan.boxes:
            far = View(pointer.allocation, pointer.base, offset + shift, form)
            self._move(thread, *((far, near) if self._loads else (near, far)))

    def _indices_of(self, operands: Sequence[Any]) -> _Indices:
        numbers, rank = tuple(n if at is None else operands[at] for at, n in self._indices), len(self._shape)
        first, end = 1 + 3 * rank, 1 + 3 * rank + 4 * self._step_count
        axes = numbers[1 : 1 + rank], numbers[1 + rank : 1 + 2 * rank], numbers[1 + 2 * rank : first]
        return _Indices(numbers[0], *axes, [numbers[n : n + 4] for n in range(first, end, 4)], numbers[end:])

    def _plan(self, thread: Thread, operands: Sequence[Any]) -> _Plan:
        indices, (pointer, result, value, _, _) = self._indices_of(operands), self._pick(operands)
        sizes, strides, tile = tuple(map(sub, indices.upper, indices.lower)), indices.strides, result or value
        fills = bool(result) and (sizes != self._shape or self._masked)
        if min(sizes) <= 0:
            return _Plan(fills, ())
        if not self._strided or pointer.space != GLOBAL:
            return _Plan(fills, None)
        # Stretches that overlap would race with each other as transfers, even where their values agree.
        if indices.steps and not self._loads and repeats(self._lanes(thread, indices, operands)[1]):
            return _Plan(fills, None)
        boxes = []
        for corner, part, shift in indices.boxes():
            near = tile if part == self._shape else tile.window(part, tile.strides, sum(map(mul, corner, tile.strides)))
            boxes.append((shift + sum(map(mul, corner, strides)), layout(pointer.dtype, part, strides), near))
        return _Plan(fills, boxes)

    def _in_shard(self, thread: Thread, source: View, target: View) -> None:
        """The buffer lies in this core's L1 already, so no packet is sent."""
        accesses = [access(source, Mode.READ), access(target, Mode.WRITE)]
        thread.batch.append(Instruction("shard", self._op.site, CONTROL, self._context.sync, accesses))
        if thread.values:
            apply(Effect([source], [target], lambda values: values), thread, self._op.site)

    def _lanes(self, thread: Thread, indices: _Indices, operands: Sequence[Any]) -> tuple[Array, Array]:
        """Which lanes are accessed, and how many elements past the pointer each of them is."""
        op, shape, own = self._op, self._shape, thread.memories[L1]
        box = tuple(map(slice, indices.lower, indices.upper))
        live, offsets = np.zeros(shape, bool), np.full(shape, indices.base, np.int64)
        live[box] = True
        for axis, stride in enumerate(indices.strides):
            along = np.arange(indices.lower[axis], indices.upper[axis]) * stride + indices.jumps(axis)
            offsets[box] += along.reshape(-1, *[1] * (len(shape) - axis - 1))
        for mask in TileAccess.masks.among(op, operands):
            self._require_defined(thread, mask, live, "a mask")
            live &= own.read(mask) != 0
        for lookup, scale in zip(TileAccess.offsets.among(op, operands), indices.scales):
            self._require_defined(thread, lookup, live, "an address")
            offsets += own.read(lookup).astype(np.int64) * scale
        places, pointer = offsets[live], TileAccess.pointer.among(op, operands)
        if not pointer.layout.contiguous:  # an on-chip buffer, whose offsets count row-major
            places = pointer.layout.element_offsets().take(places, mode="clip")
        return live, places

    def _origins(self, thread: Thread, tile: Any, live: Array) -> Array:
        """For each live lane of an operand, why it is undefined, or 0."""
        if type(tile) is not View or (origins := thread.memories[L1].origins(tile)) is None:
            return np.zeros(np.count_nonzero(live), np.uint16)
        attributed = thread.run.undefined.attribute(origins, tile, self._op.site)
        return np.asarray(np.broadcast_to(attributed, live.shape)[live])

    def _require_defined(self, thread: Thread, tile: View, live: Array, use: str) -> None:
        if thread.values and (origin := int(self._origins(thread, tile, live).max(initial=0))):
            thread.run.undefined.used(Undefined(0, origin), use, self._op.site)

    def _by_lanes(self, thread: Thread, indices: _Indices, operands: Sequence[Any]) -> None:
        op, context = self._op, self._context
        pointer, result, value, _, compare = self._pick(operands)
        live, places = self._lanes(thread, indices, operands)
        if not len(places):
            return
        width = max(pointer.dtype.bits // 8, 1)
        addresses = pointer.address + places * width
        tiles = [*TileAccess.offsets.among(op, operands), *TileAccess.masks.among(op, operands), value, compare]
        accesses = [Access(pointer.allocation, *scattered_bytes(addresses, width), op.mode)]
        accesses += [access(tile, Mode.READ) for tile in tiles if type(tile) is View]
        accesses += [access(result, Mode.WRITE)] if result else []
        if pointer.space == GLOBAL:
            if self._atomic and op.orders and self._atomic.semantics != "relaxed":
                self._order(thread, (pointer.allocation.memory, int(addresses[0]) if len(addresses) == 1 else None))
            pieces, pipe = scattered(addresses, width, context.chip.page), READ if result else WRITE
            cost = DramTraffic(context, context.network(), pipe).cost(thread, 0, pieces)
            issue(thread, Instruction(op.lanewise_name, op.site, pipe, cost, accesses))
        else:
            form = layout(pointer.dtype, self._shape)
            units = context.units[context.chip.kinds[thread.block]]
            pipe, cost = units.cost(None if self._strided else Gather, [form], [form])
            thread.batch.append(Instruction(op.lanewise_name, op.site, pipe, cost, accesses))
        if thread.values:
            self._exchange(thread, operands, live, addresses, width)

    def _order(self, thread: Thread, word: tuple[str, int | None]) -> None:
        """An atomic acquires what came before the last one on its word, and releases what came before itself.

        The tiles of atomics on one buffer count as one word.
        """
        latest, site = self._context.run.shared[_LastAtomics], self._op.site
        flag, cost = Flag(ATOMIC, 0, name="the last atomic"), self._context.poll
        if word in latest:
            thread.batch.append(Instruction("acquire", site, CONTROL, cost, (), Kind.WAIT, flag, True, latest[word]))
        latest[word] = Semaphore()
        thread.batch.append(Instruction("release", site, CONTROL, cost, (), Kind.SET, flag, True, latest[word]))

    def _exchange(self, thread: Thread, operands: Sequence[Any], live: Array, addresses: Array, width: int) -> None:
        """Lanes outside the buffer read nothing and write nothing. The checker reports them."""
        pointer, result, value, _, compare = self._pick(operands)
        own, memory = thread.memories[L1], thread.memories[pointer.allocation.memory]
        inside = (addresses >= 0) & (addresses + width <= memory.limit)
        if not inside.any():
            return
        live[live], low = inside, int(addresses[inside].min())
        at = (addresses[inside] - low) // width
        span = View(pointer.allocation, low, 0, layout(pointer.dtype, (int(at.max()) + 1,)))
        elements, undefined = memory.read(span), memory.origins(span)

        def given(tile: Any) -> Array:
            whole = np.broadcast_to(own.read(tile) if type(tile) is View else tile, live.shape)
            return np.asarray(whole[live].astype(elements.dtype))

        kind = self._atomic.kind if self._atomic else None
        if kind:
            found = update(kind, elements, at, given(value), None if compare is None else given(compare))
        elif self._loads:
            found = elements[at]
        else:
            elements[at] = given(value)
        met = np.zeros(len(at), np.uint16)
        if undefined is not None and self._op.mode is not Mode.WRITE:
            met = thread.run.undefined.attribute(undefined, span, self._op.site)[at]
        if not self._loads and ((stored := self._origins(thread, value, live)).any() or undefined is not None):
            after = np.zeros(span.shape, np.uint16) if undefined is None else undefined
            store_origins(after, at, stored, met, kind)
            memory.write(span, elements)
            memory.taint(span, after)
            thread.run.undefined.stored(span, stored, self._op.site)
        if result:
            merged, origins = np.array(own.read(result)), own.origins(result)
            origins = np.zeros(live.shape, np.uint16) if origins is None else origins
            merged[live], origins[live] = found, met
            own.write(result, merged)
            own.taint(result, origins)

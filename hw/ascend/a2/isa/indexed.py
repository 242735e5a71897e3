"""`gather`, `scatter` and `atomic`: each stands for the vendor compiler's loop for an irregular access."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.costs import shuffles
from tiletick.hw.ascend.a2.costs.vector_unit import Call
from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.lanes import Lanes, LanesOp, read_lanes
from tiletick.hw.ascend.a2.isa.operands import BLOCK, Operands
from tiletick.hw.ascend.chip import ALL, LOCK
from tiletick.hw.ascend.ops import Transfer
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.machine.instruction import Access, Cost, Flag, Instruction, Kind, access


def _cost(context: Context, lanes: Lanes, near: View | None, touched: Access) -> Cost:
    """The axes after the last one that is looked up make a row, which one transfer can move."""
    far, count = lanes.far, lanes.count
    if far.space != GLOBAL:
        tile = near or far.window((count,), (1,))
        reads = touched.mode == Mode.READ
        call = Call.of([tile], [tile], moves_only=reads)
        return context.costs.expand(shuffles.gather if reads else shuffles.scatter, call).cost
    outer = max((axis + 1 for shape in lanes.looked_up for axis, size in enumerate(shape) if size > 1), default=0)
    row = far.window(far.shape[outer:], far.strides[outer:])
    if near is None or row.layout.nbytes < BLOCK:
        return context.costs.indexed(far.window((), ()), None, count, touched)
    rows = lanes.active_rows(outer)
    if not outer and touched.mode != Mode.READ:
        rows *= 2  # under a mask, the box is read, merged and written back
    return context.costs.indexed(row, near.window(near.shape[outer:], near.strides[outer:]), rows, touched)


class Gather(LanesOp, Transfer, name="gather"):
    def handler(self, context: Context) -> Handler:
        pipe = self.route(context.hardware)

        def run(thread: Thread, *values: Any) -> None:
            operands = Operands(self, values)
            lanes, target = Lanes(thread, operands, operands.view("src"), self.site), operands.view("dst")
            touched = lanes.access(Mode.READ)
            accesses = [touched, *lanes.reads, access(target, Mode.WRITE)]
            thread.batch.append(
                Instruction(self.name, self.site, pipe, _cost(context, lanes, target, touched), accesses)
            )
            if not lanes.copy_rows(target, to_tile=True):
                lanes.deliver(target, lanes.elements()[lanes.places], lanes.origins(), keep_others=True)

        return Handler(run)


class Scatter(LanesOp, Transfer, name="scatter"):
    def handler(self, context: Context) -> Handler:
        pipe = self.route(context.hardware)

        def run(thread: Thread, *values: Any) -> None:
            operands = Operands(self, values)
            lanes, source = Lanes(thread, operands, operands.view("dst"), self.site), operands.view("src")
            touched = lanes.access(Mode.WRITE)
            accesses = [access(source, Mode.READ), *lanes.reads, touched]
            thread.batch.append(
                Instruction(self.name, self.site, pipe, _cost(context, lanes, source, touched), accesses)
            )
            if not lanes.copy_rows(source, to_tile=False):
                given, origins = read_lanes(thread, source, lanes.active, self.site)
                lanes.elements()[lanes.places] = given[lanes.inside]
                lanes.define(origins)

        return Handler(run)


@dataclass(eq=False)
class _Release:
    """The port of a set that any number of later waits may follow."""

    done: tuple[int, Sequence[int]] | None = None
    followers: list[Semaphore] = field(default_factory=list)

    def post(self, time: int, rows: Sequence[int]) -> None:
        self.done = time, rows
        while self.followers:
            self.followers.pop().post(time, rows)

    def follow(self, thread: int) -> Semaphore:
        semaphore = Semaphore(thread)
        if self.done:
            semaphore.post(*self.done)
        else:
            self.followers.append(semaphore)
        return semaphore


@dataclass(eq=False)
class _Location:
    """A word, or a whole buffer for atomics of several lanes."""

    release: _Release | None = None
    free_at: int = 0

    def take_turn(self, cost: Cost, thread: Thread, start: int) -> tuple[int, int]:
        """Updates happen under a lock, one after another."""
        end, done = cost.transfer(thread, start) if cost.transfer else (start, start)
        self.free_at = max(end, done, self.free_at + cost.busy)
        return self.free_at, self.free_at


class _Locations(dict[tuple[MemoryId, int | None], _Location]):
    """By memory and address."""


class Atomic(LanesOp, name="atomic"):
    """One of a single lane may give the old value as its result."""

    memory = Operand(Mode.ATOMIC)
    value = OptionalOperand(Mode.READ, data=True)
    compare = OptionalOperand(Mode.READ)
    dst = OptionalOperand(Mode.WRITE)
    """For the old values."""
    kind = Attribute[str]()
    """The kind `load` only reads."""
    semantics = Attribute[str]()
    """Any ordering but `relaxed` both acquires and releases, as the lock that the vendor's code takes does."""

    def handler(self, context: Context) -> Handler:
        from tiletick.sim.tile.memory_ops import update

        kind, site, flag = self.kind, self.site, Flag(LOCK, 0)
        is_global = self.memory.space == GLOBAL
        orders = is_global and self.semantics != "relaxed"
        drain = context.barrier(site, ALL, hidden=True)

        def change(thread: Thread, operands: Operands, lanes: Lanes) -> tuple[Any, Any, bool]:
            """The old values, their origins, and whether any lane is different now."""
            elements, origins = lanes.elements(), lanes.origins()
            if kind == "load":
                return elements[lanes.places], origins, False
            given = [
                read_lanes(thread, x, lanes.active, site) for x in (*operands.all("value"), *operands.all("compare"))
            ]
            before = elements[lanes.places]
            old = update(kind, elements, lanes.places, *(x.astype(elements.dtype)[lanes.inside] for x, _ in given))
            spoilt = [x for x in (None if kind == "xchg" else origins, *(x for _, x in given)) if x is not None]
            lanes.define(np.maximum.reduce(spoilt) if spoilt else None)
            return old, origins, before.tobytes() != elements[lanes.places].tobytes()

        def run(thread: Thread, *values: Any) -> Any:
            operands = Operands(self, values)
            far, target = operands.view("memory"), operands.get("dst")
            lanes = Lanes(thread, operands, far, site)
            tiles = [x for x in (*operands.all("value"), *operands.all("compare")) if isinstance(x, View)]
            touched = lanes.access(Mode.ATOMIC)
            accesses = [touched, *lanes.reads, *(access(tile, Mode.READ) for tile in tiles)]
            near = next((tile for tile in (target, *tiles) if tile and tile.shape == far.shape), None)
            cost = _cost(context, lanes, near, touched)
            old, origins, changed = change(thread, operands, lanes)
            if target:
                accesses.append(access(target, Mode.WRITE))
                lanes.deliver(target, old, origins, keep_others=False)
            word = touched.address if lanes.count == 1 else None
            location = thread.run.shared[_Locations].setdefault((far.allocation.memory, word), _Location())
            # An atomic that changes nothing, as a failed try of a lock, tells nobody anything and holds nobody up.
            if is_global and changed:
                cost = cost._replace(transfer=partial(location.take_turn, cost))
            if orders and location.release and lanes.count:
                port = location.release.follow(thread.index)
                thread.batch.append(Instruction("acquire", site, "S", Cost(), (), Kind.WAIT, flag, True, port))
            thread.batch.append(Instruction(f"atomic_{kind}", site, "S", cost, accesses))
            if orders and changed:
                location.release = _Release()
                thread.batch += (
                    drain,
                    Instruction("release", site, "S", Cost(), (), Kind.SET, flag, True, location.release),
                )
            if not self.results:
                return None
            number = (float if far.dtype.kind == "float" else int)(old[0] if len(old) else 0)
            return number if origins is None else Undefined(number, int(origins[0]))

        return Handler(run, suspends=is_global, takes_undefined=True)

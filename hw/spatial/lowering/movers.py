"""The reader's and the writer's streams.

A broadcast is the usual handshake. Each receiver reserves a slot and signals `ready`; the sender reads the tile, waits
for them all, multicasts it into the same slot of each, and signals `valid`.
"""

from collections.abc import Callable
from typing import Any

from tiletick.hw.spatial.isa.buffers import BackSlot, PopSlots, PushSlots, ReserveSlot, WaitSlot
from tiletick.hw.spatial.isa.semaphores import SemaphoreSignal, SemaphoreWait
from tiletick.hw.spatial.isa.transfers import Multicast, ReadBarrier, WriteBarrier
from tiletick.hw.spatial.lowering.emitter import Emitter, Stay
from tiletick.hw.spatial.lowering.footprints import synchronises
from tiletick.hw.spatial.lowering.mapping import OWN
from tiletick.hw.spatial.lowering.slicing import handed_over, is_scalar
from tiletick.hw.spatial.lowering.storage import stored
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.control import RegionOp
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.addresses.blocks import BlockLoad

_READY, _VALID = _SEMAPHORES = "ready", "valid"


class Mover(Emitter):
    _pending: tuple[tuple[Op, Index], ...] = ()
    """Neighbouring loads are all started before any is awaited. Each comes with whether it is fetched this time."""

    def op(self, op: Op) -> None:
        if is_scalar(op):
            return self.scalar(op)
        mine = op in self.slices.transfers and self.design.home(op) == self.stream
        if mine and isinstance(op, BlockLoad) and not handed_over(op) and not self.design.is_pooled(op):
            self._start(op)
        else:
            self.leave(op)
            if isinstance(op, RegionOp):
                return self.control(op)
            if mine:
                self._transfer(op)
        for result in filter(self.needs, op.results):
            self.leave(op)
            self._obtain(op, result)
        return None

    def leave(self, last: Op) -> None:
        """Every send comes before any receipt, so that broadcasts do not queue behind each other."""
        pending, self._pending, code, site = self._pending, (), self.code, self.code.site
        if not pending:
            return
        code.site = pending[0][0].site
        code.create(ReadBarrier)
        shared = [(op, fresh) for op, fresh in pending if self.design.fetch(op).source != OWN]
        steps: list[tuple[Op, Index, Callable[[Op], None]]]
        steps = [(op, fresh, self._push) for op, fresh in pending if (op, fresh) not in shared]
        steps += [(op, self.both(fresh, self._sends(op)), self._send) for op, fresh in shared]
        steps += [(op, self.both(fresh, self._receives(op)), self._receive) for op, fresh in shared]
        for op, condition, step in steps:
            code.site = op.site
            with self.when(condition):
                step(op)
        if shared:
            code.create(WriteBarrier)
        code.site = site

    def _sends(self, op: Op) -> Index:
        return self.arguments.groups[op].sends

    def _receives(self, op: Op) -> Index:
        return self.code.compare("eq", self._sends(op), 0)

    def _start(self, op: Op) -> None:
        fresh = self.arguments.residences.get(op, Stay()).fresh
        for loop, trip in self.own_loops(op):
            fresh = fresh if loop.used else self.both(fresh, self.code.compare("eq", trip, 0))
        ring, kind = self.design.reply(op)
        shared = self.design.fetch(op).source != OWN
        with self.when(fresh):
            slot = self.slot(ReserveSlot, ring)
            with self.when(self._sends(op) if shared else 1):
                self.access(op, {}, self.field(slot, kind), **self._attributes(op))
            if shared:
                with self.when(self._receives(op)):
                    sender = self.arguments.groups[op].sender
                    self.code.create(SemaphoreSignal, sender, **self._semaphore(op, _READY))
        self._pending += ((op, fresh),)

    def _push(self, op: Op) -> None:
        self.release(PushSlots, self.design.reply(op)[0])

    def _send(self, op: Op) -> None:
        code, (ring, kind), design = self.code, self.design.reply(op), self.design
        height, width = design.problem.group(design.mapping.placement, op, design.fetch(op).source)
        tile, corners = self.field(self.slot(BackSlot, ring), kind), self.arguments.groups[op].corners
        code.create(SemaphoreWait, {"count": height * width - 1}, **self._semaphore(op, _READY))
        code.create(Multicast, [tile, tile, *corners])
        code.create(SemaphoreSignal, corners, **self._semaphore(op, _VALID))
        self._push(op)

    def _receive(self, op: Op) -> None:
        self.code.create(SemaphoreWait, **self._semaphore(op, _VALID))
        self._push(op)

    def _semaphore(self, op: Op, which: str) -> dict[str, Any]:
        number = list(self.arguments.groups).index(op)
        return {"id": 2 * number + _SEMAPHORES.index(which), "name": f"{self.outline.names[op]}_{which}"}

    def _attributes(self, op: Op) -> dict[str, Any]:
        return {"sharded": op in self.design.problem.sharded, "orders": synchronises(self.outline)}

    def _transfer(self, op: Op) -> None:
        """One that is finished before anything else begins."""
        design, given, result = self.design, {}, None
        if handed_over(op):
            request, fields = design.request(op)
            slot = self.slot(WaitSlot, request)
            given = {position: self.field(slot, kind, shift) for position, (shift, kind) in fields.items()}
        if design.replies(op):
            reply, kind = design.reply(op)
            result = self.field(self.slot(ReserveSlot, reply), kind)
        self.access(op, given, result, **self._attributes(op))
        self.code.create(WriteBarrier if result is None else ReadBarrier)
        if result is not None:
            self.release(PushSlots, reply)
        if given:
            self.release(PopSlots, request)

    def _obtain(self, op: Op, value: Value) -> None:
        if self.slices.is_private(op):
            scratch = self.storage.lasting(value.name or "scalar", op.site, stored(value)).view(self.stream)
            self.access(op, {}, scratch, **self._attributes(op))
            self.code.create(ReadBarrier)
            self.scalar_from(scratch, value)
        else:
            mailbox = self.design.mailbox(self.stream, op)
            self.scalar_from(self.field(self.slot(WaitSlot, mailbox), stored(value)), value)
            self.release(PopSlots, mailbox)

"""Counting semaphores. A signal to another core is a packet like any other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tiletick.hw.spatial.isa.context import CONTROL, SEMAPHORE, SEND, SIGNAL, Context, NocOp, SpatialOp
from tiletick.hw.spatial.isa.ways import Ways
from tiletick.sim.engine.operands import picker
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, OptionalOperand
from tiletick.sim.machine.instruction import Flag, Instruction, Kind, Late

_SIGNAL_BYTES = 4
_MAX_COUNT = 1 << 16


class _Receivers(NamedTuple):
    semaphores: Sequence[Semaphore]

    def post(self, time: int, rows: Sequence[int]) -> None:
        for semaphore in self.semaphores:
            semaphore.post(time, rows)


class SemaphoreOp(SpatialOp):
    """Each core has its own semaphore of each id."""

    id = Attribute[int]()
    label = Attribute("", key="name")

    @property
    def flag(self) -> Flag:
        return Flag(SEMAPHORE, self.id, name=f"semaphore {self.label}" if self.label else "")


class SemaphoreWait(SemaphoreOp, name="semaphore_wait"):
    """Takes `count` signals, or one."""

    count = OptionalOperand()

    def handler(self, context: Context) -> Handler:
        flag = self.flag
        wait = Instruction(self.name, self.site, CONTROL, context.poll, (), Kind.WAIT, flag, late=Late.PORT)
        ports: dict[Thread, Semaphore] = {}

        def run(thread: Thread, count: int = 1) -> None:
            if not 0 <= count <= _MAX_COUNT:
                raise InputError(f"a wait for {count} signals is outside 0..{_MAX_COUNT}")
            if thread not in ports:
                ports[thread] = context.semaphore(thread.block, flag)
                ports[thread].owner = thread.index
            thread.batch += [wait] * count
            thread.late += [ports[thread]] * count

        return Handler(run, suspends=True)


class SemaphoreSignal(SemaphoreOp, NocOp, name="semaphore_signal"):
    """To this core, to the one at x, y, or to a rectangle as a multicast is.

    It follows only those of the stream's earlier writes that went the same way: same network, same cores.
    """

    x = OptionalOperand()
    y = OptionalOperand()
    x_end = OptionalOperand()
    y_end = OptionalOperand()
    loopback = Attribute(False)

    def handler(self, context: Context) -> Handler:
        flag, network_of, kind = self.flag, context.network(self.noc), SemaphoreSignal
        pick = picker(self, kind.x, kind.y, kind.x_end, kind.y_end)
        plans: dict[tuple[Any, ...], tuple[Any, Instruction, Instruction]] = {}

        def plan(thread: Thread, x: Any, y: Any, x_end: Any, y_end: Any) -> tuple[Any, Instruction, Instruction]:
            network, routers, sent = network_of(thread), context.routers, []
            if x is None:
                blocks: tuple[int, ...] = (thread.block,)
            elif x_end is None:
                blocks = (context.block_at(x, y),)
                sent = [context.noc.write(network, routers[thread.block], routers[blocks[0]], acknowledged=False)]
            elif blocks := context.rectangle(thread, (x, y, x_end, y_end), self.loopback):
                sent = [context.tree(network, thread, blocks, acknowledged=False)]
            ports = [context.semaphore(block, flag) for block in blocks]
            for port in ports:
                port.peers = sorted({*port.peers, thread.index})
            cost = context.transfer(sent, [(0, _SIGNAL_BYTES)], context.gaps["write"]) if sent else context.sync
            alone, behind = (
                Instruction(self.name, self.site, pipe, cost, (), Kind.SET, flag, port=_Receivers(ports))
                for pipe in (SIGNAL if sent else CONTROL, SEND)
            )
            return (network.name, blocks) if sent else None, alone, behind

        def run(thread: Thread, *operands: Any) -> None:
            if (key := (thread.index, *operands)) not in plans:
                plans[key] = plan(thread, *pick(operands))
            way, alone, behind = plans[key]
            ways = thread.state[Ways]
            thread.batch += [behind, *ways.overtaken_by(way)] if way in ways.unsignalled else [alone]

        return Handler(run)

"""Counting semaphores. A signal to another core is a packet like any other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tiletick.hw.spatial.isa.context import CONTROL, SEMAPHORE, SEND, SIGNAL, Context, Implementation, by_role
from tiletick.hw.spatial.isa.ways import ways_of
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Flag, Instruction, Kind

_SIGNAL_BYTES = 4
_MAX_COUNT = 1 << 16


class _Receivers(NamedTuple):
    semaphores: Sequence[Semaphore]

    def post(self, time: int, rows: Sequence[int]) -> None:
        for semaphore in self.semaphores:
            semaphore.post(time, rows)


def _flag(op: Op) -> Flag:
    number = op.attributes["id"]
    return Flag(SEMAPHORE, number, name=f"semaphore {op.attributes['name']}" if op.attributes.get("name") else "")


def _wait(op: Op, context: Context) -> Handler:
    flag = _flag(op)
    steps: dict[int, Instruction] = {}

    def run(thread: Thread, count: int = 1) -> None:
        if not 0 <= count <= _MAX_COUNT:
            raise InputError(f"a wait for {count} signals is outside 0..{_MAX_COUNT}")
        if thread.index not in steps:
            port = context.semaphore(thread.block, flag)
            port.owner = thread.index
            steps[thread.index] = Instruction(op.name, op.site, CONTROL, context.poll, (), Kind.WAIT, flag, port=port)
        thread.batch += [steps[thread.index]] * count

    return Handler(run, suspends=True)


def _signal(op: Op, context: Context) -> Handler:
    flag, pick, network_of = _flag(op), by_role(op, "x", "y", "x_end", "y_end"), context.network(op)
    plans: dict[tuple[Any, ...], tuple[Any, Instruction, Instruction]] = {}

    def plan(thread: Thread, x: Any, y: Any, x_end: Any, y_end: Any) -> tuple[Any, Instruction, Instruction]:
        network, routers, packets = network_of(thread), context.routers, []
        if x is None:
            blocks: tuple[int, ...] = (thread.block,)
        elif x_end is None:
            blocks = (context.block_at(x, y),)
            packets = [context.noc.write(network, routers[thread.block], routers[blocks[0]], acknowledged=False)]
        elif blocks := context.rectangle(thread, (x, y, x_end, y_end), op.attributes.get("loopback", False)):
            packets = [context.tree(network, thread, blocks, acknowledged=False)]
        ports = [context.semaphore(block, flag) for block in blocks]
        for port in ports:
            port.peers = sorted({*port.peers, thread.index})
        sent = [(route, _SIGNAL_BYTES) for route in packets]
        cost = context.transfer(sent, context.gaps["write"]) if sent else context.sync
        alone, behind = (
            Instruction(op.name, op.site, pipe, cost, (), Kind.SET, flag, port=_Receivers(ports))
            for pipe in (SIGNAL if sent else CONTROL, SEND)
        )
        return (network.name, blocks) if sent else None, alone, behind

    def run(thread: Thread, *operands: Any) -> None:
        if (key := (thread.index, *operands)) not in plans:
            plans[key] = plan(thread, *pick(operands))
        way, alone, behind = plans[key]
        ways = ways_of(thread)
        thread.batch += [behind, *ways.overtaken_by(way)] if way in ways.unsignalled else [alone]

    return Handler(run)


OPS: dict[str, Implementation] = {"semaphore_wait": _wait, "semaphore_signal": _signal}

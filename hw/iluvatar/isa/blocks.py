"""How a block's threads begin, fork, join and meet."""

from typing import Any

from tiletick.hw.iluvatar.chip import ISSUE
from tiletick.hw.iluvatar.isa.state import Partition, Stream, Worker
from tiletick.hw.iluvatar.isa.warps import Log
from tiletick.sim.engine.sync import Rendezvous, Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind

_START, _FINISH = Flag("fork", 0, name="the default partition"), Flag("join", 0, name="the workers to finish")


def begin(op: Op, stream: Stream) -> Handler:
    context, workers = stream.context, range(1, len(stream.context.kernel.warps))

    def run(thread: Thread) -> None:
        residence = context.residences[thread.run.recorder.threads[thread.index].core if thread.timed else -1]
        thread.state[Partition] = Partition(residence, Log(stream.warps, thread.block))
        if not stream.number:
            residence.rings = []
            residence.workers = [Worker(thread.index + number, thread.index) for number in workers]

    return Handler(run)


def barrier(op: Op, stream: Stream) -> Handler:
    return Handler(lambda thread: stream.barrier(thread, op.site))


def meet(op: Op, stream: Stream) -> Handler:
    """It takes no time: the barrier is part of the cost of the op that needs it."""
    races, certain = stream.context.races, op.attributes["certain"]
    return Handler(lambda thread: races.meet(thread.state[Partition].log, certain=certain))


def _sync(op: Op, stream: Stream, kind: Kind, flag: Flag, port: Any) -> Instruction:
    cost = Cost(latency=stream.chip.barrier_cycles * (kind is Kind.SET))
    return Instruction("warp_specialize", op.site, ISSUE, cost, (), kind, flag, True, port)


def _own(thread: Thread, stream: Stream) -> Worker:
    worker: Worker = thread.state[Partition].residence.workers[stream.number - 1]
    return worker


def fork(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread, *captured: Any) -> None:
        for worker in thread.state[Partition].residence.workers[: op.attributes["workers"]]:
            worker.jobs.append((op.attributes["job"], captured))
            thread.batch.append(_sync(op, stream, Kind.SET, _START, worker.start))

    return Handler(run, takes_undefined=True)


def join(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread) -> None:
        for worker in thread.state[Partition].residence.workers[: op.attributes["workers"]]:
            thread.batch.append(_sync(op, stream, Kind.WAIT, _FINISH, worker.finish))

    return Handler(run, suspends=True)


def idle(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread) -> None:
        thread.batch.append(_sync(op, stream, Kind.WAIT, _START, _own(thread, stream).start))

    return Handler(run, suspends=True)


def job(op: Op, stream: Stream) -> Handler:
    return Handler(lambda thread: _own(thread, stream).jobs[0][0])


def captured(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread) -> Any:
        _, values = _own(thread, stream).jobs.popleft()
        return values[0] if len(values) == 1 else values

    return Handler(run)


def job_done(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread) -> None:
        stream.barrier(thread, op.site)
        thread.batch.append(_sync(op, stream, Kind.SET, _FINISH, _own(thread, stream).finish))

    return Handler(run)


def core_flag(op: Op, stream: Stream) -> Handler:
    """Ascend's flags between the cube and the vector core of a block. Here the same warps do both parts, in order."""
    return Handler(lambda thread, *operands: stream.barrier(thread, op.site))


def core_barrier(op: Op, stream: Stream) -> Handler:
    """Across all blocks, by a counter in global memory. They must all be resident, or it is a deadlock."""
    if op.attributes["mode"] == "all_sub_vector":
        return barrier(op, stream)
    flag = Flag("grid barrier", op.attributes["id"])
    streams, cost = len(stream.context.kernel.warps), Cost(latency=2 * stream.chip.l2_latency)

    def run(thread: Thread) -> None:
        key = flag, stream.number
        if key not in thread.run.shared:
            members = range(stream.number, thread.run.launch.blocks * streams, streams)
            thread.run.shared[key] = Rendezvous(members, [Semaphore(member) for member in members])
        meeting = thread.run.shared[key]
        stream.barrier(thread, op.site)
        thread.batch += [
            Instruction(op.name, op.site, ISSUE, cost, (), Kind.SET, flag, port=meeting.arrive(thread.index)),
            Instruction(op.name, op.site, ISSUE, Cost(), (), Kind.WAIT, flag, port=meeting.listeners[thread.block]),
        ]

    return Handler(run, suspends=True)

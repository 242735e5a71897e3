"""How a block's threads begin, fork, join and meet."""

from typing import Any

from tiletick.hw.iluvatar.chip import ISSUE
from tiletick.hw.iluvatar.isa.state import GpuOp, Partition, StreamContext, Worker
from tiletick.hw.iluvatar.isa.warps import Log
from tiletick.sim.engine.sync import Rendezvous, Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.fields import Attribute, VariadicOperand
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind

_START, _FINISH = Flag("fork", 0, name="the default partition"), Flag("join", 0, name="the workers to finish")


class Begin(GpuOp, name="begin"):
    """The first op of every stream."""

    def run(self, stream: StreamContext, thread: Thread) -> None:
        context, workers = stream.context, range(1, len(stream.context.kernel.warps))
        residence = context.residences[thread.run.recorder.threads[thread.index].core if thread.timed else -1]
        thread.state[Partition] = Partition(residence, Log(stream.warps, thread.block))
        if not stream.number:
            residence.rings = []
            residence.workers = [Worker(thread.index + number, thread.index) for number in workers]


class WarpBarrier(GpuOp, name="barrier"):
    """Of the partition's warps."""

    def handler(self, stream: StreamContext) -> Handler:
        return Handler(lambda thread: stream.barrier(thread, self.site))


class Meet(GpuOp, name="meet"):
    """The warps meet at a barrier that the compiler adds. Its time is in the cost of the op that needs it."""

    certain = Attribute[bool]()
    """False if the barrier depends on a layout, or on the compiler's release."""

    def handler(self, stream: StreamContext) -> Handler:
        races, certain = stream.context.races, self.certain
        return Handler(lambda thread: races.meet(thread.state[Partition].log, certain=certain))


def _sync(op: Op, stream: StreamContext, kind: Kind, flag: Flag, port: Any) -> Instruction:
    cost = Cost(latency=stream.chip.barrier_cycles * (kind is Kind.SET))
    return Instruction("warp_specialize", op.site, ISSUE, cost, (), kind, flag, True, port)


def _own(thread: Thread, stream: StreamContext) -> Worker:
    worker: Worker = thread.state[Partition].residence.workers[stream.number - 1]
    return worker


class Fork(GpuOp, name="fork"):
    """Hands the first so many workers their next job, with the values that it captures."""

    captured = VariadicOperand(data=True)
    workers = Attribute[int]()
    job = Attribute[int]()
    """Its number. -1 ends the workers."""

    takes_undefined = True

    def run(self, stream: StreamContext, thread: Thread, *captured: Any) -> None:
        for worker in thread.state[Partition].residence.workers[: self.workers]:
            worker.jobs.append((self.job, captured))
            thread.batch.append(_sync(self, stream, Kind.SET, _START, worker.start))


class Join(GpuOp, name="join"):
    """Waits until the first so many workers have done their job."""

    workers = Attribute[int]()
    suspends = True

    def run(self, stream: StreamContext, thread: Thread) -> None:
        for worker in thread.state[Partition].residence.workers[: self.workers]:
            thread.batch.append(_sync(self, stream, Kind.WAIT, _FINISH, worker.finish))


class Idle(GpuOp, name="idle"):
    """A worker waits for a job."""

    suspends = True

    def run(self, stream: StreamContext, thread: Thread) -> None:
        thread.batch.append(_sync(self, stream, Kind.WAIT, _START, _own(thread, stream).start))


class NextJob(GpuOp, name="job"):
    """Gives the number of the worker's job."""

    def handler(self, stream: StreamContext) -> Handler:
        return Handler(lambda thread: _own(thread, stream).jobs[0][0])


class Captured(GpuOp, name="captured"):
    """Takes the job, and gives the values that it captures."""

    def run(self, stream: StreamContext, thread: Thread) -> Any:
        _, values = _own(thread, stream).jobs.popleft()
        return values[0] if len(values) == 1 else values


class JobDone(GpuOp, name="job_done"):
    def run(self, stream: StreamContext, thread: Thread) -> None:
        stream.barrier(thread, self.site)
        thread.batch.append(_sync(self, stream, Kind.SET, _FINISH, _own(thread, stream).finish))


class _GridBarriers(dict[tuple[Flag, int], Rendezvous]):
    """Those of a launch, by flag and stream."""


class GridBarrier(GpuOp, name="core_barrier"):
    """Across all blocks, by a counter in global memory. They must all be resident, or it is a deadlock."""

    id = Attribute[int]()
    suspends = True

    def run(self, stream: StreamContext, thread: Thread) -> None:
        flag, streams = Flag("grid barrier", self.id), len(stream.context.kernel.warps)
        meetings, key = thread.run.shared[_GridBarriers], (flag, stream.number)
        if key not in meetings:
            members = range(stream.number, thread.run.launch.blocks * streams, streams)
            meetings[key] = Rendezvous(members, [Semaphore(member) for member in members])
            thread.run.primitives.append(meetings[key])
        stream.barrier(thread, self.site)
        arrival, release = meetings[key].arrive(thread.index), meetings[key].listeners[thread.block]
        round_trip = Cost(latency=2 * stream.chip.l2_latency)
        thread.batch += [
            Instruction(self.name, self.site, ISSUE, round_trip, (), Kind.SET, flag, port=arrival),
            Instruction(self.name, self.site, ISSUE, Cost(), (), Kind.WAIT, flag, port=release),
        ]

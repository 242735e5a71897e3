"""The base class of the machine's ops, and the state that they change: of a launch, a resident block, a partition."""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any, ClassVar

import numpy as np

from tiletick.hw.iluvatar.chip import LSU, SMEM, Chip
from tiletick.hw.iluvatar.costs.addresses import Swizzle
from tiletick.hw.iluvatar.costs.units import SM, Device, UnitKind
from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.hw.iluvatar.isa.memo import Memo
from tiletick.hw.iluvatar.isa.sync import Release, Ring, Sleepers, Word
from tiletick.hw.iluvatar.isa.warps import Log, WarpRaces
from tiletick.hw.iluvatar.kernel import BlockKernel
from tiletick.hw.iluvatar.remarks import Tallies
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Run, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import Allocation
from tiletick.sim.ir.program import MachineOp, Op
from tiletick.sim.machine.instruction import Cost, Instruction, Kind, Transfer


class Residence:
    """The place of one block on an SM. Its partitions share it."""

    def __init__(self, sm: SM, shared_bytes: int) -> None:
        self.sm = sm
        self.data = np.zeros(shared_bytes, np.uint8)
        self.origins = bytearray(shared_bytes)
        """For each byte, why it is undefined, or 0."""
        self.rings: list[Ring] = []
        self.workers: list[Worker] = []


class Worker:
    def __init__(self, thread: int, leader: int) -> None:
        self.jobs: deque[tuple[int, tuple[Any, ...]]] = deque()
        self.start, self.finish = Semaphore(thread, [leader]), Semaphore(leader, [thread])


class Partition:
    """One thread's own. It is `thread.state[Partition]`."""

    def __init__(self, residence: Residence, log: Log) -> None:
        self.residence, self.sm = residence, residence.sm
        self.written: set[Allocation] = set()
        self.read: set[Allocation] = set()
        """The shared buffers that its warps have touched since their last barrier."""
        self.log = log
        self.copies: dict[int, deque[str | None]] = defaultdict(deque)
        """For each group, the pipe of each pending copy. None for one that was not asynchronous after all."""
        self.polled: tuple[bytes | None, bytes | None] = None, None
        """What its last poll found, and what that was compared with."""

    def synchronised(self) -> None:
        self.written.clear()
        self.read.clear()


class Context:
    """One launch."""

    def __init__(self, run: Run, chip: Chip, kernel: BlockKernel, device: Device) -> None:
        self.run, self.chip, self.kernel, self.device = run, chip, kernel, device
        self.residences: dict[int, Residence] = {-1: Residence(device.sms[0], kernel.shared_bytes)}
        """By core. The one under -1 serves the blocks that are not timed."""
        self.layouts: dict[Allocation, tuple[Swizzle, tuple[int, ...]]] = {}
        """Each shared buffer's swizzle and shape."""
        self.tallies = Tallies()
        self.memo = Memo()
        self.races = WarpRaces(kernel, self.memo)
        self.words: dict[Word, Release] = {}
        """The latest release on each word that atomics have signalled through."""
        self.sleepers: dict[Word, Sleepers] = {}
        """The threads that are spinning on each word."""


class StreamContext:
    """What the ops of one stream share. To the executor, it is the instruction set."""

    def __init__(self, context: Context, number: int) -> None:
        self.context, self.chip, self.number = context, context.chip, number
        self.warps = Warps(context.kernel.warps[number], context.chip.sm_lanes)
        self._barriers: dict[Site, list[Instruction]] = {}

    def behaviour(self, op: Op) -> Handler:
        if not isinstance(op, GpuOp):
            raise InputError(f"`{op.name}` is not an op of tile programs", op.site)
        return op.handler(self)

    def scalar_cycles(self, op: Op) -> int:
        return self.chip.issue_scalar

    def issuing(self, instructions: float) -> int:
        """The cycles that the warps need to issue so many instructions between them, with the SM to themselves."""
        return ceil(ceil(instructions / self.warps.count) * self.chip.issue_interval)

    def on_unit(self, unit: UnitKind, instructions: float, cycles: float, busy: int, latency: int = 0) -> Transfer:
        def transfer(thread: Thread, start: int) -> tuple[int, int]:
            end = thread.state[Partition].sm.run(unit, start, instructions, cycles)
            if end < start + busy:
                end = start + busy
            return end, end + latency

        return transfer

    def shared_cost(
        self, instructions: float, cycles: float, *, waiting: int = 0, latency: int = 0, note: str = ""
    ) -> Cost:
        """`waiting` is time in which the warps stand still, but hold no unit."""
        busy = max(self.issuing(instructions) + waiting, ceil(cycles))
        return Cost(busy, latency, 0, 0, self.on_unit(UnitKind.MEMORY, instructions, cycles, busy, latency), note, True)

    @property
    def barrier_cycles(self) -> int:
        """A partition has no barrier of its own in hardware: each warp takes a ticket, and polls for the rest."""
        chip, warps = self.chip, self.warps.count
        if warps == 1:
            return 0
        if len(self.context.kernel.warps) == 1:
            return chip.barrier_cycles
        return ceil(2 * (chip.shared_latency + warps * chip.shared_atomic_cycles))

    def barrier(self, thread: Thread, site: Site, *, certain: bool = True) -> None:
        """Of the partition's warps. It also waits for their stores to global memory.

        One that is not `certain` takes its time, but the compiler may leave it out.
        """
        if site not in self._barriers:
            cost = Cost(self.barrier_cycles, scalar=0, blocking=True)
            self._barriers[site] = [Instruction("barrier", site, LSU, cost, kind=Kind.BARRIER, hidden=True)]
            if len(self.context.kernel.warps) > 1 and self.warps.count > 1:
                tickets = 2 * self.warps.count
                cost = self.shared_cost(tickets, tickets * self.chip.shared_atomic_cycles)
                self._barriers[site].insert(0, Instruction("barrier", site, SMEM, cost, hidden=True))
        own = thread.state[Partition]
        thread.batch += self._barriers[site]
        own.synchronised()
        if own.log.entries:
            self.context.races.meet(own.log, certain=certain)

    def guard(self, thread: Thread, site: Site, buffer: Allocation, mode: Mode, *, by_pointers: bool = False) -> None:
        """The barrier that the compiler puts between accesses of different warps to one shared buffer.

        Between accesses through `local_ptr`, it promises one only before a load that follows a store.
        """
        own, loads = thread.state[Partition], mode is Mode.READ
        if buffer in (own.written if loads else own.read):
            earlier = own.log.modes(buffer) if by_pointers else ()
            self.barrier(thread, site, certain=not earlier or (loads and Mode.WRITE in earlier))
        (own.read if loads else own.written).add(buffer)


class GpuOp(MachineOp):
    """An op of this machine.

    Its numeric operands are all declared as `data`, even offsets and masks. The executor would report any undefined
    lane of another operand, while a handler knows which lanes are masked off.
    """

    suspends: ClassVar[bool] = False
    takes_undefined: ClassVar[bool] = False
    """Both as in `Handler`."""
    run: Callable[..., Any]
    """Takes the stream, the thread and the operands. It issues the op's instructions, and gives its results."""

    def handler(self, stream: StreamContext) -> Handler:
        """An op that has something to work out beforehand overrides this, and has no `run`."""
        return Handler(partial(self.run, stream), self.suspends, self.takes_undefined)

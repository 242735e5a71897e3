"""`tle.pipe`: a ring with a full and an empty software barrier for each slot.

To arrive, one thread adds to a counter in shared memory. To wait, every thread polls it until the phase has the other
parity. Since only parity is compared, a wrong iteration number can pass; that is reported here.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar

from tiletick.hw.iluvatar.chip import EMPTY, FULL, ISSUE, SMEM
from tiletick.hw.iluvatar.isa.state import GpuOp, Partition, StreamContext
from tiletick.hw.iluvatar.isa.sync import Ring
from tiletick.hw.iluvatar.isa.undefined import defined
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.fields import Attribute, Operand, VariadicOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind, Late
from tiletick.sim.tile.program_ops import Pipe
from tiletick.sim.timeline.findings import Finding, Label

_OTHER_SIDE = {FULL: EMPTY, EMPTY: FULL}


class _Ticket(Semaphore):
    """One wait. Its warps poll for as long as it is blocked."""

    def __init__(self, ring: Ring, side: str, slot: int, parity: int, own: Partition, warps: int) -> None:
        super().__init__()
        self._ring, self._side, self._slot, self._sm, self._warps = ring, side, slot, own.sm, warps
        self._parity = parity
        self._polling = False

    def begin(self) -> None:
        self._polling = self._ring.barriers[self._side][self._slot].wait(self._parity, self)
        self._sm.polling += self._warps * self._polling

    def post(self, time: int, rows: Sequence[int]) -> None:
        self._sm.polling -= self._warps * self._polling
        super().post(time, rows)

    def missing(self) -> Sequence[int]:
        owing = self._ring.users[_OTHER_SIDE[self._side]]
        fewest = min((self._ring.turns[endpoint, self._slot] for endpoint in owing), default=0)
        return [thread for endpoint, thread in owing.items() if self._ring.turns[endpoint, self._slot] == fewest]


class _Tickets(list[_Ticket]):
    """A thread's waits whose first poll has been issued, and has yet to start."""


def _by_flag(op: "RingOp", cost: Cost, kind: Kind) -> Callable[[Flag], Instruction]:
    """All blocks share the op's instruction for each slot, and give it their own port."""
    return cache(lambda flag: Instruction(op.verb, op.site, ISSUE, cost, (), kind, flag, late=Late.PORT))


class NewRing(GpuOp, name="pipe"):
    """Gives the handle of a new ring."""

    buffers = VariadicOperand()
    tile_op = Attribute[Pipe]()

    def handler(self, stream: StreamContext) -> Handler:
        pipe = self.tile_op
        name = f"pipe {pipe.label}" if pipe.label else f"the pipe of line {self.site.line}"

        def run(thread: Thread, *buffers: View) -> int:
            rings = thread.state[Partition].residence.rings
            repeats = sum(ring.name.partition(" #")[0] == name for ring in rings)
            rings.append(Ring(f"{name} #{repeats + 1}" if repeats else name, pipe))
            stream.barrier(thread, self.site)
            return len(rings) - 1

        return Handler(run)


class RingOp(GpuOp):
    """Acts on the slot that an iteration uses."""

    handle = Operand(data=True)
    iteration = Operand(data=True)
    reader = Attribute[str | None](None)
    side: ClassVar[str]
    """The barriers that its endpoint waits on: EMPTY for the writer, FULL for a reader. It arrives on the others."""

    @property
    def verb(self) -> str:
        return self.name.removeprefix("pipe_")

    def _on_ring(self, act: Callable[[Thread, Ring, int], None]) -> Callable[..., None]:
        side, endpoint = self.side, (self.side, self.reader)
        returns_slots = isinstance(self, RingAcquire | RingRelease)

        def run(thread: Thread, handle: int, iteration: Any) -> None:
            ring = thread.state[Partition].residence.rings[handle]
            iteration = defined(thread, iteration, self, "an address")
            ring.users[side][endpoint] = thread.index
            if not (ring.one_shot and returns_slots):
                act(thread, ring, iteration)

        return run


class _Waiting(RingOp):
    def handler(self, stream: StreamContext) -> Handler:
        chip, warps = stream.chip, stream.warps.count
        side, endpoint = self.side, (self.side, self.reader)
        every_lane = stream.shared_cost(3 * warps, warps * chip.shared_atomic_cycles, waiting=chip.shared_latency)

        def first_poll(thread: Thread, start: int) -> tuple[int, int]:
            assert every_lane.transfer
            times = every_lane.transfer(thread, start)
            thread.state[_Tickets].pop(0).begin()
            return times

        poll = Instruction("poll", self.site, SMEM, every_lane._replace(transfer=first_poll), hidden=True)
        waiting = _by_flag(self, Cost(), Kind.WAIT)

        def wait(thread: Thread, ring: Ring, iteration: int) -> None:
            lap, slot = divmod(iteration, ring.capacity)
            turns = ring.turns[endpoint, slot]
            if (endpoint, slot) not in ring.holding and (lap - turns) % 2 and (turns or side == FULL):
                thread.run.observe(_older_phase(self, ring, side, iteration, turns))
            ring.holding.add((endpoint, slot))
            parity = (lap + (side == EMPTY)) % 2  # inverted for the writer, whose first lap passes at once
            ticket = _Ticket(ring, side, slot, parity, thread.state[Partition], warps)
            thread.state[_Tickets].append(ticket)
            thread.batch += poll, waiting(ring.flag(side, slot))
            thread.late.append(ticket)

        return Handler(self._on_ring(wait), suspends=True, takes_undefined=True)


class _Arriving(RingOp):
    closes: ClassVar[bool] = False

    def handler(self, stream: StreamContext) -> Handler:
        site, endpoint, other = self.site, (self.side, self.reader), _OTHER_SIDE[self.side]
        one_lane = stream.shared_cost(1, stream.chip.shared_atomic_cycles)
        adding = Instruction("arrive", site, SMEM, one_lane, hidden=True)
        setting = _by_flag(self, Cost(latency=stream.chip.shared_latency), Kind.SET)

        def arrive(thread: Thread, ring: Ring, iteration: int) -> None:
            slot = iteration % ring.capacity
            if other == FULL:
                ring.closed[slot] = self.closes
            ring.turns[endpoint, slot] += 1
            ring.holding.discard((endpoint, slot))
            stream.barrier(thread, site)
            thread.batch += adding, setting(ring.flag(other, slot))
            thread.late.append(ring.barriers[other][slot])

        return Handler(self._on_ring(arrive), takes_undefined=True)


class RingAcquire(_Waiting, name="pipe_acquire"):
    side = EMPTY


class RingCommit(_Arriving, name="pipe_commit"):
    side = EMPTY


class RingClose(_Arriving, name="pipe_close"):
    side, closes = EMPTY, True


class RingWait(_Waiting, name="pipe_wait"):
    side = FULL


class RingRelease(_Arriving, name="pipe_release"):
    side = FULL


class RingClosed(RingOp, name="pipe_closed"):
    """Gives whether the writer closed the ring at this slot."""

    def run(self, stream: StreamContext, thread: Thread, handle: int, iteration: int) -> int:
        ring = thread.state[Partition].residence.rings[handle]
        return int(ring.closed[iteration % ring.capacity])


def _older_phase(op: Op, ring: Ring, side: str, iteration: int, turns: int) -> Finding:
    lap, slot = divmod(iteration, ring.capacity)
    verb, passed = ("wait", "released") if side == FULL else ("acquire", "committed")
    return Finding(
        "flag",
        "error",
        f"an older phase can release this {verb} on slot {slot} of {ring.name}: iteration {iteration} names lap {lap}, "
        f"but the slot has been {passed} here {turns} time{'s' * (turns != 1)}, so it is due for lap {turns}",
        [Label(op.site, f"waits for the parity of lap {lap}")],
        ["only the parity of a phase is compared, so on the chip this passes in silence, or hangs"],
        f"count iterations without a gap or a restart: this one should be {turns * ring.capacity + slot}",
        details={"fault": "older phase", "pipe": ring.name, "slot": slot},
    )

"""`tle.pipe`: a ring with a full and an empty software barrier for each slot.

To arrive, one thread adds to a counter in shared memory. To wait, every thread polls it until the phase has the other
parity. Since only parity is compared, a wrong iteration number can pass; that is reported here.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tiletick.hw.iluvatar.chip import EMPTY, FULL, ISSUE, SMEM
from tiletick.hw.iluvatar.isa.state import Partition, Stream
from tiletick.hw.iluvatar.isa.undefined import defined
from tiletick.sim.engine.phases import PhaseBarrier
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind
from tiletick.sim.timeline.findings import Finding, Label

Endpoint = tuple[str, str | None]
"""The barriers that it waits on, and a reader's name."""


class Ring:
    def __init__(self, name: str, op: Op) -> None:
        self.name, self.capacity, self.one_shot = name, op.attributes["capacity"], op.attributes["one_shot"]
        expected = {FULL: 1, EMPTY: len(op.attributes["readers"]) or 1}
        self.barriers = {side: [PhaseBarrier(count) for _ in range(self.capacity)] for side, count in expected.items()}
        self.closed = [False] * self.capacity
        self.turns: Counter[tuple[Endpoint, int]] = Counter()
        """How often each endpoint has passed each slot on."""
        self.holding: set[tuple[Endpoint, int]] = set()
        self.users: dict[str, dict[Endpoint, int]] = {FULL: {}, EMPTY: {}}
        """The threads that wait on each side, and so arrive on the other."""

    def flag(self, side: str, slot: int) -> Flag:
        return Flag(side, slot, "", self.name, f"the {side} barrier of slot {slot} of {self.name}")


class _Ticket(Semaphore):
    """One wait. Its warps poll for as long as it is blocked."""

    def __init__(self, ring: Ring, side: str, slot: int, own: Partition, warps: int) -> None:
        super().__init__()
        self._ring, self._side, self._slot, self._sm, self._warps = ring, side, slot, own.sm, warps
        self._polling = False

    def begin(self, parity: int) -> None:
        self._polling = self._ring.barriers[self._side][self._slot].wait(parity, self)
        self._sm.polling += self._warps * self._polling

    def post(self, time: int, rows: Sequence[int]) -> None:
        self._sm.polling -= self._warps * self._polling
        super().post(time, rows)

    def missing(self) -> Sequence[int]:
        owing = self._ring.users[EMPTY if self._side == FULL else FULL]
        fewest = min((self._ring.turns[endpoint, self._slot] for endpoint in owing), default=0)
        return [thread for endpoint, thread in owing.items() if self._ring.turns[endpoint, self._slot] == fewest]


def pipe(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread, *fields: View) -> int:
        rings = thread.state[Partition].residence.rings
        name = f"pipe {op.attributes['name']}" if op.attributes["name"] else f"the pipe of line {op.site.line}"
        repeats = sum(ring.name.partition(" #")[0] == name for ring in rings)
        rings.append(Ring(f"{name} #{repeats + 1}" if repeats else name, op))
        stream.barrier(thread, op.site)
        return len(rings) - 1

    return Handler(run)


def endpoint_op(op: Op, stream: Stream) -> Handler:
    """acquire, commit, close, wait and release."""
    chip, warps, verb = stream.chip, stream.warps, op.name.removeprefix("pipe_")
    side, other = (FULL, EMPTY) if verb in ("wait", "release") else (EMPTY, FULL)
    endpoint = side, op.attributes.get("reader")
    one_lane = stream.shared_cost(1, chip.shared_atomic_cycles)
    every_lane = stream.shared_cost(
        3 * warps.count, warps.count * chip.shared_atomic_cycles, waiting=chip.shared_latency
    )

    def wait(thread: Thread, ring: Ring, iteration: int) -> None:
        lap, slot = divmod(iteration, ring.capacity)
        turns = ring.turns[endpoint, slot]
        if (endpoint, slot) not in ring.holding and (lap - turns) % 2 and (turns or side == FULL):
            thread.run.observe(_older_phase(op, ring, side, iteration, turns))
        ring.holding.add((endpoint, slot))
        ticket = _Ticket(ring, side, slot, thread.state[Partition], warps.count)

        def poll(thread: Thread, start: int) -> tuple[int, int]:
            assert every_lane.transfer
            times = every_lane.transfer(thread, start)
            ticket.begin((lap + (side == EMPTY)) % 2)  # inverted for the writer, whose first lap passes at once
            return times

        thread.batch += [
            Instruction("poll", op.site, SMEM, every_lane._replace(transfer=poll), hidden=True),
            Instruction(verb, op.site, ISSUE, Cost(), (), Kind.WAIT, ring.flag(side, slot), port=ticket),
        ]

    def arrive(thread: Thread, ring: Ring, iteration: int) -> None:
        slot = iteration % ring.capacity
        ring.turns[endpoint, slot] += 1
        ring.holding.discard((endpoint, slot))
        stream.barrier(thread, op.site)
        seen = Cost(latency=chip.shared_latency)
        thread.batch += [
            Instruction("arrive", op.site, SMEM, one_lane, hidden=True),
            Instruction(
                verb, op.site, ISSUE, seen, (), Kind.SET, ring.flag(other, slot), port=ring.barriers[other][slot]
            ),
        ]

    def run(thread: Thread, handle: int, iteration: Any) -> None:
        ring, iteration = thread.state[Partition].residence.rings[handle], defined(thread, iteration, op, "an address")
        ring.users[side][endpoint] = thread.index
        if ring.one_shot and verb in ("acquire", "release"):
            return
        if verb in ("acquire", "wait"):
            wait(thread, ring, iteration)
            return
        if side == EMPTY:
            ring.closed[iteration % ring.capacity] = verb == "close"
        arrive(thread, ring, iteration)

    return Handler(run, suspends=verb in ("acquire", "wait"), takes_undefined=True)


def pipe_closed(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread, handle: int, iteration: int) -> int:
        ring = thread.state[Partition].residence.rings[handle]
        return int(ring.closed[iteration % ring.capacity])

    return Handler(run)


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

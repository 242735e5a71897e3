"""Circular buffers: L1 buffers whose first axis counts their slots. Each has one producer and one consumer on a core.

A push signals the consumer and a pop the producer, one token for each slot.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from tiletick.hw.spatial.isa.context import CONTROL, L1, POPPED, PUSHED, Context, SpatialOp
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Operand, OptionalOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.instruction import Flag, Instruction, Kind, Late
from tiletick.sim.timeline.findings import Finding, Label


class _Ring(NamedTuple):
    """What a circular buffer is on every core."""

    number: int
    slots: list[View]
    pushed: Flag
    popped: Flag


@dataclass(eq=False, slots=True)
class _End:
    """The producer's or the consumer's side of a circular buffer, on one core."""

    slots: list[View]
    waits_on: Flag
    waited: Semaphore
    sets: Flag
    given: Semaphore
    granted: int
    """Slots that it has waited for, or had from the start."""
    claimed: int = 0
    """Slots that it has asked for."""
    passed: int = 0
    """Slots that it has pushed or popped."""


class _Ends(dict[tuple[View, bool], _End]):
    """One thread's, by buffer and by whether it is the producer."""


class _Buffers:
    """Those of a launch."""

    def __init__(self, launch: Launch) -> None:
        self.numbers: dict[int, int] = {}
        """By address."""
        self.rings: dict[View, _Ring] = {}
        self.owners: dict[tuple[int, int, bool], tuple[int, Site]] = {}
        """The first thread to use each end, and where. By block, buffer, and whether the end is the producer's."""
        self.passers = [
            {(op.buffer.name, op.produces) for op in stream.body.walk() if isinstance(op, PassSlots)}
            for stream in launch.kernel.streams
        ]
        """For each stream, the ends that its program pushes or pops."""

    def ring(self, buffer: View) -> _Ring:
        if ring := self.rings.get(buffer):
            return ring
        name = buffer.allocation.name
        if buffer.space != L1 or not buffer.shape or not buffer.shape[0]:
            raise InputError(f"a circular buffer lies in L1, and its first axis counts its slots; {name} is not one")
        number = self.numbers.setdefault(buffer.address, len(self.numbers))
        count, *shape = buffer.shape
        slots = [buffer.window(tuple(shape), buffer.strides[1:], slot * buffer.strides[0]) for slot in range(count)]
        pushed = Flag(PUSHED, number, target=name, name=f"a filled slot of {name}")
        popped = Flag(POPPED, number, target=name, name=f"a free slot of {name}")
        ring = self.rings[buffer] = _Ring(number, slots, pushed, popped)
        return ring


class CircularBufferOp(SpatialOp):
    buffer = Operand()
    produces: ClassVar[bool]

    def ends(self, context: Context, kind: Kind) -> Callable[[Thread, View], tuple[_End, Instruction]]:
        """Gives a thread's end of a buffer, and the op's set or wait. All cores share that, and give it their port."""
        known: dict[tuple[Thread, View], tuple[_End, Instruction]] = {}
        instructions: dict[Flag, Instruction] = {}

        def find(thread: Thread, buffer: View) -> tuple[_End, Instruction]:
            if found := known.get((thread, buffer)):
                return found
            end = _end(context, thread, buffer, self.produces, self.site)
            if (flag := end.sets if kind is Kind.SET else end.waits_on) not in instructions:
                instructions[flag] = Instruction(
                    self.name, self.site, CONTROL, context.sync, (), kind, flag, late=Late.PORT
                )
            found = known[thread, buffer] = end, instructions[flag]
            return found

        return find


def _end(context: Context, thread: Thread, buffer: View, produces: bool, site: Site) -> _End:
    ends: _Ends = thread.state[_Ends]
    if end := ends.get((buffer, produces)):
        return end
    if _Buffers not in context.run.shared:
        context.run.shared[_Buffers] = _Buffers(context.run.launch)
    buffers, name = context.run.shared[_Buffers], buffer.allocation.name
    number, slots, pushed, popped = buffers.ring(buffer)
    waits_on, sets = (popped, pushed) if produces else (pushed, popped)
    waited, given = context.semaphore(thread.block, waits_on), context.semaphore(thread.block, sets)
    owner, first = buffers.owners.setdefault((thread.block, number, produces), (thread.index, site))
    if owner != thread.index:
        role = "producer" if produces else "consumer"
        labels = [Label(site, f"a second {role}"), Label(first, f"the first {role}")]
        fix = "give each stream a buffer of its own"
        context.run.observe(Finding("flag", "error", f"the circular buffer {name} has two {role}s", labels, fix=fix))
    waited.owner, given.peers = thread.index, [thread.index]
    if not waited.peers:  # a deadlock may keep the other side from ever reaching the buffer
        streams = enumerate(buffers.passers, thread.block * len(buffers.passers))
        waited.peers = [index for index, passed in streams if (name, not produces) in passed]
    end = ends[buffer, produces] = _End(slots, waits_on, waited, sets, given, len(slots) if produces else 0)
    return end


class ClaimSlot(CircularBufferOp):
    """Gives the slot that is `ahead` (or 0) past the last one that this end has pushed or popped."""

    ahead = OptionalOperand()
    waits: ClassVar[bool]

    def handler(self, context: Context) -> Handler:
        find, waits = self.ends(context, Kind.WAIT), self.waits

        def run(thread: Thread, buffer: View, ahead: int = 0) -> View:
            end, instruction = find(thread, buffer)
            if not 0 <= ahead < len(end.slots):
                raise InputError(
                    f"`{self.name}` asks for slot {ahead} of {buffer.allocation.name}, which has {len(end.slots)}"
                )
            wanted = end.passed + ahead + 1
            if waits:
                if wanted > end.claimed:
                    end.claimed = wanted
                if wanted > end.granted:
                    while end.granted < wanted:
                        thread.batch.append(instruction)
                        thread.late.append(end.waited)
                        end.granted += 1
                else:
                    thread.scalar_cycles += context.sync.busy
            return end.slots[(wanted - 1) % len(end.slots)]

        return Handler(run, suspends=waits)


class ReserveSlot(ClaimSlot, name="cb_reserve"):
    """Waits until the slot is free."""

    produces, waits = True, True


class WaitSlot(ClaimSlot, name="cb_wait"):
    """Waits until the slot is pushed."""

    produces, waits = False, True


class BackSlot(ClaimSlot, name="cb_back"):
    produces, waits = True, False


class FrontSlot(ClaimSlot, name="cb_front"):
    produces, waits = False, False


class PassSlots(CircularBufferOp):
    """Hands `count` slots, or one, to the other end."""

    count = OptionalOperand()

    def handler(self, context: Context) -> Handler:
        find, produces = self.ends(context, Kind.SET), self.produces
        needed, done = (ReserveSlot.name, "pushed") if produces else (WaitSlot.name, "popped")

        def run(thread: Thread, buffer: View, count: int = 1) -> None:
            end, instruction = find(thread, buffer)
            if not 0 <= count <= len(end.slots):
                raise InputError(f"{count} slots of {buffer.allocation.name} are {done}, and it has {len(end.slots)}")
            end.passed += count
            if end.passed > end.claimed:
                message = (
                    f"a slot of the circular buffer {buffer.allocation.name} is {done} without a `{needed}` for it"
                )
                fix = f"put a `{needed}` before line {self.site.line}"
                context.run.observe(Finding("flag", "error", message, [Label(self.site, f"{done} here")], fix=fix))
            thread.batch += [instruction] * count
            thread.late += [end.given] * count

        return Handler(run)


class PushSlots(PassSlots, name="cb_push"):
    produces = True


class PopSlots(PassSlots, name="cb_pop"):
    produces = False

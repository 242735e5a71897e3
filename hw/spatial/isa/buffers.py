"""Circular buffers: L1 buffers whose first axis counts their slots. Each has one producer and one consumer on a core.

A push signals the consumer and a pop the producer, one token for each slot.
"""

from dataclasses import dataclass, field
from typing import ClassVar

from tiletick.hw.spatial.isa.context import CONTROL, L1, POPPED, PUSHED, Context, SpatialOp
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Operand, OptionalOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Flag, Instruction, Kind
from tiletick.sim.timeline.findings import Finding, Label


@dataclass(eq=False, slots=True)
class _End:
    """The producer's or the consumer's side of a circular buffer, on one core."""

    slots: list[View]
    waits_on: tuple[Flag, Semaphore]
    sets: tuple[Flag, Semaphore]
    granted: int
    """Slots that it has waited for, or had from the start."""
    claimed: int = 0
    """Slots that it has asked for."""
    passed: int = 0
    """Slots that it has pushed or popped."""
    instructions: dict[Op, Instruction] = field(default_factory=dict)


class _Ends(dict[tuple[View, bool], _End]):
    """One thread's, by buffer and by whether it is the producer."""


class _Buffers:
    """Those of a launch."""

    def __init__(self, launch: Launch) -> None:
        self.numbers: dict[int, int] = {}
        """By address."""
        self.owners: dict[tuple[int, int, bool], tuple[int, Site]] = {}
        """The first thread to use each end, and where. By block, buffer, and whether the end is the producer's."""
        self.passers = [
            {(op.buffer.name, op.produces) for op in stream.body.walk() if isinstance(op, PassSlots)}
            for stream in launch.kernel.streams
        ]
        """For each stream, the ends that its program pushes or pops."""


class CircularBufferOp(SpatialOp):
    buffer = Operand()
    produces: ClassVar[bool]


def _end(context: Context, thread: Thread, buffer: View, produces: bool, site: Site) -> _End:
    ends: _Ends = thread.state[_Ends]
    if end := ends.get((buffer, produces)):
        return end
    name = buffer.allocation.name
    if buffer.space != L1 or not buffer.shape or not buffer.shape[0]:
        raise InputError(f"a circular buffer lies in L1, and its first axis counts its slots; {name} is not one")
    if _Buffers not in context.run.shared:
        context.run.shared[_Buffers] = _Buffers(context.run.launch)
    buffers = context.run.shared[_Buffers]
    number = buffers.numbers.setdefault(buffer.address, len(buffers.numbers))
    pushed, popped = (
        Flag(PUSHED, number, target=name, name=f"a filled slot of {name}"),
        Flag(POPPED, number, target=name, name=f"a free slot of {name}"),
    )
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
    count, *shape = buffer.shape
    slots = [buffer.window(tuple(shape), buffer.strides[1:], slot * buffer.strides[0]) for slot in range(count)]
    end = ends[buffer, produces] = _End(slots, (waits_on, waited), (sets, given), count if produces else 0)
    return end


class ClaimSlot(CircularBufferOp):
    """Gives the slot that is `ahead` (or 0) past the last one that this end has pushed or popped."""

    ahead = OptionalOperand()
    waits: ClassVar[bool]

    def handler(self, context: Context) -> Handler:
        produces, waits = self.produces, self.waits

        def run(thread: Thread, buffer: View, ahead: int = 0) -> View:
            end = _end(context, thread, buffer, produces, self.site)
            if not 0 <= ahead < len(end.slots):
                raise InputError(
                    f"`{self.name}` asks for slot {ahead} of {buffer.allocation.name}, which has {len(end.slots)}"
                )
            wanted = end.passed + ahead + 1
            if waits:
                end.claimed = max(end.claimed, wanted)
                if wanted > end.granted:
                    thread.batch += [_instruction(context, end, self, Kind.WAIT)] * (wanted - end.granted)
                    end.granted = wanted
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
        produces = self.produces
        needed, done = (ReserveSlot.name, "pushed") if produces else (WaitSlot.name, "popped")

        def run(thread: Thread, buffer: View, count: int = 1) -> None:
            end = _end(context, thread, buffer, produces, self.site)
            if not 0 <= count <= len(end.slots):
                raise InputError(f"{count} slots of {buffer.allocation.name} are {done}, and it has {len(end.slots)}")
            end.passed += count
            if end.passed > end.claimed:
                message = (
                    f"a slot of the circular buffer {buffer.allocation.name} is {done} without a `{needed}` for it"
                )
                fix = f"put a `{needed}` before line {self.site.line}"
                context.run.observe(Finding("flag", "error", message, [Label(self.site, f"{done} here")], fix=fix))
            thread.batch += [_instruction(context, end, self, Kind.SET)] * count

        return Handler(run)


class PushSlots(PassSlots, name="cb_push"):
    produces = True


class PopSlots(PassSlots, name="cb_pop"):
    produces = False


def _instruction(context: Context, end: _End, op: Op, kind: Kind) -> Instruction:
    if op not in end.instructions:
        flag, port = end.sets if kind is Kind.SET else end.waits_on
        end.instructions[op] = Instruction(op.name, op.site, CONTROL, context.sync, (), kind, flag, port=port)
    return end.instructions[op]

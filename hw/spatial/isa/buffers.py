"""Circular buffers. A push signals the consumer and a pop the producer, one token for each slot."""

from dataclasses import dataclass, field

from tiletick.hw.spatial.isa.context import CONTROL, L1, POPPED, PUSHED, Context, Implementation
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Flag, Instruction, Kind
from tiletick.sim.timeline.findings import Finding, Label


@dataclass(eq=False, slots=True)
class _End:
    """The producer's or the consumer's side of a buffer, on one core."""

    slots: list[View]
    flags: tuple[Flag, Flag]
    ports: tuple[Semaphore, Semaphore]
    """Those that it waits on, and those that it sets."""
    granted: int
    """Slots that it has waited for, or had from the start."""
    claimed: int = 0
    """Slots that it has asked for."""
    passed: int = 0
    """Slots that it has pushed or popped."""
    steps: dict[Op, Instruction] = field(default_factory=dict)


def _end(context: Context, thread: Thread, buffer: View, produces: bool, site: Site) -> _End:
    if end := thread.state.get((buffer, produces)):
        return end  # type: ignore[no-any-return]
    name, shared = buffer.allocation.name, context.run.shared
    if buffer.space != L1 or not buffer.shape or not buffer.shape[0]:
        raise InputError(f"a circular buffer lies in L1, and its first axis counts its slots; {name} is not one")
    numbers = shared.setdefault("circular buffers", {})
    number = numbers.setdefault(buffer.address, len(numbers))
    pushed, popped = (
        Flag(PUSHED, number, target=name, name=f"a filled slot of {name}"),
        Flag(POPPED, number, target=name, name=f"a free slot of {name}"),
    )
    flags = (popped, pushed) if produces else (pushed, popped)
    waited, given = (context.semaphore(thread.block, flag) for flag in flags)
    owner, first = shared.setdefault((thread.block, number, produces), (thread.index, site))
    if owner != thread.index:
        role = "producer" if produces else "consumer"
        labels = [Label(site, f"a second {role}"), Label(first, f"the first {role}")]
        fix = "give each stream a buffer of its own"
        context.run.observe(Finding("flag", "error", f"the circular buffer {name} has two {role}s", labels, fix=fix))
    waited.owner, given.peers = thread.index, [thread.index]
    if not waited.peers:  # a deadlock may keep the other side from ever reaching the buffer
        waited.peers = context.threads_that(thread.block, "cb_pop" if produces else "cb_push", name)
    count, *shape = buffer.shape
    slots = [buffer.window(tuple(shape), buffer.strides[1:], slot * buffer.strides[0]) for slot in range(count)]
    end = thread.state[buffer, produces] = _End(slots, flags, (waited, given), count * produces)
    return end


def _claim(op: Op, context: Context) -> Handler:
    produces, waits = op.name in ("cb_reserve", "cb_back"), op.name in ("cb_reserve", "cb_wait")

    def run(thread: Thread, buffer: View, ahead: int = 0) -> View:
        end = _end(context, thread, buffer, produces, op.site)
        if not 0 <= ahead < len(end.slots):
            raise InputError(
                f"`{op.name}` asks for slot {ahead} of {buffer.allocation.name}, which has {len(end.slots)}"
            )
        wanted = end.passed + ahead + 1
        if waits:
            end.claimed = max(end.claimed, wanted)
            if wanted > end.granted:
                thread.batch += [_step(context, end, op, Kind.WAIT)] * (wanted - end.granted)
                end.granted = wanted
            else:
                thread.scalar_cycles += context.sync.busy
        return end.slots[(wanted - 1) % len(end.slots)]

    return Handler(run, suspends=waits)


def _pass(op: Op, context: Context) -> Handler:
    produces = op.name == "cb_push"
    needed, done = ("cb_reserve", "pushed") if produces else ("cb_wait", "popped")

    def run(thread: Thread, buffer: View, count: int = 1) -> None:
        end = _end(context, thread, buffer, produces, op.site)
        if not 0 <= count <= len(end.slots):
            raise InputError(f"{count} slots of {buffer.allocation.name} are {done}, and it has {len(end.slots)}")
        end.passed += count
        if end.passed > end.claimed:
            message = f"a slot of the circular buffer {buffer.allocation.name} is {done} without a `{needed}` for it"
            fix = f"put a `{needed}` before line {op.site.line}"
            context.run.observe(Finding("flag", "error", message, [Label(op.site, f"{done} here")], fix=fix))
        thread.batch += [_step(context, end, op, Kind.SET)] * count

    return Handler(run)


def _step(context: Context, end: _End, op: Op, kind: Kind) -> Instruction:
    if op not in end.steps:
        side = kind is Kind.SET
        end.steps[op] = Instruction(
            op.name, op.site, CONTROL, context.sync, (), kind, end.flags[side], port=end.ports[side]
        )
    return end.steps[op]


OPS: dict[str, Implementation] = {
    **dict.fromkeys(("cb_reserve", "cb_wait", "cb_back", "cb_front"), _claim),
    **dict.fromkeys(("cb_push", "cb_pop"), _pass),
}

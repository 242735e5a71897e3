"""Order through atomics on one word, as in a spin lock or a count of finished blocks.

An atomic that releases is followed by a set, and the next one that acquires on that word waits for it. A thread that
spins on a word which has not changed sleeps until it does, so a lock that is never given back is a deadlock.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.chip import ISSUE, LSU
from tiletick.hw.iluvatar.isa.contents import Lanes
from tiletick.hw.iluvatar.isa.state import Context, Partition, Stream
from tiletick.hw.iluvatar.isa.undefined import defined
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind


class _Release:
    """One set, for any number of waits."""

    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._token: tuple[int, Sequence[int]] | None = None
        self._tickets: list[Semaphore] = []

    def post(self, time: int, rows: Sequence[int]) -> None:
        self._token = time, rows
        for ticket in self._tickets:
            ticket.post(time, rows)

    def ticket(self) -> Semaphore:
        self._tickets.append(ticket := Semaphore(peers=[self._thread]))
        if self._token:
            ticket.post(*self._token)
        return ticket


@dataclass
class _Sleepers:
    """On one word. Each has a ticket, what it last found, and for a compare-and-swap what it waits for."""

    lanes: Lanes
    waiting: list[tuple[Semaphore, bytes, bytes | None]] = field(default_factory=list)


def _word(lanes: Lanes) -> tuple[Hashable, Flag]:
    allocation, element = lanes.view.allocation, int(lanes.elements.flat[0])
    owner = -1 if allocation.space == GLOBAL else lanes.thread.block
    key = owner, allocation.memory, lanes.start + element * lanes.width
    return key, Flag("atomic", 0, name=f"a change of {allocation.name}[{element}]")


def _content(lanes: Lanes) -> bytes:
    found = lanes.load()
    return bytes((found.value if type(found) is Undefined else found).tobytes())


def signal(stream: Stream, lanes: Lanes, instruction: Instruction) -> None:
    """Issues an atomic or a volatile load, between the wait and the set that its semantics ask for."""
    op, thread, words = lanes.op, lanes.thread, stream.context.words
    key, flag = _word(lanes)
    semantics = op.attributes.get("semantics", "acquire")
    # A release also passes on those before it, so every atomic that is not relaxed waits for the last.
    if semantics != "relaxed" and key in words:
        thread.batch.append(
            Instruction(op.name, op.site, ISSUE, Cost(), (), Kind.WAIT, flag, True, words[key].ticket())
        )
    thread.batch.append(instruction)
    if semantics in ("release", "acq_rel"):
        words[key] = release = _Release(thread.index)
        thread.batch.append(Instruction(op.name, op.site, ISSUE, Cost(), (), Kind.SET, flag, True, release))


def note_poll(lanes: Lanes, found: Any, compare: Any) -> None:
    def content(x: Any) -> bytes | None:
        return None if x is None or type(x) is Undefined else np.asarray(x, lanes.view.dtype.numpy).tobytes()

    lanes.thread.state[Partition].polled = content(found), content(compare)


def turn(op: Op, stream: Stream) -> Handler:
    """Lets time catch up before a word is looked at. A releasing thread's earlier stores have landed by then."""
    context = stream.context
    if not context.kernel.listens:
        return Handler(lambda thread, *place: None, takes_undefined=True)
    fence = Instruction("fence", op.site, LSU, Cost(scalar=0, blocking=True), kind=Kind.BARRIER, hidden=True)
    in_time = Cost(scalar=0, transfer=lambda thread, start: (start, start), blocking=True)
    catch_up = Instruction("fence", op.site, LSU, in_time, hidden=True)

    def run(thread: Thread, view: View, offsets: Any = 0) -> None:
        if not thread.timed:
            return
        polled, wanted = thread.state[Partition].polled
        again = op.attributes["spins"] and thread.run.recorder.iterations[3 * thread.iteration + 2] > 0
        lanes = Lanes(thread, op, view, defined(thread, offsets, op, "an address"), None)
        if again and polled is not None and _content(lanes) == polled:
            (key, flag), ticket = _word(lanes), Semaphore()
            context.sleepers.setdefault(key, _Sleepers(lanes)).waiting.append((ticket, polled, wanted))
            thread.batch.append(Instruction("spin", op.site, ISSUE, Cost(), (), Kind.WAIT, flag, port=ticket))
        thread.batch += [fence, catch_up]

    return Handler(run, suspends=True, takes_undefined=True)


def wake(context: Context, written: View) -> None:
    """After a write. Of those that wait to take a lock only the first is woken, since only one can get it."""
    for key, sleepers in list(context.sleepers.items()):
        if sleepers.lanes.view.allocation.memory != written.allocation.memory:
            continue
        content, taken, still = _content(sleepers.lanes), False, []
        for ticket, found, wanted in sleepers.waiting:
            if found == content or (wanted == content and taken):
                still.append((ticket, found, wanted))
            else:
                ticket.post(int(context.run.env.now), ())
                taken |= wanted == content
        sleepers.waiting = still
        if not still:
            del context.sleepers[key]

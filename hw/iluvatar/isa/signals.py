"""Order through atomics on one word, as in a spin lock or a count of finished blocks.

An atomic that releases is followed by a set, and the next one that acquires on that word waits for it. A thread that
spins on a word which has not changed sleeps until it does, so a lock that is never given back is a deadlock.
"""

from functools import partial
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.chip import ISSUE, LSU
from tiletick.hw.iluvatar.isa.contents import Lanes
from tiletick.hw.iluvatar.isa.state import Context, GpuOp, Partition, StreamContext
from tiletick.hw.iluvatar.isa.sync import Release, Sleepers, Word
from tiletick.hw.iluvatar.isa.undefined import defined
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.fields import Attribute, Operand, OptionalOperand
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind


def _word(lanes: Lanes) -> tuple[Word, Flag]:
    allocation, element = lanes.view.allocation, lanes.first
    block = None if allocation.space == GLOBAL else lanes.thread.block
    word = Word(block, allocation.memory, lanes.address)
    return word, Flag("atomic", 0, name=f"a change of {allocation.name}[{element}]")


def _content(lanes: Lanes) -> bytes:
    found = lanes.load()
    return bytes((found.value if type(found) is Undefined else found).tobytes())


def signal(stream: StreamContext, lanes: Lanes, semantics: str) -> None:
    """Puts the atomic or volatile load that was just issued between the wait and the set that its semantics ask for."""
    op, thread, words = lanes.op, lanes.thread, stream.context.words
    word, flag = _word(lanes)
    # A release also passes on those before it, so every atomic that is not relaxed waits for the last.
    if semantics != "relaxed" and word in words:
        wait = Instruction(op.name, op.site, ISSUE, Cost(), (), Kind.WAIT, flag, True, words[word].ticket())
        thread.batch.insert(-1, wait)
    if semantics in ("release", "acq_rel"):
        words[word] = release = Release(thread.index)
        thread.batch.append(Instruction(op.name, op.site, ISSUE, Cost(), (), Kind.SET, flag, True, release))


def note_poll(lanes: Lanes, found: Any, compare: Any) -> None:
    def content(x: Any) -> bytes | None:
        return None if x is None or type(x) is Undefined else np.asarray(x, lanes.view.dtype.numpy).tobytes()

    lanes.thread.state[Partition].polled = content(found), content(compare)


class CatchUp(GpuOp, name="turn"):
    """Stands before a scalar atomic or a volatile load, which must see memory as it is at that time.

    The thread waits for its earlier stores, and lets the other threads run up to its own time.
    """

    pointer = Operand()
    offsets = OptionalOperand(data=True)
    spins = Attribute[bool]()
    """The loop around it only polls the word, so the thread may sleep until that changes."""

    def handler(self, stream: StreamContext) -> Handler:
        context, spins = stream.context, self.spins
        if not context.kernel.listens:
            return Handler(lambda thread, *place: None, takes_undefined=True)
        fence = Instruction("fence", self.site, LSU, Cost(scalar=0, blocking=True), kind=Kind.BARRIER, hidden=True)
        in_time = Cost(scalar=0, transfer=lambda thread, start: (start, start), blocking=True)
        catch_up = Instruction("fence", self.site, LSU, in_time, hidden=True)

        def run(thread: Thread, view: View, offsets: Any = 0) -> None:
            if not thread.timed:
                return
            polled, wanted = thread.state[Partition].polled
            again = spins and thread.run.recorder.iterations[3 * thread.iteration + 2] > 0
            lanes = Lanes(thread, self, view, defined(thread, offsets, self, "an address"), None, context.memo)
            if again and polled is not None and _content(lanes) == polled:
                (word, flag), ticket = _word(lanes), Semaphore()
                context.sleepers.setdefault(word, Sleepers(partial(_content, lanes))).waiting.append(
                    (ticket, polled, wanted)
                )
                thread.batch.append(Instruction("spin", self.site, ISSUE, Cost(), (), Kind.WAIT, flag, port=ticket))
            thread.batch += [fence, catch_up]

        return Handler(run, suspends=True, takes_undefined=True)


def wake(context: Context, written: View) -> None:
    """After a write. Of those that wait to take a lock only the first is woken, since only one can get it."""
    for word, sleepers in list(context.sleepers.items()):
        if word.memory != written.allocation.memory:
            continue
        content, taken, still = sleepers.content(), False, []
        for ticket, found, wanted in sleepers.waiting:
            if found == content or (wanted == content and taken):
                still.append((ticket, found, wanted))
            else:
                ticket.post(int(context.run.env.now), ())
                taken |= wanted == content
        sleepers.waiting = still
        if not still:
            del context.sleepers[word]

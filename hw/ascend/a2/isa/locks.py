"""Locks between blocks, as the vendor's library implements them (`SyncBlockLock.cpp`)."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.dma import Load
from tiletick.hw.ascend.chip import ALL, LOCK, UNORDERED_LOCK
from tiletick.hw.ascend.sync_ops import Scope, SyncOp
from tiletick.sim.engine.sync import Rendezvous, Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.control import CondBranchOp, ConditionOp, IfOp
from tiletick.sim.ir.fields import Attribute, Operand
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.instruction import CacheUse, Cost, Flag, Instruction, Kind

_Word = tuple[MemoryId, int]
"""The memory and the address of a lock's variable."""


class LockOp(SyncOp, A2Op):
    acquires: ClassVar[bool] = False
    releases: ClassVar[bool] = False

    lock_var = Operand()
    ordering = Attribute("ordered")
    # The releases spell these marks with the dialect's name or without it.
    with_subblock = Attribute(False, key="sync_block_lock_with_subblock")
    hivm_with_subblock = Attribute(False, key="hivm.sync_block_lock_with_subblock")
    unordered = Attribute(False, key="sync_block_lock_unordered")
    hivm_unordered = Attribute(False, key="hivm.sync_block_lock_unordered")

    @property
    def scope(self) -> Scope:
        return Scope.GRID

    @property
    def by_sub_block(self) -> bool:
        """Whether each vector core of a block has its own turn."""
        return self.with_subblock or self.hivm_with_subblock

    @property
    def is_ordered(self) -> bool:
        return not (self.ordering == "unordered" or self.unordered or self.hivm_unordered)

    def handler(self, context: Context) -> Handler:
        return _ordered(self, context) if self.is_ordered else _unordered(self, context)


class SyncBlockLock(LockOp, name="sync_block_lock"):
    acquires = True


class SyncBlockUnlock(LockOp, name="sync_block_unlock"):
    releases = True


class FreeLockVar(LockOp, name="free_lock_var"):
    """A block that has not had its turn at an ordered lock takes it, and passes it on."""

    acquires = releases = True


class _Gates(dict[tuple[_Word, int], Semaphore]):
    """What each thread waits on for its turn at each ordered lock."""


class _Turns(dict[_Word, Literal["held", "passed"]]):
    """How far a thread is with each ordered lock."""


def _drain_and_flush(op: LockOp, context: Context) -> Instruction:
    """The templates of both kinds of lock flush the whole scalar cache, when they take it and when they release it."""
    return replace(context.barrier(op.site, ALL, hidden=True), cache=CacheUse.FLUSH)


def _ordered(op: LockOp, context: Context) -> Handler:
    """Blocks pass the lock in index order, once each."""
    run, kinds = context.run, context.thread_kinds
    all_gates: _Gates = run.shared[_Gates]
    name, site, acquires, releases = op.name, op.site, op.acquires, op.releases
    by_sub_block = op.by_sub_block

    def takers(thread: Thread, turn: int) -> list[int]:
        block, copy = divmod(turn, thread.copies) if by_sub_block else (turn, 0)
        first = block * len(kinds) + kinds.index(context.core) + copy
        return (
            list(range(first, first + (1 if by_sub_block else thread.copies))) if 0 <= block < run.launch.blocks else []
        )

    def gate(thread: Thread, word: _Word, taker: int, turn: int) -> Semaphore:
        if (word, taker) not in all_gates:
            all_gates[word, taker] = fresh = Semaphore(taker, takers(thread, turn - 1))
            run.primitives.append(fresh)
            if turn == 0:
                fresh.post(0, ())
        return all_gates[word, taker]

    def execute(thread: Thread, variable: View) -> None:
        word = (variable.allocation.memory, variable.address)
        turn = thread.block * thread.copies + thread.copy if by_sub_block else thread.block
        flag, state = Flag(LOCK, variable.address // 8), thread.state[_Turns].get(word)
        if releases:
            thread.batch.append(_drain_and_flush(op, context))
        if acquires and releases and state == "passed":
            return
        if acquires and state != "held":
            port, cost = gate(thread, word, thread.index, turn), context.costs.stall("l2.latency")
            wait = Instruction(name, site, "S", cost, (), Kind.WAIT, flag, port=port, cache=CacheUse.FLUSH)
            thread.batch.append(wait)
            thread.state[_Turns][word] = "held"
        if releases:
            gates = [gate(thread, word, taker, turn + 1) for taker in takers(thread, turn + 1)]
            handover, cost = Rendezvous([thread.index], gates).arrive(thread.index), context.costs.stall("l2.latency")
            thread.batch.append(Instruction(name, site, "S", cost, (), Kind.SET, flag, port=handover))
            thread.state[_Turns][word] = "passed"

    return Handler(execute, suspends=True)


class _TicketLock:
    """Serves threads in the order in which they arrive."""

    def __init__(self, flag: Flag) -> None:
        self.flag = flag
        self._queue: deque[Semaphore] = deque()
        self._holder: list[int] = []
        self._last_release: tuple[int, Sequence[int]] = 0, ()

    def gate(self, thread: Thread) -> Semaphore:
        """What a thread waits on for one turn. A deadlock's report names the holder as the thread that it waits for."""
        return Semaphore(thread.index, self._holder)

    def enqueue(self, gate: Semaphore) -> None:
        self._queue.append(gate)
        if len(self._queue) == 1:
            self._admit()

    def post(self, time: int, rows: Sequence[int]) -> None:
        """The holder's release."""
        self._last_release = time, rows
        self._queue.popleft()
        if self._queue:
            self._admit()

    def _admit(self) -> None:
        self._holder[:] = [self._queue[0].owner]
        self._queue[0].post(*self._last_release)


class _TicketLocks(dict[_Word, _TicketLock]):
    pass


class _Held(set[_TicketLock]):
    """The locks that a thread holds."""


def _steers_by_locked_values(context: Context) -> bool:
    """Whether a branch or a loop depends on what was loaded inside a lock, as in a spin lock made of `atomic_cas`."""
    locked, derived = False, set[Value]()
    for op in context.ops():
        if isinstance(op, LockOp):
            locked = not op.releases
        elif (locked and isinstance(op, Load)) or not derived.isdisjoint(op.operands):
            if isinstance(op, IfOp | ConditionOp | CondBranchOp):
                return True
            derived.update(op.results, (value for value in op.group("dst") if value.space != GLOBAL))
    return False


def _unordered(op: LockOp, context: Context) -> Handler:
    """A bakery lock: blocks pass in any order, as often as they like, and need not all come.

    Releasing it without holding it does nothing. Asking for it while holding it gives up the turn for a later one.
    """
    run, site = context.run, op.site
    locks: _TicketLocks = run.shared[_TicketLocks]
    by_sub_block = op.by_sub_block
    drain = _drain_and_flush(op, context)
    acquires = not op.releases
    alone = run.launch.blocks == 1 and not by_sub_block  # taking the lock then returns before its barriers

    # Such a kernel waits for a value, and so for the block that wrote it: the turns that were taken do order it.
    family = LOCK if _steers_by_locked_values(context) else UNORDERED_LOCK

    def find(variable: View) -> _TicketLock:
        key = variable.allocation.memory, variable.address
        if key not in locks:
            word = variable.address // 8
            name = f"{UNORDERED_LOCK} {word} of {variable.allocation.name}"
            locks[key] = _TicketLock(Flag(family, word, name=name))
        return locks[key]

    def acquire(thread: Thread, lock: _TicketLock) -> None:
        gate = lock.gate(thread)

        def take_ticket(thread: Thread, now: int) -> tuple[int, int]:
            lock.enqueue(gate)
            return now, now

        # A core's clock may run ahead of the others'. The engine starts transfers in time order, so a ticket is one.
        ticket = Instruction(op.name, site, "S", Cost(scalar=0, transfer=take_ticket), hidden=True)
        wait = Instruction(op.name, site, "S", context.costs.stall("l2.latency"), (), Kind.WAIT, lock.flag, port=gate)
        thread.batch += [ticket, wait] if alone else [ticket, wait, drain]
        thread.state[_Held].add(lock)

    def execute(thread: Thread, variable: View) -> None:
        lock = find(variable)
        held = lock in thread.state[_Held]
        thread.state[_Held].discard(lock)
        if held or not (acquires and alone):
            thread.batch.append(drain)
        if held:
            cost = context.costs.stall("l2.latency")
            thread.batch.append(Instruction(op.name, site, "S", cost, (), Kind.SET, lock.flag, port=lock))
        if acquires:
            if thread.copy and not by_sub_block:
                run.unmodelled("both vector cores of a block take a lock that cannot tell them apart", site)
            acquire(thread, lock)

    return Handler(execute, suspends=True)

"""What the proof of sync knows of the lock that a kernel's blocks take in turn.

It covers a kernel of one vector core with one lock. Then no block waits for ever if each that takes the lock gives it
up, and if each takes an ordered lock exactly once. The lock is not counted on to order anything between blocks.
"""

from collections.abc import Hashable

from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.locks import LockOp
from tiletick.hw.ascend.chip import ALL, VECTOR
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.views import ViewOp
from tiletick.sim.protocols.sync_model import Behaviour, Unprovable

_HELD, _PASSED = "held", "passed"


class LockModel:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._ops = [op for op in context.ops() if isinstance(op, LockOp)]

    def refusal(self) -> str | None:
        if self._context.thread_kinds != [VECTOR] or self._context.does_both_kinds_of_work():
            return "a lock is followed only in a kernel of one vector core"
        if len({(op.lock_var, op.is_ordered) for op in self._ops}) > 1:
            return "a kernel with several locks is not followed"
        body = self._context.run.launch.kernel.streams[0].body
        def_use = DefUse(body)
        for value in reachable([self._ops[0].lock_var], def_use.sources):
            is_argument = value.space and value in body.entry.arguments
            if not (is_argument or isinstance(def_use.makers.get(value), Constant | ViewOp)):
                return "the blocks may not all take the same lock"
        return None

    def behaviour(self, op: LockOp, state: Hashable) -> Behaviour:
        """Giving the lock up drains the core."""
        if not op.releases:
            if state == _PASSED and op.is_ordered:
                raise Unprovable("a block may take an ordered lock twice, and its turn comes only once")
            return Behaviour((), _HELD)
        if op.is_ordered and not op.acquires and state != _HELD:
            raise Unprovable("a block may pass an ordered lock on without holding it")
        return Behaviour([self._context.barrier(op.site, ALL, hidden=True)], _PASSED)

    def at_end(self, state: Hashable) -> None:
        if state == _HELD:
            raise Unprovable("a block may end while it holds the lock")
        if state != _PASSED and any(op.is_ordered for op in self._ops):
            raise Unprovable("a block may end without its turn at an ordered lock, so that the next one waits for ever")

"""The scalar arguments that decide a kernel's path, for a frontend that has to choose their values."""

from collections.abc import Sequence
from typing import NamedTuple

from tiletick.sim.ir.arithmetic import Binary, CmpI, Constant
from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.dataflow import Dataflow
from tiletick.sim.ir.program import Region
from tiletick.sim.ir.values import Value

TRIPS = 4
"""The value of one that nobody gave: enough to reuse both slots of a ping-pong buffer."""

PROGRAMS = "programs_per_block"
"""Stands among the scalars of a kernel that loops over its programs, but is no argument.

With it, one block runs that many copies of the first program. That shows whether they hand on their buffers and flags
safely. They all use the same global addresses, so races on the kernel's own arguments mean nothing in such a run.
"""


class ControlArgument(NamedTuple):
    """A scalar argument that bounds a loop or guards a branch, and what helps to choose values for it."""

    name: str
    spellings: Sequence[str] = ()
    """The other names by which a user may mean it."""
    boolean: bool = False
    thresholds: Sequence[int] = ()
    """The constants that it is compared with, to decide a branch."""


class Influence:
    """What arguments decide in some streams. Where each stream has its own value for one, pass them all."""

    def __init__(self, bodies: Sequence[Region]) -> None:
        self.ops = [op for body in bodies for op in body.walk()]
        self._flows = [Dataflow(body) for body in bodies]
        self.divisors = {op.rhs for op in self.ops if isinstance(op, Binary) and op.divides}
        """With the steps of loops: all that must not be 0."""
        self.divisors |= {op.step for op in self.ops if isinstance(op, ForOp)}

    def derived(self, *values: Value) -> set[Value]:
        return {each for flow in self._flows for each in flow.downstream(values)}

    def steers(self, *values: Value) -> bool:
        """Whether it bounds a loop or guards a branch, and 0 is a value that it can have."""
        return self.derived(*values).isdisjoint(self.divisors) and self._branches_on(*values)

    def thresholds(self, *values: Value) -> list[int]:
        """The constants that it, or what is computed from it, is compared with to decide a branch."""
        derived = self.derived(*values)
        constants = {op.result: op.value for op in self.ops if isinstance(op, Constant)}
        tests = (op for op in self.ops if isinstance(op, CmpI) and not derived.isdisjoint(op.operands))
        compared = (operand for op in tests if self._branches_on(*op.results) for operand in op.operands)
        return sorted({int(constants[operand]) for operand in compared if operand in constants})

    def _branches_on(self, *values: Value) -> bool:
        return any(not flow.downstream(values).isdisjoint(flow.branching) for flow in self._flows)

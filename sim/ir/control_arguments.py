"""The inputs that decide a kernel's path, for a frontend or a check that has to choose their values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tiletick.sim.ir.arithmetic import Binary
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
ONLY_BLOCK = "only_block"
"""Stands among the scalars for the launch file's key. `PROGRAMS` then only tells how many that block runs."""


class ControlArgument(NamedTuple):
    """A scalar argument that bounds a loop or guards a branch."""

    name: str
    spellings: Sequence[str] = ()
    """The other names by which a user may mean it."""
    boolean: bool = False


class OpenInputs(NamedTuple):
    """What the user has left open in one launch, so that `check` may choose it."""

    names: Mapping[int, str]
    """The key of each open scalar or buffer, by its position among the launch's arguments."""
    grid: Mapping[int, str] | None = None
    """None unless the grid is open. It has the arguments that tell the kernel of the grid, if there are any."""
    most_blocks: int | None = None
    """Given if the blocks loop over the programs of a larger grid."""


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
        if not self.derived(*values).isdisjoint(self.divisors):
            return False
        return any(not flow.downstream(values).isdisjoint(flow.branching) for flow in self._flows)

"""How a launch is to be run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tiletick.sim.dtypes import Array
from tiletick.sim.io.limits import INSTRUCTIONS
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.instruction import Cost, Instruction


class CustomOp(NamedTuple):
    """A plugin's model of an op that the simulator does not know."""

    compute: Callable[[Sequence[Any], Sequence[Array]], Sequence[Array]]
    """From the inputs (arrays and scalars) and the outputs as they are now, to the new outputs."""
    cycles: Callable[[Sequence[Any], Sequence[View]], int]
    """From the inputs (views and scalars) and the outputs. Views have `shape`, `strides`, `dtype` and `space`."""


@dataclass(frozen=True)
class Settings:
    values: bool = True
    """Compute every value. If not, a kernel has values only when its path or addresses depend on them."""
    exact: bool = True
    sample_instructions: int = 150_000
    """About how many instructions of a large launch are timed, if it is neither exact nor run for its values."""
    max_instructions: int = field(default_factory=lambda: INSTRUCTIONS.value)
    without: frozenset[Site] = frozenset()
    """Ops to leave out, to measure what they cost."""
    repriced: Mapping[Site, Callable[[Instruction], Cost]] = field(default_factory=dict)
    """Ops whose work is given another cost, to bound what improving them would gain."""
    custom_op: Callable[[str], CustomOp | None] = lambda name: None
    progress: Callable[[int, int, int], None] | None = None
    """Called now and then with the threads finished, all threads, and the instructions issued."""
    probe: Callable[[int, Array], None] | None = None
    """Called after each of the target's ops, with the block and the contents of each number and on-chip operand."""
    patience: float = 1
    """Scales how often code must run before a fast path is made for it. It changes no result; tests use 0 and inf."""
    only: Sequence[int] | None = None
    """The only programs to run, in ascending order, for the checks' sake. Its time then means nothing."""

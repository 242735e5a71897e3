"""What a target tells the proof of sync: which instructions each op may issue, on operands that are partly unknown."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from tiletick.sim.ir.layout import View
    from tiletick.sim.ir.program import Op
    from tiletick.sim.ir.values import Value
    from tiletick.sim.machine.instruction import Instruction


class Unprovable(Exception):
    """The model cannot say what an op does for every input. The message says why."""


class Interval(NamedTuple):
    """An integer of which only bounds are known. They may be infinite."""

    low: float
    high: float


class Within(NamedTuple):
    """A buffer whose place or sizes are not known exactly."""

    view: View
    """It has all the bytes that the buffer may have."""
    largest: View | None
    """The buffer at its largest sizes, if only those are unknown."""


Known: TypeAlias = "View | Within | int | float | Interval"
"""What is known of an operand. A number that is only computed on or stored is given as 0."""


class Behaviour(NamedTuple):
    """One thing that an op may do.

    A set or a wait of a flag whose rule is not `balanced` is on a latch: a set replaces the one before it, and a wait
    follows the latest set, if there is one, without taking it.
    """

    instructions: Sequence[Instruction]
    state: Hashable = None
    """What the model must remember of the thread from here on. It is None at the start."""


class SyncModel(ABC):
    """For one launch. Its threads are numbered as those of the first block are."""

    def refusal(self, op: Op, thread: int) -> str | None:
        """Why no program with this op can be proved, if that is so."""
        return None

    def joins_threads(self, op: Op) -> bool:
        """Whether it may set or wait for a flag between the cores of a block."""
        return False

    def decisive_operands(self, op: Op) -> Sequence[Value]:
        """Those that must be known as numbers, such as a flag's id. Each of their values is tried in turn."""
        return ()

    def ignored_operands(self, op: Op) -> Sequence[Value]:
        """Numbers that are not worth following, since `behaviours` can allow for any value at little cost."""
        return ()

    @abstractmethod
    def behaviours(self, op: Op, thread: int, operands: Sequence[Known], state: Hashable) -> Sequence[Behaviour]:
        """All that the op may do. It raises Unprovable if it cannot tell, or if the op may hang."""

    def at_end(self, state: Hashable) -> None:
        """Raises Unprovable if a thread may not end in this state."""
        return

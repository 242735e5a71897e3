"""What a stream hands to the engine: one piece of work or of synchronisation, for one pipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, Allocation, Pattern, View


class Kind(IntEnum):
    WORK = 0
    SET = 1
    """Fires once all earlier work on its pipe is done. It does not hold the pipe up."""
    WAIT = 2
    """Holds its pipe until a set releases it."""
    BARRIER = 3
    """Holds its pipe until the pipe's earlier work is done."""
    DRAIN = 4
    """Holds the scalar pipe until every pipe of the core is done."""


class CacheUse(StrEnum):
    """What an instruction does with a scalar data cache that is not coherent."""

    LOAD = "load"
    UNMARKED_LOAD = "unmarked load"
    """A load that a later pass of the compiler might still take past the cache."""
    STORE = "store"
    FLUSH = "flush"
    """Writes back and drops the line at the address of its empty access, or every line if it has none."""


class Late(IntEnum):
    """The part of an instruction that differs each time it is issued. `Thread.late` holds it."""

    NOTHING = 0
    SHIFT = 1
    """Bytes to add to each of its addresses in global memory. Its transfer takes them as a third argument."""
    PORT = 2


class Access(NamedTuple):
    allocation: Allocation
    address: int
    pattern: Pattern
    mode: Mode
    alignment: int = 1
    """What the instruction needs `address` to be a multiple of."""


def access(view: View, mode: Mode, alignment: int = 1) -> Access:
    address, pattern = view.footprint()
    return tuple.__new__(Access, (view.allocation, address, pattern, mode, alignment))


class Flag(NamedTuple):
    """What a set or a wait names. The target's `FlagRule` for the family says how it may be used."""

    family: str
    id: int
    source: str = ""
    target: str = ""
    """The two pipes, for a flag inside one core."""
    name: str = ""
    """What the user calls it, if not by family and id."""

    def __str__(self) -> str:
        if self.name:
            return self.name
        return f"{self.family} {self.source}->{self.target} id {self.id}" if self.source else f"{self.family} {self.id}"


Transfer = Callable[..., tuple[int, Any]]
"""Books shared links, given a thread and the cycle. Returns when the pipe is free, and when the instruction is done.

If traffic that is yet to come decides the second, it is an event whose value is the cycle, triggered no later than
that cycle. A set may travel in this way too.
"""


class Cost(NamedTuple):
    busy: int = 0
    """Cycles for which the instruction holds its pipe, when nothing competes with it."""
    latency: int = 0
    """Further cycles until it is done. The pipe's next instruction overlaps them; sets and barriers do not."""
    scalar: int = 1
    """Cycles of the dispatcher."""
    work: float = 0
    """Arithmetic operations, for the roofline."""
    transfer: Transfer | None = None
    note: str = ""
    """Why it is slower than its size suggests, such as "bank conflict" or "scalar loop"."""
    blocking: bool = False
    """The dispatcher takes part in it, and issues nothing more until the pipe is through with it."""
    handshakes: tuple[tuple[str, str], ...] = ()
    """The (source, target) pairs of pipes on which it sets and waits for a flag of its own."""


# Plain tuples, which Python unpacks several times as fast as named ones.
Task = tuple[Kind, int, int, Transfer | None, int]
"""What a pipe needs of an instruction: its kind, busy cycles, latency, transfer and flag's number."""
Decoded = tuple[int, str, int, bool, Task]
"""What the dispatcher needs: its number, its pipe, its scalar cycles, whether it is blocking, and the task."""


@dataclass(eq=False, slots=True)
class Instruction:
    """It holds nothing of one execution, so a loop may issue the same object many times."""

    name: str
    site: Site
    pipe: str
    cost: Cost
    accesses: Sequence[Access] = ()
    kind: Kind = Kind.WORK
    flag: Flag | None = None
    hidden: bool = False
    """A step inside a larger op, which the user can neither see nor remove."""
    port: Any = None
    """The semaphore or rendezvous of a flag that threads share. None for a flag of the thread's own."""
    cache: str = ""
    """A `CacheUse`, if it involves the scalar unit's data cache."""
    late: Late = Late.NOTHING
    decoded: Decoded | None = field(default=None, init=False)
    """Given by the recorder, when it is first issued."""

    def completed(self, late: Any) -> "Instruction":
        """A copy that has its late part, to be looked at. It cannot be issued."""
        if self.late is Late.PORT:
            return replace(self, port=late, late=Late.NOTHING)
        accesses = [
            each._replace(address=each.address + late) if each.allocation.space == GLOBAL else each
            for each in self.accesses
        ]
        return replace(self, accesses=accesses, late=Late.NOTHING)

"""What a timeline needs to know of its machine, so that it can be judged and drawn without the target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class PipeSpec(NamedTuple):
    name: str
    role: Literal["scalar", "compute", "transfer"]
    queue: int = 1
    """Instructions that can be issued to it and not yet started."""
    ordered: bool = False
    """Whether each of its instructions is done before the next touches memory."""
    peak: float = 0
    """Arithmetic operations a cycle, at best."""
    posted: bool = False
    """For the scalar pipe: its accesses may be in flight when later instructions start, unless a flag says not."""
    inline: bool = False
    """The dispatcher runs it, as a warp does its own instructions, so they keep program order with the scalar pipe's.

    Their costs must be `blocking`. The dispatcher goes on at an instruction's end, and a barrier awaits its result.
    """
    cache_line: int = 0
    """For the scalar pipe: the bytes in a line of its data cache, if nothing keeps that cache coherent."""


class SpaceSpec(NamedTuple):
    name: str
    capacity: int | None = None
    alignment: int = 1
    per_block: bool = False
    """All the threads of a block use one memory. Otherwise each has its own."""


class FlagRule(NamedTuple):
    family: str
    ids: int | None = None
    """Ids run from 0 to just below this."""
    limit: int | None = None
    """How many sets may be outstanding."""
    reserved: Sequence[tuple[str, str, int]] = ()
    """Source pipe, target pipe and id of the flags that programs may not use."""
    balanced: bool = True
    """Whether every set must be waited for."""
    phased: bool = False
    """It is a barrier whose waits compare only the parity of its phase, so a waiter must not be lapped."""
    circular: bool = False
    """It counts the slots of circular buffers: the first such rule their pushes, and the second their pops."""
    mutex: bool = False
    """A wait takes a lock and a set releases it. Threads get it in any order, so a handover orders nothing."""
    library_ids: Sequence[tuple[int, str]] = ()
    """The id that ops use for their inner `handshakes`, and the library that does so. The first is today's."""


@dataclass(frozen=True)
class Hardware:
    target: str
    clock_mhz: float
    pipes: Sequence[PipeSpec]
    """The first is the scalar pipe: the dispatcher itself."""
    cores: Mapping[str, Sequence[str]]
    """The pipes of each kind of core."""
    core_counts: Mapping[str, int]
    spaces: Sequence[SpaceSpec]
    flag_rules: Sequence[FlagRule]
    paths: Mapping[str, float] = field(default_factory=dict)
    """The most bytes a cycle that one core moves between two spaces, keyed like "GM->UB"."""
    floor: Sequence[str] = ()
    """For an array of routers, a letter for each, row by row: C has a core, D has DRAM, and "." neither."""

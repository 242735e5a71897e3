"""What a timeline needs to know of its machine, so that it can be judged and drawn without the target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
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
    no_barrier: bool = False
    """A program may not put a barrier on it."""
    no_cross_core_set: bool = False
    """A program may not set a flag for another core on it."""


class Route(NamedTuple):
    """The pipe that moves data from one memory to another."""

    source: str
    destination: str
    pipe: str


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
    between: Literal["", "pipes", "cores"] = ""
    """What it orders, if a program sets and waits for it by id."""
    kept_ids: int = 0
    """How many of the last ids the vendor's compiler keeps back."""
    barrier_ids: int = 0
    """How many of the last ids a barrier among cores expands to."""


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
    core_spaces: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The on-chip memories that each kind of core sees."""
    store_pipes: Mapping[str, str] = field(default_factory=dict)
    """The pipe on which each kind of core writes its results to global memory."""
    flag_targets: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    """For each kind of core, the pipes that can wait for each pipe's flags."""
    route_table: Sequence[Route] = ()

    @cached_property
    def routes(self) -> Mapping[tuple[str, str], str]:
        """The pipe for each source and destination."""
        return {(source, destination): pipe for source, destination, pipe in self.route_table}

    def pipe(self, name: str) -> PipeSpec:
        return next(pipe for pipe in self.pipes if pipe.name == name)

    def flag_rule(self, family: str) -> FlagRule:
        return next(rule for rule in self.flag_rules if rule.family == family)

"""A kernel with its arguments, ready to run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from tiletick.sim.engine.undefined import UndefinedTracker
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Region
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.timeline.compilation import Compilation
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.folding import Folding

if TYPE_CHECKING:
    from tiletick.sim.tile.program import TileLaunch


class Stream(NamedTuple):
    """Code that each block runs on `copies` cores of one kind. The body's arguments are the launch's."""

    core: str
    body: Region
    copies: int = 1


@dataclass(eq=False)
class Kernel:
    name: str
    streams: Sequence[Stream]
    sources: Mapping[str, str]
    """The text of each file that a site names."""
    notes: Sequence[Finding] = ()
    """What the lowering that made it has to say."""
    compiler: Compilation | None = None
    """None if the user gave it as it is."""


@dataclass(eq=False)
class Launch:
    kernel: Kernel
    blocks: int
    arguments: Sequence[View | int | float]
    """A view of an on-chip space stands for the same addresses in every core."""
    buffers: Sequence[Buffer]
    fits: bool = True
    """Whether the lowering that made it found room on chip. If not, running it shows where it overflows."""
    library: Literal["lean", "general"] | None = None
    """It is one of a stream of library kernels: its code is cold, and the caches are full.

    A lean one has little code, and reads no tiling.
    """
    folding: Folding | None = None
    """Given if each block loops over several of the grid's programs."""
    source: "Callable[[], TileLaunch | None] | None" = None
    """If another compiler made it: gives the same launch as the user wrote it. It may raise InputError."""
    tracker: UndefinedTracker | None = None
    """Follows the values in place of the usual one, as in a run that only numbers them."""
    only_block: int | None = None
    """Given if this one block runs, and the others do not."""

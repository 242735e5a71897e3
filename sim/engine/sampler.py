"""How a grid lets a sampler decide which part of a large launch is timed. The samplers are in `sim.sampling`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.timeline.record import Timeline


class Estimate(NamedTuple):
    skipped: float = 0
    """The cycles that the programs outside the sample add."""
    error: float = 0
    """Its standard error, as a fraction of the whole launch's cycles."""


class Sampler:
    """This one leaves nothing out. Others leave out blocks through `note_end`, or iterations through `Run.waves`."""

    def watch(self, thread: Thread, stream: Iterator[None]) -> Iterator[None]:
        """Given each stream of the launch's first block. Returns the stream to run."""
        return stream

    def note_end(self, block: int, cycles: int, started: int) -> Sequence[int] | None:
        """A block took so many cycles, and so many have started by now. Returns all the blocks to run, once chosen."""
        return None

    def estimate(self, timeline: Timeline) -> Estimate:
        """Asked after a run in which every thread finished."""
        return Estimate()

    @property
    def timed_iterations(self) -> str | None:
        """If it left iterations out: those that it ran, as in "3 of 90 programs were"."""
        return None


ChooseSampler = Callable[[Run, int], Sampler]
"""From a run that is about to start, and the number of blocks that run at once."""


def declare_extrapolated(timeline: Timeline, caveat: str) -> None:
    """Every run that left work out says so through this."""
    timeline.exact = False
    timeline.unchecked.append(f"{caveat}; --exact simulates them all")

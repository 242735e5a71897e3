"""How a plugin adds to a run's result, and exports one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tiletick.sim.account import Table
    from tiletick.sim.engine.launch import Launch
    from tiletick.sim.timeline.record import Timeline


class Picture(NamedTuple):
    """Saved as `<name>.png` with the result, and shown in its report."""

    name: str
    title: str
    description: str
    draw: Callable[[], Figure]
    """Called only when the result is saved, with our style in force."""


class Attachment(NamedTuple):
    """What a plugin adds to a result."""

    details: Mapping[str, Any] = {}
    """Further keys for the JSON."""
    files: Mapping[str, str] = {}
    """Texts to save with it, by name. One that the run has read from that same place is left as it is."""
    pictures: Sequence[Picture] = ()
    title: str = ""
    sentences: Sequence[str] = ()
    """A section of the report, under `title`."""
    tables: Sequence[Table] = ()


class RunObserver(Protocol):
    """Follows one run of one workload."""

    def launched(self, launch: Launch, timeline: Timeline) -> None:
        """Called with the machine's own program of each launch that enters the result."""

    def finish(self) -> None:
        """Called once the workload has run. It may raise InputError."""

    def attachment(self, timelines: Sequence[Timeline]) -> Attachment | None:
        """Asked for by `simulate` and `advise`, unless the frontend has published a report of its own."""


class Exporter(NamedTuple):
    """A format of `tiletick export`."""

    name: str
    description: str
    write: Callable[[Sequence[Timeline], Path], object]
    """Writes a run's launches into an empty folder."""
    applies: Callable[[Timeline], bool] = lambda timeline: True
    """If it does to every launch, the format is written when the user names none."""

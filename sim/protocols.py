"""What targets and frontends provide, and what they are handed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pluggy

from tiletick.sim.account import Account
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.launch_file import LaunchFile
from tiletick.sim.io.source import decode, encoding_of
from tiletick.sim.ir.control_arguments import ControlArgument
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline

hookimpl = pluggy.HookimplMarker("tiletick")


class Exporter(NamedTuple):
    """A format of `tiletick export`."""

    name: str
    description: str
    write: Callable[[Sequence[Timeline], Path], object]
    """Writes a run's launches into an empty folder."""
    applies: Callable[[Timeline], bool] = lambda timeline: True
    """If it does to every launch, the format is written when the user names none."""


class Target(Protocol):
    figures: Figures
    hardware: Hardware

    def lower(self, launch: TileLaunch) -> Launch:
        """The machine's own program for a tile program, with any buffers that it adds."""

    def simulate(self, launch: Launch, settings: Settings) -> Timeline: ...


class Machine(NamedTuple):
    """A family of targets: a folder of target files, and how to build a target from one."""

    name: str
    folder: Path
    build: Callable[[Figures], Target]


class Runner(Protocol):
    target: Target
    settings: Settings

    def launch(
        self,
        launch: Launch | TileLaunch,
        *,
        trial: bool = False,
        consumed: bool = False,
        timing_only: bool = False,
        keep: Callable[[Timeline], bool] | None = None,
    ) -> Timeline:
        """Simulate a launch. A trial is timed, but neither checked nor counted in the result.

        `consumed` says that the caller will read the buffers, so values are computed unless the user forbade it.
        `timing_only` says that they hold nothing, so values are never computed.
        If `keep` refuses the timeline, the launch is left out of the result.
        """

    def check_apart(self, run: Callable[["Runner"], object]) -> tuple[list[Finding], list[str]]:
        """The findings of what `run` launches, and what it leaves unchecked. None of it enters the result."""

    def computes_values(self, launch: Launch | TileLaunch, *, consumed: bool = False) -> bool:
        """Whether `launch` will leave its results in the buffers."""

    def repeat(self, timeline: Timeline) -> None:
        """Count a launch that is known to do exactly what an earlier one did."""

    def publish(self, account: Account) -> None:
        """Give the result its launches, its headline and further tables."""

    def report(self, finding: Finding) -> None:
        """Add a finding that no timeline shows, such as a host script's failure."""

    def leave_unchecked(self, what: str) -> None:
        """Say that something was not simulated."""

    def keep(self, name: str, text: str) -> None:
        """Add a file to those that `-o` writes, such as a compiler's output."""


@dataclass(frozen=True)
class Request:
    """An input, as the user gave it."""

    name: str
    data: bytes
    launch: LaunchFile | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The command line's choices for frontends: `dump`, `all_dumps`, `entry`, `compiler`, `compiler_flags`, `chip`."""
    script_arguments: Sequence[str] = ()

    @property
    def text(self) -> str:
        """Without any byte order mark, and with every line ending as a line feed."""
        return decode(self.data)

    def head(self, size: int) -> str:
        """Its first bytes as text, by which to recognise it."""
        return self.data[:size].decode(encoding_of(self.data), errors="replace")


class Workload(Protocol):
    """One thing to run. A file can hold several.

    One with the attribute `repeatable = False`, such as a script, is never run again to measure something.
    """

    @property
    def label(self) -> str:
        """Tells it from the file's other workloads: a function's name, or the pass that a dump follows."""

    @property
    def target(self) -> str | None:
        """The target that the input names."""

    @property
    def steering(self) -> Sequence[ControlArgument]:
        """The scalar arguments that bound a loop or guard a branch, and that the user gave no value."""

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        """Run on fresh buffers, with `scalars` overriding arguments. Returns how to get each output."""


class Frontend(Protocol):
    name: str

    def accepts(self, request: Request) -> bool: ...

    def load(self, request: Request) -> Sequence[Workload]: ...

"""What targets and frontends provide, and what they are handed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pluggy

from tiletick.sim.account import Account
from tiletick.sim.dtypes import Array
from tiletick.sim.figures import Figures
from tiletick.sim.findings import Finding
from tiletick.sim.hardware import Hardware
from tiletick.sim.instruction import Cost, Instruction
from tiletick.sim.launch import Launch
from tiletick.sim.launch_file import LaunchFile
from tiletick.sim.layout import View
from tiletick.sim.limits import INSTRUCTIONS
from tiletick.sim.source import Site, decode, encoding_of
from tiletick.sim.steering import Steering
from tiletick.sim.tiles.program import TileLaunch
from tiletick.sim.timeline import Timeline

hookimpl = pluggy.HookimplMarker("tiletick")


class CustomOp(NamedTuple):
    """A plugin's model of an op that the simulator does not know."""

    compute: Callable[[Sequence[Any], Sequence[Array]], Sequence[Array]]
    """From the inputs (arrays and scalars) and the outputs as they are now, to the new outputs."""
    cycles: Callable[[Sequence[Any], Sequence[View]], int]
    """From the inputs (views and scalars) and the outputs. Views have `shape`, `strides`, `dtype` and `space`."""


class Exporter(NamedTuple):
    """A format of `tiletick export`."""

    name: str
    description: str
    write: Callable[[Sequence[Timeline], Path], object]
    """Writes a run's launches into an empty folder."""
    applies: Callable[[Timeline], bool] = lambda timeline: True
    """If it does to every launch, the format is written when the user names none."""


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
    only: Sequence[int] | None = None
    """The only programs to run, in ascending order, for the checks' sake. Its time then means nothing."""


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
    def steering(self) -> Sequence[Steering]:
        """The scalar arguments that bound a loop or guard a branch, and that the user gave no value."""

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        """Run on fresh buffers, with `scalars` overriding arguments. Returns how to get each output."""


class Frontend(Protocol):
    name: str

    def accepts(self, request: Request) -> bool: ...

    def load(self, request: Request) -> Sequence[Workload]: ...

"""What a frontend provides, and what it is handed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from tiletick.sim.io.source import decode, encoding_of

if TYPE_CHECKING:
    from tiletick.sim.account import Account
    from tiletick.sim.dtypes import Array
    from tiletick.sim.engine.launch import Launch
    from tiletick.sim.engine.settings import Settings
    from tiletick.sim.io.launch_file import LaunchFile
    from tiletick.sim.io.signature import BoundSignature
    from tiletick.sim.ir.control_arguments import ControlArgument, OpenInputs
    from tiletick.sim.protocols.targets import Target
    from tiletick.sim.tile.program import TileLaunch
    from tiletick.sim.timeline.findings import Finding
    from tiletick.sim.timeline.record import Timeline

Scalars = Mapping[str, int]
"""Values for a kernel's scalar arguments, by name."""


Answer = TypeVar("Answer")


class Timing(NamedTuple):
    """A launch without values that depends on no other, so that it can be kept between runs, or run on another core."""

    key: str
    """It spells out all that `run` depends on, apart from the target, the settings and the installed code."""
    run: Callable[[Runner], Timeline | None]
    """Makes any trials and then the one launch, and gives its timeline. It changes nothing else."""


class Background(Protocol):
    def start(self, run: Callable[[Runner], Answer], *, here: bool = False) -> Callable[[], Answer]:
        """Begins work that adds nothing to the result, and gives a function that waits for its answer.

        Unless `here`, it may be done in a forked process, so that only its answer arrives. Either call may raise the
        work's error.
        """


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

    def recall(
        self, timing: Timing, *, trial: bool = False, upcoming: Callable[[], Iterable[Timing]] | None = None
    ) -> Timeline | None:
        """As `timing.run(self)`, but the timeline may come from the cache. A trial is not counted in the result.

        `upcoming` lists the timings that will be asked for. It is called if they are worth sharing among the cores.
        """

    def background(self) -> AbstractContextManager[Background]:
        """For independent trials, which then use several cores if they are long. The block's end stops them."""

    def check_apart(self, run: Callable[[Runner], object]) -> tuple[list[Finding], list[str]]:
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
    """Only its first bytes, if a plugin has said that it opens the input itself."""
    launch: LaunchFile | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Each plugin's options; `entry`, `dump` and `all_dumps`; and `chip`, the figures of what `--target` names."""
    script_arguments: Sequence[str] = ()

    @property
    def text(self) -> str:
        """Without any byte order mark, and with every line ending as a line feed."""
        return decode(self.data)

    def head(self, size: int) -> str:
        """Its first bytes as text, by which to recognise it."""
        return self.data[:size].decode(encoding_of(self.data), errors="replace")


class Workload(ABC):
    """One thing to run. A file can hold several."""

    label: str
    """Tells it from the file's other workloads: a function's name, or the pass that a dump follows."""
    target: str | None = None
    """The target that the input names."""
    repeatable = True
    """False for one that must not be run again to measure something, such as a script."""

    @abstractmethod
    def run(self, runner: Runner, scalars: Scalars) -> Mapping[str, Callable[[], Array]]:
        """Run on fresh buffers, with `scalars` overriding arguments. Returns how to get each output."""

    def prepared(self, target: Target) -> Sequence[Launch | TileLaunch] | None:
        """What `run` would launch with no `scalars`, or None if only running it tells."""
        return None

    @property
    def control_arguments(self) -> Sequence[ControlArgument]:
        """The scalar arguments that bound a loop or guard a branch, and that the user gave no value."""
        return ()

    @property
    def open_inputs(self) -> Sequence[OpenInputs]:
        """For each of its launches, in order. `run` must take whatever they name among its `scalars`."""
        return ()

    def witness(self, launch: LaunchFile, scalars: Scalars) -> LaunchFile:
        """The launch file with which a plain run does what `run` does with these scalars. `launch` is the request's."""
        arguments, extra = dict(launch.arguments), dict(launch.extra)
        signature = self.signature if scalars else None
        parameters, given = (signature.parameters, signature.given) if signature else ((), {})
        for key, number in scalars.items():
            parameter = next((each for each in parameters if key.removeprefix("%") in each.spellings), None)
            if parameter and parameter.position in given:
                arguments[given[parameter.position].key] = number
            elif parameter and parameter.is_constant:
                extra["constexpr"] = {**extra.get("constexpr", {}), parameter.name: number}
            else:
                arguments[key] = number
        uses_defaults = launch.uses_defaults or not launch.arguments
        return replace(launch, arguments=arguments, extra=extra, uses_defaults=uses_defaults)

    @property
    def signature(self) -> BoundSignature | None:
        """What `sweep` can vary, if it is one kernel. This runs none of the user's code."""
        return None

    def sweep_options(self, figures: Collection[str], launch_options: Collection[str]) -> Mapping[str, Any]:
        """Keywords that every point of a sweep over these needs, if their times are to be compared."""
        return {}


class Frontend(Protocol):
    name: str

    def accepts(self, request: Request) -> bool: ...

    def load(self, request: Request) -> Sequence[Workload]: ...

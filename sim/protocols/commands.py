"""A command that a plugin adds, and the services that tiletick hands it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from tiletick.sim.account import Entry
    from tiletick.sim.dtypes import Array
    from tiletick.sim.io.source import InputError, Site
    from tiletick.sim.machine.instruction import Flag
    from tiletick.sim.protocols.frontends import Request, Scalars, Workload
    from tiletick.sim.protocols.results import Attachment
    from tiletick.sim.protocols.targets import Target
    from tiletick.sim.timeline.findings import Finding
    from tiletick.sim.timeline.record import Timeline

SYNC_KINDS = ("race", "deadlock", "flag")
"""The kinds of finding that sync causes, or cures."""

Verdict = Literal["proved", "passed", "failed"]


class Command(NamedTuple):
    """`tiletick NAME`."""

    name: str
    summary: str
    add_arguments: Callable[[ArgumentParser, CommandHost], object]
    run: Callable[[Namespace, CommandHost], int]
    """Returns the exit status. InputError is printed, and gives 2."""

    @classmethod
    def in_module(cls, name: str, summary: str, module: str) -> Command:
        """The two functions are those of `module`, which is imported only when the command is chosen."""
        return cls(
            name,
            summary,
            lambda parser, host: import_module(module).add_arguments(parser, host),
            lambda arguments, host: import_module(module).run(arguments, host),
        )


class RunResult(Protocol):
    """The part of `tiletick.Result` that a command or a table of measurements needs."""

    timelines: Sequence[Timeline]
    findings: list[Finding]
    unchecked: list[str]
    unusable: list[InputError]

    @property
    def ok(self) -> bool: ...

    @property
    def verdict(self) -> Verdict | None:
        """None unless `check` gave the result."""

    @property
    def exact(self) -> bool: ...

    @property
    def cycles(self) -> int: ...

    @property
    def time_us(self) -> float: ...

    @property
    def launches(self) -> Sequence[Entry]: ...

    @property
    def attachments(self) -> Sequence[Attachment]: ...

    def attach(self, attachment: Attachment) -> None: ...

    def to_json(self) -> dict[str, Any]: ...


class Unproved(NamedTuple):
    """What keeps a kernel's sync from a proof. It need not be a fault."""

    reason: str
    sites: tuple[Site, ...] = ()

    def __str__(self) -> str:
        return f"{self.sites[0]}: {self.reason}" if self.sites else self.reason


class Exploration(NamedTuple):
    findings: Sequence[Finding]
    tried: list[Scalars]
    """The inputs of each run."""
    verdict: Verdict
    doubts: Sequence[Unproved]


class InputJob(Protocol):
    """An input that has been read, for a command that runs its kernels many times."""

    request: Request

    @property
    def frontend(self) -> str | None:
        """The name of the frontend that reads it, or None for a saved timeline."""

    def with_request(self, request: Request) -> InputJob:
        """The same target and options for another input, such as an edited text."""

    def workloads(self) -> Sequence[Workload]: ...

    def timelines(self, workload: Workload, scalars: Scalars, *, values: bool) -> Sequence[Timeline]:
        """Runs it once, with no shortcut. Nothing is checked."""


class SyncEvidence(Protocol):
    """What the checks know of one timeline's sync. Rows and accesses are indices into its columns."""

    sites: list[Site]
    site: Array
    """For each row, an index into `sites`."""
    flags: list[Flag | None]
    flag: Array
    """For each row, an index into `flags`; 0 for none."""

    @property
    def dependent(self) -> tuple[Array, Array]:
        """The pairs of accesses that touch the same bytes, of which one or both write."""

    @property
    def racing(self) -> tuple[Array, Array]:
        """Those pairs that nothing orders. Within a thread, the first is the earlier in the program."""

    @property
    def faults(self) -> list[Finding]:
        """The deadlocks, and then the misuses of flags."""

    def unordered_without(self, rows: Array) -> Array:
        """For each dependent pair, whether it would be unordered without the sync ops in this mask of rows."""


class CommandHost(Protocol):
    """What a command is handed. `options` are the keywords of `tiletick.simulate`."""

    # Arguments

    def add_input_options(self, parser: ArgumentParser, *, plugin_options: bool = True) -> None:
        """--target, --launch and the like, --json and the limits."""

    def add_run_arguments(self, parser: ArgumentParser, *, without: Collection[str] = ()) -> None:
        """All that `tiletick run` takes, but for the plugins' options with these keywords."""

    def add_vary_option(self, parser: ArgumentParser) -> None:
        """`dict(arguments.vary)` is then the `vary` of `check`."""

    def add_json_option(self, parser: ArgumentParser) -> None: ...

    def options_of(self, arguments: Namespace) -> dict[str, Any]:
        """The keywords for what `add_input_options` or `add_run_arguments` added."""

    # Work

    def simulate(self, path: str | Path | None = None, **options: Any) -> RunResult: ...

    def check(self, path: str | Path | None = None, **options: Any) -> RunResult: ...

    def run(self, arguments: Namespace, simulate: Callable[..., RunResult]) -> RunResult:
        """What `tiletick run` does before it prints, with this in place of `simulate`. It saves what -o asks for."""

    def target(self, name: str | Path) -> Target: ...

    def job(self, path: str | Path | None = None, **options: Any) -> InputJob: ...

    def explore(self, job: InputJob, workload: Workload, vary: Mapping[str, Iterable[int]]) -> Exploration:
        """Judges one workload as `check` does: by the proof, and by runs on the inputs that could break it."""

    def prove(self, job: InputJob, workload: Workload, without: Collection[Site] = ()) -> Sequence[Unproved]:
        """The proof alone, with the ops at the sites `without` left out. Empty if the sync holds for every input."""

    def evidence(self, timeline: Timeline, scalars: Scalars) -> SyncEvidence:
        """`scalars` are the values that it was run with."""

    # The terminal

    def print_result(self, result: RunResult, *, as_json: bool, timing: bool) -> int:
        """Returns the exit status."""

    def print_error(self, error: InputError) -> None: ...

    def progress_bar(self) -> AbstractContextManager[Callable[[int, int, int], None] | None]:
        """Gives the keyword `progress`."""

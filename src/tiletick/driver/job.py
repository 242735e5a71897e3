"""An input that has been read and is ready to run, once or many times."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from pathlib import Path
from typing import Any

from tiletick.driver.ir_dump import IrDump
from tiletick.driver.simulation import Simulation, Watch
from tiletick.plugins import Offer, Plugins
from tiletick.plugins.contracts import checked_outputs
from tiletick.plugins.offers import KEYWORDS
from tiletick.plugins.registry import Plugin
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io import environment, limits
from tiletick.sim.io.launch_file import parse_launch, read_launch_file
from tiletick.sim.io.source import InputError, Site, read_bytes, read_stream
from tiletick.sim.ir.passes import observing
from tiletick.sim.protocols import Request, RunObserver, Scalars, Target, Workload
from tiletick.sim.timeline.record import Timeline

Options = dict[str, Any]
"""The keywords that `simulate`, `check` and `advise` share: `KEYWORDS`, and the plugins' options."""

_HEAD_BYTES = 4096


class Job:
    def __init__(
        self, path: str | Path | None, options: Options, *, all_dumps: bool = False, values: bool | None = None
    ) -> None:
        """`path` may be "-" for standard input. With the option `text`, it only names the input."""
        self.plugins = Plugins(options.get("plugins", ()))
        if unknown := options.keys() - {*KEYWORDS, *self.plugins.options}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        environment.require_valid()
        self.options = options
        self.files: dict[str, str] = {}
        """What frontends asked to have saved with the result."""
        self._targets: dict[str | Path, Target] = {}
        self._dump = _ir_dump(options.get("dump_ir"))
        self._reader: Plugin
        """The one whose frontend made the workloads."""
        launch, target = options.get("launch"), options.get("target")
        with limits.in_force(options):
            chosen = self.accepted({**options, "values": values})
            chosen.update(entry=options.get("entry"), dump=options.get("dump"), all_dumps=all_dumps)
            chosen.update(chip=self._target_named(target).figures if target else None)
            name, data = self._read(path, options.get("text"))
            file = parse_launch(launch) if isinstance(launch, Mapping) else read_launch_file(launch) if launch else None
            self.request = Request(
                name,
                data,
                None if file and file.is_empty else file,
                chosen,
                options.get("script_arguments", ()),
            )

    def accepted(self, given: Options) -> Options:
        """The value of each plugin's option for a request with these keywords."""
        chosen = {}
        for keyword, (plugin, option) in self.plugins.options.items():
            chosen[keyword] = given.get(keyword)
            if option.accept and chosen[keyword] is not None:
                with plugin.blamed(f"the option {keyword}"):
                    chosen[keyword] = option.accept(chosen[keyword], given)
        return chosen

    def _read(self, path: str | Path | None, text: str | None) -> tuple[str, bytes]:
        if text is not None:
            return str(path or "<text>"), text.encode(errors="replace")
        if path is None:
            raise TypeError("give a path, or the input itself as `text`")
        if path == "-":
            if sys.stdin is None:
                raise InputError("standard input is closed; give a file")
            return "<stdin>", read_stream(sys.stdin.buffer, "<stdin>")
        if not os.path.exists(path) and self.plugins.opens_input(str(path), None):
            return str(path), b""
        if (head := _head(path)) and self.plugins.opens_input(str(path), head):
            return str(path), head
        return str(path), read_bytes(path)

    def with_request(self, request: Request) -> "Job":
        job = copy(self)
        job.request = request
        return job

    @property
    def frontend(self) -> str | None:
        return None if self.is_recording else self.plugins.frontend(self.request, self.options.get("frontend")).name

    @property
    def is_recording(self) -> bool:
        """Whether the input is a saved timeline. That is a zip file, as a plugin's own format may be."""
        return self.request.data.startswith(b"PK") and not self.plugins.claims(
            self.request, self.options.get("frontend")
        )

    def workloads(self) -> Sequence[Workload]:
        with limits.in_force(self.options), self._dumping():
            self._reader, workloads = self.plugins.load(self.request, self.options.get("frontend"))
        return workloads

    def _dumping(self) -> AbstractContextManager[None]:
        return observing(self._dump) if self._dump else nullcontext()

    def finish(self) -> None:
        """Called once all its workloads have run."""
        if self._dump:
            self._dump.require_pass()

    def target(self, workload: Workload) -> Target:
        return self._target_named(self.options.get("target") or workload.target or self.plugins.default_target)

    def _target_named(self, name: str | Path) -> Target:
        if name not in self._targets:
            with limits.in_force(self.options):
                self._targets[name] = self.plugins.target(name, self.options.get("figures"))
        return self._targets[name]

    def timelines(self, workload: Workload, scalars: Scalars, *, values: bool) -> Sequence[Timeline]:
        return self.run(workload, scalars, values=values).timelines

    def run(
        self,
        workload: Workload,
        scalars: Scalars,
        *,
        values: bool | None = True,
        exact: bool = True,
        without: frozenset[Site] = frozenset(),
        watch: Watch | None = None,
        launched: Callable[[Launch, Timeline], object] | None = None,
    ) -> Simulation:
        """With `values` None, they are computed only for small launches and those whose results are read."""
        with limits.in_force(self.options), self._dumping():
            settings = Settings(
                values=bool(values),
                exact=exact,
                without=without,
                custom_op=self.plugins.custom_op,
                progress=_in_this_process(self.options.get("progress")),
            )
            target = self.target(workload)
            observers = self.plugins.observers(target, self.request.options)
            simulation = Simulation(
                target, settings, self.plugins, values_optional=values is None, watch=watch, observers=observers
            )
            simulation.launched = launched
            simulation.is_private = not without and self._is_private(target, observers)
            try:
                with self._reader.blamed(f"running {workload.label}"):
                    simulation.outputs = checked_outputs(workload.run(simulation, scalars))
            except InputError as error:
                raise error.at(Site(self.request.name)) from None
            simulation.finish()
        self.files.update(simulation.files)
        return simulation

    def _is_private(self, target: Target, observers: Sequence[Offer[RunObserver]]) -> bool:
        """Somebody else's machine or observer may depend on anything. Ours steer a run only by their own options."""
        concerned = [self.plugins.machines[target.figures.machine].plugin, *(plugin for plugin, _ in observers)]
        given = (offer for name, offer in self.plugins.options.items() if self.request.options.get(name) is not None)
        is_steered = any(plugin in concerned for plugin, _ in given)
        return all(plugin.is_ours for plugin in concerned) and not is_steered and not self._dump


def _in_this_process(progress: Callable[[int, int, int], None] | None) -> Callable[[int, int, int], None] | None:
    """A fork must not call the user's function, or draw a second progress bar."""
    process = os.getpid()
    return progress and (lambda *counts: progress(*counts) if os.getpid() == process else None)


def _ir_dump(choice: str | bool | None) -> IrDump | None:
    if not choice:
        return None
    return IrDump(choice if isinstance(choice, str) else None)


def _head(path: str | Path) -> bytes:
    """Empty unless it is a regular file: a pipe can be read only once."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(_HEAD_BYTES)
    return b""

"""What lasts while host code runs: the simulator that it launches on, its compiled kernels and its clock."""

import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tiletick.frontends.triton.arguments import Arguments, Storage, tl
from tiletick.frontends.triton.jit import JITFunction
from tiletick.frontends.triton.replay import Replays
from tiletick.frontends.triton.routes import Compiled, Grid, Route
from tiletick.sim.protocols import Runner
from tiletick.sim.source import InputError, Site
from tiletick.sim.timeline import Timeline


@dataclass(eq=False)
class Session:
    runner: Runner
    route: Route
    clock_us: float = 0
    """The device time of all launches so far, without autotuning trials."""
    launches: int = 0
    consumed: bool = True
    """Whether host code may read what kernels write."""
    general: frozenset[str] = frozenset()
    """Parameters that are varied from run to run, and so are never compiled in."""
    refusals: list[InputError] = field(default_factory=list)
    """Why launches could not be simulated, whether or not the host code let the error through."""
    fault: Exception | None = None
    """The last exception that came from the simulator itself, and so is not the host code's doing."""
    _compiled: dict[Hashable, Compiled] = field(default_factory=dict)
    _replays: Replays = field(default_factory=Replays)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def compile(self, function: JITFunction, arguments: Arguments, options: Mapping[str, Any]) -> Compiled:
        choices = (arguments.signature, arguments.constexprs, options, _captured(function))
        key = (function, frozenset(arguments.ones), _hashable(choices))
        with self._lock:
            if key not in self._compiled:
                self._compiled[key] = self.route(function, arguments, options, self.runner)
            return self._compiled[key]

    def launch(self, compiled: Compiled, grid: Grid, storage: Storage) -> Timeline:
        with self._lock:
            key = self._replays.key((id(compiled), grid, self.consumed), storage)
            timeline = self._replays.replay(key, storage) if key else None
            if timeline is not None:
                self.runner.repeat(timeline)
            else:
                timeline = self.simulate(compiled, grid, storage)
                if key:
                    self._replays.remember(key, storage, timeline)
            self.launches += 1
            self.clock_us += timeline.time_us
        storage.refuse_writes_to_read_only()
        return timeline

    def simulate(self, compiled: Compiled, grid: Grid, storage: Storage, *, trial: bool = False) -> Timeline:
        try:
            return self.runner.launch(compiled.bind(grid, storage), trial=trial, consumed=self.consumed)
        except Exception as error:
            self.fault = error
            raise


_sessions: list[Session] = []


def current() -> Session:
    if not _sessions:
        raise RuntimeError("this kernel belongs to a tiletick run that has ended")
    return _sessions[-1]


@contextmanager
def active(session: Session) -> Iterator[None]:
    _sessions.append(session)
    try:
        yield
    finally:
        _sessions.remove(session)


def site_of(function: JITFunction) -> Site:
    code = function.fn.__code__
    return Site(code.co_filename, code.co_firstlineno)


def _captured(function: JITFunction) -> dict[str, Any]:
    """The global constants that the kernel names. A script may change them between launches."""
    known = function.fn.__globals__
    names = function.fn.__code__.co_names
    return {name: known[name] for name in names if isinstance(known.get(name), int | float | tl.constexpr)}


def _hashable(value: Any) -> Hashable:
    """Tells 1 from 1.0 and True, which compile differently."""
    if isinstance(value, tl.constexpr):
        return "constexpr", _hashable(value.value)
    if isinstance(value, Mapping):
        return tuple((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), tuple(map(_hashable, value))
    if isinstance(value, float) or not isinstance(value, Hashable):
        return type(value), repr(value)
    return type(value), value

"""Loads plugins and calls their hooks, so that somebody else's fault is named and harms nothing else."""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from itertools import islice
from typing import Any

import pluggy

from tiletick.plugins import hookspecs
from tiletick.sim.io.source import InputError

GROUP = "tiletick"
_MAX_ITEMS = 1_000_000
# Not left to the installed metadata: if that were stale, every kernel would pass unchecked.
_ALWAYS = {"checks": "tiletick.traces.plugin", "exports": "tiletick.traces.exports.plugin"}


class PluginError(InputError):
    """A plugin's own code failed."""


class ContractError(Exception):
    """A plugin does not keep to what the hooks promise."""


@dataclass(eq=False)
class Plugin:
    name: str
    entry: EntryPoint | None = None
    """None for one that was passed to the API."""
    code: object = None
    hooks: list[str] = field(default_factory=list)
    """Empty if it could not be registered."""
    failures: list[str] = field(default_factory=list)

    @property
    def is_ours(self) -> bool:
        return self.entry is not None and self.entry.value.startswith("tiletick.")

    def fail(self, what: str, cause: str) -> PluginError:
        """Records the failure, and returns an error for a caller that cannot go on without the plugin."""
        if (failure := f"{what}: {cause}") not in self.failures:
            self.failures.append(failure)
        return PluginError(f"the plugin {self.name} failed in {failure}")

    @contextmanager
    def blamed(self, what: str) -> Iterator[None]:
        """Turns its faults into a PluginError. InputError is about the user's input, and ours are internal errors."""
        try:
            yield
        except (InputError, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            if self.is_ours:
                raise
            raise self.fail(what, _describe(error)) from error

    @contextmanager
    def excused(self, what: str) -> Iterator[None]:
        """Its faults end the block, with a warning. The code after it goes on."""
        known = len(self.failures)
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if self.is_ours and self.hooks:
                raise
            self.fail(what, _describe(error))
            for failure in self.failures[known:]:
                warnings.warn(f"the plugin {self.name} is skipped in {failure}", stacklevel=1)


def _describe(error: BaseException) -> str:
    if os.environ.get("TILETICK_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, ContractError | InputError):
        return " ".join(str(error).split())
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_machinery(frame.filename)]
    place = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    return " ".join("".join(traceback.format_exception_only(error)).split())[:500] + place


def _is_machinery(file: str) -> bool:
    """Whether the file is ours or Python's own, and so not the place to send a plugin's author to."""
    standard = file.startswith(os.path.dirname(traceback.__file__) + os.sep) and "-packages" not in file
    return standard or file.startswith((os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen"))


def listed(returned: Any, *kinds: type) -> list[Any]:
    """What a hook returned, as a list of any of `kinds`. None stands for an empty one, and a generator is run."""
    if returned is None:
        return []
    if isinstance(returned, (str, bytes, dict, *kinds)) or not isinstance(returned, Iterable):
        raise ContractError(f"it gave {type(returned).__name__}, not a list")
    items = list(islice(returned, _MAX_ITEMS + 1))
    if len(items) > _MAX_ITEMS:
        raise ContractError(f"it gave more than {_MAX_ITEMS} items")
    for item in items:
        if kinds and not isinstance(item, kinds):
            raise ContractError(f"it gave a list of {type(item).__name__}, not of {kinds[-1].__name__}")
    return items


class Registry:
    def __init__(self, extra: Iterable[object] = ()) -> None:
        """Ours, then the other installed plugins, then any `extra` objects or modules with hooks."""
        self._manager = pluggy.PluginManager(GROUP)
        self._manager.add_hookspecs(hookspecs)
        entries = [EntryPoint(name, module, GROUP) for name, module in _ALWAYS.items()]
        entries += sorted(entry_points(group=GROUP), key=lambda entry: entry.name)
        self.all = sorted((Plugin(entry.name, entry) for entry in entries), key=lambda plugin: not plugin.is_ours)
        self.all += [Plugin(getattr(code, "__name__", type(code).__name__), code=code) for code in extra]
        for plugin in list(self.all):
            with plugin.excused("loading"):
                self._register(plugin)
        if not self.all[0].hooks:
            raise RuntimeError(f"the checks did not load: {self.all[0].failures[0]}")

    def _register(self, plugin: Plugin) -> None:
        if plugin.entry:
            with redirect_stdout(sys.stderr):  # what it prints must not spoil --json
                plugin.code = plugin.entry.load()
        if self._manager.is_registered(plugin.code):
            self.all.remove(plugin)
            return
        key = f"{plugin.name}@{id(plugin)}"  # two packages may choose one name
        try:
            self._manager.register(plugin.code, key)
            plugin.hooks = self._valid_hooks(plugin.code)
        except BaseException as error:
            with suppress(Exception):
                self._manager.unregister(name=key)
            if isinstance(error, pluggy.PluginValidationError):
                raise ContractError(str(error).replace(key, plugin.name)) from None
            raise

    def _valid_hooks(self, code: object) -> list[str]:
        known = [name for name in vars(hookspecs) if name.startswith("tiletick_")]
        callers = self._manager.get_hookcallers(code) or []
        for caller in callers:
            ways = [way for way in caller.get_hookimpls() if way.plugin is code]
            if not caller.has_spec() and not all(way.optionalhook for way in ways):
                raise ContractError(f"there is no hook {caller.name}; there are: {', '.join(known)}")
            if any(way.wrapper or way.hookwrapper for way in ways):
                raise ContractError(f"{caller.name} is a wrapper, and hooks cannot be wrapped")
        marked = {caller.name for caller in callers}
        if unmarked := [name for name in known if name not in marked and callable(getattr(code, name, None))]:
            raise ContractError(f"{unmarked[0]} lacks the decorator @kit.hookimpl")
        if not marked:
            raise ContractError("it has no function with the decorator @kit.hookimpl")
        return sorted(marked)

    def implementations(self, hook: str, **arguments: Any) -> Iterator[tuple[Plugin, Callable[[], Any]]]:
        """Each plugin that has the hook, ours first, and the call to make. pluggy's own stops at the first fault."""
        owners = {id(plugin.code): plugin for plugin in self.all}
        for way in getattr(self._manager.hook, hook).get_hookimpls():
            wanted = {name: arguments[name] for name in way.kwargnames if name in arguments}
            yield owners[id(way.plugin)], partial(way.function, *(arguments[name] for name in way.argnames), **wanted)

    def others_implement(self, *hooks: str) -> bool:
        return any(hook in plugin.hooks for plugin in self.all if not plugin.is_ours for hook in hooks)

    def collect(self, hook: str, *kinds: type, **arguments: Any) -> list[tuple[Plugin, Any]]:
        """The items that the plugins return from a hook. One that fails, or returns anything else, adds none."""
        found: list[tuple[Plugin, Any]] = []
        for plugin, call in self.implementations(hook, **arguments):
            with plugin.excused(hook):
                found += [(plugin, item) for item in listed(call(), *kinds)]
        return found

"""Timings that a frontend can key completely: they come from the cache, or else are shared out among the cores."""

import gc
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from typing import Any

from tiletick.plugins import Plugins
from tiletick.sim.engine.settings import Settings
from tiletick.sim.garbage import rare_collections
from tiletick.sim.io import cache, limits
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Runner, Target, Timing
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.packed import PackedTimeline, pack

_NO_TIMELINE = b""
_UNKEYED = ("custom_op", "progress")
"""Of the settings. The first comes from the plugins, which are in the key, and the second changes no result."""

NewRunner = Callable[[], Runner]


class Reuse:
    """Every timeline is packed, even a new one. So where it came from cannot show, and it takes little memory."""

    def __init__(self, target: Target, settings: Settings, plugins: Plugins) -> None:
        self._target, self._settings, self._plugins = target, settings, plugins
        self._packed: dict[str, bytes] = {}
        self._spent = 0.0
        """Processor seconds since timings were last shared out."""
        self._shared: set[object] = set()

    def timeline(
        self, timing: Timing, upcoming: Callable[[], Iterable[Timing]] | None, new_runner: NewRunner
    ) -> Timeline | None:
        """A new object each time."""
        if not self._is_known(timing) and upcoming and self._is_worth_sharing(upcoming):
            self._share(upcoming(), new_runner)
        if timing.key not in self._packed:
            began = time.process_time()
            self._packed[timing.key] = self._made(timing, new_runner())
            self._spent += time.process_time() - began
        data = self._packed[timing.key]
        return None if data == _NO_TIMELINE else PackedTimeline.of(data)

    def _is_known(self, timing: Timing) -> bool:
        if timing.key in self._packed:
            return True
        if not self._context or (data := cache.read([self._context, timing.key])) is None:
            return False
        self._packed[timing.key] = data
        return True

    def _is_worth_sharing(self, upcoming: object) -> bool:
        """Small inputs never come to it. By then the simulator's modules are imported, once for all processes."""
        from tiletick.driver.parallel import WORTH_SECONDS, fork_count  # a warm run needs none of it

        if self._spent < WORTH_SECONDS or upcoming in self._shared or fork_count() == 1:
            return False
        self._shared.add(upcoming)
        self._spent = 0
        return True

    def _share(self, timings: Iterable[Timing], new_runner: NewRunner) -> None:
        from tiletick.driver.parallel import share_out

        def attempt(timing: Timing) -> bytes | None:
            with suppress(InputError):  # it is raised again when the frontend comes to this timing
                return self._made(timing, new_runner())
            return None

        missing = [timing for timing in {each.key: each for each in timings}.values() if not self._is_known(timing)]
        for position, data in share_out(attempt, missing).items():
            if data is not None:
                self._packed[missing[position].key] = data

    def _made(self, timing: Timing, runner: Runner) -> bytes:
        with rare_collections():
            data = _checked_and_packed(timing.run(runner))
            gc.collect(0)  # the machine is all garbage now, and is cheapest to free while it is young
        if self._context:
            cache.write([self._context, timing.key], data)
        return data

    @cached_property
    def _context(self) -> str | None:
        """What a timing depends on besides its own key and our code. None if that cannot be told."""
        if (plugins := self._plugin_stamps()) is None:
            return None
        figures, settings = self._target.figures, self._settings
        target = figures.name, figures.machine, figures.table, [file.text for file in figures.files]
        chosen = {each.name: repr(getattr(settings, each.name)) for each in fields(settings)}
        keyed = {name: value for name, value in chosen.items() if name not in _UNKEYED}
        return cache.digest([target, keyed, sorted(limits.given().items()), plugins])

    def _plugin_stamps(self) -> list[Any] | None:
        """An object that was passed to the API may hold anything."""
        others = [plugin for plugin in self._plugins.all if not plugin.is_ours]
        stamps = [plugin.entry and cache.package_stamp(plugin.entry.module) for plugin in others]
        return stamps if all(stamps) else None


def _checked_and_packed(timeline: Timeline | None) -> bytes:
    from tiletick.traces.checks import check_timeline

    if timeline is None:
        return _NO_TIMELINE
    return pack(timeline, is_clean=check_timeline(timeline, notes=False).findings == timeline.observed)

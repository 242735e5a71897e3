"""Loads the plugins, and finds a frontend or a target among them."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path

import pluggy

from tiletick import hookspecs
from tiletick.sim.figures import read_figures
from tiletick.sim.protocols import CustomOp, Frontend, Machine, Request, Target
from tiletick.sim.source import InputError, Site

DEFAULT_TARGET = "Ascend910B1"


class Plugins:
    def __init__(self, extra: Iterable[object] = ()) -> None:
        """The installed plugins, ours among them, and any `extra` objects or modules with hooks."""
        self._manager = pluggy.PluginManager("tiletick")
        self._manager.add_hookspecs(hookspecs)
        for entry in entry_points(group="tiletick"):
            try:
                self._manager.register(entry.load(), entry.name)
            except Exception as error:  # somebody else's code must not take the rest down
                warnings.warn(f"the plugin {entry.name} ({entry.value}) is skipped: {error!r}", stacklevel=1)
        for plugin in extra:
            self._manager.register(plugin)

    @cached_property
    def frontends(self) -> list[Frontend]:
        return [frontend for offered in self._manager.hook.tiletick_frontends() for frontend in offered]

    @cached_property
    def machines(self) -> dict[str, Machine]:
        return {machine.name: machine for offered in self._manager.hook.tiletick_targets() for machine in offered}

    @cached_property
    def target_files(self) -> dict[str, Path]:
        """By name. Files that start with an underscore are only there to be extended."""
        files = (file for machine in self.machines.values() for file in sorted(machine.folder.glob("[!_]*.toml")))
        return {file.stem: file for file in files}

    def custom_op(self, name: str) -> CustomOp | None:
        found: CustomOp | None = self._manager.hook.tiletick_custom_op(name=name)
        return found

    def frontend(self, request: Request, name: str | None = None) -> Frontend:
        for frontend in self.frontends:
            if frontend.name == name.lower() if name else frontend.accepts(request):
                return frontend
        known = ", ".join(sorted(frontend.name for frontend in self.frontends))
        if name:
            raise InputError(f"there is no frontend `{name}`; there are: {known}")
        cause = "no frontend recognises this input" if request.data.strip() else "is empty"
        raise InputError(f"{cause}; choose one with --frontend ({known})", Site(request.name))

    def target(self, name: str | Path, figures: Mapping[str, float] | None = None) -> Target:
        """A target by its name, in any letter case, or from a file. `figures` override its own."""
        file = self._target_file(str(name)) or Path(name)
        if not file.is_file():
            raise InputError(f"`{name}` is neither a target nor a file; the targets are {', '.join(self.target_files)}")
        table = read_figures(file, self._target_file).overridden(figures or {})
        if table.machine not in self.machines:
            known = ", ".join(self.machines)
            raise InputError(f"a target file needs `extends`, or a `machine` that is one of {known}", Site(str(file)))
        try:
            return self.machines[table.machine].build(table)
        except InputError as error:
            raise error.at(Site(str(name))) from None

    def _target_file(self, name: str) -> Path | None:
        return next((file for known, file in self.target_files.items() if known.lower() == name.lower()), None)

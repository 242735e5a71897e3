"""What plugins offer: frontends, options, commands, targets, custom ops, checks, exporters, advice, measurements.

`tiletick --help` imports this to list the commands, so whatever needs numpy is imported where it is used.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from tiletick.plugins.offers import checked_command, checked_option, checked_table, require_methods, require_name
from tiletick.plugins.registry import ContractError, Plugin, PluginError, Registry
from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.protocols import (
    Command,
    Exporter,
    Frontend,
    Machine,
    MeasurementTable,
    Option,
    ProfiledOp,
    Request,
    RunObserver,
    Target,
    Workload,
)

if TYPE_CHECKING:
    from tiletick.sim.engine.settings import CustomOp
    from tiletick.sim.timeline.advice import Advice
    from tiletick.sim.timeline.findings import Verdict
    from tiletick.sim.timeline.record import Timeline

T = TypeVar("T")


class Offer(NamedTuple, Generic[T]):
    plugin: Plugin
    item: T


class Plugins(Registry):
    # Frontends

    @cached_property
    def frontends(self) -> dict[str, Offer[Frontend]]:
        def named(frontend: Any) -> str:
            require_methods(frontend, "a frontend", "accepts", "load")
            if isinstance(frontend, type):
                raise ContractError(f"it gave the class {frontend.__name__}, not an instance of it")
            return require_name(getattr(frontend, "name", None), "a frontend")

        return self._by_name("tiletick_frontends", self.collect("tiletick_frontends"), named)

    def opens_input(self, name: str, head: bytes | None) -> bool:
        for plugin, call in self.implementations("tiletick_opens_input", name=name, head=head):
            with plugin.excused("tiletick_opens_input"):
                if call():
                    return True
        return False

    def frontend(self, request: Request, name: str | None = None) -> Frontend:
        return next(self._readers(request, name)).item

    def claims(self, request: Request, name: str | None = None) -> bool:
        """Whether somebody else's frontend takes the input."""
        theirs = {key: offer for key, offer in self.frontends.items() if not offer.plugin.is_ours}
        if name:
            return name.lower() in theirs
        return not request.name.lower().endswith(".npz") and any(_accepts(*offer, request) for offer in theirs.values())

    def workloads(self, request: Request, name: str | None = None) -> Sequence[Workload]:
        return self.load(request, name).item

    def load(self, request: Request, name: str | None = None) -> Offer[Sequence[Workload]]:
        """By the first frontend that takes the input and does not break on it."""
        failures: list[PluginError] = []
        readers = self._readers(request, name)
        while True:
            try:
                plugin, frontend = next(readers)
            except (InputError, StopIteration):
                if failures:
                    raise failures[0].at(Site(request.name)) from failures[0].__cause__
                raise
            for failure in failures[-1:]:
                warnings.warn(f"{failure}; the frontend {frontend.name} reads the input instead", stacklevel=1)
            try:
                return Offer(plugin, _load(plugin, frontend, request))
            except PluginError as error:
                failures.append(error)

    def _readers(self, request: Request, name: str | None) -> Iterator[Offer[Frontend]]:
        """Ours are asked last, so that a plugin can claim its own kind of .json or .py. Raises after the last."""
        known = ", ".join(sorted(self.frontends))
        if name:
            if name.lower() in self.frontends:
                yield self.frontends[name.lower()]
            raise InputError(f"there is no frontend `{name}`{nearest(name, self.frontends)}; there are: {known}")
        for offer in reversed(self.frontends.values()):
            if _accepts(*offer, request):
                yield offer
        if request.name.endswith(".json") and re.search(r'"(traceEvents|launches)"\s*:', request.head(4096)):
            raise InputError("is the output of a run; give the timeline.npz beside it", Site(request.name))
        if request.name.endswith(".json") and re.search(rb'"(grid|args)"\s*:', request.data):
            raise InputError(
                "is a launch file; give the kernel as the input, and this after --launch", Site(request.name)
            )
        if not request.data.strip():
            raise InputError("is empty; did the command that wrote it fail?", Site(request.name))
        raise InputError(f"no frontend recognises this input; choose one with --frontend ({known})", Site(request.name))

    # Options and commands

    @cached_property
    def options(self) -> dict[str, Offer[Option]]:
        """By keyword."""
        offered = self.collect("tiletick_options", Option)
        return self._by_name("tiletick_options", offered, checked_option)

    def commands(self, reserved: Collection[str]) -> dict[str, Offer[Command]]:
        offered = self.collect("tiletick_commands", Command)
        return self._by_name("tiletick_commands", offered, lambda command: checked_command(command, reserved))

    # Targets

    @cached_property
    def _target_sources(self) -> list[tuple[Plugin, Machine | Path]]:
        return self.collect("tiletick_targets", Machine, Path)

    @cached_property
    def machines(self) -> dict[str, Offer[Machine]]:
        offered = [(plugin, item) for plugin, item in self._target_sources if isinstance(item, Machine)]
        return self._by_name("tiletick_targets", offered, lambda machine: require_name(machine.name, "a machine"))

    @cached_property
    def targets(self) -> dict[str, Offer[Path]]:
        """Their files, by name in lower case. Files that start with an underscore are only there to be extended."""
        offered: list[tuple[Plugin, Path]] = []
        for plugin, source in self._target_sources:
            with plugin.excused("tiletick_targets"):
                path = Path(source.folder) if isinstance(source, Machine) else source
                if not path.exists():
                    raise ContractError(f"{path} does not exist")
                offered += [(plugin, file) for file in (sorted(path.glob("[!_]*.toml")) if path.is_dir() else [path])]
        return self._by_name("tiletick_targets", offered, lambda file: file.stem.lower())

    @property
    def default_target(self) -> str:
        return next(machine.default for _, machine in self.machines.values() if machine.default)

    @property
    def target_files(self) -> dict[str, Path]:
        return {file.stem: file for _, file in self.targets.values()}

    def target(self, name: str | Path, figures: Mapping[str, float] | None = None) -> Target:
        """A target by its name, in any letter case, or from a file. `figures` override its own."""
        from tiletick.sim.machine.figures import read_figures

        file = self._target_file(str(name)) or Path(name)
        if not file.is_file():
            known, near = ", ".join(self.target_files), nearest(str(name), self.target_files)
            raise InputError(f"`{name}` is neither a target nor a file{near}; the targets are {known}")
        table = read_figures(file, self._target_file).overridden(figures or {})
        if table.machine not in self.machines:
            known = ", ".join(self.machines)
            raise InputError(f"a target file needs `extends`, or a `machine` that is one of {known}", Site(str(file)))
        plugin, machine = self.machines[table.machine]
        try:
            with plugin.blamed(f"building {table.name}"):
                target = machine.build(table)
                if not isinstance(target, Target):
                    raise ContractError(f"it gave {type(target).__name__}, not a Target")
                return target
        except InputError as error:
            raise error.at(Site(str(name))) from None

    def usable_targets(self) -> dict[str, Target]:
        usable = {}
        for plugin, file in self.targets.values():
            with plugin.excused(f"the target {file.stem}"):
                usable[file.stem] = self.target(file.stem)
        return usable

    def _target_file(self, name: str) -> Path | None:
        return offer.item if (offer := self.targets.get(name.lower())) else None

    # Measurements

    @cached_property
    def measurement_tables(self) -> dict[str, Offer[MeasurementTable]]:
        """By pattern."""
        offered = self.collect("tiletick_measurements", MeasurementTable)
        return self._by_name("tiletick_measurements", offered, checked_table)

    def profile(self, name: str, data: bytes) -> Offer[list[tuple[ProfiledOp, float]]]:
        """Ours are asked last."""
        from tiletick.plugins.contracts import checked_profile

        for plugin, call in reversed(list(self.implementations("tiletick_profile", name=name, data=data))):
            with plugin.blamed("tiletick_profile"):
                if (rows := call()) is not None:
                    return Offer(plugin, checked_profile(rows))
        raise InputError("no plugin reads this profile", Site(name))

    # The rest

    def observers(self, target: Target, options: Mapping[str, Any]) -> list[Offer[RunObserver]]:
        found = []
        for plugin, call in self.implementations("tiletick_observe_run", target=target, options=options):
            with plugin.blamed("tiletick_observe_run"):
                if (observer := call()) is not None:
                    require_methods(observer, "an observer", "launched", "finish", "attachment")
                    found.append(Offer(plugin, observer))
        return found

    def custom_op(self, name: str) -> CustomOp | None:
        from tiletick.plugins.contracts import guarded_op

        for plugin, call in reversed(list(self.implementations("tiletick_custom_op", name=name))):
            with plugin.excused("tiletick_custom_op"):
                if (found := call()) is not None:
                    return guarded_op(plugin, name, found)
        return None

    def check(self, timeline: Timeline, *, notes: bool) -> tuple[Verdict, list[str]]:
        """What all the checks find, and a line for each that did not run to its end."""
        from tiletick.plugins.contracts import checked_findings
        from tiletick.sim.timeline.findings import Verdict

        whole = Verdict([], [])
        # One that could not even be imported may have had a check.
        unfinished = [p for p in self.all if not p.hooks and (p.code is None or hasattr(p.code, "tiletick_check"))]
        for plugin, call in self.implementations("tiletick_check", timeline=timeline, notes=notes):
            unfinished.append(plugin)
            with plugin.excused("tiletick_check"):
                found = call()
                if not (plugin.is_ours and isinstance(found, Verdict)):
                    findings = checked_findings(found, timeline)
                    for finding in findings:
                        finding.details["plugin"] = plugin.name
                    found = Verdict([finding for finding in findings if notes or finding.severity != "note"], [])
                whole.findings.extend(found.findings)
                whole.ping_pong.extend(found.ping_pong)
                unfinished.pop()
        return whole, [f"any check of the plugin {p.name}, which failed in {p.failures[-1]}" for p in unfinished]

    @cached_property
    def exporters(self) -> dict[str, Offer[Exporter]]:
        def named(exporter: Exporter) -> str:
            require_methods(exporter, "an exporter", "write", "applies")
            return require_name(exporter.name, "a format")

        return self._by_name("tiletick_exporters", self.collect("tiletick_exporters", Exporter), named)

    def advice(self, study: object) -> tuple[list[Advice], list[str]]:
        """What all the advisors say, and the names of those that failed."""
        from tiletick.plugins.contracts import checked_advice

        found: list[Advice] = []
        failed = []
        for plugin, call in self.implementations("tiletick_advice", study=study):
            failed.append(plugin.name)
            with plugin.excused("tiletick_advice"):
                found += checked_advice(call())
                failed.pop()
        return found, failed

    def _by_name(self, hook: str, offered: Iterable[tuple[Plugin, T]], name: Callable[[T], str]) -> dict[str, Offer[T]]:
        """Installing a plugin never changes what a name means. One that is passed to the API may."""
        found: dict[str, Offer[T]] = {}
        for plugin, item in offered:
            with plugin.excused(hook):
                if (key := name(item)) in found and plugin.entry:
                    raise ContractError(f"the name {key} is taken by the plugin {found[key].plugin.name}")
                found.pop(key, None)
                found[key] = Offer(plugin, item)
        return found


def _accepts(plugin: Plugin, frontend: Frontend, request: Request) -> bool:
    import numpy as np

    with plugin.excused(f"{frontend.name}.accepts"):
        answer: object = frontend.accepts(request)
        if not isinstance(answer, bool | np.bool_ | re.Match | None):
            raise ContractError(f"it gave {type(answer).__name__}, not True or False")
        return bool(answer)
    return False


def _load(plugin: Plugin, frontend: Frontend, request: Request) -> Sequence[Workload]:
    from tiletick.plugins.contracts import checked_workloads

    try:
        with plugin.blamed(f"{frontend.name}.load"):
            return checked_workloads(frontend.load(request))
    except InputError as error:
        raise error.at(Site(request.name)) from error.__cause__

"""The hooks. A plugin is a module named in the entry-point group `tiletick`; see docs/plugins.md."""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from tiletick.sim.protocols import (
    Command,
    Exporter,
    Frontend,
    Machine,
    MeasurementTable,
    Option,
    ProfiledOp,
    RunObserver,
    Target,
)

if TYPE_CHECKING:
    from tiletick.sim.advice.study import Study
    from tiletick.sim.engine.settings import CustomOp
    from tiletick.sim.timeline.advice import Advice
    from tiletick.sim.timeline.findings import Finding
    from tiletick.sim.timeline.record import Timeline

hookspec = pluggy.HookspecMarker("tiletick")


@hookspec
def tiletick_frontends() -> list[Frontend]:
    """Readers of input files."""


@hookspec
def tiletick_opens_input(name: str, head: bytes | None) -> bool:
    """Whether the plugin's frontend opens this input itself. `head` is its first bytes, or None if it is no file."""


@hookspec
def tiletick_options() -> list[Option]:
    """Keywords of the API, each with its flag on the command line."""


@hookspec
def tiletick_commands() -> list[Command]:
    """Commands of `tiletick`."""


@hookspec
def tiletick_observe_run(target: Target, options: Mapping[str, Any]) -> RunObserver | None:
    """Called before each run of a workload, with the request's options."""


@hookspec
def tiletick_targets() -> list[Path | Machine]:
    """Target files, folders of them, and whole machines."""


@hookspec(firstresult=True)
def tiletick_custom_op(name: str) -> CustomOp | None:
    """The values and the cost of a custom op, or None if it is not this plugin's."""


@hookspec
def tiletick_check(timeline: Timeline, notes: bool) -> Iterable[Finding]:
    """What is wrong with a launch. Without `notes`, only errors and warnings are wanted."""


@hookspec
def tiletick_exporters() -> list[Exporter]:
    """Formats for `tiletick export`."""


@hookspec
def tiletick_advice(study: Study) -> list[Advice]:
    """What would make the launch under study faster."""


@hookspec
def tiletick_measurements() -> list[MeasurementTable]:
    """Kinds of table for `tiletick validate`."""


@hookspec(firstresult=True)
def tiletick_profile(name: str, data: bytes) -> list[tuple[ProfiledOp, float]] | None:
    """For `tiletick calibrate`: each launch's op and microseconds, or None if the profile is not this plugin's."""

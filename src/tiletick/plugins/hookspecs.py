"""The hooks. A plugin is a module named in the entry-point group `tiletick`; see docs/plugins.md."""

# mypy: disable-error-code="empty-body"

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

from tiletick.sim.engine.settings import CustomOp
from tiletick.sim.protocols import Exporter, Frontend, Machine
from tiletick.sim.timeline.advice import Advice
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline

if TYPE_CHECKING:
    from tiletick.tools.advise.study import Study

hookspec = pluggy.HookspecMarker("tiletick")


@hookspec
def tiletick_frontends() -> list[Frontend]:
    """Readers of input files."""


@hookspec
def tiletick_targets() -> list[Path | Machine]:
    """Target files, or folders of them. Our own plugins give whole machines."""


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
def tiletick_advice(study: "Study") -> list[Advice]:
    """What would make the launch under study faster."""

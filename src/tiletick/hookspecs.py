"""The hooks. A plugin is a module named in the entry-point group `tiletick`; see docs/plugins.md."""

# mypy: disable-error-code="empty-body"

import pluggy

from tiletick.sim.protocols import CustomOp, Frontend, Machine

hookspec = pluggy.HookspecMarker("tiletick")


@hookspec
def tiletick_frontends() -> list[Frontend]:
    """Readers of input files."""


@hookspec
def tiletick_targets() -> list[Machine]:
    """Machines, each with its folder of target files."""


@hookspec(firstresult=True)
def tiletick_custom_op(name: str) -> CustomOp | None:
    """The values and the cost of a custom op, or None if it is not this plugin's."""

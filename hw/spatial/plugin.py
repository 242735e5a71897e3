"""Registers the spatial targets. The machine is imported only when one is built."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiletick.sim.protocols import Machine, Option, RunObserver, Target, hookimpl

if TYPE_CHECKING:
    from tiletick.sim.machine.figures import Figures


def _build(figures: "Figures") -> Target:
    from tiletick.hw.spatial.target import Spatial

    return Spatial(figures)


@hookimpl
def tiletick_targets() -> list[Machine]:
    return [Machine("spatial", Path(__file__).with_name("targets"), _build)]


def _chooser(mapping: Any, options: Mapping[str, Any]) -> object:
    """`map` passes a chooser of its own."""
    from tiletick.tools.mapping.following import Chooser, Follower

    return mapping if isinstance(mapping, Chooser) else Follower(mapping)


@hookimpl
def tiletick_options() -> list[Option]:
    help = "on an array of cores, a mapping that `tiletick map -o` saved"
    return [Option("mapping", help, "FILE", accept=_chooser, is_file=True)]


@hookimpl
def tiletick_observe_run(target: Target, options: Mapping[str, Any]) -> RunObserver | None:
    if target.figures.machine != "spatial" and options["mapping"] is None:
        return None
    from tiletick.tools.mapping.following import MappedRun

    return MappedRun(target, options["mapping"])

"""What a machine provides."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from tiletick.sim.engine.launch import Launch
    from tiletick.sim.engine.settings import Settings
    from tiletick.sim.machine.figures import Figures
    from tiletick.sim.machine.hardware import Hardware
    from tiletick.sim.tile.program import TileLaunch
    from tiletick.sim.timeline.record import Timeline


class Target(Protocol):
    figures: Figures
    hardware: Hardware

    def lower(self, launch: TileLaunch) -> Launch:
        """The machine's own program for a tile program, with any buffers that it adds."""

    def simulate(self, launch: Launch, settings: Settings) -> Timeline: ...


class Machine(NamedTuple):
    """A family of targets: a folder of target files, and how to build a target from one."""

    name: str
    folder: Path
    build: Callable[[Figures], Target]
    default: str | None = None
    """The target for an input that names none. The first machine that has one decides."""

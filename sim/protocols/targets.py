"""What a machine provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tiletick.sim.io.source import InputError

if TYPE_CHECKING:
    from tiletick.sim.engine.launch import Launch
    from tiletick.sim.engine.settings import Settings
    from tiletick.sim.machine.figures import Figures
    from tiletick.sim.machine.hardware import Hardware
    from tiletick.sim.protocols.sync_model import SyncModel
    from tiletick.sim.tile.program import TileLaunch
    from tiletick.sim.timeline.record import Timeline


class Target(ABC):
    """One chip. It has `figures` and `hardware` once it is built."""

    figures: Figures
    hardware: Hardware
    checks_lanes = False
    """It sees the address of every lane as it runs, and itself reports those of one store that collide."""

    @abstractmethod
    def simulate(self, launch: Launch, settings: Settings) -> Timeline: ...

    def lower(self, launch: TileLaunch) -> Launch:
        """The machine's own program for a tile program, with any buffers that it adds."""
        raise InputError(f"{self.figures.name} runs only its own instructions, and {launch.program.name} is not those")

    def bind(self, launch: Launch) -> None:  # noqa: B027
        """Gives the ops that a frontend has asked for by name their declarations, in place."""

    def synchronise(self, launch: Launch, **options: object) -> Launch:
        """Plans memory and inserts sync in streams that have neither. The options are those of a tile launch."""
        cause = f"{self.figures.name} cannot plan the memory and the sync of {launch.kernel.name}"
        raise InputError(f"{cause}, which is made of another machine's instructions")

    def sync_model(self, launch: Launch) -> SyncModel | None:
        """What the proof of sync needs to know of a launch's ops. Without it, `check` can only try inputs."""
        return None

    def couples_blocks(self, launch: Launch) -> bool:
        """Whether one block may wait for another, so that none can be run alone."""
        return False

    def must_check_in_full(self, launch: Launch) -> bool:
        """Whether no sample of its blocks could speak for the others."""
        return False


class Machine(NamedTuple):
    """A family of targets: a folder of target files, and how to build a target from one."""

    name: str
    folder: Path
    build: Callable[[Figures], Target]
    default: str | None = None
    """The target for an input that names none. The first machine that has one decides."""

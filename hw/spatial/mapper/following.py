"""What a run on an array of cores says of its mapping, and how it is made to follow one."""

import json
from collections.abc import Mapping as Table
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tiletick.hw.spatial.lowering import MappedLaunch
from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.space import Space
from tiletick.hw.spatial.mapper.diagram import diagram
from tiletick.hw.spatial.mapper.file import MappingFile, to_json
from tiletick.hw.spatial.target import Spatial
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Attachment, Picture, Target
from tiletick.sim.timeline.record import Timeline


class Chooser:
    """It decides the mappings of a job's launches."""

    def choose(self, target: Target, space: Space) -> Mapping | None:
        """None leaves it to the estimate."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called once the input has run."""

    def steer(self, target: Target) -> None:
        if not isinstance(target, Spatial):
            raise InputError(f"{target.figures.name} is not an array of cores, so it has no mappings; try wormhole")
        target.lowering.choose = lambda space: self.choose(target, space)


class Follower(Chooser):
    def __init__(self, source: str | Path | Table[str, Any]) -> None:
        self._file = MappingFile(source)
        self._launched: dict[str, None] = {}

    def choose(self, target: Target, space: Space) -> Mapping | None:
        self._launched[name := space.problem.outline.name] = None
        return self._file.mapping(space) if name == self._file.kernel else None

    def finish(self) -> None:
        if self._file.kernel not in list(self._launched):
            launched = ", ".join(self._launched) or "no tile program"
            self._file.refuse(
                f"is for the kernel {self._file.kernel!r:.60}, and the input launches {launched}", "kernel"
            )


class MappedRun:
    """Gives the result the mapping of its longest launch: as JSON, as a file and as a diagram."""

    def __init__(self, target: Target, chooser: Chooser | None) -> None:
        self._chooser = chooser
        self._longest: MappedLaunch | None = None
        self._cycles = -1
        if chooser:
            chooser.steer(target)

    def launched(self, launch: Launch, timeline: Timeline) -> None:
        if isinstance(launch, MappedLaunch) and timeline.total_cycles > self._cycles:
            self._longest, self._cycles = launch, timeline.total_cycles

    def finish(self) -> None:
        if self._chooser:
            self._chooser.finish()

    def attachment(self, timelines: Sequence[Timeline]) -> Attachment | None:
        if self._longest is None:
            return None
        problem, mapping = self._longest.space.problem, self._longest.mapping
        saved = to_json(problem, mapping)
        moved = sum(remark.figures.get("dram_bytes", 0) for timeline in timelines for remark in timeline.remarks)
        description = "The array of cores, with each load's broadcasts"
        picture = Picture("mapping", "Mapping", description, lambda: diagram(problem, mapping))
        return Attachment(
            {"dram_bytes": moved, "mapping": saved},
            {"mapping.json": json.dumps(saved, indent=1) + "\n"},
            [picture] if problem.footprints.programs else [],
        )

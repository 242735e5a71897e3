"""What a run on an array of cores says of its mapping, and how it is made to follow one."""

import json
from collections.abc import Mapping as Table
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiletick.hw.spatial.lowering import MappedLaunch
from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.space import Space
from tiletick.hw.spatial.target import Spatial
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Target
from tiletick.tools.mapping.file import MappingFile, to_json

if TYPE_CHECKING:
    from tiletick.driver.result import Result
    from tiletick.traces.viewer import Section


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


def attach(result: "Result", launch: MappedLaunch) -> None:
    """Gives the result the mapping as JSON, as a file and as a diagram."""
    problem, mapping = launch.space.problem, launch.mapping
    saved = to_json(problem, mapping)
    moved = sum(remark.figures.get("dram_bytes", 0) for timeline in result.timelines for remark in timeline.remarks)
    result.details.update(dram_bytes=moved, mapping=saved)
    result.files = {**result.files, "mapping.json": json.dumps(saved, indent=1) + "\n"}

    def draw(folder: Path) -> list["Section"]:
        from tiletick.tools.mapping.diagram import diagram
        from tiletick.traces.viewer import Section
        from tiletick.traces.viewer.markup import picture

        (folder / "mapping.png").write_bytes(diagram(problem, mapping))
        svg = diagram(problem, mapping, "svg").decode()
        return [Section("Mapping", picture(svg, "The array of cores, with each load's broadcasts"), wide=True)]

    if problem.survey.programs:
        result.extras.append(draw)

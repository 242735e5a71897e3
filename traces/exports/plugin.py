"""Registers the formats of `tiletick export`. Their writers are imported only when that asks for them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tiletick.sim.protocols import Exporter, hookimpl

if TYPE_CHECKING:
    from tiletick.sim.timeline.record import Timeline


def longest(timelines: Sequence[Timeline]) -> Timeline:
    """The launch that a format with room for only one shows."""
    return max(timelines, key=lambda timeline: timeline.total_cycles)


@hookimpl
def tiletick_exporters() -> list[Exporter]:
    from tiletick.traces.exports.chrome import write_trace
    from tiletick.traces.exports.insight import write_insight
    from tiletick.traces.exports.msprof import is_ascend, write_op_summary, write_pipe_utilization
    from tiletick.traces.plots import FORMATS, write_figure

    def trace(timelines: Sequence[Timeline], folder: Path) -> None:
        write_trace(timelines, folder / "trace.json", whole=True)

    def insight(timelines: Sequence[Timeline], folder: Path) -> None:
        write_insight(longest(timelines), folder / "simulator")

    def msprof(timelines: Sequence[Timeline], folder: Path) -> None:
        write_op_summary(timelines, folder / "op_summary.csv")
        write_pipe_utilization(longest(timelines), folder / "PipeUtilization.csv")

    def figure(kind: str) -> Exporter:
        file = f"timeline.{kind}"
        return Exporter(kind, file, lambda timelines, folder: write_figure(timelines, folder / file))

    return [
        Exporter("trace", "trace.json, for Perfetto", trace),
        Exporter("insight", "simulator/, for MindStudio Insight", insight, is_ascend),
        Exporter("msprof", "op_summary.csv and PipeUtilization.csv", msprof, is_ascend),
        *map(figure, FORMATS),
    ]

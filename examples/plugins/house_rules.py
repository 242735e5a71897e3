"""One plugin with a target, a custom op, a check, advice and an export format."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tiletick import kit


@kit.hookimpl
def tiletick_targets() -> list[Path]:
    return [Path(__file__).with_name("RoomyB3.toml")]


@kit.hookimpl
def tiletick_custom_op(name: str) -> kit.CustomOp | None:
    if name != "user.softsign":
        return None
    return kit.CustomOp(
        compute=lambda inputs, outputs: [inputs[0] / (1 + np.abs(inputs[0]))],
        cycles=lambda inputs, outputs: 40 + int(np.prod(outputs[0].shape)) // 16,
    )


@kit.hookimpl
def tiletick_check(timeline: kit.Timeline) -> Iterator[kit.Finding]:
    for row in kit.rows(timeline):
        if 0 < row.reads.get("GM", 0) < 512:
            yield kit.Finding("small-load", "warning", f"loads only {row.reads['GM']} bytes", [row.label()])


@kit.hookimpl
def tiletick_advice(study: kit.Study) -> Iterator[kit.Advice]:
    if sites := sorted({row.site for row in kit.rows(study.timeline) if row.name == "vdiv"}):
        evidence, change = "It divides on the vector unit.", "Multiply by the reciprocal."
        yield kit.Advice(None, sites, evidence, change, study.bound(sites), bound=True, topic="division")


@kit.hookimpl
def tiletick_exporters() -> list[kit.Exporter]:
    return [kit.Exporter("rows", "rows.csv, with a line for each instruction", write_rows)]


def write_rows(timelines: Sequence[kit.Timeline], folder: Path) -> None:
    with open(folder / "rows.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["launch", "core", "pipe", "op", "line", "start", "end"])
        for number, timeline in enumerate(timelines):
            table.writerows((number, r.core, r.pipe, r.name, r.site.line, r.start, r.end) for r in kit.rows(timeline))

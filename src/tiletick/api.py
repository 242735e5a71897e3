"""`simulate` and `check`: what the commands `run` and `check` do."""

from pathlib import Path
from typing import Unpack

from tiletick.job import Job, Options
from tiletick.result import Result
from tiletick.traces.checks import check_timeline


def simulate(
    path: str | Path | None = None, *, exact: bool = False, values: bool | None = None, **options: Unpack[Options]
) -> Result:
    job = Job(path, options)
    runs = [job.run(w, {}, values=True if exact and values is None else values, exact=exact) for w in job.workloads()]
    timelines = [timeline for run in runs for timeline in run.timelines]
    findings = [finding for timeline in timelines for finding in check_timeline(timeline).findings]
    unchecked = [text for timeline in timelines for text in timeline.unchecked]
    return Result(runs[0].target.figures.name, timelines, findings, unchecked, _outputs=runs[0].outputs)


def check(path: str | Path | None = None, **options: Unpack[Options]) -> Result:
    return simulate(path, exact=True, **options)

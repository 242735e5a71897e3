"""What a worker process does with a case: it simulates it, and sums up the result."""

import json
import os
import site
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any

from platformdirs import user_cache_dir, user_data_dir

from tiletick.driver.job import Job
from tiletick.driver.simulation import Simulation
from tiletick.sim.io.inputs import Inputs, recording
from tiletick.sim.io.source import InputError
from tiletick.sim.timeline.compilation import compiler_json, compilers_of
from tiletick.tools.sweep.journal import own_folders
from tiletick.tools.sweep.work import work_of
from tiletick.traces.summary import summarise

_LIFETIME = ExitStack()
_STATUSES = {"capacity": "overflow", "bounds": "out of bounds"}


def measure(case: dict[str, Any]) -> dict[str, Any]:
    job = Job(case["input"], case["options"])
    values = (case["exact"] or None) if case["values"] is None else case["values"]
    runs = [job.run(workload, case["scalars"], values=values, exact=case["exact"]) for workload in job.workloads()]
    outcomes = [run.judged(notes=False) for run in runs]
    timelines = [timeline for run in runs for timeline in run.timelines]
    launches = [(entry.cycles, entry.time_us) for run in runs if run.account for entry in run.account.launches]
    launches += [(each.total_cycles, each.time_us) for run in runs if not run.account for each in run.timelines]
    findings = [finding for outcome in outcomes for finding in outcome.findings]
    errors = [finding for finding in findings if finding.severity == "error"]
    # An overflow garbles what follows it, so it is named first.
    fault = min(errors, key=lambda finding: finding.kind != "capacity", default=None)
    if not launches:
        raise InputError(fault.message if fault else "nothing was launched")
    # A model's or a profile's launches are the library's, which chooses its own tiles and buffers.
    own = [run for run in runs if not run.account]
    outputs = {key: read() for run in own if run.has_values for key, read in run.outputs.items()}
    bound = summarise(timelines).bound if own else None
    compiles = not fault or fault.kind != "capacity" or all(map(len, timelines))
    return {
        "status": _STATUSES.get(fault.kind, fault.kind) if fault else "ok",
        "why": fault.message if fault else "",
        "time_us": round(sum(time or 0 for _, time in launches), 6) if compiles else None,
        "cycles": sum(cycles or 0 for cycles, _ in launches) if compiles else None,
        "bound": bound.resource or bound.kind if bound else "",
        "exact": all(timeline.exact for timeline in timelines),
        "checked": _extent_of_checks(own),
        "compiler": compiler_json(compilers_of(timelines)),
        "warnings": [f"{finding.message} [{finding.kind}]" for finding in findings if finding.severity == "warning"],
        "unchecked": [text for outcome in outcomes for text in outcome.unchecked],
        "work": work_of((timeline for run in own for timeline in run.timelines), outputs),
    }


def _extent_of_checks(runs: Sequence[Simulation]) -> str:
    """Of the runs of the user's own kernels."""
    if not runs:
        return "library"
    if not all(timeline.exact for run in runs for timeline in run.timelines):
        return "sample"
    return "full" if all(run.has_values for run in runs) else "no values"


def users_files(paths: Iterable[str]) -> list[str]:
    """Of the files that a worker has read: the input, and whatever it imports, extends or loads."""
    libraries = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())
    ours = (*own_folders(), user_cache_dir("tiletick"), user_data_dir("tiletick"))
    foreign = tuple(os.path.join(folder, "") for folder in (*libraries, *ours, "/proc", "/sys"))
    own = (path for path in paths if not path.startswith(foreign))
    return sorted(path for path in own if os.path.isfile(path) and ".egg-info" not in path)


@cache
def _files_read() -> Inputs:
    """For as long as the worker lives: a module that one case has imported is not read again for the next."""
    return _LIFETIME.enter_context(recording())


def answer(case: dict[str, Any]) -> dict[str, Any]:
    """What `measure` gives, or why it cannot, and the `files` that it read. All is plain JSON, as in the journal."""
    inputs = _files_read()
    try:
        found: dict[str, Any] = json.loads(json.dumps(measure(case)))
    except InputError as error:
        found = {"status": "cannot run", "why": str(error)}
    except Exception as error:  # one point's failure must not end the sweep
        found = {"status": "cannot run", "why": f"internal error: {error!r}"}
    return found | {"files": users_files(inputs.paths)}

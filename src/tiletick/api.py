"""`simulate`, `advise` and `check`: what the commands `run`, `advise` and `check` do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tiletick.driver.baseline import Baseline, fingerprint, suppress
from tiletick.driver.job import Job, Options
from tiletick.driver.result import Result
from tiletick.driver.savings import measure_savings
from tiletick.driver.verdicts import NO_PROOF, Outcome, judge, merged
from tiletick.sim.io import limits
from tiletick.sim.io.inputs import recording
from tiletick.sim.io.source import InputError, decode
from tiletick.sim.protocols import Unproved, Workload


def simulate(
    path: str | Path | None = None, *, exact: bool = False, values: bool | None = None, **options: Any
) -> Result:
    """Run the input once, time it and check it.

    `values` says whether to compute them. By default they are for small launches, and always under `exact`.
    """
    return _with_inputs(options, lambda: _run(path, exact, values, options, advised=False))


def advise(
    path: str | Path | None = None, *, exact: bool = False, values: bool | None = None, **options: Any
) -> Result:
    """As `simulate`, and `Result.advice` says what would make each kernel faster."""
    return _with_inputs(options, lambda: _run(path, exact, values, options, advised=True))


def _with_inputs(options: Options, work: Callable[[], Result]) -> Result:
    with limits.in_force(options), recording() as inputs:
        result = work()
    result.inputs = inputs.paths
    return result


def _run(path: str | Path | None, exact: bool, values: bool | None, options: Options, *, advised: bool) -> Result:
    job = Job(path, options, values=values)
    if job.is_recording:
        return _recheck(job)
    parts = []
    for workload in job.workloads():
        adviser = None
        if advised:
            from tiletick.tools.advise.adviser import Adviser

            adviser = Adviser(job.plugins)
        wanted, watch = exact or None if values is None else values, adviser.watch if adviser else None
        simulation = job.run(workload, {}, values=wanted, exact=exact, watch=watch)
        outcome = simulation.judged(notes=options.get("notes", True))
        measure_savings(job, workload, {}, outcome)
        if adviser:
            outcome.unchecked += adviser.advise(simulation, outcome.findings)
        outputs = simulation.outputs if simulation.has_values else {}
        parts.append(
            _result(job, simulation.target.figures.name, outcome, account=simulation.account, _outputs=outputs)
        )
        for attachment in simulation.attachments():
            parts[-1].attach(attachment)
    job.finish()
    return _suppressed(job, Result.joined(parts))


def check(
    path: str | Path | None = None,
    *,
    vary: Mapping[str, Iterable[int]] | None = None,
    all_dumps: bool = False,
    **options: Any,
) -> Result:
    """Check every kernel of the input, with values and without shortcuts, for each value in `vary`.

    A kernel that cannot be used is listed in `Result.unusable`; if none can, InputError is raised.
    """
    return _with_inputs(options, lambda: _check(Job(path, options, all_dumps=all_dumps), vary or {}, all_dumps))


def _check(job: Job, vary: Mapping[str, Iterable[int]], all_dumps: bool) -> Result:
    if job.is_recording:
        return _recheck(job, concludes=True)
    from tiletick.tools.prove.search.explore import reusable

    vary = reusable(vary)
    workloads = job.workloads()
    # An entry hides a fault in one kernel only. But each dump of a log repeats the faults of the one before.
    if not all_dumps and isinstance(known := job.options.get("baseline"), str | Path) and known:
        job.options["baseline"] = Baseline(known)
    parts: dict[int, Result] = {}
    unusable: list[InputError] = []
    for number, workload in enumerate(workloads):
        try:
            parts[number] = _suppressed(job, _check_workload(job, workload, vary))
        except InputError as error:
            unusable.append(error)
    if not parts:
        raise unusable[0]
    job.finish()
    if all_dumps:
        return _first_faulty_dump([(workloads[number].label, part) for number, part in parts.items()], unusable)
    result = Result.joined(list(parts.values()))
    result.add_unusable(unusable)
    return result


def _check_workload(job: Job, workload: Workload, vary: Mapping[str, Iterable[int]]) -> Result:
    from tiletick.tools.prove.search.explore import explore
    from tiletick.tools.prove.search.trials import describe

    outcome, shown, tried, _ = explore(job, workload, vary)
    measure_savings(job, workload, shown, outcome)
    explored = [{"kernel": workload.label, "values": describe(tried), "runs": len(tried)}] if shown else []
    return _result(job, job.target(workload).figures.name, outcome, explored=explored)


def _first_faulty_dump(dumps: Sequence[tuple[str, Result]], unusable: Sequence[InputError]) -> Result:
    """The first faulty dump's result (later ones would repeat its findings), or else the last's."""
    label, result = next(((label, part) for label, part in dumps if not part.ok), dumps[-1])
    result.details["dumps"] = [{"dump": name, "ok": part.ok} for name, part in dumps]
    result.details["first_faulty_dump"] = None if result.ok else label
    result.unchecked += [f"a dump could not be checked: {error}" for error in unusable]
    if unproved := [name for name, part in dumps if part.verdict != "proved" and part is not result]:
        result.withhold_proof(f"the dump of {unproved[0]} has none")
    if unusable:
        result.withhold_proof("not every dump could be checked")
    for finding in result.findings:
        if finding.severity == "error":
            finding.message += f" (first in the dump of {label})"
    return result


def _recheck(job: Job, *, concludes: bool = False) -> Result:
    from tiletick.traces.file import load_recording

    job.finish()
    saved = load_recording(job.request.name)
    outcome = judge(saved.timelines, job.plugins, notes=job.options.get("notes", True))
    # What only the run could know: a script's failure, what removing a barrier saved, and what other values showed.
    stored = {finding.identity: finding for finding in saved.findings}
    kept = {key: f for key, f in stored.items() if f.kind == "script" or "values" in f.details}
    # A plugin that is not installed here cannot find its own again.
    absent = {str(f.details.get("plugin", "")) for f in saved.findings} - {"", *(p.name for p in job.plugins.all)}
    kept |= {key: f for key, f in stored.items() if str(f.details.get("plugin")) in absent}
    found = [stored.get(f.identity, f) if f.severity == "note" else f for f in outcome.findings]
    outcome.findings = merged([*kept.values(), *(finding for finding in found if finding.identity not in kept)])
    for finding in outcome.findings:
        if finding.identity in stored and "witness" in stored[finding.identity].details:
            finding.details["witness"] = stored[finding.identity].details["witness"]
    if concludes:
        outcome.conclude([Unproved("a saved timeline holds one run, and not the program")])
    target = saved.timelines[0].hardware.target if saved.timelines else ""
    return _suppressed(job, _result(job, target, outcome))


def _result(job: Job, target: str, outcome: Outcome, **rest: Any) -> Result:
    sources = {name: text for timeline in outcome.timelines for name, text in timeline.sources.items()}
    if job.request.name not in sources and any(
        label.site.file == job.request.name for finding in outcome.findings for label in finding.labels
    ):
        sources[job.request.name] = decode(job.request.data)
    lines = {name: text.split("\n") for name, text in sources.items()} if outcome.findings else {}
    for finding in outcome.findings:
        finding.details["fingerprint"] = fingerprint(finding, lines)
    unreached = sorted(outcome.unreached)
    rest.update(files=job.files, verdict=outcome.verdict)
    return Result(
        target, outcome.timelines, outcome.findings, outcome.unchecked, unreached, outcome.ping_pong, sources, **rest
    )


def _suppressed(job: Job, result: Result) -> Result:
    kept = suppress(result.findings, job.options.get("ignore", ()), job.options.get("baseline"))
    result.suppressed, result.findings = len(result.findings) - len(kept), kept
    if result.verdict == "failed" and result.ok:
        result.verdict = "passed"
        result.unchecked.append(f"{NO_PROOF}a run found errors, which --ignore or the baseline hides")
    return result

"""What removing redundant sync saves, measured by simulating the kernel without it."""

from collections.abc import Mapping

from tiletick.driver.job import Job
from tiletick.driver.verdicts import Outcome
from tiletick.sim.io.text import counted
from tiletick.sim.protocols import Workload

BUDGET = 40_000
"""Instructions that may be simulated again unasked."""


def measure_savings(job: Job, workload: Workload, scalars: Mapping[str, int], outcome: Outcome) -> None:
    if not workload.repeatable:
        return
    notes = [finding for finding in outcome.findings if finding.kind == "redundant-sync"]
    cycles, size = sum(t.total_cycles for t in outcome.timelines), sum(map(len, outcome.timelines))
    affordable = len(notes) if job.options.get("measure_sync") else BUDGET // max(size, 1)
    for number, note in enumerate(sorted(notes, key=lambda note: -note.details["stalled_cycles"])):
        if number >= affordable:
            note.message += "; --measure-sync simulates what removing it saves"
            continue
        without = frozenset(label.site for label in note.labels)
        rerun = job.run(workload, scalars, values=False, without=without)
        saved = cycles - sum(timeline.total_cycles for timeline in rerun.timelines)
        note.details["cycles_saved"] = saved
        note.message += (
            f"; removing it saves {counted(saved, 'cycle')} ({saved / max(cycles, 1):.1%})"
            if saved >= 0
            else f"; removing it saves 0 cycles (the run is {-saved} longer)"
        )

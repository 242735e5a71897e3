"""Finds the inputs on which a kernel's sync fails, and runs the kernel on them with some fix-its in place."""

from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from tiletick.frontends.hivm.fix.edits import FixIt, spliced, splices
from tiletick.frontends.hivm.fix.trial_runs import Owner, TrialRun, TrialRuns
from tiletick.frontends.hivm.workloads import KernelWorkload
from tiletick.frontends.mlir.syntax import Document
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.sim.io.source import Site
from tiletick.sim.protocols import SYNC_KINDS, CommandHost, Exploration, InputJob, Scalars


@dataclass
class Inputs:
    """One way of launching a kernel, and the values found for it so far."""

    job: InputJob
    vary: Mapping[str, Sequence[int]]
    is_made_up: bool = False
    """Whether it sets aside what the user gave. Its strides are then arbitrary, and so are races on the arguments."""
    scalars: list[Scalars] = field(default_factory=list)
    failing: list[Scalars] = field(default_factory=list)
    """One for each fault. These always stay among the `scalars`."""

    def learn(self, found: Exploration) -> bool:
        """Takes the values that were tried, if they show a fault that those at hand do not. Returns whether they do."""
        faults = (fault.details.get("values", found.tried) for fault in found.findings if fault.kind in SYNC_KINDS)
        new = [values[0] for values in faults if not any(scalars in values for scalars in self.scalars)]
        if new:
            self.failing += new
            self.scalars = list({frozenset(each.items()): each for each in [*self.scalars, *found.tried]}.values())
        return bool(new)


class TrialRunner:
    def __init__(
        self,
        host: CommandHost,
        given: Inputs,
        document: Document,
        case: tuple[int, int],
        workload: KernelWorkload,
        index: int,
    ) -> None:
        """Only the span `case` of the text is read again each time. The workload is that span's kernel `index`."""
        self._host, self._document, self._case, self._index = host, document, case, index
        self._ops = {op.start - case[0]: op for op in workload.source.operations}
        # Which way a cross-core flag should point shows in where undefined bytes go.
        self._values = len(workload.translation.kernel.streams) > 1
        self._inputs = [given]
        if given.vary or given.job.request.launch:
            self._inputs.append(Inputs(_without_launch(given.job), {}, is_made_up=True))

    def find_inputs(self, fix_its: Sequence[FixIt]) -> bool:
        """Whether there are new ones that break the sync. Those that the user gave come first."""
        for inputs in self._inputs:
            job, workload, _ = self._load(inputs.job, fix_its)
            found = self._host.explore(job, workload, inputs.vary)
            if inputs.learn(found):
                return True
            if not found.doubts:
                break
        return False

    def proves(self, fix_its: Sequence[FixIt]) -> bool:
        job, workload, _ = self._load(self._inputs[0].job, fix_its)
        return not self._host.prove(job, workload)

    def run(self, fix_its: Sequence[FixIt]) -> TrialRuns:
        return TrialRuns([run for inputs in self._inputs if inputs.scalars for run in self._runs(inputs, fix_its)])

    def _runs(self, inputs: Inputs, fix_its: Sequence[FixIt]) -> list[TrialRun]:
        job, workload, owners = self._load(inputs.job, fix_its)
        runs = [
            TrialRun(scalars, timeline, self._host.evidence(timeline, scalars), owners.of, is_made_up=inputs.is_made_up)
            for scalars in inputs.scalars
            for timeline in job.timelines(workload, scalars, values=self._values)
            if len(timeline)
        ]
        if not fix_its:  # where a round starts
            runs = _varied(runs, inputs.failing)
            inputs.scalars = [run.scalars for run in runs]
        return runs

    def _load(self, job: InputJob, fix_its: Sequence[FixIt]) -> tuple[InputJob, KernelWorkload, "_Owners"]:
        changes = splices(self._document.text, fix_its)
        text = spliced(self._document.text, changes, *self._case)
        request = replace(job.request, data=text.encode(errors="replace"))
        if request.options.get("dump") and self._case != (0, len(self._document.text)):
            request = replace(request, options={**request.options, "dump": None})  # it is cut out already
        job = job.with_request(request)
        workload = [each for each in job.workloads() if isinstance(each, KernelWorkload)][self._index]
        inserted, shift = [], -self._case[0]
        for change in changes:
            inserted.append((change.offset + shift, change.offset + shift + len(change.text), change.fix_it))
            shift += len(change.text)
        return job, workload, _Owners(text, self._ops, inserted)


def _varied(runs: Sequence[TrialRun], failing: Sequence[Scalars]) -> list[TrialRun]:
    """Each further one costs time at every step of the search, so it has to show something that the others do not."""
    kept: list[TrialRun] = []
    shown: set[Hashable] = set()
    for run in sorted(runs, key=lambda run: (run.scalars not in failing, len(run.timeline))):
        if run.scalars in failing or not shown.issuperset(run.features):
            kept.append(run)
            shown.update(run.features)
    return kept


def _without_launch(job: InputJob) -> InputJob:
    """All that it keeps of a launch file is which kernel that names."""
    request = job.request
    entry = request.options.get("entry") or (request.launch.extra.get("entry") if request.launch else None)
    return job.with_request(replace(request, launch=None, options={**request.options, "entry": entry}))


class _Owners:
    """What is at each place of a text with insertions."""

    def __init__(self, text: str, ops: dict[int, Operation], inserted: Sequence[tuple[int, int, FixIt]]) -> None:
        self._lines = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._ops, self._inserted = ops, inserted
        self._starts = [start for start, _, _ in inserted]
        self._shifts = [0, *accumulate(end - start for start, end, _ in inserted)]

    def of(self, site: Site) -> Owner:
        offset = self._lines[site.line - 1] + site.column - 1
        passed = bisect_right(self._starts, offset)
        if passed and offset < self._inserted[passed - 1][1]:
            return self._inserted[passed - 1][2]
        return self._ops.get(offset - self._shifts[passed])

"""Inserts the sync that HIVM kernels lack, and checks the result."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tiletick.frontends.hivm.dumps import sections_of
from tiletick.frontends.hivm.fix.edits import FixIt, Splice, spliced, spliced_bytes, splices
from tiletick.frontends.hivm.fix.insertions import SyncPrinter
from tiletick.frontends.hivm.fix.outline import Outline
from tiletick.frontends.hivm.fix.runner import Inputs, TrialRunner
from tiletick.frontends.hivm.fix.search import FixSearch
from tiletick.frontends.hivm.workloads import KernelWorkload
from tiletick.frontends.mlir.syntax import Document
from tiletick.sim.io.source import InputError, Site, decode
from tiletick.sim.protocols import CommandHost, InputJob, RunResult

_MAX_ROUNDS = 8


class Change(NamedTuple):
    """Ops that were inserted together."""

    what: str
    why: str
    """Lines named here and in `what` are the input's."""
    site: Site
    """Where in the input the first of them went."""
    lines: list[int]
    """Where in the output they all are."""
    ops: list[str]


@dataclass
class Repair:
    data: bytes
    """The input with the changes made. It is still faulty unless `ok`."""
    changes: list[Change]
    result: RunResult
    """The check of `data`."""

    @property
    def ok(self) -> bool:
        return self.result.ok

    @property
    def is_proved(self) -> bool:
        return self.ok and self.result.verdict == "proved"

    @property
    def text(self) -> str:
        return decode(self.data)

    def to_json(self) -> dict[str, Any]:
        changes = [
            {"what": c.what, "why": c.why, "line": c.site.line, "output_lines": c.lines, "ops": c.ops}
            for c in self.changes
        ]
        return {**self.result.to_json(), "fixed": self.ok, "changes": changes}


def fix(
    host: CommandHost, path: str | Path | None = None, *, vary: Mapping[str, Sequence[int]] = {}, **options: Any
) -> Repair:
    """Repair every kernel of the input, for every value of its arguments. Nothing is written."""
    options["notes"] = False
    job = host.job(path, **options)
    name = job.request.name
    if job.frontend != "hivm":
        raise InputError(
            "only HIVM IR can be repaired; `tiletick check` says what to change in other input", Site(name)
        )
    document = Document(name, decode(job.request.data))
    printer = SyncPrinter(document.text)
    fix_its: list[FixIt] = []
    for workload, case, index in _kernels(job, document):
        runner = TrialRunner(host, Inputs(job, vary), document, case, workload, index)
        fix_its += _repair(runner, Outline(workload.source), printer)

    inserted = splices(document.text, fix_its)
    options.update(text=spliced(document.text, inserted), frontend="hivm")
    result = host.check(f"{name} (with the insertions)" if inserted else name, vary=vary, **options)
    data = spliced_bytes(job.request.data, document, inserted) if inserted else job.request.data
    return Repair(data, _changes(document, inserted), result)


def _kernels(job: InputJob, document: Document) -> Iterator[tuple[KernelWorkload, tuple[int, int], int]]:
    """Each with the part of the text that it can be read from, and its number among that part's workloads."""
    sections = sections_of(document)
    cases = [(0, len(document.text))] if sections[0].is_dump else [section.spans[0] for section in sections]
    seen: Counter[tuple[int, int]] = Counter()
    for workload in job.workloads():
        if isinstance(workload, KernelWorkload):
            offset = workload.source.entries[0].start
            case = cases[bisect_right(cases, offset, key=lambda case: case[0]) - 1]
            yield workload, case, seen[case]
            seen[case] += 1


def _repair(runner: TrialRunner, outline: Outline, printer: SyncPrinter) -> list[FixIt]:
    """Repairs it for the inputs known to break it, and looks for more, until it is proved or none is found.

    Each round starts afresh, since a place or an id that suited fewer inputs may be wrong for the new ones.
    """
    fix_its: list[FixIt] = []
    with suppress(InputError):  # the check of the result says why
        for _ in range(_MAX_ROUNDS):
            if not runner.find_inputs(fix_its):
                break
            fix_its = FixSearch(runner, outline, printer).run()
    return fix_its


def _changes(document: Document, inserted: Sequence[Splice]) -> list[Change]:
    changes: dict[FixIt, Change] = {}
    added = 0
    for offset, text, fix_it in inserted:
        line = document.position(offset)[0]
        change = changes.setdefault(fix_it, Change(fix_it.what, fix_it.why, Site(document.path, line), [], []))
        for number, op in enumerate(text.split("\n"), line + added):
            if op.strip():
                change.lines.append(number)
                change.ops.append(op.strip())
        added += text.count("\n")
    return list(changes.values())

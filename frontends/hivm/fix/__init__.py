"""Inserts the sync that HIVM kernels lack, and checks the result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from tiletick.api import check
from tiletick.driver.explore import SYNC_KINDS, explore, reusable
from tiletick.driver.job import Job, Options
from tiletick.driver.result import Result
from tiletick.frontends.hivm.dumps import sections_of
from tiletick.frontends.hivm.fix.edits import Remedy, Splice, spliced, spliced_bytes, splices
from tiletick.frontends.hivm.fix.outline import Outline
from tiletick.frontends.hivm.fix.search import Search
from tiletick.frontends.hivm.fix.spelling import Speller
from tiletick.frontends.hivm.fix.survey import Surveyor
from tiletick.frontends.hivm.workloads import KernelWorkload
from tiletick.frontends.mlir.syntax import Document
from tiletick.sim.io.source import InputError, Site, decode

__all__ = ["Change", "Repair", "fix"]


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
    result: Result
    """The check of `data`."""

    @property
    def ok(self) -> bool:
        return self.result.ok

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
    path: str | Path | None = None, *, vary: Mapping[str, Iterable[int]] | None = None, **options: Unpack[Options]
) -> Repair:
    """Repair every kernel of the input, for the same values that `check` tries. Nothing is written."""
    options["notes"] = False
    job = Job(path, options)
    name = job.request.name
    if job.request.data.startswith(b"PK") or job.plugins.frontend(job.request, options.get("frontend")).name != "hivm":
        raise InputError(
            "only HIVM IR can be repaired; `tiletick check` says what to change in other input", Site(name)
        )
    vary = reusable(vary or {})
    document = Document(name, decode(job.request.data))
    speller = Speller(document.text)
    remedies: list[Remedy] = []
    for workload, case, index in _kernels(job, document):
        remedies += _repair(job, workload, Surveyor(job, document, case, workload, index), speller, vary)

    inserted = splices(document.text, remedies)
    options.update(Options(text=spliced(document.text, inserted), frontend="hivm"))
    result = check(f"{name} (with the insertions)" if inserted else name, vary=vary, **options)
    data = spliced_bytes(job.request.data, document, inserted) if inserted else job.request.data
    return Repair(data, _changes(document, inserted), result)


def _kernels(job: Job, document: Document) -> Iterator[tuple[KernelWorkload, tuple[int, int], int]]:
    """Each with the part of the text that it can be read from, and its number among that part's workloads."""
    sections = sections_of(document)
    cases = [(0, len(document.text))] if sections[0].is_dump else [section.spans[0] for section in sections]
    seen: list[tuple[int, int]] = []
    for workload in job.workloads():
        if isinstance(workload, KernelWorkload):
            offset = workload.source.entries[0].start
            case = next(case for case in cases if case[0] <= offset < case[1])
            yield workload, case, seen.count(case)
            seen.append(case)


def _repair(
    job: Job, workload: KernelWorkload, surveyor: Surveyor, speller: Speller, vary: Mapping[str, Iterable[int]]
) -> list[Remedy]:
    try:
        outcome, _, surveyor.scalars = explore(job, workload, vary)
    except InputError:
        return []  # the check of the result says why
    kinds = {finding.kind for finding in outcome.findings}
    if kinds.isdisjoint(SYNC_KINDS):
        return []
    search = Search(surveyor, Outline(workload.source), speller)
    search.run()
    if "deadlock" in kinds and search.remedies:  # it may have hidden loops that call for more values
        outcome, _, surveyor.scalars = explore(*surveyor.load(search.remedies)[:2], vary)
        if any(finding.kind == "race" for finding in outcome.findings):
            search.run()
    return search.remedies


def _changes(document: Document, inserted: Sequence[Splice]) -> list[Change]:
    changes: dict[Remedy, Change] = {}
    added = 0
    for offset, text, remedy in inserted:
        line = document.position(offset)[0]
        change = changes.setdefault(remedy, Change(remedy.what, remedy.why, Site(document.path, line), [], []))
        for number, op in enumerate(text.split("\n"), line + added):
            if op.strip():
                change.lines.append(number)
                change.ops.append(op.strip())
        added += text.count("\n")
    return list(changes.values())

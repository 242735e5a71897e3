"""Suppresses known findings, by kind or by a baseline file.

A baseline names a finding by its kind, its kernel and the text of its lines, so that it survives edits elsewhere in
the file and renumbered values. One finding may stand for several faults at those lines, so an entry also records how
far the finding went, and does not hide one that goes further. A saved `--json` result is a baseline too.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tiletick.sim.io.output import whole_file
from tiletick.sim.io.output_kinds import BASELINE
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.stored import read_json
from tiletick.sim.timeline.findings import Finding

FORMAT = 1
_INCIDENTAL = re.compile(r"%[\w.#$-]+|loc\(.*|//.*|\s+")
_SEVERITY_IN_FINGERPRINT = {"race": "error", "uninitialised": "warning"}
"""What these kinds had in the first release, whose baselines must still match."""
_RECORDED = ("fingerprint", "cases", "global_buffers", "passing_values")


def fingerprint(finding: Finding, lines: Mapping[str, Sequence[str]]) -> str:
    sites = {label.site for label in finding.labels[:2]}
    texts = sorted(_INCIDENTAL.sub("", "".join(lines.get(s.file, ())[s.line - 1 : s.line])) for s in sites)
    severity = _SEVERITY_IN_FINGERPRINT.get(finding.kind, finding.severity)
    facts = [finding.kind, severity, finding.details.get("kernel", ""), *texts]
    return hashlib.sha256("\n".join(facts).encode(errors="replace")).hexdigest()[:16]


class _Extent(NamedTuple):
    """How far a known finding went."""

    cases: frozenset[str] | None
    """None in a baseline that does not say."""
    buffers: int
    """Only their number, since they may be renamed."""
    passing: frozenset[str]
    """The tried values with which it was not seen."""
    was_error: bool

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "_Extent":
        details = entry["details"]
        cases = frozenset(details["cases"]) if "cases" in details else None
        passing = frozenset(map(_spelt, details.get("passing_values", ())))
        return cls(cases, len(details.get("global_buffers", ())), passing, entry.get("severity") == "error")

    def news(self, finding: Finding) -> list[str]:
        """What the finding shows beyond it."""
        if self.cases is None:
            return []
        details = finding.details
        news = [case for case in details.get("cases", ()) if case not in self.cases]
        news += [values for values in map(_spelt, details.get("values", ())) if values in self.passing]
        if len(buffers := details.get("global_buffers", ())) > self.buffers:
            news.append(f"on {', '.join(buffers)}")
        if finding.severity == "error" and not self.was_error:
            news.append("as an error")
        return news


def _spelt(scalars: Mapping[str, int]) -> str:
    return "with " + ", ".join(f"{name} = {value}" for name, value in sorted(scalars.items()))


class Baseline:
    """Each entry hides one finding, so that a second fault of the same shape still shows.

    Entries are used up, so one `Baseline` serves all the kernels and files of one command.
    """

    def __init__(self, path: str | Path) -> None:
        stored = read_json(path)
        if isinstance(stored.data, dict):
            stored.require_format(FORMAT)
        self._left: dict[str, Counter[_Extent]] = defaultdict(Counter)
        self._worded: dict[tuple[str, str], list[_Extent]] = defaultdict(list)
        try:
            for entry in stored.data["findings"]:
                key, extent = entry["details"]["fingerprint"], _Extent.of(entry)
                self._left[key][extent] += 1
                self._worded[key, entry.get("message", "")].append(extent)
        except (AttributeError, KeyError, TypeError):
            raise InputError("not a baseline; make one with --write-baseline", Site(stored.name, 1)) from None

    def unknown(self, findings: Sequence[Finding]) -> list[Finding]:
        """Findings that have not even moved get their own entries first, so that those left over are the new ones."""
        moved = [f for f in findings if not self._take(f, self._worded.get((_key(f), f.message), ()))]
        new = [finding for finding in moved if not self._take(finding, self._left[_key(finding)])]
        for finding in new:
            if known := next((extent for extent, left in self._left[_key(finding)].items() if left), None):
                finding.notes.append(f"the baseline has these lines, but not {'; '.join(known.news(finding)[:4])}")
        return new

    def _take(self, finding: Finding, extents: Iterable[_Extent]) -> bool:
        left = self._left[_key(finding)]
        for extent in extents:
            if left[extent] and not extent.news(finding):
                left[extent] -= 1
                return True
        return False


def _key(finding: Finding) -> str:
    return str(finding.details["fingerprint"])


def suppress(
    findings: Iterable[Finding], kinds: Iterable[str], baseline: Baseline | str | Path | None
) -> list[Finding]:
    ignored = {kinds} if isinstance(kinds, str) else set(kinds)
    kept = [finding for finding in findings if finding.kind not in ignored]
    if not baseline:
        return kept
    return (baseline if isinstance(baseline, Baseline) else Baseline(baseline)).unknown(kept)


def write_baseline(findings: Iterable[Finding], path: str | Path) -> None:
    entries = [
        {
            "kind": finding.kind,
            "severity": finding.severity,
            "message": finding.message,
            "details": {key: finding.details[key] for key in _RECORDED if key in finding.details},
        }
        for finding in findings
    ]
    with whole_file(path, BASELINE) as file:
        file.write(json.dumps({"format": FORMAT, "findings": entries}, indent=1).encode() + b"\n")

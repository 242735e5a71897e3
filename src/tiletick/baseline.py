"""Suppresses known findings, by kind or by a baseline file.

A baseline names a finding by its kind, its kernel and the text of its lines, so that it survives edits elsewhere in
the file and renumbered values. A saved `--json` result is a baseline too.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tiletick.sim.findings import Finding
from tiletick.sim.output import whole_file
from tiletick.sim.output_kinds import BASELINE
from tiletick.sim.source import InputError, Site
from tiletick.sim.stored import read_json

FORMAT = 1
_INCIDENTAL = re.compile(r"%[\w.#$-]+|loc\(.*|//.*|\s+")


def fingerprint(finding: Finding, lines: Mapping[str, Sequence[str]]) -> str:
    sites = {label.site for label in finding.labels[:2]}
    texts = sorted(_INCIDENTAL.sub("", "".join(lines.get(s.file, ())[s.line - 1 : s.line])) for s in sites)
    facts = [finding.kind, finding.severity, finding.details.get("kernel", ""), *texts]
    return hashlib.sha256("\n".join(facts).encode(errors="replace")).hexdigest()[:16]


def suppress(findings: Iterable[Finding], kinds: Iterable[str], baseline: str | Path | None) -> list[Finding]:
    """Each entry of the baseline hides one finding, so that a second fault of the same shape still shows."""
    ignored = {kinds} if isinstance(kinds, str) else set(kinds)
    known = _read(baseline) if baseline else Counter()
    kept = []
    for finding in findings:
        known[finding.details["fingerprint"]] -= 1
        if finding.kind not in ignored and known[finding.details["fingerprint"]] < 0:
            kept.append(finding)
    return kept


def write_baseline(findings: Iterable[Finding], path: str | Path) -> None:
    entries = [
        {"kind": finding.kind, "message": finding.message, "details": {"fingerprint": finding.details["fingerprint"]}}
        for finding in findings
    ]
    with whole_file(path, BASELINE) as file:
        file.write(json.dumps({"format": FORMAT, "findings": entries}, indent=1).encode() + b"\n")


def _read(path: str | Path) -> Counter[str]:
    stored = read_json(path)
    if isinstance(stored.data, dict):
        stored.require_format(FORMAT)
    try:
        return Counter(entry["details"]["fingerprint"] for entry in stored.data["findings"])
    except (KeyError, TypeError):
        raise InputError("not a baseline; make one with --write-baseline", Site(stored.name, 1)) from None

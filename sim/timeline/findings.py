"""What a run found wrong, or worth saying."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tiletick.sim.io.source import Site

Severity = Literal["error", "warning", "note"]


class Label(NamedTuple):
    """A place that a finding points at, and the instruction there if it has one."""

    site: Site
    text: str = ""
    row: int = -1


@dataclass
class Finding:
    kind: str
    severity: Severity
    message: str
    labels: list[Label] = field(default_factory=list)
    """The first is where the finding is reported."""
    notes: list[str] = field(default_factory=list)
    fix: str = ""
    count: int = 1
    """How often it happened, over all iterations and cores."""
    details: dict[str, Any] = field(default_factory=dict)
    """Facts for programs to read. They must be plain JSON."""

    @property
    def lines(self) -> list[int]:
        return sorted({label.site.line for label in self.labels if label.site.line})

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for the same fault in another launch, or with other arguments."""
        return self.kind, self.severity, self.details.get("fault"), frozenset(label.site for label in self.labels[:2])

    def to_json(self) -> dict[str, Any]:
        labels = [{**label.site._asdict(), "text": label.text, "row": label.row} for label in self.labels]
        return {**vars(self), "lines": self.lines, "labels": labels}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Finding":
        labels = [Label(Site(*(row[key] for key in Site._fields)), row["text"], row["row"]) for row in data["labels"]]
        rest = {key: data[key] for key in ("kind", "severity", "message", "notes", "fix", "count", "details")}
        return cls(labels=labels, **rest)


class Verdict(NamedTuple):
    findings: list[Finding]
    ping_pong: list[dict[str, Any]]
    """Each multi-buffer group and the overlap that it achieves, if the run has no error."""

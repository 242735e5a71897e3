"""The overlap that a correct multi-buffer achieves, whether flags, a ring of barriers or a circular buffer guard it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tiletick.sim.intervals import Spans
from tiletick.sim.timeline.findings import Finding
from tiletick.traces.checks.evidence import Evidence

POOR_OVERLAP = 0.5
FULL_OVERLAP = 0.95
WORTH_BLAMING = 0.03
"""The share of a loop's time that a wait must take before it is blamed."""


class Holdup(NamedTuple):
    """The wait that prevents more overlap."""

    row: int
    """One run of it."""
    name: str
    idles: str
    """The pipe or stream that it leaves idle."""
    cycles: int
    """Over all its runs."""
    paced_by: str | None = None
    """A saturated third pipe that it waits for, so that no change of sync would help."""


class Overlap(NamedTuple):
    name: str
    buffers: Sequence[str]
    space: str
    slots: Sequence[int]
    size: int
    sides: Sequence[str]
    """The pipes or streams of the producer and the consumer."""
    rows: Sequence[int]
    """A row of each."""
    share: float
    cycles: int
    holdup: Holdup | None
    fix: str = ""
    ring: bool = False

    def to_json(self, evidence: Evidence) -> dict[str, Any]:
        holdup = self.holdup
        return {
            "buffers": list(self.buffers),
            "space": self.space,
            "slots": list(self.slots),
            "bytes": self.size,
            "pipes": list(self.sides),
            "lines": [evidence.line(row) for row in self.rows],
            "overlap": round(self.share, 3),
            "limited_by": f"the {holdup.name} on line {evidence.line(holdup.row)}" if holdup else None,
            "limited_by_line": evidence.line(holdup.row) if holdup else None,
            "paced_by": holdup.paced_by if holdup else None,
            "stalled_cycles": holdup.cycles if holdup else 0,
            "cycles": self.cycles,
            **({"ring": self.name} if self.ring else {}),
        }


def overlap_share(fills: Spans, uses: Spans, steps: int) -> float:
    """Of the less busy side's work, the part that runs while the other side works too."""
    # The first fill and the last use have nothing to overlap with.
    possible = min(fills.size, uses.size) * (1 - 1 / max(steps, 2))
    return min((fills & uses).size / possible, 1.0) if possible else 0.0


def note_lost_overlap(evidence: Evidence, overlaps: Iterable[Overlap]) -> Iterator[Finding]:
    """One for each wait that is to blame."""
    blamed: set[int] = set()
    for overlap in overlaps:
        holdup = overlap.holdup
        if holdup is None or holdup.paced_by or overlap.share >= POOR_OVERLAP or evidence.site[holdup.row] in blamed:
            continue
        blamed.add(int(evidence.site[holdup.row]))
        report = overlap.to_json(evidence)
        both = " with ".join(overlap.sides)
        achieved = (
            f"overlaps {both} only {overlap.share:.0%} of the time"
            if overlap.share >= 0.005
            else f"never overlaps {both}"
        )
        yield Finding(
            "ping-pong",
            "note",
            f"{overlap.name} {achieved}: {report['limited_by']} idles {holdup.idles} for {holdup.cycles} "
            f"of the loop's {overlap.cycles} cycles",
            list(map(evidence.label, [holdup.row, *overlap.rows], ["prevents more overlap", "fills", "uses"])),
            fix=overlap.fix,
            details=report,
        )

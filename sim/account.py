"""A frontend's own account of a run, for inputs whose launches are not simply one timeline each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tiletick.sim.timeline.record import Timeline


class Entry(NamedTuple):
    """One of the result's `launches`. It has no time if it was not modelled."""

    name: str
    cycles: int | None
    time_us: float | None
    details: Mapping[str, Any] = {}
    """Further keys for its JSON."""

    def to_json(self) -> dict[str, Any]:
        time_us = None if self.time_us is None else round(self.time_us, 6)
        return {"name": self.name, "cycles": self.cycles, "time_us": time_us, **self.details}


class Table(NamedTuple):
    """Shown on the terminal and in the report. The first column is set left and the others right."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    printed_rows: int = 20
    """How many the terminal shows. With 0 the table is only in the report."""


class Link(NamedTuple):
    """A table's cell that opens a launch in the report."""

    text: str
    timeline: Timeline | None

    def __str__(self) -> str:
        return self.text


class Span(NamedTuple):
    label: str
    """Spans of one label have one colour."""
    description: str
    start_us: float
    end_us: float
    timeline: Timeline | None = None


class Chart(NamedTuple):
    """Lanes on one axis of time, for the report."""

    title: str
    lanes: Mapping[str, Sequence[Span]]


@dataclass(frozen=True)
class Account:
    launches: Sequence[Entry]
    """They take the place of one entry for each timeline, and the result's `cycles` and `time_us` are their sums."""
    headline: Sequence[str] = ()
    """Sentences that take the place of the summary of the timelines."""
    tables: Sequence[Table] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further keys for the JSON."""
    charts: Sequence[Chart] = ()

"""The part of a launch that is drawn when the whole would make a file that nothing can open."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.io.text import counted
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis import Analysis
from tiletick.traces.naming import core_noun

Table = TypeVar("Table", bound=tuple[Array, ...])


class Excerpt(NamedTuple):
    analysis: Analysis
    """Of the rows that are drawn, but with the whole launch's bound, critical path and costs of lines."""
    number: Array
    """For each row of the whole, its number here or -1. A last entry takes -1 to -1."""
    notice: str
    """What is drawn, or "" if everything is."""


def rows_for_each(timelines: Collection[Timeline], budget: int) -> int:
    """The most rows that one launch may have, so that all together keep to the budget."""
    for position, size in enumerate(sorted(map(len, timelines))):
        if size > (share := budget // (len(timelines) - position)):
            return share
        budget -= size
    return max(map(len, timelines), default=0)


def excerpt(whole: Analysis, most: int, wanted: Sequence[int] = ()) -> Excerpt:
    """As many whole cores as fit in `most` rows, those of the `wanted` rows first; or else the start of the first."""
    timeline, rows = whole.timeline, whole.timeline.rows
    if len(timeline) <= most:
        return Excerpt(whole, np.r_[np.arange(len(timeline), dtype=np.int32), np.int32(-1)], "")
    cores = _cores_that_fit(timeline, most, [row for row in (*wanted, whole.bound.row) if row >= 0])
    kept = np.isin(timeline.threads.core, cores)[rows.thread]
    span = ""
    if kept.sum() > most:
        until = int(np.partition(rows.issue[kept], most)[most])
        kept &= rows.issue < until
        span = f" up to cycle {until:,}"
    number = np.r_[np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, -1), np.int32(-1)]

    def part(table: Table, chosen: Array, *renumbered: str) -> Table:
        columns = {name: column[chosen] for name, column in table._asdict().items()}  # type: ignore[attr-defined]
        return type(table)(**columns | {name: number[columns[name]] for name in renumbered})

    accesses, releases, leftovers = timeline.accesses, timeline.releases, timeline.leftovers
    drawn = Analysis(
        replace(
            timeline,
            rows=part(rows, kept),
            accesses=part(accesses, kept[accesses.row], "row"),
            releases=part(releases, kept[releases.wait] & kept[releases.set], "wait", "set"),
            leftovers=part(leftovers, kept[leftovers.row], "row"),
            absentees=part(timeline.absentees, kept[timeline.absentees.row], "row"),
        )
    )
    segments, handoffs = whole.path
    drawn.path = whole.path._replace(
        segments=part(segments, np.arange(min(len(segments.row), most)), "row"),
        handoffs=part(handoffs, np.arange(min(len(handoffs.row), most)), "row"),
    )
    drawn.bound, drawn.lines = whole.bound._replace(row=int(number[whole.bound.row])), whole.lines
    place = f"{len(cores)} of {counted(len(timeline.cores), core_noun(timeline.hardware))}{span}"
    return Excerpt(drawn, number, f"{kept.sum():,} of {len(timeline):,} instructions are drawn: {place}")


def _cores_that_fit(timeline: Timeline, most: int, wanted: Sequence[int]) -> list[int]:
    """Cores that run a block together are taken together, and the first such group always."""
    threads, thread_of = timeline.threads, timeline.rows.thread
    sizes = np.bincount(threads.core + 1, np.bincount(thread_of, minlength=len(threads.core)))[1:]
    leaders = np.sort(np.unique(threads.core, return_index=True)[1])
    cores: list[int] = []
    for block in dict.fromkeys(threads.block[[*thread_of[list(wanted)], *leaders]].tolist()):
        more = sorted({*cores, *threads.core[threads.block == block].tolist()} - {-1})
        if cores and sizes[more].sum() > most:
            break
        cores = more
    return cores

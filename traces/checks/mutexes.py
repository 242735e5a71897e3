"""Deadlocks that this run escaped only by the order in which its threads happened to get a mutex."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.timeline.findings import Finding
from tiletick.traces.checks.critical_sections import Sections
from tiletick.traces.checks.evidence import Evidence


def find_latent_deadlocks(evidence: Evidence) -> Iterator[Finding]:
    """For a run that ended."""
    mutexes = evidence.mutexes
    for sections in mutexes:
        yield from _never_released(evidence, sections)
    yield from _nested_in_a_cycle(evidence, mutexes)


def _never_released(evidence: Evidence, sections: Sections) -> Iterator[Finding]:
    thread = evidence.rows.thread
    for kept in sections.acquire[~sections.released][:1]:
        rivals = sections.acquire[thread[sections.acquire] != thread[kept]]
        rivals = rivals[~evidence.order.before(rivals, np.full(len(rivals), kept))]
        if len(rivals):
            holder, rival = (evidence.timeline.thread_name(int(thread[row])) for row in (kept, rivals[0]))
            yield Finding(
                "deadlock",
                "error",
                f"{holder} never releases {sections.flag}, so {rival} waits for ever if it comes later",
                [evidence.label(kept, "takes the lock and keeps it"), evidence.label(rivals[0], "may come later")],
                ["the holder came last in this run, but blocks get this lock in any order"],
                f"make every block release {sections.flag}, on every path",
                details={"flags": [str(sections.flag)]},
            )


def _nested_in_a_cycle(evidence: Evidence, mutexes: Sequence[Sections]) -> Iterator[Finding]:
    """One thread takes B while it holds A, and another takes A while it holds B; or a longer ring of them."""
    nested = _nestings(mutexes)
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for outer, inner in nested:
        sorter.add(inner, outer)
    try:
        sorter.prepare()
        return
    except CycleError as error:
        steps = list(pairwise(error.args[1]))
    thread = evidence.rows.thread
    # Each step of the ring needs a thread of its own, and a further mutex round all of them keeps them apart.
    rows: list[int] = []
    for step in sorted(steps, key=lambda step: len(np.unique(thread[nested[step]]))):
        rows += nested[step][~np.isin(thread[nested[step]], thread[rows])][:1].tolist()
    if len(rows) < len(steps) or any((sections.around(np.array(rows) - 1) >= 0).all() for sections in mutexes):
        return
    one, other = np.repeat(rows, len(rows)), np.tile(rows, len(rows))
    if evidence.order.before(one, other)[one != other].any():
        return
    names = [str(mutexes[outer].flag) for outer, _ in steps]
    yield Finding(
        "deadlock",
        "error",
        f"blocks take {' and '.join(names)} in different orders, so each can hold one and wait for ever for another",
        [evidence.label(row, f"takes {evidence.timeline.form(row).flag} while it holds another") for row in rows],
        ["they did not meet in this run, but blocks get these locks in any order"],
        "take the locks in the same order everywhere",
        details={"flags": names},
    )


def _nestings(mutexes: Sequence[Sections]) -> dict[tuple[int, int], Array]:
    """For each outer and inner mutex, the rows that take the inner one while the outer one is held."""
    if len(mutexes) < 2:
        return {}
    acquire = np.concatenate([sections.acquire for sections in mutexes])
    mutex = np.repeat(np.arange(len(mutexes)), [len(sections.acquire) for sections in mutexes])
    nested = {}
    for outer, sections in enumerate(mutexes):
        inside = (sections.around(acquire) >= 0) & (mutex != outer)
        for inner in np.unique(mutex[inside]).tolist():
            nested[outer, inner] = acquire[inside & (mutex == inner)]
    return nested

"""Fits the edges between one pair of pipes into that pair's flag ids."""

from bisect import bisect, insort
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from tiletick.hw.ascend.lowering.autosync_edges import Edge
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.ssa import Nesting


class Assignment(NamedTuple):
    edge: Edge
    first_id: int
    """An edge that reaches n runs back rotates through n ids from here."""
    primed_at: Op | None = None
    """The loop before which such an edge is primed and after which it is drained. None is the whole kernel."""
    adjacent: bool = False
    """There was no id to hold, so the set comes right before the wait. That orders more, and overlaps less."""


def assign_ids(edges: Sequence[Edge], free: Sequence[int], nesting: Nesting) -> list[Assignment]:
    """Priming early lets one loop overlap the next, but holds ids for longer. So it is the first thing given up."""
    edges = list(edges)
    while True:
        widths = Counter(edge.block for edge in edges for _ in range(edge.distance))
        for level in (None, 0, -1) if max(widths.values(), default=0) <= len(free) else ():
            assignments, failed = _colour(edges, free, nesting, level)
            if not failed:
                return assignments
        if not _merge_two(edges, nesting):
            break
    assignments, failed = _colour(edges, free[:-1], nesting, -1)
    return assignments + [Assignment(edge, free[-1], adjacent=True) for edge in failed]


def _colour(
    edges: Sequence[Edge], free: Sequence[int], nesting: Nesting, level: int | None
) -> tuple[list[Assignment], list[Edge]]:
    """`level` picks, among the loops round an edge, the one to prime at."""
    held: dict[int, list[tuple[int, int]]] = {number: [] for number in free}
    assignments, failed = [], []
    for edge in sorted(
        edges,
        key=lambda edge: (
            not edge.distance,
            -len(nesting.around[edge.block]) * bool(edge.distance),
            nesting.end[edge.after.op],
        ),
    ):
        loop = nesting.loops(edge.block)[level] if edge.distance and level is not None else None
        if edge.adjacent:
            start = end = nesting.start[edge.before.op]
        elif not edge.distance:
            start, end = nesting.end[edge.after.op], nesting.start[edge.before.op]
        else:
            start, end = (nesting.start[loop], nesting.end[loop]) if loop else (0, 2 * len(nesting.start))
        idle = {n for n in free if not _is_held(held[n], start, end)}
        width = max(edge.distance, 1)
        first = next((n for n in free if idle.issuperset(range(n, n + width))), None)
        if first is None:
            failed.append(edge)
            continue
        for number in range(first, first + width):
            insort(held[number], (start, end))
        assignments.append(Assignment(edge, first, loop, edge.adjacent))
    return assignments, failed


def _is_held(spans: Sequence[tuple[int, int]], start: int, end: int) -> bool:
    """The spans are disjoint and in order."""
    earlier = bisect(spans, (end + 1, 0))
    return earlier > 0 and spans[earlier - 1][1] >= start


def _merge_two(edges: list[Edge], nesting: Nesting) -> bool:
    """Two edges that reach back in one block become one, with the earlier wait and the later set."""

    def position(op: Op, part: str) -> tuple[int, str]:
        return nesting.start[op], part

    backward = [edge for edge in edges if edge.distance]
    backward.sort(key=lambda e: (nesting.start[e.block.ops[0]], -e.distance, position(e.before.op, e.before.part)))
    pairs = [(one, other) for one, other in pairwise(backward) if one.block is other.block]
    if not pairs:
        return False
    one, other = min(
        pairs,
        key=lambda pair: (
            pair[0].distance != pair[1].distance,
            abs(nesting.start[pair[1].before.op] - nesting.start[pair[0].before.op]),
        ),
    )
    after = max(one.after, other.after, key=lambda step: position(step.op, step.part))
    before = min(one.before, other.before, key=lambda step: position(step.op, step.part))
    edges.remove(other)
    edges[edges.index(one)] = replace(one, after=after, before=before, distance=min(one.distance, other.distance))
    return True

"""Fits the edges between one pair of pipes into that pair's flag ids."""

from bisect import bisect, insort
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from tiletick.hw.ascend.lowering.autosync_edges import Edge, points_between
from tiletick.sim.ir.flag_placement import FlagPoints, Point, priming, stalling
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.ssa import Nesting


class Assignment(NamedTuple):
    edge: Edge
    first_id: int
    """An edge that reaches n runs back rotates through n ids from here."""
    primed_at: FlagPoints[Op] | None = None
    """Where such an edge is primed and drained. None is the start and the end of the kernel."""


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
    # The rest share the last id, each set right before its wait. That orders more, and overlaps less.
    stalls = [Edge(edge.block, edge.source, edge.target, stalling(edge.points.wait_at.op)) for edge in failed]
    return assignments + [Assignment(edge, free[-1]) for edge in stalls]


def _colour(
    edges: Sequence[Edge], free: Sequence[int], nesting: Nesting, level: int | None
) -> tuple[list[Assignment], list[Edge]]:
    """`level` picks, among the loops around an edge, the one to prime at. Also returns the edges left without an id."""

    def position(point: Point[Op]) -> int:
        return nesting.end[point.op] if point.after else nesting.start[point.op]

    def priority(edge: Edge) -> tuple[bool, int, int]:
        """Those that reach back come first, from the innermost loop outwards."""
        depth = len(nesting.around[edge.block]) if edge.distance else 0
        return not edge.distance, -depth, nesting.end[edge.points.set_at.op]

    held: dict[int, list[tuple[int, int]]] = {number: [] for number in free}
    assignments, failed = [], []
    for edge in sorted(edges, key=priority):
        primed_at: FlagPoints[Op] | None = None
        if edge.distance and level is not None:
            primed_at = priming(nesting.loops(edge.block)[level])
        span = primed_at if edge.distance else edge.points
        start, end = map(position, span) if span else (0, 2 * len(nesting.start))
        idle = {n for n in free if not _is_held(held[n], start, end)}
        width = max(edge.distance, 1)
        first = next((n for n in free if idle.issuperset(range(n, n + width))), None)
        if first is None:
            failed.append(edge)
            continue
        for number in range(first, first + width):
            insort(held[number], (start, end))
        assignments.append(Assignment(edge, first, primed_at))
    return assignments, failed


def _is_held(spans: Sequence[tuple[int, int]], start: int, end: int) -> bool:
    """The spans are disjoint and in order."""
    earlier = bisect(spans, (end + 1, 0))
    return earlier > 0 and spans[earlier - 1][1] >= start


def _merge_two(edges: list[Edge], nesting: Nesting) -> bool:
    """Two edges that reach back in one block become one, with the earlier wait and the later set."""

    def wait_place(edge: Edge) -> tuple[int, str]:
        return nesting.start[edge.points.wait_at.op], edge.wait_role

    def set_place(edge: Edge) -> tuple[int, str]:
        return nesting.start[edge.points.set_at.op], edge.set_role

    def loss(pair: tuple[Edge, Edge]) -> tuple[bool, int]:
        """Least overlap is lost between edges of one distance whose waits are close."""
        one, other = pair
        return one.distance != other.distance, abs(wait_place(other)[0] - wait_place(one)[0])

    backward = [edge for edge in edges if edge.distance]
    backward.sort(key=lambda edge: (nesting.start[edge.block.ops[0]], -edge.distance, wait_place(edge)))
    pairs = [(one, other) for one, other in pairwise(backward) if one.block is other.block]
    if not pairs:
        return False
    one, other = min(pairs, key=loss)
    setter, waiter = max(one, other, key=set_place), min(one, other, key=wait_place)
    points = points_between(nesting, setter.points.set_at.op, waiter.points.wait_at.op)
    distance = min(one.distance, other.distance)
    edges.remove(other)
    edges[edges.index(one)] = replace(waiter, points=points, distance=distance, set_role=setter.set_role)
    return True

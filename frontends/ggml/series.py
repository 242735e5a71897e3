"""Sampling for a long prompt or generation, whose graphs differ only in how much of the KV cache they read.

A few graphs of such a series are simulated. Each kernel of the others takes a time on the line between its times in
the simulated graphs on either side. The line is tested on a graph between them. If it misses, so is each part.
"""

from bisect import bisect
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import groupby, pairwise
from math import isqrt

from tiletick.frontends.ggml.calls import Kernel
from tiletick.frontends.ggml.executor import Execution, Executor
from tiletick.frontends.ggml.graph import Graph, Node
from tiletick.sim.engine.sampler import declare_extrapolated
from tiletick.sim.timeline.record import Timeline

_FEW = 8
"""A series of so many graphs is simulated whole: a prompt of up to 4,096 tokens."""
_TOLERANCE = 0.02
"""Of a graph's time in kernels. The tested graph is then used too, so the error that is left is smaller."""
_INTERPOLATED = (
    "of the graphs of a long prompt or generation, a few were simulated and checked, and the times of the others are "
    "interpolated"
)


def first_samples(graphs: Sequence[Graph]) -> Iterator[Graph]:
    """Those that `run_sampled` simulates whatever it finds."""
    for series in _series(graphs):
        yield from series if len(series) <= _FEW else (series[0], series[-1], series[_middle(0, len(series) - 1)])


def run_sampled(executor: Executor, graphs: Sequence[Graph]) -> list[Execution]:
    """In the graphs' order, as are the launches that it counts."""
    executions: list[Execution] = []
    for series in _series(graphs):
        if len(series) <= _FEW:
            executions += map(executor.run, series)
        else:
            executions += _Series(executor, series).run()
    return executions


def _middle(low: int, high: int) -> int:
    """The geometric mean. Time is least straight while the cache is short, and such graphs cost least to simulate."""
    return max(isqrt((low + 1) * (high + 1)) - 1, low + 1)


def _series(graphs: Sequence[Graph]) -> Iterator[list[Graph]]:
    """Runs of graphs that are alike, each with a longer cache than the one before."""
    for _, group in groupby(graphs, _outline if len(graphs) > _FEW else id):
        alike = list(group)
        if all(a.past < b.past for a, b in pairwise(alike)):
            yield alike
        else:
            yield from ([graph] for graph in alike)


def _outline(graph: Graph) -> Hashable:
    weights = [node.ne for node in graph.nodes if node.leaf == "weight"]
    nodes = [(node.op, node.type, node.on_host, node.works) for node in graph.nodes]
    return graph.model, graph.device, graph.test, graph.tokens, *weights, *nodes


class _Series:
    def __init__(self, executor: Executor, graphs: Sequence[Graph]) -> None:
        self._executor, self._graphs = executor, graphs
        self._samples: dict[int, Execution] = {}

    def run(self) -> Iterator[Execution]:
        self._samples[0] = first = self._executor.run(self._graphs[0])
        yield first
        with self._executor.device.uncounted():
            self._simulate(last := len(self._graphs) - 1)
            self._refine(0, last)
        sampled = sorted(self._samples)
        for number in range(1, len(self._graphs)):
            after = bisect(sampled, number)
            execution = self._samples.get(number) or self._between(sampled[after - 1], number, sampled[after])
            if execution is None:
                yield self._executor.run(self._graphs[number])
                continue
            for kernel in _kernels(execution):
                self._executor.device.repeat(kernel.timeline)
            yield execution

    def _simulate(self, number: int) -> Execution:
        self._samples[number] = self._executor.run(self._graphs[number])
        return self._samples[number]

    def _refine(self, low: int, high: int) -> None:
        if high - low < 2:
            return
        middle = _middle(low, high)
        guess, found = self._between(low, middle, high), self._simulate(middle)
        if guess is None or _calls(guess) != _calls(found) or _distance(guess, found) > _TOLERANCE:
            self._refine(low, middle)
            self._refine(middle, high)

    def _between(self, low: int, number: int, high: int) -> Execution | None:
        """None unless the three are placed alike, the samples make the same calls, and every shape is on the line."""
        before, after, graph = self._samples[low], self._samples[high], self._graphs[number]
        execution = Execution(graph, self._executor.split(graph), {})
        if _calls(before) != _calls(after) or not _sides(before) == _sides(execution) == _sides(after):
            return None
        share = (graph.past - before.graph.past) / (after.graph.past - before.graph.past)
        if not all(map(partial(_is_on_line, share), before.graph.nodes, graph.nodes, after.graph.nodes)):
            return None
        made: dict[tuple[Timeline, Timeline], Kernel] = {}

        def blend(a: Kernel, b: Kernel) -> Kernel:
            if a.timeline is b.timeline:
                return a
            if (pair := (a.timeline, b.timeline)) not in made:
                made[pair] = _interpolated(a, b, share, graph)
            return made[pair]._replace(call=a.call)

        nodes = [node for split in execution.splits if not split.on_host for node in split.working]
        for node, first, second in zip(nodes, before.kernels.values(), after.kernels.values(), strict=True):
            execution.kernels[node] = first and second and list(map(blend, first, second))
        return execution


def _is_on_line(share: float, before: Node, node: Node, after: Node) -> bool:
    if before.ne == after.ne:
        return node.ne == before.ne
    return all(abs(a + share * (b - a) - n) <= _TOLERANCE * n for a, n, b in zip(before.ne, node.ne, after.ne))


def _interpolated(a: Kernel, b: Kernel, share: float, graph: Graph) -> Kernel:
    """It shows the instructions of the shorter, and counts the rest of its time as skipped."""
    cycles = round((1 - share) * a.timeline.total_cycles + share * b.timeline.total_cycles)
    timeline = copy(min(a.timeline, b.timeline, key=lambda each: each.total_cycles))
    timeline.unchecked = list(timeline.unchecked)
    timeline.add_skipped(cycles - timeline.total_cycles)
    declare_extrapolated(timeline, _INTERPOLATED)
    return Kernel(a.call, timeline, f"{a.call} after {graph.past} tokens, interpolated")


def _kernels(execution: Execution) -> Iterator[Kernel]:
    return (kernel for kernels in execution.kernels.values() for kernel in kernels or ())


def _calls(execution: Execution) -> list[list[str] | None]:
    return [None if kernels is None else [each.call for each in kernels] for kernels in execution.kernels.values()]


def _sides(execution: Execution) -> list[tuple[bool, int]]:
    return [(split.on_host, len(split.nodes)) for split in execution.splits]


def _distance(guess: Execution, found: Execution) -> float:
    """Errors in different kernels do not cancel."""
    times = [(a.timeline.time_us, b.timeline.time_us) for a, b in zip(_kernels(guess), _kernels(found))]
    return sum(abs(a - b) for a, b in times) / (sum(b for _, b in times) or 1)

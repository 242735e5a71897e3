"""A model's result as launches, tables, charts and JSON."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

from tiletick.frontends.ggml.backend import Backend
from tiletick.frontends.ggml.breakdown import Share, Test, op_of
from tiletick.frontends.ggml.stream import KERNELS, Pass, TimedNode
from tiletick.sim.account import Account, Chart, Entry, Link, Span, Table

_PRINTED_ROWS = 8
_ALIKE = 0.05
"""Layers whose times are this close share a row."""
_MOST_SPANS = 6000


class Comparison(NamedTuple):
    """The tests with one rewrite switched the other way."""

    rewrite: str
    enabled: bool
    tests: Sequence[Test]


def account_of(
    model: str, tests: Sequence[Test], backend: Backend, memory: Mapping[str, Any], comparisons: Sequence[Comparison]
) -> Account:
    details = {
        "model": model,
        "tokens_per_s": round(tests[-1].tokens_per_s, 4),
        **{f"{'decode' if t.decodes else 'prefill'}_tokens_per_s": round(t.tokens_per_s, 4) for t in tests},
        "cpu_nodes": max(test.cpu_ops.total() for test in tests),
        "memory": memory,
        "time_by_op": _summed([test.by_op for test in tests]),
        "time_by_layer": _summed([test.by_layer for test in tests]),
        "tests": [test.to_json() for test in tests],
        "backend": backend.to_json(),
    }
    tables = [_speeds(model, tests), _causes(tests), *map(_ops, tests), _layers(tests)]
    if backend.cann:
        tables.insert(-1, _calls(tests))
    if comparisons:
        tables.append(_comparison(tests, comparisons))
        details["rewrites"] = [_compared(comparison) for comparison in comparisons]
    headline = [*map(_speed, tests), _memory(memory), f"backend: {backend.describe()}"]
    entries = [entry for test in tests for each in test.passes for entry in _entries(test, each)]
    return Account(entries, headline, tables, details, [chart for test in tests for chart in _charts(test)])


def _summed(breakdowns: Sequence[Mapping[str, Share]]) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for shares in breakdowns:
        for key, share in shares.items():
            totals[key] += share.time_us
    return {key: round(time, 3) for key, time in totals.items()}


def _entries(test: Test, call: Pass) -> Iterator[Entry]:
    cycles = 0
    for step in call.steps:
        details = {"test": test.name, "node": step.node.name, "line": step.node.site.line, "layer": test.layer_of(step)}
        if step.kernels is None:
            yield Entry(op_of(step), None, None, {**details, "reason": "the operator library has no such kernel"})
            continue
        own = sum(kernel.timeline.total_cycles for kernel, _ in step.kernels)
        calls = list(dict.fromkeys(kernel.call for kernel, _ in step.kernels))
        cycles += own
        yield Entry(op_of(step), own, step.time_us, {**details, "calls": calls} if calls else details)
    if more := call.count - 1:
        yield Entry(f"the same graph {more} more times", more * cycles, more * call.time_us, {"test": test.name})


def _ms(time_us: float) -> str:
    return f"{time_us / 1e3:,.3f}"


def _part(time_us: float, test: Test) -> str:
    return f"{time_us / (test.time_us or 1):.1%}"


def _speed(test: Test) -> str:
    ops = ", ".join(f"{op} {count}" for op, count in test.cpu_ops.most_common())
    count = test.cpu_ops.total()
    on_cpu = f"{count} node{'s' * (count != 1)} on the CPU" + (f" ({ops})" if ops else "")
    return f"{test.name}: {test.tokens_per_s:,.2f} tokens/s, with {on_cpu}"


def size_text(count: float) -> str:
    return f"{count / 2**30:,.2f} GiB" if count >= 1 << 30 else f"{count / 2**20:,.1f} MiB"


def _memory(memory: Mapping[str, Any]) -> str:
    parts = ", ".join(f"{part} {size_text(memory[part])}" for part in ("weights", "cache", "activations"))
    capacity = f" of {size_text(memory['capacity'])}" if memory["capacity"] else ""
    return f"device memory: {size_text(memory['total'])}{capacity} ({parts})"


def _speeds(model: str, tests: Sequence[Test]) -> Table:
    rows = []
    for test in tests:
        call = test.typical
        kernels = sum(len(step.kernels or ()) for step in call.steps)
        copies = sum(len(split.copies) for split in call.execution.splits)
        modes = ", ".join(f"{count} {mode}" for mode, count in call.modes.items())
        speed, time = f"{test.tokens_per_s:,.2f}", _ms(test.time_us / test.calls)
        rows.append((test.name, speed, time, f"{kernels:,}", test.cpu_ops.total(), copies, modes))
    return Table(model, ("test", "tokens/s", "ms a graph", "kernels", "CPU nodes", "copies", "device splits"), rows)


def _causes(tests: Sequence[Test]) -> Table:
    causes = dict.fromkeys(cause for test in tests for cause, time in test.by_cause.items() if time)
    rows = [(cause, *(_part(test.by_cause.get(cause, 0), test) for test in tests)) for cause in causes]
    return Table("Where the time goes", ("", *(test.name for test in tests)), rows)


def _ops(test: Test) -> Table:
    rows = []
    for op, share in test.by_op.items():
        counts = (f"{count / test.calls:,.0f}" for count in (share.count, share.kernels))
        times = (_ms(time / test.calls) for time in (share.time_us, share.kernel_us))
        rows.append((Link(op, share.longest), *counts, *times, _part(share.time_us, test)))
    headings = ("op", "nodes", "kernels", "ms", "ms in kernels", "share")
    return Table(f"{test.name}: time by op, in one graph", headings, rows, _PRINTED_ROWS)


def _calls(tests: Sequence[Test]) -> Table:
    rows = []
    for call, first in {call: share for test in tests[::-1] for call, share in test.by_call.items()}.items():
        shares = [(test, test.by_call.get(call, Share())) for test in tests]
        cells = ((f"{share.kernels / test.calls:,.0f}", _part(share.kernel_us, test)) for test, share in shares)
        rows.append((Link(call, first.longest), *chain.from_iterable(cells)))
    headings = _for_each(tests, "kernels", "share")
    return Table("Time in kernels by aclnn call, in one graph", ("call", *headings), rows, _PRINTED_ROWS)


def _for_each(tests: Sequence[Test], first: str, *others: str) -> list[str]:
    """Headings of a group of columns for each test."""
    return [heading for test in tests for heading in (f"{test.name} {first}", *others)]


def _layers(tests: Sequence[Test]) -> Table:
    groups: list[tuple[list[str], list[float]]] = []
    for layer in dict.fromkeys(layer for test in tests for layer in test.by_layer):
        times = [test.by_layer.get(layer, Share()).time_us / test.calls for test in tests]
        for names, first in groups:
            if layer.isdigit() and names[0].isdigit() and all(abs(a - b) <= _ALIKE * b for a, b in zip(times, first)):
                names.append(layer)
                break
        else:
            groups.append(([layer], times))
    rows = []
    for names, _ in groups:
        totals = [sum(test.by_layer.get(name, Share()).time_us for name in names) for test in tests]
        cells = ((_ms(time / test.calls / len(names)), _part(time, test)) for time, test in zip(totals, tests))
        rows.append((_ranges(names), *chain.from_iterable(cells)))
    headings = _for_each(tests, "ms each", "share")
    return Table("Time by layer, in one graph", ("layers", *headings), rows, _PRINTED_ROWS)


def _ranges(layers: Sequence[str]) -> str:
    if not layers[0].isdigit():
        return layers[0]
    runs = [[layer for _, layer in run] for _, run in groupby(enumerate(layers), lambda pair: int(pair[1]) - pair[0])]
    texts = [run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    return ", ".join(texts if len(texts) <= 4 else [*texts[:2], "...", texts[-1]])


def _comparison(tests: Sequence[Test], comparisons: Sequence[Comparison]) -> Table:
    rows = []
    for rewrite, enabled, others in comparisons:
        cells: list[object] = [f"{'with' if enabled else 'without'} {rewrite}"]
        for test, other in zip(tests, others):
            change = other.tokens_per_s / (test.tokens_per_s or 1) - 1
            cells += [f"{other.tokens_per_s:,.2f}", f"{change:+.1%}", other.cpu_ops.total()]
        rows.append(cells)
    headings = _for_each(tests, "tokens/s", "change", "CPU nodes")
    return Table("The rewrites of PR 21204 that touch this model, each switched alone", ("", *headings), rows)


def _compared(comparison: Comparison) -> dict[str, Any]:
    tests = [
        {"test": test.name, "tokens_per_s": round(test.tokens_per_s, 4), "cpu_nodes": test.cpu_ops.total()}
        for test in comparison.tests
    ]
    return {"rewrite": comparison.rewrite, "enabled": comparison.enabled, "tests": tests}


def _charts(test: Test) -> Iterator[Chart]:
    call = test.typical
    runs = [(layer, list(steps)) for layer, steps in groupby(call.steps, test.layer_of)]
    layers = [Span(layer, f"layer {layer}", steps[0].start, steps[-1].end) for layer, steps in runs]
    yield Chart(f"{test.name}: one graph", {"layer": layers, **_lanes(call, call.steps)})
    if len(layers) > 3:
        middle = test.layer_of(call.steps[len(call.steps) // 2])
        inside = [number for number, step in enumerate(call.steps) if test.layer_of(step) == middle]
        yield Chart(f"{test.name}: layer {middle}", _lanes(call, call.steps[inside[0] : inside[-1] + 1]))


def _lanes(call: Pass, steps: Sequence[TimedNode]) -> dict[str, list[Span]]:
    first, last = (steps[0].start, steps[-1].end) if steps else (0.0, 0.0)
    by_kernel = sum(len(step.kernels or ()) for step in steps) <= _MOST_SPANS
    device, host = [], []
    for step in steps:
        name = step.node.name
        if step.kind != KERNELS:
            host.append(Span(op_of(step), f"{op_of(step)}: {name}", step.start, step.end))
        elif by_kernel:
            for (_, timeline, title), start in step.kernels or ():
                device.append(Span(step.node.op, f"{name}: {title}", start, start + timeline.time_us, timeline))
        elif step.kernels:
            longest = max((kernel.timeline for kernel, _ in step.kernels), key=lambda timeline: timeline.time_us)
            device.append(Span(step.node.op, name, step.kernels[0][1], step.end, longest))
    clipped = ((max(start, first), min(end, last)) for start, end in call.launching)
    host += [Span("launching", "the host launches kernels", start, end) for start, end in clipped if start < end]
    return {name: spans for name, spans in (("device", device), ("host", host)) if spans}

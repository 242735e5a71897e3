"""Where a test's time goes: by cause, op, call and layer."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tiletick.frontends.ggml.calls import Kernel
from tiletick.frontends.ggml.graph import Graph, Node
from tiletick.frontends.ggml.stream import CPU, KERNELS, TRANSFERS, Pass, TimedNode
from tiletick.sim.timeline.record import Timeline

_LAYER = re.compile(r"^blk\.(\d{1,4})\.|-(\d{1,4})(?: |$)|^cache_[a-z]+_l(\d{1,4})")


def layers_of(graph: Graph) -> dict[Node, str]:
    """llama.cpp numbers only some nodes, and the weights. The others belong to the layer that was named last."""
    layers, layer, highest = {}, "input", -1
    for node in graph.nodes:
        if node.works:
            names = [node.name, *(source.name for source in node.operands if source.leaf == "weight")]
            numbers = [int(found[found.lastindex or 0]) for found in map(_LAYER.search, names) if found]
            if max(numbers, default=-1) > highest:
                layer = str(highest := max(numbers))
            elif node.name == "norm" or node.name.startswith("result_"):
                layer = "output"
        layers[node] = layer
    return layers


def op_of(step: TimedNode) -> str:
    return step.node.op if step.kind == KERNELS else f"{step.node.op} (CPU)" if step.kind == CPU else step.kind


@dataclass
class Share:
    count: int = 0
    kernels: int = 0
    time_us: float = 0.0
    kernel_us: float = 0.0
    longest: Timeline | None = None
    calls: dict[str, None] = field(default_factory=dict)

    def add(self, kernel: Kernel, count: int) -> None:
        self.kernels += count
        self.kernel_us += count * kernel.timeline.time_us
        self.calls[kernel.call] = None
        if self.longest is None or kernel.timeline.time_us > self.longest.time_us:
            self.longest = kernel.timeline

    def to_json(self) -> dict[str, Any]:
        times = {"time_us": round(self.time_us, 3), "kernel_us": round(self.kernel_us, 3)}
        return {"count": self.count, "kernels": self.kernels, **times}


@dataclass
class Test:
    """One of llama-bench's tests. Counts and times are over all of its graphs' calls."""

    name: str
    passes: Sequence[Pass]

    @property
    def tokens(self) -> int:
        return sum(each.count * each.execution.graph.tokens for each in self.passes)

    @property
    def calls(self) -> int:
        return sum(each.count for each in self.passes)

    @property
    def time_us(self) -> float:
        return sum(each.count * each.time_us for each in self.passes)

    @property
    def tokens_per_s(self) -> float:
        return self.tokens / self.time_us * 1e6 if self.time_us else 0.0

    @property
    def decodes(self) -> bool:
        return self.name.startswith("tg")

    @property
    def typical(self) -> Pass:
        return max(self.passes, key=lambda each: each.count)

    @cached_property
    def cpu_ops(self) -> Counter[str]:
        """In one call."""
        return Counter(step.node.op for step in self.typical.steps if step.kind == CPU)

    @cached_property
    def layers(self) -> dict[Node, str]:
        return {node: layer for each in self.passes for node, layer in layers_of(each.execution.graph).items()}

    @cached_property
    def by_cause(self) -> dict[str, float]:
        causes: defaultdict[str, float] = defaultdict(float)
        for each in self.passes:
            for cause, time in each.causes.items():
                causes[cause] += each.count * time
        return dict(sorted(causes.items(), key=lambda pair: -pair[1]))

    @cached_property
    def by_op(self) -> dict[str, Share]:
        return dict(sorted(self._shares(op_of).items(), key=lambda pair: -pair[1].time_us))

    @cached_property
    def by_layer(self) -> dict[str, Share]:
        return self._shares(self.layer_of)

    @cached_property
    def by_call(self) -> dict[str, Share]:
        """The kernels alone, by the API call that they stand for."""
        shares: defaultdict[str, Share] = defaultdict(Share)
        for step, count in self._steps():
            for kernel, _ in step.kernels or ():
                shares[kernel.call].add(kernel, count)
        return dict(sorted(shares.items(), key=lambda pair: -pair[1].kernel_us))

    def layer_of(self, step: TimedNode) -> str:
        return "input" if step.kind == TRANSFERS and step.node.leaf == "input" else self.layers[step.node]

    def _steps(self) -> Iterator[tuple[TimedNode, int]]:
        return ((step, each.count) for each in self.passes for step in each.steps)

    def _shares(self, key: Callable[[TimedNode], str]) -> dict[str, Share]:
        shares: defaultdict[str, Share] = defaultdict(Share)
        for step, count in self._steps():
            share = shares[key(step)]
            share.count += count
            share.time_us += count * step.time_us
            for kernel, _ in step.kernels or ():
                share.add(kernel, count)
        return dict(shares)

    def to_json(self) -> dict[str, Any]:
        typical = self.typical
        return {
            "test": self.name,
            "tokens": self.tokens,
            "time_us": round(self.time_us, 3),
            "tokens_per_s": round(self.tokens_per_s, 4),
            "cpu_nodes": self.cpu_ops.total(),
            "cpu_ops": dict(self.cpu_ops),
            "copies": sum(len(split.copies) for split in typical.execution.splits),
            "splits": {"cpu": sum(split.on_host for split in typical.execution.splits), **typical.modes},
            "time_by_cause": {cause: round(time, 3) for cause, time in self.by_cause.items()},
            "time_by_op": {op: {**share.to_json(), "calls": list(share.calls)} for op, share in self.by_op.items()},
            "time_by_call": {
                call: {"kernels": share.kernels, "kernel_us": round(share.kernel_us, 3)}
                for call, share in self.by_call.items()
            },
            "time_by_layer": {layer: share.to_json() for layer, share in self.by_layer.items()},
        }

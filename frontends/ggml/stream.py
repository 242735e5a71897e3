"""The host and the device's stream, side by side: the host launches kernels, and the device runs them in order.

A copy between the two waits for the stream to drain. Times are microseconds from the start of a graph.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tiletick.frontends.ggml.backend import Backend
from tiletick.frontends.ggml.calls import Kernel
from tiletick.frontends.ggml.executor import Execution
from tiletick.frontends.ggml.graph import Node
from tiletick.frontends.ggml.host import host_time_us, transfer_time_us
from tiletick.frontends.ggml.placement import Split

KERNELS, GAPS, LAUNCHING = "kernels", "gaps between kernels", "waiting for launches"
CAPTURING, CPU, TRANSFERS = "graph capture", "CPU nodes", "transfers"


class Step(NamedTuple):
    """A node, a copy of one, or the capture of the split that begins with one."""

    kind: str
    """KERNELS, CPU, TRANSFERS or CAPTURING."""
    node: Node
    start: float
    end: float
    """Each step starts where the one before it ended, so a node's time includes any wait for its launch."""
    kernels: Sequence[tuple[Kernel, float]] | None = ()
    """Each with its start. None if the node is not modelled."""

    @property
    def time_us(self) -> float:
        return self.end - self.start


@dataclass
class Pass:
    """One call of a graph."""

    execution: Execution
    count: int
    """How many calls it stands for."""
    steps: list[Step] = field(default_factory=list)
    causes: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    modes: Counter[str] = field(default_factory=Counter)
    """How many splits were eager, captured and replayed."""
    launching: list[tuple[float, float]] = field(default_factory=list)
    """When the host was launching kernels."""

    @property
    def time_us(self) -> float:
        return self.steps[-1].end if self.steps else 0.0


def run_test(executions: Sequence[Execution], backend: Backend) -> list[Pass]:
    """As llama-bench does, this times the graphs after a run to warm up, which fills the cache of captured graphs."""
    cache = _GraphCache(backend)
    for execution in executions:
        cache.modes(execution.splits)
    passes: list[Pass] = []
    for execution in executions:
        # After a graph's first call the cache is in a steady state, so the second stands for all the others.
        counts: Counter[tuple[str, ...]] = Counter()
        for count in filter(None, (1, execution.graph.steps - 1)):
            counts[cache.modes(execution.splits)] += count
        passes += [_Stream(Pass(execution, count), backend).run(modes) for modes, count in counts.items()]
    return passes


class _GraphCache:
    """The splits that have been captured. The least recently used leaves first."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._keys: OrderedDict[Hashable, None] = OrderedDict()

    def modes(self, splits: Sequence[Split]) -> tuple[str, ...]:
        """How each split runs in the next call."""
        return tuple("cpu" if split.on_host else self._mode(number, split) for number, split in enumerate(splits))

    def _mode(self, number: int, split: Split) -> str:
        attention = next((node for node in split.nodes if node.op == "FLASH_ATTN_EXT"), None)
        prefill = attention is not None and attention.ne[2] > 1
        if not self._backend.acl_graph or (prefill and not self._backend.prefill_graph):
            return "eager"
        # CANN's key also holds addresses. They repeat when the graph does, and differ from split to split.
        key = number, *((node.op, node.type, node.ne, node.nb, node.params) for node in split.nodes)
        captured = key in self._keys
        self._keys[key] = None
        self._keys.move_to_end(key)
        if len(self._keys) > self._backend.graph_cache:
            self._keys.popitem(last=False)
        return "replayed" if captured else "captured"


class _Stream:
    def __init__(self, record: Pass, backend: Backend) -> None:
        self._record, self._backend = record, backend
        self._host = self._device = 0.0

    def run(self, modes: Sequence[str]) -> Pass:
        backend, execution = self._backend, self._record.execution
        for split, mode in zip(execution.splits, modes):
            for source in split.copies:
                self._on_host(TRANSFERS, source, transfer_time_us(source, backend))
            if split.on_host:
                for node in split.working:
                    self._on_host(CPU, node, host_time_us(node, backend))
            else:
                self._on_device(split, mode)
        if modes and modes[-1] != "cpu":
            logits = execution.graph.outputs[-1]
            self._on_host(TRANSFERS, logits, transfer_time_us(logits, backend))
        return self._record

    def _on_host(self, kind: str, node: Node, time: float) -> None:
        start = self._record.time_us
        self._host = self._device = start + time
        self._record.steps.append(Step(kind, node, start, self._host))
        self._record.causes[kind] += time

    def _on_device(self, split: Split, mode: str) -> None:
        record, backend = self._record, self._backend
        nodes = {node: record.execution.kernels[node] for node in split.working}
        record.modes[mode] += 1
        if mode == "captured":
            count = sum(len(kernels or ()) for kernels in nodes.values())
            self._on_host(CAPTURING, split.nodes[0], count * backend.launch_us)
        began, launch_us = self._host, backend.launch_us if mode == "eager" else 0
        if mode != "eager":
            self._host += backend.replay_us
        for node, kernels in nodes.items():
            start = self._device
            started = None if kernels is None else [(kernel, self._run_kernel(kernel, launch_us)) for kernel in kernels]
            record.steps.append(Step(KERNELS, node, start, self._device, started))
        record.launching.append((began, self._host))

    def _run_kernel(self, kernel: Kernel, launch_us: float) -> float:
        self._host += launch_us
        causes, ready = self._record.causes, self._device + self._backend.gap_us
        start = max(ready, self._host)
        causes[GAPS] += self._backend.gap_us
        causes[LAUNCHING] += start - ready
        causes[KERNELS] += kernel.timeline.time_us
        self._device = start + kernel.timeline.time_us
        return start

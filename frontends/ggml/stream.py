"""The calls of a test's graphs, run on a host with one stream. Recorded times are microseconds from a call's start."""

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
from tiletick.sim.engine.host import Host, HostProgram, StreamKernel, microseconds, ticks

KERNELS, GAPS, LAUNCHING = "kernels", "gaps between kernels", "waiting for launches"
CAPTURING, CPU, TRANSFERS = "graph capture", "CPU nodes", "transfers"


class TimedNode(NamedTuple):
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
    steps: list[TimedNode] = field(default_factory=list)
    causes: dict[str, float] = field(default_factory=dict)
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
        passes += [_GraphCall(Pass(execution, count), backend).run(modes) for modes, count in counts.items()]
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


class _GraphCall:
    """What llama.cpp's scheduler does on the host in one call of a graph."""

    def __init__(self, record: Pass, backend: Backend) -> None:
        self._record, self._backend = record, backend
        self._host = Host()
        self._stream = self._host.add_stream(ticks(backend.gap_us))
        self._issued: list[_HostStep | _DeviceStep] = []

    def run(self, modes: Sequence[str]) -> Pass:
        self._host.run(self._program(modes))
        self._note_steps()
        return self._record

    def _program(self, modes: Sequence[str]) -> HostProgram:
        backend, execution = self._backend, self._record.execution
        for split, mode in zip(execution.splits, modes):
            for source in split.copies:
                yield from self._on_host(TRANSFERS, source, transfer_time_us(source, backend))
            if split.on_host:
                for node in split.working:
                    yield from self._on_host(CPU, node, host_time_us(node, backend))
            else:
                yield from self._on_device(split, mode)
        if modes and modes[-1] != "cpu":
            logits = execution.graph.outputs[-1]
            yield from self._on_host(TRANSFERS, logits, transfer_time_us(logits, backend))

    def _on_host(self, kind: str, node: Node, time_us: float) -> HostProgram:
        yield from self._host.synchronous(ticks(time_us))
        self._issued.append(_HostStep(kind, node, self._host.now))

    def _on_device(self, split: Split, mode: str) -> HostProgram:
        record, backend, host = self._record, self._backend, self._host
        nodes = {node: record.execution.kernels[node] or () for node in split.working}
        count = sum(map(len, nodes.values()))
        record.modes[mode] += 1
        if mode == "captured":
            yield from self._on_host(CAPTURING, split.nodes[0], count * backend.launch_us)
        began, launch_time = host.now, ticks(backend.launch_us)
        if mode != "eager" and count:
            yield host.work(ticks(backend.replay_us))
        for node, kernels in nodes.items():
            launched = []
            for kernel in kernels:
                if mode == "eager":
                    yield host.work(launch_time)
                launched.append(self._stream.launch(ticks(kernel.timeline.time_us)))
            self._issued.append(_DeviceStep(node, launched))
        record.launching.append((microseconds(began), microseconds(host.now)))

    def _note_steps(self) -> None:
        """Once the stream has drained, each kernel knows when it ran."""
        record, gap = self._record, ticks(self._backend.gap_us)
        causes: defaultdict[str, int] = defaultdict(int)
        end = 0
        for step in self._issued:
            start = end
            if isinstance(step, _HostStep):
                end = step.end
                causes[step.kind] += end - start
                record.steps.append(TimedNode(step.kind, step.node, microseconds(start), microseconds(end)))
                continue
            for run in step.launched:
                causes[GAPS] += gap
                causes[LAUNCHING] += run.starved
                causes[KERNELS] += run.duration
                end = run.end
            kernels = record.execution.kernels[step.node]
            starts = [microseconds(run.start) for run in step.launched]
            started = None if kernels is None else list(zip(kernels, starts))
            record.steps.append(TimedNode(KERNELS, step.node, microseconds(start), microseconds(end), started))
        record.causes = {cause: microseconds(time) for cause, time in causes.items()}


class _HostStep(NamedTuple):
    kind: str
    node: Node
    end: int


class _DeviceStep(NamedTuple):
    node: Node
    launched: Sequence[StreamKernel]

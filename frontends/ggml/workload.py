"""A model's graphs as something to run: from a dump, from a GGUF file through llama.cpp, or from those bundled."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from tiletick.frontends.ggml.account import Comparison, account_of, size_text
from tiletick.frontends.ggml.backend import REWRITES, Backend
from tiletick.frontends.ggml.breakdown import Test
from tiletick.frontends.ggml.executor import Execution, Executor
from tiletick.frontends.ggml.graph import Graph, Node
from tiletick.frontends.ggml.inputs import graphs_before, read_input
from tiletick.frontends.ggml.placement import device_bytes
from tiletick.frontends.ggml.series import first_samples, run_sampled
from tiletick.frontends.ggml.stream import run_test
from tiletick.frontends.ggml.weights import Weights
from tiletick.frontends.library import Device
from tiletick.sim.dtypes import DTYPES, Array
from tiletick.sim.garbage import rare_collections
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.protocols import Request, Runner, Workload
from tiletick.sim.timeline.findings import Finding, Label

_CAPACITIES = ("hbm.capacity", "dram.capacity")


@dataclass
class ModelWorkload(Workload):
    request: Request
    graphs: Sequence[Graph]
    made: str | None = None
    """The dump, if llama.cpp has just made it."""
    repeatable = False

    @classmethod
    @rare_collections()
    def load(cls, request: Request) -> "ModelWorkload":
        return cls(request, *read_input(request))

    def __post_init__(self) -> None:
        self.label = self.graphs[0].model or Path(self.request.name).name

    @rare_collections()
    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        options = self.request.options
        backend = Backend.chosen(runner.target.figures.machine, self.graphs[0].device, options.get("backend") or {})
        if options.get("compare_rewrites") and not backend.cann:
            raise InputError("--compare-rewrites is about CANN, which this run does not use")
        weights = Weights(options["weights"]) if options.get("weights") else None
        values = weights is not None or all(map(_is_self_contained, self.graphs))
        others = self._other_backends(backend) if options.get("compare_rewrites") else {}
        work = partial(self._list_launches, backend, list(others.values()))
        executor = Executor(Device(runner, values=values, work=work), backend, weights)
        for graph in graphs_before(self.graphs[0], options.get("prefill")) if values else ():
            executor.run(graph, timed=False)
        executions = self._execute(executor)

        tests = _tests(executions, backend)
        comparisons = []
        for name, other in others.items():
            trial = executor.trial(Device(runner, values=False, counted=False, work=work), other)
            other_tests = _tests(self._execute(trial), other)
            comparisons.append(Comparison(name, name in other.rewrites, other_tests))
        _name_kernels(executions)
        runner.publish(account_of(self.label, tests, backend, self._memory(runner, executions), comparisons))
        for text in _left_out(executions):
            runner.leave_unchecked(text)
        if self.made:
            runner.keep("graph.jsonl", self.made)
        return _outputs(executor, self.graphs[-1]) if values else {}

    def _other_backends(self, backend: Backend) -> dict[str, Backend]:
        """For each rewrite that touches the model, the backend with that one switched."""
        present = {node.op for graph in self.graphs for node in graph.nodes if node.works}
        names = (name for name, ops in REWRITES.items() if ops & present)
        return {name: replace(backend, rewrites=backend.rewrites ^ {name}) for name in names}

    def _execute(self, executor: Executor) -> list[Execution]:
        if executor.device.values or executor.device.runner.settings.exact:
            return [executor.run(graph) for graph in self.graphs]
        return run_sampled(executor, self.graphs)

    def _list_launches(self, backend: Backend, others: Sequence[Backend], device: Device) -> None:
        graphs = self.graphs if device.runner.settings.exact else list(first_samples(self.graphs))
        first = Executor(device, backend)
        for executor in (first, *(first.trial(device, other) for other in others)):
            for graph in graphs:
                executor.run(graph)

    def _memory(self, runner: Runner, executions: Sequence[Execution]) -> dict[str, Any]:
        uses = [device_bytes(execution.graph, execution.splits) for execution in executions]
        parts = {part: max(use[part] for use in uses) for part in uses[0]}
        figures, total = runner.target.figures, sum(parts.values())
        capacity = next((int(figures[key]) for key in _CAPACITIES if key in figures), None)
        if capacity and total > capacity:
            message = f"the model needs {size_text(total)}, and {figures.name} has {size_text(capacity)}"
            notes = ["the times are for a device that could hold it"]
            runner.report(Finding("memory", "warning", message, [Label(Site(self.request.name))], notes))
        return {**parts, "total": total, "capacity": capacity}


def _is_self_contained(graph: Graph) -> bool:
    return all(node.data is not None for node in graph.nodes if node.leaf in ("weight", "input") and node.size)


def _tests(executions: Sequence[Execution], backend: Backend) -> list[Test]:
    def name(execution: Execution) -> str:
        graph = execution.graph
        return graph.test or (f"pp{graph.tokens}" if graph.tokens > 1 else "tg")

    return [Test(test, run_test(list(group), backend)) for test, group in groupby(executions, name)]


def _name_kernels(executions: Sequence[Execution]) -> None:
    """The library names a launch after its kernel. A backend's developer knows it by its call and shapes."""
    for execution in reversed(executions):
        for kernels in reversed(execution.kernels.values()):
            for kernel in kernels or ():
                kernel.timeline.name = kernel.title


def _left_out(executions: Sequence[Execution]) -> Iterator[str]:
    missing: dict[str, Node] = {}
    for execution in reversed(executions):
        missing |= {node.op: node for node, kernels in reversed(execution.kernels.items()) if kernels is None}
    for op, node in missing.items():
        yield f"{op} (first at {node.site}) is not modelled and takes no time, so tokens/s is too high"
    device = executions[0].graph.device
    if device in ("cpu", "cann-310p"):
        yield f"the graph was built for the device `{device}`, and llama.cpp may build another for this target"


def _outputs(executor: Executor, graph: Graph) -> dict[str, Callable[[], Array]]:
    """By name, without the outer axes of length 1."""
    outputs: dict[str, Callable[[], Array]] = {}
    for node in (node for node in graph.outputs if node.type in DTYPES):
        tensor = executor.storage.tensor(node)
        while tensor.rank > 1 and tensor.shape[0] == 1:
            tensor = tensor.select(0, 0)
        name = re.sub(r"[/\\\x00-\x1f]", "_", node.name) or "output"
        outputs[f"{name}.{node.site.line}" if name in outputs else name] = tensor.numpy
    return outputs

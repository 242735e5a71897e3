"""Runs a graph's nodes in order, for their kernels and, if there are weights, for their values."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tiletick.frontends.ggml import cann
from tiletick.frontends.ggml.backend import REWRITES, Backend
from tiletick.frontends.ggml.calls import Calls, Kernel
from tiletick.frontends.ggml.graph import Graph, Node
from tiletick.frontends.ggml.host import compute_on_host
from tiletick.frontends.ggml.ops import OPS
from tiletick.frontends.ggml.placement import Split, fusable_sums, split_graph
from tiletick.frontends.ggml.storage import NodeTensors, nz_weights
from tiletick.frontends.ggml.support import cann_takes, library_reads
from tiletick.frontends.ggml.weights import Weights
from tiletick.frontends.library import Device, Tensor
from tiletick.sim.io.source import InputError


@dataclass(eq=False)
class Execution:
    graph: Graph
    splits: Sequence[Split]
    kernels: dict[Node, Sequence[Kernel] | None]
    """Of each working node on the device. None if it is not modelled."""


class Executor:
    """Each distinct node is simulated once, and its repeats are interpreted. KV caches last from graph to graph."""

    def __init__(self, device: Device, backend: Backend, weights: Weights | None = None) -> None:
        self.device, self._backend = device, backend
        self.storage = NodeTensors(self.device, weights)
        self._known: dict[Hashable, Sequence[Kernel]] = {}
        self._tables: dict[Hashable, tuple[Tensor, Tensor]] = {}
        self._last_tables: Hashable = None

    def trial(self, device: Device, backend: Backend) -> "Executor":
        """One for the same graphs with other rewrites. It does not launch again the nodes that they leave alone."""
        other = Executor(device, backend)
        other._known = self._known
        return other

    def run(self, graph: Graph, *, timed: bool = True) -> Execution:
        splits = self.split(graph)
        execution = Execution(graph, splits, {})
        self.storage.nz = nz_weights(graph) if self._backend.weight_nz else ()
        fused = fusable_sums(graph, splits) if self._backend.fusion else {}
        sums = {norm: add for add, norm in fused.items()}
        dying = _last_uses(graph, fused)
        for split in splits:
            self._last_tables = None  # CANN keeps rope's tables for one split
            for node in split.working:
                try:
                    if split.on_host or not timed:
                        self._compute(node)
                    else:
                        execution.kernels[node] = () if node in fused else self._launch(node, sums.get(node))
                except InputError as error:
                    inner = error.site and error.site.file == node.site.file
                    raise error if inner else InputError(f"{node.op} `{node.name}`: {error}", node.site) from None
                for root in dying.get(node, ()):
                    self.storage.release(root)
        return execution

    def split(self, graph: Graph) -> list[Split]:
        return split_graph(graph, self._takes)

    def _takes(self, node: Node) -> bool:
        return cann_takes(node, self._backend) if self._backend.cann else node.op in OPS and library_reads(node)

    def _tensors(self, node: Node) -> list[Tensor | None]:
        return [self.storage.tensor(each) if each else None for each in (node, *node.sources)]

    def _compute(self, node: Node) -> None:
        if self.device.values:
            with self.device.interpreting():
                compute_on_host(self.device, node, self.storage.tensor(node), *self._tensors(node)[1:])

    def _launch(self, node: Node, add: Node | None) -> Sequence[Kernel] | None:
        """`add` is the ADD that is fused into this node."""
        if node.op not in OPS or not library_reads(node):
            self._compute(node)  # which refuses, if values are needed
            return None
        new_tables = node.op == "ROPE" and self._backend.cann and self._needs_tables(node)
        rewritten = [name for name in self._backend.rewrites if node.op in REWRITES[name]]
        key = self._signature(node), add and self._signature(add), new_tables, *rewritten
        known = None if self.device.values and self.device.runner.settings.exact else self._known.get(key)
        if known is None:
            call = Calls(self.device, self._backend, node)
            self._call(call, add, new_tables)
            self._known[key] = call.kernels
            return call.kernels
        if self.device.values:
            with self.device.interpreting():
                self._call(Calls(self.device, self._backend, node), add, new_tables)
        for kernel in known:
            self.device.repeat(kernel.timeline)
        return known

    def _call(self, call: Calls, add: Node | None, new_tables: bool) -> None:
        node = call.node
        out, *sources = self._tensors(node)
        if add:
            cann.add_rms_norm(call, *map(self.storage.tensor, (node, add, *add.operands)))
        elif not self._backend.cann:
            call.whole(node.op, out, *sources)
        elif node.op == "ROPE":
            if new_tables or self._last_tables not in self._tables:
                maker = call if new_tables else Calls(self.device, self._backend, node)
                self._tables[self._last_tables] = cann.rope_tables(maker, *map(self.storage.tensor, node.operands[1:]))
            cann.launch_node(call, out, sources[0], *self._tables[self._last_tables])
        else:
            cann.launch_node(call, out, *sources)

    def _needs_tables(self, rope: Node) -> bool:
        before, self._last_tables = self._last_tables, (rope.params, rope.operands[1])
        return before != self._last_tables or bool(rope.source(2))

    def _signature(self, node: Node) -> Hashable:
        """All that a node's kernels depend on."""
        tensors = [node, *node.operands]
        roots = [tensor.root for tensor in tensors]
        described = (
            (each.type, each.ne, each.nb, each.offset % 32, bool(root.leaf), root in self.storage.nz, roots.index(root))
            for each, root in zip(tensors, roots)
        )
        return node.op, node.params, *described


def _last_uses(graph: Graph, fused: dict[Node, Node]) -> dict[Node, list[Node]]:
    """The roots whose memory is free after each node."""
    last = {each.root: fused.get(node, node) for node in graph.nodes if node.works for each in (node, *node.operands)}
    for output in graph.outputs:
        last.pop(output.root, None)
    dying: dict[Node, list[Node]] = {}
    for root, node in last.items():
        dying.setdefault(node, []).append(root)
    return dying

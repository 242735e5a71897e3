"""ggml's scheduler: which nodes fall to the CPU, the splits that this makes, and the copies between them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tiletick.frontends.ggml.backend import Backend
from tiletick.frontends.ggml.graph import OUTPUT, VIEWS, Graph, Node
from tiletick.frontends.ggml.support import cann_takes


@dataclass
class Split:
    """A run of nodes on one side."""

    on_host: bool
    nodes: list[Node] = field(default_factory=list)
    """With those that launch nothing."""
    copies: list[Node] = field(default_factory=list)
    """What it needs from the other side. They are copied before it starts."""

    @property
    def working(self) -> list[Node]:
        return [node for node in self.nodes if node.works]


def split_graph(graph: Graph, takes: Callable[[Node], bool]) -> list[Split]:
    """`takes` says whether the device can run a node."""
    dumped_for = Backend.chosen("ascend", graph.device, {})
    on_host: dict[Node, bool] = {}
    copied: set[Node] = set()
    splits: list[Split] = []
    for node in graph.nodes:
        if node.op == "NONE":
            on_host[node] = node.leaf == "input" if graph.device == "cpu" else node.on_host
            continue
        if node.op in VIEWS:
            on_host[node] = on_host[node.root]
            if splits:
                splits[-1].nodes.append(node)
            continue
        if not node.works:
            side = splits[-1].on_host if splits else False
        elif graph.device == "cpu":
            side = _looks_up_tokens(node) or not takes(node)
        else:  # what llama.cpp kept on the host though the device could have run it, stays there
            side = (node.on_host and cann_takes(node, dumped_for)) or _looks_up_tokens(node) or not takes(node)
        on_host[node] = side
        if _looks_up_tokens(node):
            copied.add(node.operands[0])
        if not splits or splits[-1].on_host != side:
            splits.append(Split(side))
        splits[-1].nodes.append(node)
        for source in node.operands:
            if on_host[source] != side and source not in copied:
                copied.add(source)
                splits[-1].copies.append(source)
    return splits


def _looks_up_tokens(node: Node) -> bool:
    """llama.cpp leaves the input layer on the host."""
    return node.op == "GET_ROWS" and node.operands[0].leaf == "weight" and "embd" in node.operands[0].name


def fusable_sums(graph: Graph, splits: Sequence[Split]) -> dict[Node, Node]:
    """CANN's one fusion: each ADD that only the very next node, an RMS_NORM, reads, and that node."""
    readers = Counter(source for node in graph.nodes for source in node.operands)
    return {
        add: norm
        for split in splits
        if not split.on_host
        for add, norm in zip(split.nodes, split.nodes[1:])
        if (add.op, norm.op) == ("ADD", "RMS_NORM")
        and norm.operands[0] is add
        and add.operands[1].ne == add.ne
        and readers[add] == 1
        and not (add.base or add.flags & OUTPUT)
    }


def device_bytes(graph: Graph, splits: Sequence[Split]) -> dict[str, int]:
    """Weights, caches, and the most that intermediate tensors hold at once."""
    nodes = [node for split in splits if not split.on_host for node in split.nodes if node.op not in VIEWS]
    first: dict[Node, int] = {}
    last: dict[Node, int] = {}
    for step, node in enumerate(nodes):
        for tensor in (node, *node.operands):
            first.setdefault(tensor.root, step)
            last[tensor.root] = len(nodes) if tensor.root.flags & OUTPUT else step
    held = {"weight": 0, "state": 0}
    changes = [0] * (len(nodes) + 2)
    for root, step in first.items():
        if root.leaf in held and (graph.device == "cpu" or not root.on_host):
            held[root.leaf] += root.nbytes
        else:
            changes[step] += root.nbytes
            changes[last[root] + 1] -= root.nbytes
    live = peak = 0
    for change in changes:
        live += change
        peak = max(peak, live)
    return {"weights": held["weight"], "cache": held["state"], "activations": peak}

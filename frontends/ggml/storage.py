"""Where a graph's tensors live: one buffer for each root, and every view a strided window on it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from tiletick.frontends.ggml.dump import input_bytes
from tiletick.frontends.ggml.graph import Graph, Node, block_of
from tiletick.frontends.ggml.weights import Weights
from tiletick.frontends.library import Q4_0, Q8_0, Device, Quantised, Tensor, stored_bytes, to_nz
from tiletick.sim.dtypes import DTYPES, F32, Array
from tiletick.sim.io.limits import COMPUTED_SIZE
from tiletick.sim.io.source import InputError
from tiletick.sim.memory.buffer import Buffer

_QUANTISED = {"q8_0": Q8_0, "q4_0": Q4_0}
_NZ_NAMES = re.compile(r"(attn_[qkv]|ffn_(gate|up|down)|output)\.weight")


def nz_weights(graph: Graph) -> set[Node]:
    """The matrices that CANN turns into FRACTAL_NZ on upload. It knows them by name."""
    readers = defaultdict(list)
    for node in graph.nodes:
        for source in node.operands:
            readers[source].append(node)
    return {
        weight
        for weight, nodes in readers.items()
        if weight.leaf == "weight" and weight.type in ("f16", "f32") and _NZ_NAMES.search(weight.name)
        if weight.ne[2:] == (1, 1) and weight.contiguous
        if all(node.op == "MUL_MAT" and node.operands[1] is not weight for node in nodes)
    }


class NodeTensors:
    """Host and device share it: a copy between them costs time, and moves nothing."""

    def __init__(self, device: Device, weights: Weights | None) -> None:
        self._device, self._weights = device, weights
        self._roots: dict[Node, Buffer] = {}
        self._caches: dict[tuple[str, int], Buffer] = {}
        self.nz: Collection[Node] = ()

    def tensor(self, node: Node) -> Tensor:
        root = node.root
        elements, width = block_of(node.type)
        # The library reads no other block types. They occur only on the host, which holds them as floats.
        dtype = DTYPES.get(node.type) or _QUANTISED.get(node.type) or F32
        if (elements > 1 or block_of(root.type)[0] > 1) and (node.type != root.type or not root.contiguous):
            raise InputError(f"{node} cannot be a view of {root}")
        if root not in self._roots:
            self._roots[root] = self._allocate(root)
        whole = Tensor.dense(self._roots[root], dtype, root.ne[::-1], nz=root in self.nz)
        if whole.nz:
            return whole
        innermost, *outer = (stride // width for stride in node.nb)
        strides = [innermost, *(blocks * elements for blocks in outer)]
        return whole.window(node.ne[::-1], strides[::-1], node.offset // width * elements)

    def release(self, root: Node) -> None:
        self._roots.pop(root, None)

    def _allocate(self, root: Node) -> Buffer:
        size = root.nbytes if root.type in DTYPES or root.type in _QUANTISED else 4 * root.size
        if root in self.nz:
            size = stored_bytes(DTYPES[root.type], root.ne[::-1], nz=True)
        if self._device.values and size > COMPUTED_SIZE.value:
            raise InputError(COMPUTED_SIZE.refusal(f"to be computed, {root}"))
        if root.leaf == "state" and (root.name, size) in self._caches:
            return self._caches[root.name, size]
        fill: Callable[[], Array] | None = None
        if self._device.values and root.leaf in ("weight", "input"):
            fill = partial(np.array, self._contents(root))
        buffer = self._device.buffer(root.name, size, fill=fill, cached=not root.leaf)
        if root.leaf == "state":
            self._caches[root.name, size] = buffer
        return buffer

    def _contents(self, leaf: Node) -> Array:
        try:
            if leaf.leaf == "weight" and leaf.data is None and self._weights:
                raw = self._weights.bytes_of(leaf)
            else:
                raw = np.frombuffer(input_bytes(leaf), np.uint8)
        except InputError as error:
            raise error.at(leaf.site) from None
        if leaf in self.nz:
            return to_nz(raw.view(DTYPES[leaf.type].numpy).reshape(leaf.ne[::-1]))
        if isinstance(quantised := _QUANTISED.get(leaf.type), Quantised):
            return quantised.split(raw)
        return raw if leaf.type in DTYPES else _dequantised(raw, leaf.type)


def _dequantised(raw: Array, type_name: str) -> Array:
    import gguf

    try:
        return gguf.dequantize(raw, gguf.GGMLQuantizationType[type_name.upper()])
    except NotImplementedError:
        raise InputError(f"values of the type {type_name} are not modelled") from None

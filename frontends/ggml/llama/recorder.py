"""Writes a `ggml_cgraph` as the lines of a dump."""

import ctypes
import re
from collections.abc import Sequence
from ctypes import c_char_p, c_int32, c_void_p
from typing import Any

from tiletick.frontends.ggml.graph import INPUT, VIEWS, Node
from tiletick.frontends.ggml.llama.binding import GgmlTensor, Llama, TensorPointer, sources_of
from tiletick.frontends.ggml.llama.stand_in import NAME

_COPY_NAME = re.compile(r"\w+#(.*)#\d+")
_WEIGHTS = 1
"""A buffer's usage."""


def record(llama: Llama, graph: int) -> list[dict[str, Any]]:
    count = llama.function("ggml_graph_n_nodes", c_int32, c_void_p)(graph)
    node_at = llama.function("ggml_graph_node", TensorPointer, c_void_p, c_int32)
    recorder = _Recorder(llama)
    for position in range(count):
        recorder.add(node_at(graph, position)[0])
    return recorder.rows


def keep_state(rows: list[dict[str, Any]]) -> None:
    """Only a sequence's first batch clears the recurrent state. In later ones llama.cpp leaves those nodes empty."""
    for row in rows:
        if (
            row["op"] == "SCALE"
            and "params" not in row
            and rows[row.get("view", [row["id"]])[0]].get("leaf") == "state"
        ):
            row["ne"] = rows[row["src"][0]]["ne"] = (0, 1, 1, 1)


def _trimmed(values: Sequence[Any], empty: Any) -> list[Any]:
    kept = list(values)
    while kept and kept[-1] == empty:
        kept.pop()
    return kept


class _Recorder:
    def __init__(self, llama: Llama) -> None:
        self.rows: list[dict[str, Any]] = []
        self._llama = llama
        self._by_address: dict[int, int] = {}
        self._by_name: dict[tuple[object, ...], int] = {}
        self._buffer_name = llama.function("ggml_backend_buffer_name", c_char_p, c_void_p)
        self._buffer_usage = llama.function("ggml_backend_buffer_get_usage", c_int32, c_void_p)

    def add(self, tensor: Any) -> int:
        address = ctypes.addressof(tensor)
        if address in self._by_address:
            return self._by_address[address]
        # ggml_cast makes a CPY its own second source.
        sources = [
            None if each in (0, address) else self.add(GgmlTensor.from_address(each)) for each in sources_of(address)
        ]
        view = [self.add(tensor.view_src[0]), tensor.view_offs] if tensor.view_src else None
        node = self._llama.node(tensor)
        op = self._llama.op_name(tensor.op).decode()
        row = {"id": len(self.rows), "name": node.name, "op": op, "type": node.type, "ne": node.ne, "nb": node.nb}
        optional = {
            "sub": node.op if node.op != op else None,
            "params": _trimmed(node.params, 0),
            "src": _trimmed(sources, None),
            "flags": node.flags,
            "view": view,
        }
        row |= {key: value for key, value in optional.items() if value}
        if op == "NONE":
            row |= self._leaf(tensor, node)
        elif view and op in VIEWS:
            row["dev"] = self.rows[view[0]]["dev"]
        else:
            # The scheduler has put a copy in the place of each source on the other side.
            row["dev"] = next((self.rows[source]["dev"] for source in sources if source is not None), "NPU")
        self._by_address[address] = self._by_name[node.name, node.type, node.ne, node.nb] = len(self.rows)
        self.rows.append(row)
        return len(self.rows) - 1

    def _leaf(self, tensor: Any, node: Node) -> dict[str, Any]:
        if copy := _COPY_NAME.fullmatch(node.name):
            # The scheduler links a copy to its origin by name alone.
            origin = self._by_name.get((copy[1], node.type, node.ne, node.nb))
            side = "NPU" if node.name.startswith(NAME.decode()) else "CPU"
            return {"dev": side, "leaf": "copy"} | ({} if origin is None else {"copy_of": origin})
        if not tensor.buffer or node.flags & INPUT:
            return {"dev": "CPU", "leaf": "input"}
        kind = "weight" if self._buffer_usage(tensor.buffer) == _WEIGHTS else "state"
        return {"dev": "NPU" if self._buffer_name(tensor.buffer) == NAME else "CPU", "leaf": kind}

"""Reads graph dumps: JSON Lines, a header and then one tensor a line. docs/ggml.md has the fields.

llama.cpp's copies between devices are dissolved here, so that a graph can be placed again for another backend.
"""

import base64
import gzip
import io
import re
import zlib
from math import prod
from typing import Any

from tiletick.frontends.ggml.graph import VIEWS, Graph, Node, block_of
from tiletick.frontends.ggml.shapes import check_shapes
from tiletick.sim.io.limits import BUFFER_SIZE, COMPUTED_SIZE, OPERATIONS
from tiletick.sim.io.source import InputError, Site, decode, read_stream
from tiletick.sim.io.stored import json_at, require_format, whole

_VERSION = 1
FORMAT = f"ggml-graph-{_VERSION}"
GZIP = b"\x1f\x8b"
DEVICES = ("cann", "cann-pre21204", "cann-310p", "cpu")
_TENSOR_SIZE = BUFFER_SIZE.part(1 / 16)
"""The scores of attention over a long prompt are larger than any memory, and can still be timed."""
_INT64 = (1 << 63) - 1
MAX_STEPS = 1 << 24

_LEAVES = ("weight", "state", "input", "copy")
_COPY_NAME = re.compile(r"\w+#(.*)#\d+")


def read_graphs(name: str, data: bytes) -> list[Graph]:
    """Dumps that were joined end to end give several graphs. Log lines before and after a graph are passed over."""
    lines = decode(_unpacked(name, data)).split("\n", OPERATIONS.value)
    if len(lines) > OPERATIONS.value:
        raise InputError(OPERATIONS.refusal("the dump"), Site(name))
    readers: list[_Reader] = []
    for number, line in enumerate(lines, 1):
        line, site = line.strip().lstrip("\ufeff"), Site(name, number)
        if not line or (not line.startswith("{") and (not readers or readers[-1].complete)):
            continue
        try:
            row = _row(line, site)
            if "format" in row:
                readers.append(_Reader(row, site))
            elif readers:
                readers[-1].add(row, site)
            else:
                raise InputError(f'a dump begins with a header, such as {{"format": "{FORMAT}", "n_tokens": 1}}')
        except InputError as error:
            raise error.at(site) from None
    if not readers:
        raise InputError("holds no ggml graph", Site(name))
    return [reader.finish() for reader in readers]


def input_bytes(node: Node) -> bytes:
    if node.data is None:
        raise InputError(f"the dump does not hold the input `{node.name}`, so it can be timed but not computed")
    if node.nbytes > COMPUTED_SIZE.value:
        raise InputError(COMPUTED_SIZE.refusal(f"the input `{node.name}`"))
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(node.data), node.nbytes + 1)
    except (ValueError, zlib.error):
        raise InputError(f"the `data` of `{node.name}` is not zlib in base64") from None
    if len(data) != node.nbytes:
        raise InputError(f"the `data` of `{node.name}` is not the {node.nbytes} bytes of {node}")
    return data


def _unpacked(name: str, data: bytes) -> bytes:
    if not data.startswith(GZIP):
        return data
    try:
        with gzip.open(io.BytesIO(data)) as file:
            return read_stream(file, name)
    except (OSError, EOFError, zlib.error):
        raise InputError("is a truncated or damaged gzip file", Site(name)) from None


def _row(line: str, site: Site) -> dict[str, Any]:
    row, end = json_at(line, 0, site)
    if not isinstance(row, dict) or end < len(line):
        raise InputError("each line must be one JSON object")
    return row


def _text(row: dict[str, Any], key: str, default: str | None = None, choices: tuple[str, ...] = ()) -> str:
    value = row.get(key, default)
    if not isinstance(value, str) or (choices and value not in choices):
        raise InputError(f"`{key}` must be {'one of ' + ', '.join(choices) if choices else 'text'}")
    return value[:200].encode(errors="replace").decode()


def _number(value: Any, what: str, low: int, high: int) -> int:
    if (number := whole(value)) is None or not low <= number <= high:
        raise InputError(f"`{what}` must be a whole number from {low} to {high}, not {value!r:.20}")
    return number


def _numbers(values: list[Any], what: str, low: int, high: int) -> tuple[int, ...]:
    return tuple([n if type(n) is int and low <= n <= high else _number(n, what, low, high) for n in values])


def _list(row: dict[str, Any], key: str, least: int, most: int) -> list[Any]:
    values = row.get(key, [])
    if not isinstance(values, list) or not least <= len(values) <= most:
        raise InputError(f"`{key}` must be a list of {'up to ' * (least < most)}{most} numbers")
    return values


class _Reader:
    def __init__(self, header: dict[str, Any], site: Site) -> None:
        if not (version := re.fullmatch(r"ggml-graph-(\d{1,9})", str(header["format"]))):
            raise InputError(f"the format {header['format']!r:.40} is not known; this release reads {FORMAT}")
        require_format(int(version[1]), _VERSION)
        self.graph = Graph(
            [],
            site,
            _text(header, "model", ""),
            _text(header, "device", "cann", DEVICES),
            _number(header.get("n_tokens", 1), "n_tokens", 1, MAX_STEPS),
            _number(header.get("n_past", 0), "n_past", 0, 1 << 31),
            _text(header, "test", ""),
            _number(header.get("steps", 1), "steps", 1, MAX_STEPS),
        )
        self.promised = _number(header.get("n_nodes", 0), "n_nodes", 0, 1 << 31)
        self.found = 0
        self.by_id: list[Node] = []

    @property
    def complete(self) -> bool:
        return 0 < self.promised <= self.found

    def finish(self) -> Graph:
        if not self.found or self.promised not in (0, self.found):
            promise = f"where its header says {self.promised}; is the file whole?" if self.promised else "to run"
            raise InputError(f"the graph has {self.found or 'no'} nodes {promise}", self.graph.site)
        return self.graph

    def add(self, row: dict[str, Any], site: Site) -> None:
        if row.get("id") != len(self.by_id):
            raise InputError(f"`id` must be the tensor's position, {len(self.by_id)}; is a line missing or repeated?")
        op, sources = _text(row, "op"), _list(row, "src", 0, 10)
        while sources and sources[-1] is None:
            sources.pop()
        node = Node(
            _text(row, "name", ""),
            _text(row, "sub") if op in ("UNARY", "GLU") else op,
            _text(row, "type"),
            _numbers(_list(row, "ne", 4, 4), "ne", 0, _INT64),
            _numbers(_list(row, "nb", 4, 4), "nb", 0, _INT64),
            _numbers(_list(row, "params", 0, 16), "params", -(1 << 31), (1 << 31) - 1),
            tuple(None if source is None else self._earlier(source, "src") for source in sources),
            flags=_number(row.get("flags", 0), "flags", 0, 1 << 31),
            on_host=_text(row, "dev", "NPU", ("NPU", "CPU")) == "CPU",
            site=site,
        )
        self._place(node, row)
        check_shapes(node)
        if op == "NONE" and "copy_of" in row:
            origin = self._earlier(row["copy_of"], "copy_of")
            if (origin.type, origin.ne) != (node.type, node.ne):
                raise InputError(f"{node} is not a copy of {origin}")
            self.by_id.append(origin)
            return
        if op == "NONE":
            self._describe_leaf(node, row)
        self.found += op != "NONE"
        self.by_id.append(node)
        self.graph.nodes.append(node)

    def _earlier(self, value: Any, key: str) -> Node:
        if (number := whole(value)) is None or not 0 <= number < len(self.by_id):
            raise InputError(f"`{key}` must name an earlier tensor, and {value!r:.20} does not")
        return self.by_id[number]

    def _place(self, node: Node, row: dict[str, Any]) -> None:
        elements, width = block_of(node.type)
        if max(prod(filter(None, node.ne)), node.nbytes) > _TENSOR_SIZE.value:
            raise InputError(_TENSOR_SIZE.refusal(str(node)))
        if "view" in row:
            base, offset = _list(row, "view", 2, 2)
            viewed = self._earlier(base, "view")
            node.base, node.offset = viewed.root, viewed.offset + _number(offset, "view", 0, _INT64)
            if node.size and node.offset + node.nbytes > node.base.nbytes:
                raise InputError(f"the view {node} at byte {node.offset} runs past the end of {node.base}")
        elif node.op in VIEWS:
            raise InputError(f"a {node.op} needs `view`")
        if node.ne[0] % elements or any(stride % width for stride in (*node.nb, node.offset)):
            raise InputError(f"the rows, strides and offset of {node} are not whole blocks of {node.type}")

    def _describe_leaf(self, node: Node, row: dict[str, Any]) -> None:
        node.leaf = _text(row, "leaf", "input", _LEAVES)
        node.data = row.get("data")
        if not isinstance(node.data, str | None):
            raise InputError("`data` must be text")
        if node.leaf == "copy":  # of something on the host that no node made
            copied = _COPY_NAME.fullmatch(node.name)
            node.name, node.on_host = copied[1] if copied else node.name, True
            node.leaf = "weight" if node.name.endswith((".weight", ".bias")) else "input"

"""A ggml graph. As in ggml, `ne` and `nb` give the innermost axis first, and strides are in bytes."""

import struct
from dataclasses import dataclass, field
from functools import cache
from math import prod

from tiletick.sim.io.source import InputError, Site

VIEWS = frozenset({"VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"})
INPUT, OUTPUT = 1, 2
"""ggml's tensor flags."""

_BLOCKS = {
    "f16": (1, 2),
    "bf16": (1, 2),
    "f32": (1, 4),
    "f64": (1, 8),
    "i8": (1, 1),
    "i16": (1, 2),
    "i32": (1, 4),
    "i64": (1, 8),
    "q8_0": (32, 34),
    "q4_0": (32, 18),
}


@cache
def block_of(type_name: str) -> tuple[int, int]:
    """The elements and the bytes in one block of a type."""
    if type_name in _BLOCKS:
        return _BLOCKS[type_name]
    from gguf import GGML_QUANT_SIZES

    for kind, block in GGML_QUANT_SIZES.items():
        if kind.name == type_name.upper():
            return block
    raise InputError(f"ggml has no type `{type_name}`")


@dataclass(eq=False, slots=True)
class Node:
    """A tensor, and how it is made."""

    name: str
    op: str
    """For UNARY and GLU, the function: SILU, SWIGLU. NONE for a leaf."""
    type: str
    ne: tuple[int, ...]
    nb: tuple[int, ...]
    params: tuple[int, ...] = ()
    sources: tuple["Node | None", ...] = ()
    base: "Node | None" = None
    """The tensor in whose memory it lies, `offset` bytes in. A node that has one and computes writes in place."""
    offset: int = 0
    flags: int = 0
    on_host: bool = False
    """Where llama.cpp put it."""
    leaf: str = ""
    """weight, state (a KV or recurrent cache) or input."""
    data: str | None = None
    """An input's bytes, still packed."""
    site: Site = field(default=Site(""))

    @property
    def root(self) -> "Node":
        return self.base or self

    @property
    def size(self) -> int:
        return prod(self.ne)

    @property
    def works(self) -> bool:
        return self.op != "NONE" and self.op not in VIEWS and 0 not in self.ne

    @property
    def operands(self) -> list["Node"]:
        return [source for source in self.sources if source]

    @property
    def nbytes(self) -> int:
        """From its first byte to its last."""
        if not self.size:
            return 0
        elements, width = block_of(self.type)
        counts = (self.ne[0] // elements, *self.ne[1:])
        return width + sum((count - 1) * stride for count, stride in zip(counts, self.nb))

    @property
    def dense_bytes(self) -> int:
        elements, width = block_of(self.type)
        return self.size // elements * width

    @property
    def contiguous(self) -> bool:
        elements, expected = block_of(self.type)
        for count, stride in zip((self.ne[0] // elements, *self.ne[1:]), self.nb):
            if count != 1 and stride != expected:
                return False
            expected *= count
        return True

    def source(self, slot: int) -> "Node | None":
        return self.sources[slot] if slot < len(self.sources) else None

    def integer(self, slot: int) -> int:
        return self.params[slot] if slot < len(self.params) else 0

    def real(self, slot: int) -> float:
        value: float = struct.unpack("<f", struct.pack("<i", self.integer(slot)))[0]
        return value

    def __repr__(self) -> str:
        return f"{self.type}{list(self.ne)}"


@dataclass(eq=False)
class Graph:
    """One call of llama.cpp: a batch of tokens. Nodes follow their sources, in the order in which they run."""

    nodes: list[Node]
    site: Site
    model: str = ""
    device: str = "cann"
    """The backend that llama.cpp built it for."""
    tokens: int = 1
    past: int = 0
    """Tokens already in the cache."""
    test: str = ""
    """The llama-bench test that it is part of, such as pp512."""
    steps: int = 1
    """How many calls in a row have this graph."""

    @property
    def outputs(self) -> list[Node]:
        return [node for node in self.nodes if node.flags & OUTPUT] or self.nodes[-1:]

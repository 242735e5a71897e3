"""The syntax tree. Custom and generic form parse to the same one.

Attributes are plain Python: an enum is its keyword, a unit attribute True, an array a tuple and a symbol its name.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

# How MLIR marks a run-time entry in a list of static sizes, strides or offsets.
DYNAMIC = -(2**63)


class AffineMap(NamedTuple):
    """Each result is in postfix: integers, `("input", n)` for dimensions then symbols, and operator names."""

    inputs: int
    results: tuple[tuple[int | str | tuple[str, int], ...], ...]


class IntegerSet(NamedTuple):
    """The points where each result of `constraints` is at least zero, or is zero if its `equalities` entry says so."""

    constraints: AffineMap
    equalities: tuple[bool, ...]


class ShapedType(NamedTuple):
    """A memref, tensor or vector. None stands for `?`, and `strides` is None for the row-major layout."""

    kind: str
    shape: tuple[int | None, ...]
    element: str
    strides: tuple[int | None, ...] | None = None
    offset: int | None = 0
    space: str | None = None
    unsupported: str | None = None  # what keeps this from being a ranked, strided type

    def __str__(self) -> str:
        return f"{self.kind}<{''.join(f'{size}x' for size in self.shape).replace('None', '?')}{self.element}>"


class FunctionType(NamedTuple):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


# Scalar and dialect types are their spelling: "i32", "index", "!llvm.ptr".
Type = str | ShapedType | FunctionType


class Dense(NamedTuple):
    """`dense<...>`: the elements in row-major order (one for a splat), or raw bytes."""

    elements: tuple[Any, ...] | bytes
    type: Type


class Location(NamedTuple):
    """A place in the source that the compiler was given."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Value:
    """An SSA value. `owner` is the operation that gives it, or None for a block's argument."""

    __slots__ = ("name", "owner", "type")

    def __init__(self, name: str, type: Type, owner: Operation | None = None) -> None:
        self.name = name
        self.type = type
        self.owner = owner

    @property
    def is_memref(self) -> bool:
        return isinstance(self.type, ShapedType) and self.type.kind == "memref"

    @property
    def constant(self) -> int | None:
        """Its number, if it is an integer constant."""
        number = self.owner.attributes.get("value") if self.owner and self.owner.name == "arith.constant" else None
        return number if isinstance(number, int) else None

    def __repr__(self) -> str:
        return self.name


class Block:
    __slots__ = ("arguments", "label", "operations")

    def __init__(self, label: str, arguments: list[Value]) -> None:
        self.label = label
        self.arguments = arguments
        self.operations: list[Operation] = []


class Region:
    """`text[start:end]` runs from the opening brace to the closing one."""

    __slots__ = ("blocks", "end", "start")

    def __init__(self, blocks: list[Block], start: int, end: int) -> None:
        self.blocks = blocks
        self.start = start
        self.end = end


class Operation:
    """One operation. Operand groups and attributes go by their ODS names, and an empty group is left out.

    `text[start:end]` is all of it, from its results to its trailing location. `origin` is where it came from in the
    compiler's input: the innermost place first, then its callers. An `opaque` operation has a custom syntax that we do
    not know, so only its name and place were read.
    """

    __slots__ = (
        "attributes",
        "column",
        "end",
        "inherent",
        "line",
        "name",
        "opaque",
        "operands",
        "origin",
        "regions",
        "results",
        "start",
        "successors",
    )

    def __init__(self, name: str, start: int, line: int, column: int) -> None:
        self.name = name
        self.start = self.end = start
        self.line = line
        self.column = column
        self.operands: dict[str, list[Value]] = {}
        self.attributes: dict[str, Any] = {}
        self.inherent: tuple[str, ...] = ()
        """The attributes that were written as clauses, or in generic form as properties."""
        self.results: list[Value] = []
        self.regions: list[Region] = []
        self.successors: list[str] = []
        self.origin: tuple[Location, ...] = ()
        self.opaque = False

    def group(self, name: str) -> list[Value]:
        return self.operands.get(name, [])

    def add(self, name: str, values: list[Value]) -> None:
        if values:
            self.operands.setdefault(name, []).extend(values)

    def all_operands(self) -> list[Value]:
        return [value for values in self.operands.values() for value in values]

    def blocks(self) -> Iterator[Block]:
        for region in self.regions:
            yield from region.blocks

    def children(self) -> Iterator[Operation]:
        for region in self.regions:
            for block in region.blocks:
                yield from block.operations

    def walk(self) -> Iterator[Operation]:
        """This operation and all those inside it, in the order of the text."""
        stack = [self]
        while stack:
            operation = stack.pop()
            yield operation
            if operation.regions:
                stack += reversed(list(operation.children()))

    def __repr__(self) -> str:
        return f"<{self.name} at {self.line}:{self.column}>"

"""Structured programs in SSA form.

Control flow is the same for every machine:

    for(lower, upper, step, *initial)   region(index, *carried), ending in yield(*carried)
    if(condition)                       a region for true and perhaps one for false, ending in yield(*results)
    while(*initial)                     a region ending in condition(go_on, *passed), then one ending in yield
    scope(*arguments)                   one region, left by yield(*results); also what an inlined call becomes
    branch(*arguments)                  to successors[0], another block of the same region
    cond_branch(condition, ...)         to successors[0] with the operands of role "true", else [1] with "false"

A region that yields nothing may leave its `yield` out. `constant` has the attribute `value`. Scalar ops are in
`scalars`, address ops in `views`, and `block_index`, `block_count`, `sub_index`, `sub_count` and `resolve` in
`executor`. Every other op belongs to the target.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple, TypeAlias

from tiletick.sim.dtypes import DType
from tiletick.sim.io.source import Site


class BufferType(NamedTuple):
    """The type of a view. A size known only at run time is None."""

    dtype: DType
    shape: tuple[int | None, ...]
    space: str

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, with 0 for a size that is not known yet."""
        return tuple(size or 0 for size in self.shape)

    @property
    def nbytes(self) -> int:
        return (prod(self.sizes) * self.dtype.bits + 7) // 8


class TileType(NamedTuple):
    """An array held by value. Its shape is static, and has at least one axis."""

    dtype: DType
    shape: tuple[int, ...]


Type: TypeAlias = DType | TileType | BufferType


@dataclass(eq=False, slots=True)
class Value:
    type: Type
    name: str = ""

    @property
    def dtype(self) -> DType:
        return self.type if isinstance(self.type, DType) else self.type.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a tile; empty for anything else."""
        return self.type.shape if isinstance(self.type, TileType) else ()

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of a tile or a buffer."""
        return self.type.sizes if isinstance(self.type, BufferType) else self.shape

    @property
    def space(self) -> str | None:
        return self.type.space if isinstance(self.type, BufferType) else None


@dataclass(eq=False, slots=True)
class Op:
    name: str
    site: Site
    operands: Sequence[Value] = ()
    results: Sequence[Value] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    roles: Sequence[str] = ()
    """What each operand is for (`src`, `dst`, ...). Empty when position says it."""
    regions: Sequence["Region"] = ()
    successors: Sequence["Block"] = ()

    def positions(self, role: str) -> list[int]:
        return [position for position, other in enumerate(self.roles) if other == role]

    def group(self, role: str) -> list[Value]:
        return [self.operands[position] for position in self.positions(role)]


@dataclass(eq=False, slots=True)
class Block:
    arguments: Sequence[Value] = ()
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Region:
    blocks: Sequence[Block]

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    def walk(self) -> Iterator[Op]:
        """Every op inside, outer ones first."""
        for block in self.blocks:
            for op in block.ops:
                yield op
                for region in op.regions:
                    yield from region.walk()

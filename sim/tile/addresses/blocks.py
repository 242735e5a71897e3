"""`block_load`, `block_store` and `block_atomic`: accesses whose addresses are spelt out axis by axis.

The lane at index `i` of a tile is the element

    pointer + base + sum(i[axis] * strides[axis])
            + sum(jump * ((start + i[axis]) / divisor) for each of `steps`)         the division truncates
            + sum(scale * offsets[i] for each of `lookups`)

and is accessed if `lower[axis] <= i[axis] < upper[axis]` on every axis, and every one of `masks` is true there.
Always `0 <= lower <= upper <= shape`. Lookups and masks are tiles whose sizes are the access's or 1. An access with
steps has neither, and is no atomic.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tiletick.sim.io.source import Site
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import legacy_op

BLOCK_OPS = ("block_load", "block_store", "block_atomic")


class Step(NamedTuple):
    """A jump in the addresses wherever `start` plus the index along an axis passes a multiple of `divisor`."""

    axis: int
    start: Index
    divisor: Index
    jump: Index


class Lookup(NamedTuple):
    offsets: Value
    scale: Index


@dataclass(frozen=True)
class BlockAccess:
    pointer: Value
    shape: tuple[int, ...]
    base: Index
    strides: tuple[Index, ...]
    lower: tuple[Index, ...]
    upper: tuple[Index, ...]
    steps: tuple[Step, ...] = ()
    lookups: tuple[Lookup, ...] = ()
    masks: tuple[Value, ...] = ()
    data: Mapping[str, Value] = field(default_factory=dict)
    """The operands `other`, `value` and `compare`, as the plain access had them."""

    @property
    def is_regular(self) -> bool:
        """Whether the lanes that it touches follow from scalars alone."""
        return not self.lookups and not self.masks

    @property
    def is_panelled(self) -> bool:
        """Whether it is the top left of a matrix that lies in panels of 32-byte rows, as weights in NZ layout do."""
        width = 256 // self.pointer.dtype.bits
        if len(self.shape) != 2 or [step[:3] for step in self.steps] != [(1, 0, width)]:
            return False
        return self.is_regular and self.lower == (0, 0) and self.strides == (width if self.shape[0] > 1 else 0, 1)

    def is_bounded(self, axis: int) -> bool:
        return self.lower[axis] != 0 or self.upper[axis] != self.shape[axis]

    def is_partial(self, code: OpBuilder) -> Index:
        """Whether the bounds leave a lane out."""
        sizes = map(code.subtract, self.upper, self.lower)
        return code.any_of([code.compare("ne", size, full) for size, full in zip(sizes, self.shape)])

    def op(self, name: str, site: Site, results: Sequence[Value] = (), **attributes: Any) -> Op:
        """Indices that are known go into the attribute `indices`, where None stands for the next operand."""
        indices = [self.base, *self.strides, *self.lower, *self.upper]
        indices += [index for step in self.steps for index in step] + [scale for _, scale in self.lookups]
        operands = [("pointer", self.pointer), *(("index", x) for x in indices if isinstance(x, Value))]
        operands += [("offsets", offsets) for offsets, _ in self.lookups]
        operands += [*(("mask", mask) for mask in self.masks), *self.data.items()]
        known = tuple(None if isinstance(x, Value) else x for x in indices)
        attributes |= {"shape": self.shape, "indices": known, "steps": len(self.steps)}
        return legacy_op(
            name, site, [value for _, value in operands], results, attributes, [role for role, _ in operands]
        )

    @classmethod
    def of(cls, op: Op) -> "BlockAccess":
        shape, operands = op.attributes["shape"], iter(op.group("index"))
        indices: Iterator[Any] = (next(operands) if x is None else x for x in op.attributes["indices"])

        def take(count: int) -> tuple[Any, ...]:
            return tuple(next(indices) for _ in range(count))

        base, strides, lower, upper = next(indices), take(len(shape)), take(len(shape)), take(len(shape))
        steps = tuple(Step(*take(4)) for _ in range(op.attributes["steps"]))
        lookups = tuple(map(Lookup, op.group("offsets"), indices))
        data = {role: value for role, value in zip(op.roles, op.operands) if role in ("other", "value", "compare")}
        return cls(op.operands[0], shape, base, strides, lower, upper, steps, lookups, tuple(op.group("mask")), data)

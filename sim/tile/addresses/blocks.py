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
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from tiletick.sim.io.source import Site
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import AtomicKind, LoadHints
from tiletick.sim.tile.value_ops import TileOp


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

    def op(self, kind: type["BlockOpT"], site: Site, results: Sequence[Value] = (), /, **attributes: Any) -> "BlockOpT":
        indices = [self.base, *self.strides, *self.lower, *self.upper]
        indices += [index for step in self.steps for index in step] + [scale for _, scale in self.lookups]
        operands: dict[str, Value | Sequence[Value]] = {
            "pointer": self.pointer,
            "index": [index for index in indices if isinstance(index, Value)],
            "offsets": [lookup.offsets for lookup in self.lookups],
            "mask": self.masks,
            **self.data,
        }
        known = tuple(None if isinstance(index, Value) else index for index in indices)
        attributes |= {"shape": self.shape, "indices": known, "steps": len(self.steps)}
        return kind.build(site, operands, results, **attributes)


class BlockOp(TileOp):
    """`BlockAccess.op` makes one, and `access` reads it."""

    pointer = Operand()
    run_time_indices = VariadicOperand(role="index")
    offsets = VariadicOperand()
    masks = VariadicOperand(role="mask")
    shape = Attribute[tuple[int, ...]]()
    indices = Attribute[Sequence[int | None]]()
    """The base, strides, bounds, steps and scales, in a row. None stands for the next of `run_time_indices`."""
    step_count = Attribute[int](key="steps")

    @property
    def access(self) -> BlockAccess:
        shape, operands = self.shape, iter(self.run_time_indices)
        indices: Iterator[Any] = (next(operands) if index is None else index for index in self.indices)

        def take(count: int) -> tuple[Any, ...]:
            return tuple(islice(indices, count))

        base, strides, lower, upper = next(indices), take(len(shape)), take(len(shape)), take(len(shape))
        steps = tuple(Step(*take(4)) for _ in range(self.step_count))
        lookups = tuple(map(Lookup, self.offsets, indices))
        return BlockAccess(
            self.pointer, shape, base, strides, lower, upper, steps, lookups, (*self.masks,), data_of(self)
        )


BlockOpT = TypeVar("BlockOpT", bound=BlockOp)


class BlockLoad(BlockOp, LoadHints, name="block_load"):
    pointer = Operand(Mode.READ)
    other = OptionalOperand(data=True)


class BlockStore(BlockOp, name="block_store"):
    pointer = Operand(Mode.WRITE)
    value = Operand(data=True)


class BlockAtomic(BlockOp, AtomicKind, name="block_atomic"):
    pointer = Operand(Mode.ATOMIC)
    value = Operand(data=True)
    compare = OptionalOperand(data=True)


def data_of(op: Op) -> dict[str, Value]:
    return {role: value for role in ("other", "value", "compare") for value in op.group(role)}

"""Questions about a tile program's dataflow and nesting."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import LOOPS, makers_of, sources_of, users_of

ACCESSES = ("load", "store", "atomic")


def operand(op: Op, role: str) -> Value | None:
    return next(iter(op.group(role)), None)


def address_of(access: Op) -> list[Value]:
    return [*access.group("pointer"), *access.group("offsets")]


def shape_of(access: Op) -> tuple[int, ...]:
    return offsets.shape if (offsets := operand(access, "offsets")) else ()


class Structure:
    def __init__(self, body: Region, arguments: Sequence[Any]) -> None:
        self.body, self.arguments = body, dict(zip(body.entry.arguments, arguments))
        self.ops = list(body.walk())
        self.makers = makers_of(body)
        self.users = users_of(body)
        self._sources = sources_of(body)
        for loop in self.named("for"):
            self._sources[loop.regions[0].entry.arguments[0]] += loop.operands[:3:2]
        self.blocks: dict[Op, Block] = dict.fromkeys(body.entry.ops, body.entry)
        self.owners: dict[Op | Value, Op] = {}
        """The op whose region holds an op, or takes a value as an argument."""
        for op in self.ops:
            for block in (block for region in op.regions for block in region.blocks):
                self.blocks.update(dict.fromkeys(block.ops, block))
                self.owners.update(dict.fromkeys([*block.ops, *block.arguments], op))

    def named(self, *names: str) -> list[Op]:
        return [op for op in self.ops if op.name in names]

    @cached_property
    def accesses(self) -> list[Op]:
        """Of global memory."""
        return [op for op in self.named(*ACCESSES) if op.operands[0].space == GLOBAL]

    def accesses_in(self, loop: Op) -> list[Op]:
        return [op for op in self.accesses if loop in self.around(op)]

    def around(self, op: Op) -> list[Op]:
        """The ops that hold it, innermost first."""
        return [self.owners[op], *self.around(self.owners[op])] if op in self.owners else []

    def loops_around(self, op: Op) -> list[Op]:
        return [outer for outer in self.around(op) if outer.name in LOOPS]

    def number(self, value: Value) -> Any:
        """The constant in all of its lanes, or None."""
        op = self.makers.get(value)
        if op and op.name == "broadcast":
            return self.number(op.operands[0])
        return op.attributes["value"] if op and op.name == "constant" else None

    def sources(self, values: Iterable[Value]) -> set[Value]:
        """The values, and all that they are computed from. A loaded value comes from its address."""
        return reachable(values, self._sources)

    def feeding(self, values: Iterable[Value], *names: str) -> list[Op]:
        """The ops of these names that the values are computed from."""
        reached = self.sources(values)
        return [op for op in self.named(*names) if not reached.isdisjoint(op.results)]

    def varies(self, values: Iterable[Value], loop: Op) -> bool:
        """Whether one of the values is computed from something that the loop changes."""
        return any(self.owners.get(source) is loop for source in self.sources(values))

    def memory(self, access: Op) -> str | None:
        """The global memory that it touches, or None if that is not known."""
        pointers = reachable(access.operands[:1], self._sources, lambda value: value.space)
        given = [self.arguments.get(x) for x in pointers if not any(y.space for y in self._sources.get(x, ()))]
        roots = {each.allocation.memory if isinstance(each, View) else None for each in given}
        return roots.pop() if len(roots) == 1 else None

    @cached_property
    def written(self) -> set[str | None]:
        return {self.memory(op) for op in self.accesses if op.name != "load"}

    @cached_property
    def read(self) -> set[str | None]:
        return {self.memory(op) for op in self.accesses if op.name != "store"}

    def may_change(self, load: Op, others: Iterable[Op]) -> bool:
        """Whether one of the other ops may write the memory that a load reads."""
        memory, writers = self.memory(load), [op for op in others if op.name in ("store", "atomic")]
        return bool(load.attributes.get("volatile")) or any(
            op.operands[0].space == GLOBAL and (memory is None or self.memory(op) in (memory, None)) for op in writers
        )

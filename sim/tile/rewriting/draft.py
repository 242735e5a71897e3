"""A copy of a tile program that can be edited."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import cast

from tiletick.sim.ir.control import ForOp, LoopOp, yielded
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op, OpT, Region
from tiletick.sim.ir.ssa import blocks_of, clone_block, inside
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile.builder import Builder, Expr
from tiletick.sim.tile.memory_ops import Load
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.structure import Structure
from tiletick.sim.tile.tidy import tidy


class Unsupported(Exception):
    """The program is not one that this change can be made to."""


class Draft(Structure):
    """Its answers are about the copy as it was made, until `refresh`."""

    def __init__(self, launch: TileLaunch) -> None:
        self._launch = launch
        original = launch.program.body
        super().__init__(Region([clone_block(original.entry, {})]), launch.arguments)
        self._copies = dict(zip(original.walk(), self.ops))
        self.builder = Builder(launch.program.name)

    def copy_of(self, original: OpT) -> OpT:
        return cast(OpT, self._copies[original])

    def refresh(self) -> None:
        for cached in ("accesses", "written", "read"):
            vars(self).pop(cached, None)
        self._analyse()

    def finish(self) -> TileLaunch:
        after_pass("rewriting", self.body)
        return replace(self._launch, program=replace(self._launch.program, body=tidy(self.body)))

    def expr(self, value: Value) -> Expr:
        return Expr(self.builder, value)

    def before(self, op: Op) -> AbstractContextManager[Builder]:
        """What the builder makes goes before the op, and has its site."""
        return self._building(op, 0)

    def after(self, op: Op) -> AbstractContextManager[Builder]:
        return self._building(op, 1)

    def at_start(self, block: Block | None = None) -> AbstractContextManager[Builder]:
        """Of a block, by default the program's own."""
        return self.before((block or self.body.entry).ops[0])

    @contextmanager
    def _building(self, op: Op, offset: int) -> Iterator[Builder]:
        made, outer = Block(), self.builder.site
        self.builder.site = op.site
        with self.builder.inside(made):
            yield self.builder
        self.builder.site = outer
        self._insert(made.ops, op, offset)

    def _insert(self, ops: list[Op], beside: Op, offset: int = 0) -> None:
        block = self.nesting.block[beside]
        position = block.ops.index(beside) + offset
        block.ops[position:position] = ops
        self.nesting.block.update(dict.fromkeys(ops, block))

    def substitute(self, values: Mapping[Value, Value], within: Iterable[Op] | None = None) -> None:
        for op in self.body.walk() if within is None else within:
            op.operands = [values.get(value, value) for value in op.operands]

    def supersede(self, op: Op, *results: Expr) -> None:
        """Removes the op. Its users take these results in place of its own."""
        self.nesting.block[op].ops.remove(op)
        self.substitute({old: new.value for old, new in zip(op.results, results, strict=True)})

    def retype(self, change: Callable[[TileType], TileType]) -> None:
        for op in self.body.walk():
            for value in (*op.results, *_inner_arguments(op)):
                if isinstance(value.type, TileType):
                    value.type = change(value.type)

    def run_once(self, loop: ForOp) -> None:
        """Puts a loop's first iteration in its place."""
        self.substitute(first_iteration(loop), inside(loop))
        self._insert([op for op in loop.body.ops if not op.is_terminator], loop)
        self.supersede(loop, *map(self.expr, yielded(loop.body)))

    def move_before(self, op: Op, other: Op) -> bool:
        """Moves an op up, with the arithmetic and the loads that it needs, unless it needs `other` itself."""
        order = list(self.body.walk())
        passed = order[order.index(other) : order.index(op)]
        moved, needed = [op], set(op.operands)
        for earlier in reversed(passed):
            if not needed.isdisjoint(_inner_arguments(earlier)):
                return False
            if not needed.isdisjoint(earlier.results):
                is_movable = earlier.pure or (isinstance(earlier, Load) and self.memory(earlier) not in self.written)
                if earlier is other or not is_movable:
                    return False
                moved.insert(0, earlier)
                needed.update(earlier.operands)
        for each in moved:
            self.nesting.block[each].ops.remove(each)
        self._insert(moved, other)
        self.refresh()
        return True

    def define_before(self, value: Value, loop: Op) -> bool:
        """Moves the op that makes a value out of a loop, if it is inside. False if it cannot leave."""
        maker = self.makers.get(value)
        return not maker or loop not in self.around(maker) or self.move_before(maker, loop)

    def hoist(self, load: Load) -> LoopOp | None:
        """Moves a load out of as many loops as it can leave, and returns the outermost."""
        left = None
        for loop in self.around(load):
            if not isinstance(loop, LoopOp) or self.may_change(load, inside(loop)) or not self.move_before(load, loop):
                break
            left = loop
        return left


def _inner_arguments(op: Op) -> list[Value]:
    return [value for block in blocks_of(op) for value in block.arguments]


def first_iteration(loop: ForOp) -> dict[Value, Value]:
    """What the index and the carried values are when the loop begins."""
    return {loop.index: loop.lower, **dict(zip(loop.arguments, loop.initial))}


def with_constant_arguments(launch: TileLaunch, positions: Iterable[int]) -> TileLaunch:
    draft = Draft(launch)
    arguments = list(draft.arguments)
    for argument in (arguments[position] for position in positions):
        with draft.at_start() as b:
            draft.substitute({argument: b.constant(draft.arguments[argument], argument.dtype).value})
    return draft.finish()

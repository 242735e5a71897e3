"""A copy of a tile program that can be edited."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import clone_block, inside
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.legacy import LOOPS, PURE
from tiletick.sim.tile.builder import Builder, Expr
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.tidy import tidy
from tiletick.tools.advise.rewriting.structure import Structure


class Unsupported(Exception):
    """The program is not one that this change can be made to."""


class Draft(Structure):
    """Its answers are about the copy as it was made, until `refresh`."""

    def __init__(self, launch: TileLaunch) -> None:
        self._launch = launch
        original = launch.program.body
        body = Region([clone_block(original.entry, {})])
        self.twins = dict(zip(original.walk(), body.walk()))
        """The copy of each of the original's ops."""
        self.builder = Builder(launch.program.name)
        super().__init__(body, launch.arguments)

    def refresh(self) -> None:
        for cached in ("accesses", "written", "read"):
            vars(self).pop(cached, None)
        Structure.__init__(self, self.body, self._launch.arguments)

    def finish(self) -> TileLaunch:
        return replace(self._launch, program=replace(self._launch.program, body=tidy(self.body)))

    def expr(self, value: Value) -> Expr:
        return Expr(self.builder, value)

    @contextmanager
    def before(self, op: Op, offset: int = 0) -> Iterator[Builder]:
        """What the builder makes goes before the op, or with an `offset` of 1 after it, and has its site."""
        made, outer, self.builder.site = Block(), self.builder.site, op.site
        with self.builder.inside(made):
            yield self.builder
        self.builder.site = outer
        self._insert(made.ops, op, offset)

    def _insert(self, ops: list[Op], beside: Op, offset: int = 0) -> None:
        block = self.blocks[beside]
        position = block.ops.index(beside) + offset
        block.ops[position:position] = ops
        self.blocks.update(dict.fromkeys(ops, block))

    def substitute(self, values: Mapping[Value, Value], within: Iterable[Op] | None = None) -> None:
        for op in self.body.walk() if within is None else within:
            op.operands = [values.get(value, value) for value in op.operands]

    def supersede(self, op: Op, *results: Expr) -> None:
        self.blocks[op].ops.remove(op)
        self.substitute({old: new.value for old, new in zip(op.results, results, strict=True)})

    def retype(self, change: Callable[[TileType], TileType]) -> None:
        for op in self.body.walk():
            for value in (*op.results, *(x for region in op.regions for x in region.entry.arguments)):
                if isinstance(value.type, TileType):
                    value.type = change(value.type)

    def run_once(self, loop: Op) -> None:
        """Puts a `for`'s first iteration in its place."""
        body = loop.regions[0].entry
        self.substitute(dict(zip(body.arguments, [loop.operands[0], *loop.operands[3:]])), inside(loop))
        self._insert([op for op in body.ops if op.name != "yield"], loop)
        self.supersede(loop, *map(self.expr, yielded(body)))

    def move_before(self, op: Op, other: Op) -> bool:
        """Moves an op up, with the arithmetic and the loads that it needs, unless it needs `other` itself."""
        order = list(self.body.walk())
        passed = order[order.index(other) : order.index(op)]
        moved, needed = [op], set(op.operands)
        for earlier in reversed(passed):
            if not needed.isdisjoint(x for region in earlier.regions for x in region.entry.arguments):
                return False
            if not needed.isdisjoint(earlier.results):
                is_movable = earlier.name in PURE or (
                    earlier.name == "load" and self.memory(earlier) not in self.written
                )
                if earlier is other or not is_movable:
                    return False
                moved.insert(0, earlier)
                needed.update(earlier.operands)
        for each in moved:
            self.blocks[each].ops.remove(each)
        self._insert(moved, other)
        self.refresh()
        return True

    def hoist(self, load: Op) -> Op | None:
        """Moves a load out of as many loops as it can leave, and returns the outermost."""
        left = None
        for loop in self.around(load):
            if loop.name not in LOOPS or self.may_change(load, inside(loop)):
                break
            if not self.move_before(load, loop):
                break
            left = loop
        return left


def with_constant_arguments(launch: TileLaunch, positions: Iterable[int]) -> TileLaunch:
    draft = Draft(launch)
    entry = draft.body.entry
    for position in positions:
        number, argument = launch.arguments[position], entry.arguments[position]
        assert isinstance(number, int)
        with draft.before(entry.ops[0]) as b:
            draft.substitute({argument: b.constant(number, argument.dtype).value})
    return draft.finish()

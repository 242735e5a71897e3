"""The def-use analysis: which op makes each value, which ops use it, and what it is made from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.control import ControlOp, RegionOp
from tiletick.sim.ir.program import Block, Op, OpT, Region
from tiletick.sim.ir.values import Value

Edges = Mapping[Value, Sequence[Value]]


class DefUse:
    """Each table is made when it is first asked for, and does not follow later changes to the program."""

    def __init__(self, body: Region | Block) -> None:
        self._body = body

    @cached_property
    def _ops(self) -> list[Op]:
        return list(self._body.walk())

    @cached_property
    def makers(self) -> dict[Value, Op]:
        """The op that has each value as a result."""
        return {value: op for op in self._ops for value in op.results}

    @cached_property
    def owners(self) -> dict[Value, Op]:
        """The op whose region has each value as an argument."""
        blocks = ((op, block) for op in self._ops for region in op.regions for block in region.blocks)
        return {value: op for op, block in blocks for value in block.arguments}

    @cached_property
    def users(self) -> dict[Value, list[Op]]:
        """In program order, with an op listed once for each use. An unused value has an empty list."""
        users = defaultdict(list)
        for op in self._ops:
            for value in op.operands:
                users[value].append(op)
        return users

    def maker(self, value: Value | None, kind: type[OpT]) -> OpT | None:
        """The op that makes the value, if it is of that kind."""
        op = self.makers.get(value) if value else None
        return op if isinstance(op, kind) else None

    def constant(self, value: Value) -> Any:
        """Its number, or None if it is not a constant."""
        return op.value if (op := self.maker(value, Constant)) else None

    @cached_property
    def sources(self) -> dict[Value, list[Value]]:
        """What each value is made from, through loops and branches too."""
        sources: dict[Value, list[Value]] = defaultdict(list)
        for op in self._ops:
            if isinstance(op, ControlOp):
                for source, target in flows(op):
                    sources[target].append(source)
            else:
                for result in op.results:
                    sources[result] = list(op.operands)
        return sources

    @cached_property
    def sources_and_controls(self) -> dict[Value, list[Value]]:
        """As `sources`, but what a loop or a branch defines also comes from its bounds or its condition."""
        sources = defaultdict(list, self.sources)
        for op in self._ops:
            if isinstance(op, RegionOp):
                controls = op.control_operands
                for value in (*op.results, *(argument for block in op.blocks for argument in block.arguments)):
                    sources[value] = [*sources[value], *controls]
        return sources


def flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """Each value that a loop, a branch or a scope passes on, and the argument or result that takes it."""
    for sources, targets in op.flows() if isinstance(op, ControlOp) else ():
        yield from zip(sources, targets)


def reachable(values: Iterable[Value], edges: Edges, follow: Callable[[Value], object] = bool) -> set[Value]:
    """`values`, and all that the edges lead to from them, as far as `follow` allows."""
    reached = set(values)
    work = list(reached)
    while work:
        for value in edges.get(work.pop(), ()):
            if value not in reached and follow(value):
                reached.add(value)
                work.append(value)
    return reached


def reversed_edges(edges: Edges) -> dict[Value, list[Value]]:
    """From what each value is made from, to what is made from each value."""
    made: dict[Value, list[Value]] = defaultdict(list)
    for value, sources in edges.items():
        for source in sources:
            made[source].append(value)
    return made

"""`num_stages`: a loop's loads run ahead of it, into a ring of shared slots.

A load qualifies if its addresses follow from the loop's counter and carried values by arithmetic alone, and nothing in
the loop may write what it reads. The launch's own `num_stages` applies only to loads that feed a `dot`.
"""

from collections.abc import Mapping, Sequence
from itertools import count

from tiletick.hw.iluvatar.lowering.copies import copy_of, staging
from tiletick.hw.iluvatar.lowering.queries import VIEWS, is_global_load, reached_memories, written_memories
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks, clone
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import PURE, legacy_op, sources_of, users_of
from tiletick.sim.tile.builder import Builder, Expr
from tiletick.sim.tile.program import SHARED

MAX_STAGES = 16
_ORDERING = ("pipe_wait", "pipe_acquire", "partitions", "core_wait", "core_barrier", "while")
"""A load may not move above these: they may be what makes its data ready."""


def prefetch_loops(body: Region, stages: int, memories: Mapping[Value, str]) -> None:
    """`memories` tells which global memory each pointer argument is in."""
    groups = count(1)
    for block in all_blocks(body.entry):
        for loop in [op for op in block.ops if op.name == "for"]:
            wanted = min(loop.attributes.get("num_stages", stages), MAX_STAGES)
            if wanted > 1 and (loads := _candidates(loop, body, memories)):
                place = block.ops.index(loop)
                block.ops[place:place] = _Pipeline(loop, loads, wanted, [next(groups) for _ in loads]).build()


def _candidates(loop: Op, body: Region, memories: Mapping[Value, str]) -> list[Op]:
    region = loop.regions[0]
    ops, loads = list(region.walk()), list(filter(is_global_load, region.entry.ops))
    if not loads or any(op.name in _ORDERING for op in ops):
        return []
    sources, users = sources_of(body), users_of(region)

    def feeds_dot(value: Value) -> bool:
        passing = (op for op in users[value] if op.name in (*VIEWS, "extf", "truncf"))
        return any(op.name == "dot" and value in op.operands[:2] for op in users[value]) or any(
            feeds_dot(op.results[0]) for op in passing
        )

    written = written_memories(ops, sources, memories)
    return [
        load
        for load in loads
        if ("num_stages" in loop.attributes or feeds_dot(load.results[0]))
        and written.isdisjoint(reached_memories(load, sources, memories))
        and _addressing(loop, [load]) is not None
    ]


def _addressing(loop: Op, loads: Sequence[Op]) -> tuple[list[Op], list[int]] | None:
    """The loop's ops and the positions of its carried values that the loads need. None if that is not arithmetic."""
    block = loop.regions[0].entry
    makers = {value: op for op in block.ops for value in op.results}
    sources = {value: list(op.operands) for value, op in makers.items()}
    sources.update({value: [last] for value, last in zip(block.arguments[1:], yielded(loop.regions[0].entry))})
    needed = reachable((value for load in loads for value in load.operands), sources)
    ops = [op for op in block.ops if not needed.isdisjoint(op.results)]
    if any(op.name not in PURE for op in ops):
        return None
    return ops, [position for position, value in enumerate(block.arguments[1:]) if value in needed]


class _Pipeline:
    """The loop gains a second set of the carried values that addresses need, `stages - 1` iterations ahead."""

    def __init__(self, loop: Op, loads: Sequence[Op], stages: int, groups: Sequence[int]) -> None:
        self.loop, self.loads, self.stages, self.groups = loop, loads, stages, groups
        self.body = loop.regions[0].entry
        self.ops, self.positions = _addressing(loop, loads) or ([], [])
        self.next_values = list(yielded(loop.regions[0].entry))
        self.allocs = [staging(load, stages) for load in loads]
        self.builder = Builder("")
        self.builder.site = loop.site

    def build(self) -> list[Op]:
        """Rewrites the loop, and returns what goes before it."""
        b, loop, body, distance = self.builder, self.loop, self.body, self.stages - 1
        lower, _, step = (Expr(b, value) for value in loop.operands[:3])
        ahead = [Expr(b, loop.operands[3 + position]) for position in self.positions]
        with b.inside(prologue := Block((), list(self.allocs))):
            for number in range(distance):
                ahead = self._fill(lower + step * number, ahead, b.constant(number, I32))
            initial = [b.constant(0, I32), *ahead]

        turn, *ahead = arguments = [Expr(b, Value(x.value.type)) for x in initial]
        with b.inside(rewritten := Block()):
            ahead = self._fill(Expr(b, body.arguments[0]) + step * distance, ahead, (turn + distance) % self.stages)
            for op in body.ops:
                if op in self.loads:
                    number = self.loads.index(op)
                    slot = self._slot(number, turn)
                    wait = legacy_op("copy_wait", op.site, attributes={"group": self.groups[number], "all": False})
                    rewritten.ops += [wait, legacy_op("read", op.site, [slot], op.results)]
                elif op.name != "yield":
                    rewritten.ops.append(op)
            b.emit("yield", [*(Expr(b, value) for value in self.next_values), (turn + 1) % self.stages, *ahead])
        body.ops, body.arguments = rewritten.ops, [*body.arguments, *(x.value for x in arguments)]
        loop.operands = [*loop.operands, *(x.value for x in initial)]
        loop.results = [*loop.results, *(Value(x.value.type) for x in initial)]
        return prologue.ops

    def _fill(self, index: Expr, carried: list[Expr], slot: Expr) -> list[Expr]:
        """Starts the loads of the iteration `index`, if there is one. Returns the carried values after it."""
        b, arguments = self.builder, self.body.arguments
        copies = {arguments[0]: index.value}
        copies.update({arguments[1 + position]: x.value for position, x in zip(self.positions, carried)})
        with b.inside(taken := Block((), [clone(op, copies) for op in self.ops])):
            for number, load in enumerate(self.loads):
                buffer = self._slot(number, slot)
                taken.ops.append(copy_of(clone(load, dict(copies)), buffer, self.groups[number]))
            following = (self.next_values[position] for position in self.positions)
            b.emit("yield", [Expr(b, copies.get(value, value)) for value in following])
        with b.inside(skipped := Block()):
            b.emit("yield", carried)
        exists = index < Expr(b, self.loop.operands[1])
        return b.emit("if", [exists], [x.value.type for x in carried], [taken, skipped])

    def _slot(self, number: int, slot: Expr) -> Value:
        b, (ring,), (tile,) = self.builder, self.allocs[number].results, self.loads[number].results
        numbers = [b.constant(n, I64) for n in (*[0] * len(tile.shape), 1, *tile.shape, *[1] * (len(tile.shape) + 1))]
        kind = BufferType(ring.dtype, tile.shape, SHARED)
        return b.op("subview", [Expr(b, ring), slot.to(I64), *numbers], kind, dropped=(0,)).value

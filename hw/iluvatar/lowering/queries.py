"""What several passes ask of a tile program."""

from collections.abc import Iterable, Mapping, Sequence

from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import all_blocks, walk
from tiletick.sim.ir.values import Value

VIEWS = ("reshape", "broadcast", "transpose")
"""Ops that only rename the lanes of a tile."""


def before_views(value: Value, makers: Mapping[Value, Op]) -> Value:
    while value in makers and makers[value].name in VIEWS:
        value = makers[value].operands[0]
    return value


def used_by(op: Op) -> list[Value]:
    return [value for inner in walk(op) for value in inner.operands]


def defined_in(region: Region) -> set[Value]:
    arguments = (value for block in all_blocks(region.entry) for value in block.arguments)
    return {*arguments, *(value for op in region.walk() for value in op.results)}


def is_global_load(op: Op) -> bool:
    """Of a tile, and free to be moved."""
    tile = op.name == "load" and bool(op.results[0].shape)
    return tile and op.operands[0].space == GLOBAL and not op.attributes.get("volatile")


def reached_memories(access: Op, sources: Mapping[Value, Sequence[Value]], memories: Mapping[Value, str]) -> set[str]:
    """`memories` tells which global memory each pointer argument is in. A pointer made of a number may reach any."""
    pointers = reachable(access.operands[:1], sources, lambda value: value.space)
    resolved = any(value not in memories and not any(each.space for each in sources[value]) for value in pointers)
    return {*memories.values()} if resolved else {memories[value] for value in pointers if value in memories}


def written_memories(
    ops: Iterable[Op], sources: Mapping[Value, Sequence[Value]], memories: Mapping[Value, str]
) -> set[str]:
    writers = (op for op in ops if op.name in ("store", "atomic") and op.operands[0].space == GLOBAL)
    return {memory for op in writers for memory in reached_memories(op, sources, memories)}

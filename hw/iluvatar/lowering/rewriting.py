"""Small tools for passes over tile programs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from tiletick.sim.dtypes import I1, DType
from tiletick.sim.layout import GLOBAL
from tiletick.sim.program import Block, BufferType, Op, Region, Value
from tiletick.sim.tiles.program import SHARED

VIEWS = ("reshape", "broadcast", "transpose")
"""Ops that only rename the lanes of a tile."""
_BYTE_BOOL = DType("i1", 8, "uint", "bool")


def cloned(op: Op, copies: dict[Value, Value]) -> Op:
    """A copy with values of its own, which are added to `copies`. Every on-chip space becomes shared memory."""

    def fresh(value: Value) -> Value:
        kind = value.type
        if isinstance(kind, BufferType) and kind.space != GLOBAL:
            kind = kind._replace(space=SHARED, dtype=_BYTE_BOOL if kind.dtype is I1 else kind.dtype)
        copies[value] = Value(kind, value.name)
        return copies[value]

    operands = [copies.get(value, value) for value in op.operands]
    regions = [
        Region([Block([*map(fresh, region.entry.arguments)], [cloned(inner, copies) for inner in region.entry.ops])])
        for region in op.regions
    ]
    return replace(op, operands=operands, results=[*map(fresh, op.results)], regions=regions)


def blocks_of(region: Region) -> Iterator[Block]:
    """Inner ones first."""
    for op in list(region.entry.ops):
        for inner in op.regions:
            yield from blocks_of(inner)
    yield region.entry


def within(op: Op) -> Iterator[Op]:
    """The op, and all inside it."""
    yield op
    for region in op.regions:
        yield from region.walk()


def used_by(op: Op) -> list[Value]:
    return [value for inner in within(op) for value in inner.operands]


def defined_in(region: Region) -> set[Value]:
    arguments = (value for block in blocks_of(region) for value in block.arguments)
    return {*arguments, *(value for op in region.walk() for value in op.results)}


def users_of(body: Region) -> dict[Value, list[Op]]:
    users = defaultdict(list)
    for op in body.walk():
        for value in op.operands:
            users[value].append(op)
    return users


def yielded(region: Region) -> Sequence[Value]:
    last = region.entry.ops[-1] if region.entry.ops else None
    return last.operands[last.name == "condition" :] if last and last.name in ("yield", "condition") else ()


def sources_of(body: Region) -> dict[Value, list[Value]]:
    """What each value is made from, through loops and branches too."""
    sources: dict[Value, list[Value]] = defaultdict(list)

    def connect(given: Sequence[Value], *targets: Sequence[Value]) -> None:
        for receivers in targets:
            for source, target in zip(given, receivers):
                sources[target].append(source)

    for op in body.walk():
        if not op.regions:
            sources.update({result: list(op.operands) for result in op.results})
            continue
        first = op.regions[0]
        if op.name == "for":
            for given in (op.operands[3:], yielded(first)):
                connect(given, first.entry.arguments[1:], op.results)
        elif op.name == "while":
            connect(op.operands, first.entry.arguments)
            connect(yielded(first), op.regions[1].entry.arguments, op.results)
            connect(yielded(op.regions[1]), first.entry.arguments)
        else:
            for region in op.regions:
                connect(op.operands, region.entry.arguments)
                connect(yielded(region), op.results)
    return sources


def upstream(
    values: Iterable[Value], sources: dict[Value, list[Value]], follow: Callable[[Value], object] = bool
) -> set[Value]:
    """`values`, and all that they are made from, as far as `follow` allows."""
    reached = set(values)
    work = list(reached)
    while work:
        for source in sources.get(work.pop(), ()):
            if source not in reached and follow(source):
                reached.add(source)
                work.append(source)
    return reached


def is_global_load(op: Op) -> bool:
    """Of a tile, and free to be moved."""
    tile = op.name == "load" and bool(op.results[0].shape)
    return tile and op.operands[0].space == GLOBAL and not op.attributes.get("volatile")

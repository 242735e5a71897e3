"""Walking, tracing and copying structured programs: what every pass needs, on any machine."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tiletick.sim.ir.program import Block, Op, Region, Value

LOOPS = ("for", "while")
EXITS = ("yield", "condition")
Renaming = dict[Value, Value]


def blocks_of(op: Op) -> list[Block]:
    return [region.entry for region in op.regions if region.blocks]


def all_blocks(block: Block) -> Iterator[Block]:
    """Inner ones first, so that each may be rewritten as it comes."""
    for op in list(block.ops):
        for inner in blocks_of(op):
            yield from all_blocks(inner)
    yield block


def inside(op: Op) -> Iterator[Op]:
    for region in op.regions:
        yield from region.walk()


def walk(op: Op) -> Iterator[Op]:
    yield op
    yield from inside(op)


def yielded(block: Block) -> Sequence[Value]:
    """What its last op passes on."""
    last = block.ops[-1] if block.ops else None
    return last.operands[last.name == "condition" :] if last and last.name in EXITS else ()


def control_operands(op: Op) -> Sequence[Value]:
    """The values that decide how often an op's regions run."""
    if op.name == "while":
        return op.regions[0].entry.ops[-1].operands[:1]
    return op.operands[: {"for": 3, "if": 1}.get(op.name, 0)]


def flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """Each value that an op with regions passes on, and the argument or result that takes it."""
    blocks = blocks_of(op)
    passed = [yielded(block) for block in blocks]
    if op.name == "for":
        carried = blocks[0].arguments[1:]
        pairs = [(op.operands[3:], carried), (passed[0], carried), (carried, op.results)]
    elif op.name == "while":
        head, body = (block.arguments for block in blocks)
        pairs = [(op.operands, head), (passed[1], head), (passed[0], body), (passed[0], op.results)]
    else:
        pairs = [*((op.operands, block.arguments) for block in blocks), *((values, op.results) for values in passed)]
    for sources, targets in pairs:
        yield from zip(sources, targets)


def makers_of(body: Region) -> dict[Value, Op]:
    return {value: op for op in body.walk() for value in op.results}


def users_of(body: Region) -> dict[Value, list[Op]]:
    users = defaultdict(list)
    for op in body.walk():
        for value in op.operands:
            users[value].append(op)
    return users


def sources_of(body: Region, *, steered: bool = False) -> dict[Value, list[Value]]:
    """What each value is made from, through loops and branches too.

    With `steered`, what a loop or a branch defines also comes from its bounds or its condition.
    """
    sources: dict[Value, list[Value]] = defaultdict(list)
    for op in body.walk():
        if not op.regions:
            sources.update({result: list(op.operands) for result in op.results})
            continue
        for source, target in flows(op):
            sources[target].append(source)
        for value in (*op.results, *(x for block in blocks_of(op) for x in block.arguments)) if steered else ():
            sources[value] += control_operands(op)
    return sources


def upstream(
    values: Iterable[Value], sources: Mapping[Value, Sequence[Value]], follow: Callable[[Value], object] = bool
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


def fresh(values: Sequence[Value], renaming: Renaming) -> list[Value]:
    copies = [Value(value.type, value.name) for value in values]
    renaming.update(zip(values, copies))
    return copies


def clone(op: Op, renaming: Renaming) -> Op:
    """A copy with values of its own, which are added to `renaming`."""
    operands = [renaming.get(value, value) for value in op.operands]
    regions = [Region([clone_block(block, renaming)]) for block in blocks_of(op)]
    return Op(op.name, op.site, operands, fresh(op.results, renaming), op.attributes, op.roles, regions)


def clone_block(block: Block, renaming: Renaming) -> Block:
    return Block(fresh(block.arguments, renaming), [clone(op, renaming) for op in block.ops])


def with_own_ops(region: Region) -> Region:
    """A copy on the same values, in the same order, which a pass may edit without changing the original."""
    blocks = {block: Block(list(block.arguments)) for block in region.blocks}
    for old, new in blocks.items():
        for op in old.ops:
            regions, successors = [*map(with_own_ops, op.regions)], [blocks[block] for block in op.successors]
            new.ops.append(Op(op.name, op.site, op.operands, op.results, op.attributes, op.roles, regions, successors))
    return Region(list(blocks.values()))


class Nesting:
    """Where each op is: its block, its span in program order, and the ops round each block, outermost first."""

    def __init__(self, body: Block) -> None:
        self.start: dict[Op, int] = {}
        self.end: dict[Op, int] = {}
        self.block: dict[Op, Block] = {}
        self.around: dict[Block, tuple[Op, ...]] = {}
        self._visit(body, ())

    def _visit(self, block: Block, around: tuple[Op, ...]) -> None:
        self.around[block] = around
        for op in block.ops:
            self.block[op] = block
            self.start[op] = len(self.start) + len(self.end)
            for inner in blocks_of(op):
                self._visit(inner, (*around, op))
            self.end[op] = len(self.start) + len(self.end)

    def loops(self, block: Block) -> list[Op]:
        return [op for op in self.around[block] if op.name in LOOPS]

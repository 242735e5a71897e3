"""Walking and copying structured programs: what every pass needs, on any machine."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from tiletick.sim.ir.control import LoopOp
from tiletick.sim.ir.program import Block, Op, OpT, Region
from tiletick.sim.ir.values import Value

Renaming = dict[Value, Value]


def blocks_of(op: Op) -> list[Block]:
    return [region.entry for region in op.regions if region.blocks]


def all_blocks(block: Block) -> Iterator[Block]:
    """Inner ones first, so that each may be rewritten as it comes."""
    for op in list(block.ops):
        if op.regions:
            for inner in blocks_of(op):
                yield from all_blocks(inner)
    yield block


def inside(op: Op) -> Iterator[Op]:
    for region in op.regions:
        yield from region.walk()


def walk(op: Op) -> Iterator[Op]:
    yield op
    yield from inside(op)


def fresh(values: Sequence[Value], renaming: Renaming) -> list[Value]:
    copies = [Value(value.type, value.name) for value in values]
    renaming.update(zip(values, copies))
    return copies


def clone(op: OpT, renaming: Renaming) -> OpT:
    """A copy with values of its own, which are added to `renaming`."""
    operands = [renaming.get(value, value) for value in op.operands]
    regions = [Region([clone_block(block, renaming)]) for block in blocks_of(op)]
    return type(op)(op.site, operands, fresh(op.results, renaming), op.attributes, op.roles, regions)


def clone_block(block: Block, renaming: Renaming) -> Block:
    return Block(fresh(block.arguments, renaming), [clone(op, renaming) for op in block.ops])


def with_own_ops(region: Region) -> Region:
    """A copy on the same values, in the same order, which a pass may edit without changing the original."""
    blocks = {block: Block(list(block.arguments)) for block in region.blocks}
    for old, new in blocks.items():
        for op in old.ops:
            regions, successors = [*map(with_own_ops, op.regions)], [blocks[block] for block in op.successors]
            new.ops.append(type(op)(op.site, op.operands, op.results, op.attributes, op.roles, regions, successors))
    return Region(list(blocks.values()))


class Nesting:
    """Where each op is: its block, its span in program order, and the ops round each block, outermost first."""

    def __init__(self, body: Block, ignored: tuple[type[Op], ...] = ()) -> None:
        self._ignored = ignored
        self.start: dict[Op, int] = {}
        self.end: dict[Op, int] = {}
        self.block: dict[Op, Block] = {}
        self.around: dict[Block, tuple[Op, ...]] = {}
        self._visit(body, ())

    def _visit(self, block: Block, around: tuple[Op, ...]) -> None:
        self.around[block] = around
        start, end = self.start, self.end
        for op in block.ops:
            if type(op) in self._ignored:
                continue
            self.block[op] = block
            start[op] = len(start) + len(end)
            if op.regions:
                for inner in blocks_of(op):
                    self._visit(inner, (*around, op))
            end[op] = len(start) + len(end)

    def chain(self, op: Op) -> tuple[Op, ...]:
        """The ops around an op, outermost first, and then the op itself."""
        return (*self.around[self.block[op]], op)

    def parent(self, op: Op) -> Op | None:
        """The op whose region holds it."""
        around = self.around[self.block[op]]
        return around[-1] if around else None

    @cached_property
    def home(self) -> dict[Value, Block]:
        """The block that defines each value."""
        arguments = {value: block for block in self.around for value in block.arguments}
        return arguments | {value: block for op, block in self.block.items() for value in op.results}

    def loops(self, block: Block) -> list[LoopOp]:
        return [op for op in self.around[block] if isinstance(op, LoopOp)]

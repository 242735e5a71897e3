"""Small edits to structured programs, for tile programs and machine programs alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from tiletick.sim.dataflow import is_target_op
from tiletick.sim.dtypes import I1, I32, DType
from tiletick.sim.program import Block, BufferType, Op, Region, TileType, Value
from tiletick.sim.source import InputError, Site

LOOPS = ("for", "while")
Type = DType | TileType | BufferType
Renaming = dict[Value, Value]


class Writer:
    """Appends ops, all at one site, to a list."""

    def __init__(self, site: Site, ops: list[Op] | None = None) -> None:
        self.site = site
        self.ops = [] if ops is None else ops

    def value(self, name: str, operands: Sequence[Value], kind: Type, /, **attributes: Any) -> Value:
        self.ops.append(Op(name, self.site, list(operands), [Value(kind)], attributes))
        return self.ops[-1].results[0]

    def do(self, name: str, operands: Sequence[Value] = (), roles: Sequence[str] = (), /, **attributes: Any) -> None:
        self.ops.append(Op(name, self.site, list(operands), (), attributes, roles))

    def constant(self, number: int, dtype: DType = I32) -> Value:
        return self.value("constant", (), dtype, value=number)

    def binary(self, name: str, left: Value, right: Value | int) -> Value:
        return self.value(
            name, [left, self.constant(right, left.dtype) if isinstance(right, int) else right], left.type
        )

    def when_zero(self, value: Value) -> "Writer":
        """A writer for the inside of a new `if`."""
        condition = self.value("cmpi", [value, self.constant(0, value.dtype)], I1, predicate="eq")
        self.ops.append(Op("if", self.site, [condition], regions=[Region([body := Block()])]))
        return Writer(self.site, body.ops)


def blocks_of(op: Op) -> list[Block]:
    return [region.entry for region in op.regions if region.blocks]


def all_blocks(block: Block) -> Iterator[Block]:
    """Inner ones first, so that each may be rewritten as it comes."""
    for op in block.ops:
        for inner in blocks_of(op):
            yield from all_blocks(inner)
    yield block


def walk(op: Op) -> Iterator[Op]:
    yield op
    for region in op.regions:
        yield from region.walk()


def fresh(values: Sequence[Value], renaming: Renaming) -> list[Value]:
    copies = [Value(value.type, value.name) for value in values]
    renaming.update(zip(values, copies))
    return copies


def clone(op: Op, renaming: Renaming) -> Op:
    operands = [renaming.get(value, value) for value in op.operands]
    regions = [Region([clone_block(block, renaming)]) for block in blocks_of(op)]
    return Op(op.name, op.site, operands, fresh(op.results, renaming), op.attributes, op.roles, regions)


def clone_block(block: Block, renaming: Renaming) -> Block:
    return Block(fresh(block.arguments, renaming), [clone(op, renaming) for op in block.ops])


def normalised(body: Region, site: Site) -> Block:
    """A copy in the form that the passes expect.

    Scopes are inlined, and their ops take the scope's `core`. Every block ends in its terminator. The first region
    of a `while` only passes on a condition, so a block that is entered always runs to its end.
    """
    return _normal_block(body, {}, site, None)


def _normal_block(region: Region, renaming: Renaming, site: Site, core: str | None) -> Block:
    block = Block(fresh(region.entry.arguments, renaming))
    results = _inline(region, block.arguments, block.ops, renaming, core)
    block.ops.append(Op("yield", site, results))
    return block


def _inline(region: Region, given: Sequence[Value], ops: list[Op], renaming: Renaming, core: str | None) -> list[Value]:
    """Appends the region's ops, and returns the operands of its terminator."""
    renaming.update(zip(region.entry.arguments, given))
    for op in region.entry.ops:
        operands = [renaming.get(value, value) for value in op.operands]
        if op.successors:
            raise InputError("the lowering needs `for`, `while` and `if`, not branches between blocks", op.site)
        if op.name in ("yield", "condition"):
            return operands
        if op.name == "scope":
            inner = op.attributes.get("core", core)
            renaming.update(zip(op.results, _inline(op.regions[0], operands, ops, renaming, inner)))
        elif op.name == "while" and any(map(is_target_op, op.regions[0].walk())):
            _rotate(op, operands, ops, renaming, core)
        else:
            regions = [Region([_normal_block(r, renaming, op.site, core)]) for r in op.regions if r.blocks]
            if op.name == "while":
                regions[0].entry.ops[-1].name = "condition"
            attributes = {"core": core, **op.attributes} if core else op.attributes
            ops.append(Op(op.name, op.site, operands, fresh(op.results, renaming), attributes, op.roles, regions))
    return []


def _rotate(op: Op, initial: Sequence[Value], ops: list[Op], renaming: Renaming, core: str | None) -> None:
    """The test runs once before the loop, and again at the end of its body."""
    test, work = op.regions
    first = _inline(test, initial, ops, renaming, core)
    head, body = Block(fresh(first, {})), Block(fresh(first[1:], {}))
    head.ops.append(Op("condition", op.site, list(head.arguments)))
    carried = _inline(work, body.arguments, body.ops, renaming, core)
    again = _inline(test, carried, body.ops, renaming, core)
    body.ops.append(Op("yield", op.site, again))
    ops.append(
        Op("while", op.site, first, fresh(op.results, renaming), op.attributes, (), [Region([head]), Region([body])])
    )


def flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """Each value that a control op passes on, and the argument or result that takes it."""
    blocks = blocks_of(op)
    passed = [block.ops[-1].operands for block in blocks]
    if op.name == "for":
        carried = blocks[0].arguments[1:]
        pairs = [(op.operands[3:], carried), (passed[0], carried), (carried, op.results)]
    elif op.name == "while":
        head, body = (block.arguments for block in blocks)
        pairs = [(op.operands, head), (passed[1], head), (passed[0][1:], body), (passed[0][1:], op.results)]
    else:
        pairs = [(values, op.results) for values in passed]
    for sources, targets in pairs:
        yield from zip(sources, targets)


class Outline:
    """Where each op is: its span in program order, and the ops round it, outermost first."""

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
